# SPDX-License-Identifier: GPL-2.0-only
"""Reading TAP, which the selftests and the model's test print."""

import re
from dataclasses import dataclass

# How kselftest_harness.h says that a test did not come to its end
CRASH = re.compile(r"Test (terminated|ended) (?!by assertion).*")
ASSERTION = re.compile(r"^(?:# \S+:\d+:(?:\w+:Expected)?|Bail out!) (.*)",
                       re.M)
# What it puts after each side of a comparison
VALUE = re.compile(r" \((-?\d+|0x[0-9a-f]+|\(nil\))\)(?= [=!<>]=? |$)")


@dataclass(frozen=True)
class Case:
    name: str
    result: str     # pass, fail, crash or skip
    detail: str

    def assertions(self):
        """Those that failed, as in the source: without their values."""
        return [VALUE.sub("", text)
                for text in ASSERTION.findall(self.detail)]


def parse(text):
    cases, detail = [], ""
    for line in text.splitlines():
        detail += f"{line}\n"
        if found := re.match(r"(not )?ok \d+ (\S+)", line):
            failure = "crash" if CRASH.search(detail) else "fail"
            cases.append(Case(found[2], failure if found[1] else
                              "skip" if "SKIP" in line else "pass", detail))
            detail = ""
    assert cases and re.search(rf"^1\.\.{len(cases)}$", text, re.M), (
        f"the program did not run all its tests:\n{text}")
    return cases
