# SPDX-License-Identifier: GPL-2.0-only
"""The real perf on ARM with each kind of interrupt, and the costs there."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ..host.proc import RigError
from ..machines import IRQS, SIDES, Machine
from ..vm import guest
from . import bench

SECONDS = 20
# QEMU's cycle counter runs at 1 GHz, even in an idle CPU.
SCRIPT = f"""
perf record -q -F 10000 -e cycles -- cost spin 2>&1 &&
    echo "samples $(perf script -F period | wc -l)"
perf stat -a -x, -e cycles sleep {SECONDS} 2>&1
echo "reports $(dmesg | grep -c 'IRQ.* does not arrive on CPU0')"
"""
# name in programs/arm/cost.c: label
COSTS = {"frequency": "instructions per sample, 10 kHz",
         "period": "instructions per sample, fixed period",
         "timer": "no interrupt: instructions per million",
         "check": "an interrupt: instructions per million"}


@dataclass(frozen=True)
class Session:
    lost: float     # the share of the cycles that perf stat lacks
    samples: int | None     # None if perf record refused, and said why
    reports: int    # of a dead interrupt, in the kernel's log


Sessions = dict[str, dict[str, Session]]    # by interrupt, then by side


def parse(text: str) -> Session:
    stat = re.search(r"^(\d+),,cycles,(\d+),100\.00", text, re.M)
    samples = re.search(r"^samples (\d+)", text, re.M)
    if not stat or not (samples or "doesn't support sampling" in text):
        raise RigError(f"perf did not run as expected:\n{text}")
    return Session(abs(1 - int(stat[1]) / int(stat[2])),
                   int(samples[1]) if samples else None, int(text.split()[-1]))


def sessions(cpu: str) -> Sessions:
    return {irq: {side: parse(text) for side, text in guest.compare(
        Machine(cpu, irq=irq), SCRIPT, ["cost", "patched-perf"],
        f"perf-{cpu}-{irq}").items()} for irq in IRQS}


CELLS: dict[str, Callable[[Session], str]] = {
    f"cycles that perf stat loses in {SECONDS} s":
        lambda one: f"{one.lost:.4%}",
    "samples in 2 s of perf record -F 10000":
        lambda one: "refused" if one.samples is None else f"{one.samples:,}",
    "warnings in the kernel's log": lambda one: str(one.reports),
}


def session_table(cpu: str, found: Sessions) -> str:
    lines = [f"perf on QEMU's {cpu}, whose cycle counter wraps every 4.3 s"]
    for title, cell in CELLS.items():
        lines.append(f"\n{title:44}{'stock':>10}{'patched':>10}")
        lines += (f"{'interrupt ' + irq:44}"
                  + "".join(f"{cell(one):>10}" for one in sides.values())
                  for irq, sides in found.items())
    return "\n".join(lines)


def costs(cpu: str) -> bench.Figures:
    runs = [guest.compare(Machine(cpu, irq=irq), f"cost {what}", ["cost"],
                          f"cost-{cpu}-{what}")
            for what, irq in (("samples", "wired"), ("timer", "absent"),
                              ("check", "wired"))]
    return bench.parse({side: "".join(run[side] for run in runs)
                        for side in SIDES})


def cost_table(cpu: str, figures: bench.Figures) -> str:
    return "\n".join([
        f"{'On the emulated ' + cpu:41}{'stock':>8}{'patched':>9}",
        *(f"{label:41}{figures['stock'][name]:8,.0f}"
          f"{figures['patched'][name]:9,.0f}"
          for name, label in COSTS.items())])
