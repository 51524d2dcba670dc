# SPDX-License-Identifier: GPL-2.0-only
"""`make bench`: what guest/bench.c measures, and the targets for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from . import builds, guest
from .paths import RIG
from .proc import say

CPUS = ("skylake", "icelake")
TICK_MS = 4

Figures = dict[str, dict[str, float]]   # by side, then by name


@dataclass(frozen=True)
class Row:
    name: str
    label: str
    target: str = ""
    met: Callable[[float, float], bool] | None = None   # of stock, patched


def at_most(name: str, label: str, ratio: float) -> Row:
    return Row(name, label, f"{ratio:.4g} or less",
               lambda stock, patched: patched <= stock * ratio)


def per_sample(name: str, rate: int, ratio: float) -> list[Row]:
    at = f"{rate // 1000} kHz"
    return [
        Row(f"{name}.pmis", f"{at}: PMIs per sample", "0.02 or less",
            lambda stock, patched: patched <= 0.02),
        at_most(f"{name}.insns", f"{at}: kernel instructions per sample",
                ratio),
        Row(f"{name}.msr_writes", f"{at}: MSR writes per sample"),
        Row(f"{name}.rate", f"{at}: samples per second", "within 2%",
            lambda stock, patched: abs(patched - rate)
            <= max(rate * 0.02, abs(stock - rate))),
    ]


def per_switch(name: str, kind: str) -> list[Row]:
    return [
        at_most(f"{name}.insns", f"switch, {kind}: kernel instructions", 1.05),
        Row(f"{name}.msr_writes", f"switch, {kind}: MSR writes",
            "+0.5 or less", lambda stock, patched: patched <= stock + 0.5),
    ]


ROWS = [
    at_most("99hz.insns", "99 Hz: kernel instructions per sample", 1),
    *per_sample("4khz", 4000, 1 / 3),
    *per_sample("20khz", 20000, 0.25),
    at_most("fixed.insns", "fixed period: instructions per sample", 1.03),
    at_most("wakeup.pmis", "wakeup_events=64: PMIs per sample", 0.02),
    Row("wakeup.insns", "wakeup_events=64: instructions per sample"),
    at_most("tick_none.insns", "tick, no event: kernel instructions", 1.005),
    at_most("switch_none.least", "switch, no event: kernel instructions",
            1.005),
    at_most("switch_count.least", "switch, a counter: kernel instructions",
            1.005),
    *per_switch("switch_task", "per task"),
    *per_switch("switch_inherit", "inherited"),
    *per_switch("switch_cpu", "CPU-wide"),
    *per_switch("switch_fixed", "-a -c"),
    *per_switch("switch_large", "inherited, -c"),
    *per_switch("switch_wakeup", "-a, wakeups"),
    at_most("group_count.insns", "group of 4 on and off: instructions", 1.03),
    at_most("group_precise.insns", "the same, precise: instructions", 1.03),
    *(Row(f"step.{way}_ms", f"100-fold step {way}: ms to settle",
          "2x and a tick", lambda stock, patched: patched
          <= 2 * stock + TICK_MS) for way in ("down", "up")),
    *(Row(f"sleeper_{name}.rate", f"asleep at ticks, {kind}: samples/s",
          "as near 4,000", lambda stock, patched: abs(patched - 4000)
          <= abs(stock - 4000) + 4000 * 0.02)
      for name, kind in (("task", "per task"), ("cpu", "CPU-wide"))),
]


def parse(text: str) -> dict[str, float]:
    return {name: float(value)
            for name, value in map(str.split, text.splitlines())}


def prepare(cpu: str, command: str = "bench") -> Callable[[], Figures]:
    """Build what the benchmark needs, and return the function that runs it."""
    machine = guest.Machine(cpu, model="pmu-meter=on")
    files = {"/opt/bin/bench": builds.programs() / "bench"}
    guests = {side: guest.prepare(machine, side, files)
              for side in builds.SIDES}

    def measure() -> Figures:
        say(f"Measuring stock and patched on the {cpu} model")
        texts = guest.outputs(guests, command, f"bench-{cpu}")
        return {side: parse(text) for side, text in texts.items()}

    return measure


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3f}"


def table(cpu: str, figures: Figures) -> str:
    lines = [f"{'On the ' + cpu + ' model':41}{'stock':>8}{'patched':>9}"
             f"{'ratio':>7}  target"]
    for row in ROWS:
        stock, patched = (figures[side][row.name] for side in builds.SIDES)
        missed = row.met and not row.met(stock, patched)
        lines.append(
            f"{row.label:41}{number(stock):>8}{number(patched):>9}"
            f"{f'{patched / stock:.3f}' if stock else '':>7}  {row.target}"
            f"{': MISSED' if missed else ''}".rstrip())
    return "\n".join(lines)


def prepare_ordering() -> Callable[[], Figures]:
    """guest/fork-load.sh on four CPUs, with the stock perf."""
    guests = {side: guest.prepare(guest.Machine(smp="4"), side, {
        "/opt/bin/perf": builds.perf("stock"),
        "/opt/bin/fork-load": RIG / "guest/fork-load.sh"})
        for side in builds.SIDES}
    return lambda: {side: parse(text) for side, text in guest.outputs(
        guests, "fork-load", "fork-load").items()}


def ordering_table(figures: Figures) -> str:
    names = ("samples", "pmis", "unordered", "unresolved")
    return "\n".join([
        f"{'perf record -a under forks':41}"
        + "".join(f"{name:>11}" for name in names),
        *(f"{side:41}" + "".join(f"{row[name]:11,.0f}" for name in names)
          for side, row in figures.items())])


def prepare_speed() -> Callable[[], str]:
    """The model's own speed, the one figure that depends on the host."""
    builds.qemu()
    image = builds.model_test()
    billions = 2

    def rate(cpu: str, counters: int) -> str:
        start = time.monotonic()
        guest.run_bare(guest.Machine(cpu), image,
                       f"speed={billions} counters={counters}")
        return f"{billions * 1000 / (time.monotonic() - start):,.0f}"

    return lambda: (
        "Millions of guest instructions a second on this host: "
        f"{rate('skylake', 1)} counting, {rate('skylake', 0)} with no "
        f"counter on, {rate('none', 0)} without the model.")
