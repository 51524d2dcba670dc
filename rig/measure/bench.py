# SPDX-License-Identifier: GPL-2.0-only
"""`make bench`: what programs/bench.c measures, and the targets for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ..build import programs
from ..host.paths import PROGRAMS
from ..host.proc import say
from ..machines import MACHINES, NOHZ_SIDES, SIDES
from ..vm import guest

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
        Row(f"{name}.msr_accesses", f"{at}: MSR accesses per sample"),
        Row(f"{name}.rate", f"{at}: samples per second", "within 2%",
            lambda stock, patched: abs(patched - rate)
            <= max(rate * 0.02, abs(stock - rate))),
    ]


def per_switch(name: str, kind: str, ratio: float = 1.05) -> list[Row]:
    return [
        at_most(f"{name}.insns", f"switch, {kind}: kernel instructions",
                ratio),
        Row(f"{name}.msr_writes", f"switch, {kind}: MSR writes",
            "+0.5 or less", lambda stock, patched: patched <= stock + 0.5),
    ]


def sample_rows(khz_1: float, khz_4: float, khz_20: float, fixed: float,
                chain: float) -> list[Row]:
    """The arguments are the most instructions, as shares of stock's."""
    return [
        at_most("99hz.insns", "99 Hz: kernel instructions per sample", 1),
        at_most("1khz.insns", "1 kHz: kernel instructions per sample", khz_1),
        *per_sample("4khz", 4000, khz_4),
        *per_sample("20khz", 20000, khz_20),
        at_most("fixed.insns", "fixed period: instructions per sample", fixed),
        at_most("wakeup.pmis", "wakeup_events=64: PMIs per sample", 0.02),
        Row("wakeup.insns", "wakeup_events=64: instructions per sample"),
        at_most("chain.insns", "call chains: instructions per sample", chain),
        at_most("chain.msr_accesses", "call chains: MSR accesses per sample",
                1.03),
    ]


OTHER_ROWS = [
    at_most("tick_none.insns", "tick, no event: kernel instructions", 1.005),
    at_most("switch_none.least", "switch, no event: kernel instructions",
            1.005),
    at_most("switch_count.least", "switch, a counter: kernel instructions",
            1.005),
    *per_switch("switch_task", "per task"),
    *per_switch("switch_inherit", "inherited"),
    *per_switch("switch_cpu", "CPU-wide", 1.02),
    *per_switch("switch_fixed", "-a -c", 1),
    *per_switch("switch_large", "inherited, -c"),
    *per_switch("switch_wakeup", "-a, wakeups", 1.02),
    at_most("thread_cpu.insns", "short thread, CPU-wide: instructions", 1.03),
    at_most("thread_inherit.insns", "short thread, inherited: instructions",
            1.03),
    at_most("group_count.insns", "group of 4 on and off: instructions", 1.03),
    at_most("group_precise.insns", "a precise group of 4: instructions", 1.03),
    *(Row(f"step.{way}_ms", f"100-fold step {way}: ms to settle",
          "2 x stock + 4 ms", lambda stock, patched: patched
          <= 2 * stock + TICK_MS) for way in ("down", "up")),
    *(Row(f"sleeper_{name}.rate", f"asleep at ticks, {kind}: samples/s",
          "as near 4,000", lambda stock, patched: abs(patched - 4000)
          <= abs(stock - 4000) + 4000 * 0.02)
      for name, kind in (("task", "per task"), ("cpu", "CPU-wide"))),
]


@dataclass(frozen=True)
class Bench:
    title: str
    cpu: str
    rows: list[Row]
    kernels: tuple[str, str] = SIDES
    command: str = "bench"


# Stock's PMI is cheaper on Ice Lake, where a record has fewer fields.
BENCHES = {
    "skylake": Bench("On the skylake model", "skylake",
                     sample_rows(0.3, 0.12, 0.08, 0.12, 0.7) + OTHER_ROWS),
    "icelake": Bench("On the icelake model", "icelake",
                     sample_rows(0.33, 0.135, 0.09, 0.135, 0.75) + OTHER_ROWS),
    "nohz": Bench("Hardened, HZ=1000, on the skylake model", "skylake",
                  sample_rows(0.35, 0.2, 0.11, 0.12, 0.75), NOHZ_SIDES,
                  "bench samples"),
}


def parse(texts: dict[str, str]) -> Figures:
    """Each line of a side's output is a name and a value."""
    return {side: {name: float(value)
                   for name, value in map(str.split, text.splitlines())}
            for side, text in texts.items()}


def measure(name: str, command: str = "") -> Figures:
    bench = BENCHES[name]
    say(f"Measuring {' and '.join(bench.kernels)} on the {bench.cpu} model")
    return parse(guest.compare(
        MACHINES[bench.cpu].metered(), command or bench.command, ["bench"],
        f"bench-{name}", bench.kernels))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3f}"


def table(name: str, figures: Figures) -> str:
    lines = [f"{BENCHES[name].title:41}{'stock':>8}{'patched':>9}"
             f"{'ratio':>7}  target"]
    for row in BENCHES[name].rows:
        stock, patched = (side[row.name] for side in figures.values())
        missed = row.met and not row.met(stock, patched)
        lines.append(
            f"{row.label:41}{number(stock):>8}{number(patched):>9}"
            f"{f'{patched / stock:.3f}' if stock else '':>7}  {row.target}"
            f"{': MISSED' if missed else ''}".rstrip())
    return "\n".join(lines)


def ordering() -> Figures:
    """programs/fork-load.sh on four CPUs, with the stock perf."""
    return parse(guest.compare(
        MACHINES["skylake"].with_cpus("4"), "fork-load.sh",
        ["stock-perf", PROGRAMS / "fork-load.sh"], "fork-load"))


def ordering_table(figures: Figures) -> str:
    names = ("samples", "pmis", "unordered", "unresolved")
    return "\n".join([
        f"{'perf record -a under forks':41}"
        + "".join(f"{name:>11}" for name in names),
        *(f"{side:41}" + "".join(f"{row[name]:11,.0f}" for name in names)
          for side, row in figures.items())])


def speed(cpu: str, counters: int) -> str:
    """The model's own, the one figure that depends on the host."""
    billions, start = 2, time.monotonic()
    guest.run_model_test(MACHINES[cpu],
                         f"speed={billions} counters={counters}")
    return f"{billions * 1000 / (time.monotonic() - start):,.0f}"


def speed_line() -> str:
    programs.model_test()
    return ("Millions of guest instructions a second on this host: "
            f"{speed('skylake', 1)} counting, {speed('skylake', 0)} with no "
            f"counter on, {speed('none', 0)} without the model.")
