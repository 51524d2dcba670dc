# SPDX-License-Identifier: GPL-2.0-only
"""`perf test`: no case does worse on patched than on stock."""

import re
import shutil
from collections.abc import Iterator
from functools import partial

from . import builds, guest
from .jobs import Job, Outcome, Run, expect
from .paths import BUILD
from .proc import staged
from .projects import LINUX

RESULTS = ("FAILED", "Skip", "Ok")
# Those of its shell tests that run perf stat or perf record on the core PMU
SCRIPTS = """
    record record_sideband record_weak_term stat stat+csv_output
    stat+csv_summary stat+event_uniquifying stat+json_output stat+shadow_stat
    stat+std_output test_data_symbol test_event_open_fallback""".split()
# They need bash and GNU's tools, which the guest has from the host.
COMMAND = """
ln -s /host/usr/bin/bash /bin/bash
export PATH=/opt/bin:/host/usr/bin:/bin PYTHON=python3
perf test --sequential 2>&1 || :
"""


def parse(text: str) -> dict[str, str]:
    return {f"{number}-{'-'.join(re.findall(r'[A-Za-z0-9]+', name))}": result
            for number, name, result in re.findall(
                rf"^ *([\d.]+): (.*?) *: ({'|'.join(RESULTS)})", text, re.M)}


def compare(cpu: str, only: str) -> Run:
    guests = {}
    for side in builds.SIDES:
        share = BUILD / "obj" / f"perf-test-{cpu}-{side}"
        shell = LINUX.tree / "tools/perf/tests/shell"
        with staged(share) as folder:
            shutil.copytree(shell / "lib", folder / "tests/shell/lib")
            for name in SCRIPTS:
                shutil.copy(shell / f"{name}.sh", folder / "tests/shell")
        guests[side] = guest.prepare(guest.Machine(cpu), side,
                                     guest.perf(cpu, side), share)

    def run() -> Iterator[Outcome]:
        stock, patched = map(parse, guest.outputs(
            guests, COMMAND, f"perf-test-{cpu}").values())
        yield expect("ran", list(stock.values()).count("Ok") > len(stock) / 2,
                     str(stock))
        for name, was in stock.items():
            result = patched.get(name, "FAILED")
            yield expect(name, RESULTS.index(result) >= RESULTS.index(was),
                         f"stock: {was}, patched: {result}")

    return run


def jobs() -> Iterator[Job]:
    yield Job("perf-test/skylake", partial(compare, "skylake"))
