# SPDX-License-Identifier: GPL-2.0-only
"""`make demo`: the real perf profiles a real program on both kernels."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from . import builds, guest
from .proc import RigError, say

ROWS = 12
# sparse, a C front end, checks the largest file of perf's kernel side.
SCRIPT = """
set -e
pmis() { awk '$1 == "PMI:" { print $2 }' /proc/interrupts; }
work='for i in 1 2; do sparse /opt/core.i 2>/dev/null || :; done'
meter sh -c "$work"
before=$(pmis)
perf record -q -e cycles:pp -- meter sh -c "$work"
echo "interrupts $(($(pmis) - before))"
perf report --stdio -q -n --sort symbol
"""


@dataclass(frozen=True)
class Profile:
    interrupts: int
    instructions: int   # the kernel's, beyond those of a run without perf
    samples: int
    percent: dict[str, float]   # by symbol, largest first


def parse(text: str) -> Profile:
    rows = re.findall(r"^ *([\d.]+)% +(\d+) +(\[.\] \S+)", text, re.M)
    if abs(sum(float(row[0]) for row in rows) - 100) > 5:
        raise RigError(f"perf report's rows do not add up:\n{text[:2000]}")
    alone, profiled, interrupts = map(int, text.split()[1:6:2])
    return Profile(interrupts, profiled - alone,
                   sum(int(row[1]) for row in rows),
                   {symbol: float(share) for share, _, symbol in rows})


def prepare() -> Callable[[], dict[str, Profile]]:
    """Build what the demo needs, and return the function that runs it."""
    machine = guest.Machine(model="pmu-meter=on")
    files = {"/opt/core.i": builds.kernel("stock").with_name("core.i"),
             "/opt/bin/meter": builds.programs() / "meter",
             "/opt/bin/perf": builds.perf("stock"),
             "/opt/bin/sparse": builds.sparse()}
    guests = {side: guest.prepare(machine, side, files)
              for side in builds.SIDES}

    def measure() -> dict[str, Profile]:
        say("Profiling on the stock and the patched kernel")
        return {side: parse(text) for side, text
                in guest.outputs(guests, SCRIPT, "demo").items()}

    return measure


def table(profiles: dict[str, Profile]) -> str:
    stock, patched = profiles["stock"], profiles["patched"]

    def row(label: str, cell: Callable[[Profile], str]) -> str:
        return f"{label:44.44}{cell(stock):>10}{cell(patched):>10}"

    return "\n".join([
        "perf record -e cycles:pp of sparse, a C checker, on the Skylake "
        "model\n",
        f"{'perf report':44}{'stock':>10}{'patched':>10}",
        *(row(symbol, lambda p: f"{p.percent.get(symbol, 0):.2f}%")
          for symbol in list(stock.percent)[:ROWS]),
        "",
        row("samples", lambda p: f"{p.samples:,}"),
        row("interrupts", lambda p: f"{p.interrupts:,}"),
        row("interrupts per sample",
            lambda p: f"{p.interrupts / p.samples:.3f}"),
        row("kernel instructions per sample",
            lambda p: f"{p.instructions / p.samples:,.0f}"),
        "\nThese figures come from a model of the PMU, not from silicon."])
