# SPDX-License-Identifier: GPL-2.0-only
"""`make demo`: the real perf profiles a real program on both kernels."""

import re
from dataclasses import dataclass

from ..build import kernel, programs
from ..host.proc import RigError
from ..machines import MACHINES, X86
from ..vm import guest

ROWS = 12
# sparse, a C front end, checks the largest file of perf's kernel side. Ticks
# change their cost in the first seconds after a boot.
SCRIPT = """
set -e
sleep 2
pmis() { awk '$1 == "PMI:" { print $2 }' /proc/interrupts; }
work='for i in 1 2; do sparse /opt/bin/core.i 2>/dev/null || :; done'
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


def measure() -> dict[str, Profile]:
    texts = guest.compare(MACHINES["skylake"].metered(), SCRIPT, [
        "stock-perf", "meter", programs.sparse(),
        kernel.image(X86, "stock").with_name("core.i")], "demo")
    return {side: parse(text) for side, text in texts.items()}


def table(profiles: dict[str, Profile]) -> str:
    both = profiles.values()
    rows = {symbol: [f"{one.percent.get(symbol, 0):.2f}%" for one in both]
            for symbol in list(profiles["stock"].percent)[:ROWS]} | {
        "": ["", ""],
        "samples": [f"{one.samples:,}" for one in both],
        "interrupts": [f"{one.interrupts:,}" for one in both],
        "interrupts per sample":
            [f"{one.interrupts / one.samples:.3f}" for one in both],
        "kernel instructions per sample":
            [f"{one.instructions / one.samples:,.0f}" for one in both]}
    return "\n".join([
        "perf record -e cycles:pp of sparse, a C checker, on the Skylake "
        "model\n",
        f"{'perf report':44}{'stock':>10}{'patched':>10}",
        *(f"{label:44.44}{stock:>10}{patched:>10}".rstrip()
          for label, (stock, patched) in rows.items()),
        "\nThese figures come from a model of the PMU, not from silicon."])
