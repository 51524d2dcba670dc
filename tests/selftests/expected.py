# SPDX-License-Identifier: GPL-2.0-only
"""expected.txt, and whether a selftest has done what that says."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from rig.series.projects import rows_for_base

STOCK_FAILS = "stock fails: "


@dataclass(frozen=True)
class Row:
    program: str
    test: str
    machines: str
    outcome: str

    def covers(self, *names):
        return any(fnmatchcase(name, pattern) for name in names
                   for pattern in self.machines.split(","))


ROWS = [Row(*fields) for fields
        in rows_for_base(Path(__file__).with_name("expected.txt"), 4)]


def judge(case, rows, stock):
    """The first row that matches the test counts."""
    outcome = next((row.outcome for row in rows
                    if fnmatchcase(case.name, row.test)), "no such test")
    wanted, assertion = outcome, outcome.removeprefix(STOCK_FAILS)
    if assertion != outcome:
        wanted = "fail" if stock else "pass"
    elif outcome == "stock may fail":
        if stock and case.result == "fail" and case.assertions():
            return
        wanted = "pass"
    assert case.result == wanted, f"expected.txt: {outcome}\n{case.detail}"
    if wanted == "fail":
        assert assertion != outcome, "only stock may fail"
        assert any(text.startswith(assertion)
                   for text in case.assertions()), f"{outcome}\n{case.detail}"
