# SPDX-License-Identifier: GPL-2.0-only
"""`perf test`: no case does worse on patched than on stock."""

import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import builds, guest
from .jobs import Job, Outcome, Run, expect
from .projects import LINUX

RESULTS = ("FAILED", "Skip", "Ok")
# Those of its shell tests that pass on stock in a guest
SCRIPTS = """
    record_weak_term stat+csv_output stat+csv_summary stat+event_uniquifying
    stat+json_output stat+shadow_stat stat+std_output test_event_open_fallback
    """.split()
# They need bash, Python and GNU's tools, which the guest has from the host.
RUN_SCRIPT = """
ln -s /host/usr/bin/bash /bin/bash
folder=$PWD && cd /tmp
PATH=/opt/bin:/host/usr/bin:/bin PYTHON=python3 bash "$folder/{}.sh" 2>&1
case $? in 0) echo Ok;; 2) echo Skip;; *) echo FAILED;; esac
"""


def both(share: Path | None = None) -> dict[str, guest.Guest]:
    machine = guest.Machine()
    return {side: guest.prepare(machine, side, guest.perf(machine.cpu, side),
                                share) for side in builds.SIDES}


def parse(text: str) -> dict[str, str]:
    return {"-".join([number, *re.findall(r"[A-Za-z0-9]+", name)]): result
            for number, name, result in re.findall(
                rf"^ *([\d.]+): (.*?) *: ({'|'.join(RESULTS)})", text, re.M)}


def built_in(only: str) -> Run:
    guests = both()

    def run() -> Iterator[Outcome]:
        stock, patched = map(parse, guest.outputs(
            guests, "perf test --sequential 2>&1 || :", "perf-test").values())
        yield expect("most-pass-on-stock",
                     list(stock.values()).count("Ok") > len(stock) / 2,
                     str(stock))
        for name, was in stock.items():
            # No result is worse than a failure.
            if was != "FAILED":
                result = patched.get(name, "FAILED")
                yield expect(name, RESULTS.index(result) >= RESULTS.index(was),
                             f"stock: {was}, patched: {result}")

    return run


def script(name: str, only: str) -> Run:
    def build(target: Path) -> None:
        shutil.copytree(LINUX.tree / "tools/perf/tests/shell", target,
                        dirs_exist_ok=True)

    guests = both(builds.cached("perf-scripts", builds.linux_parts(
        "patched", "tools/perf/tests/shell"), 0.1, build))

    def run() -> Iterator[Outcome]:
        logs = guest.outputs(guests, RUN_SCRIPT.format(name),
                             f"perf-test-{name}")
        for side, log in logs.items():
            yield expect(side, log.endswith("Ok\n"), log)

    return run


def jobs() -> Iterator[Job]:
    yield Job("perf-test/built-in", built_in)
    for name in SCRIPTS:
        yield Job(f"perf-test/{name}", partial(script, name))
