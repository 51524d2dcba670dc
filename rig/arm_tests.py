# SPDX-License-Identifier: GPL-2.0-only
"""The ARM guests as a whole: their boot, the real perf, and the costs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from . import arm, bench, builds, guest
from .jobs import Job, Outcome, Run, expect
from .proc import RigError, say

SECONDS = 20
SAMPLES = 20000
# QEMU's cycle counter runs at 1 GHz, even in an idle CPU.
SCRIPT = f"""
perf record -q -F 10000 -e cycles -- cost spin 2>&1 &&
    echo "samples $(perf script -F period | wc -l)"
perf stat -a -x, -e cycles sleep {SECONDS} 2>&1
echo "reports $(dmesg | grep -c 'IRQ.* does not arrive on CPU0')"
"""
# name in guest/arm/cost.c: label
COSTS = {"frequency": "instructions per sample, 10 kHz",
         "period": "the same, fixed period",
         "timer": "no interrupt: instructions per million",
         "check": "with it: instructions per million"}
SAMPLE_RATIO = 1.03
TIMER_PER_MILLION = 100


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


def both_sides(cpu: str, irq: str, with_perf: bool) -> dict[str, guest.Guest]:
    files = {"/opt/bin/cost": arm.programs(cpu) / "cost",
             **(guest.perf(cpu, "patched") if with_perf else {})}
    return {side: guest.prepare(guest.Machine(cpu, irq=irq), side, files)
            for side in builds.SIDES}


def prepare_sessions(cpu: str) -> Callable[[], Sessions]:
    guests = {irq: both_sides(cpu, irq, True) for irq in arm.IRQS}

    def measure() -> Sessions:
        say(f"Running perf on the stock and the patched {cpu}")
        return {irq: {side: parse(text) for side, text in guest.outputs(
            sides, SCRIPT, f"perf-{cpu}-{irq}").items()}
            for irq, sides in guests.items()}

    return measure


def session_table(cpu: str, sessions: Sessions) -> str:
    def rows(title: str, cell: Callable[[Session], str]) -> list[str]:
        return [f"\n{title:44}{'stock':>10}{'patched':>10}", *(
            f"{'interrupt ' + irq:44}"
            + "".join(f"{cell(one):>10}" for one in sides.values())
            for irq, sides in sessions.items())]

    return "\n".join([
        f"perf on QEMU's {cpu}, whose cycle counter wraps every 4.3 s",
        *rows(f"cycles that perf stat loses in {SECONDS} s",
              lambda one: f"{one.lost:.4%}"),
        *rows("samples in 2 s of perf record -F 10000", lambda one:
              "refused" if one.samples is None else f"{one.samples:,}"),
        *rows("warnings in the kernel's log", lambda one: str(one.reports))])


def prepare_costs(cpu: str) -> Callable[[], bench.Figures]:
    runs = {"samples": both_sides(cpu, "wired", False),
            "timer": both_sides(cpu, "absent", False),
            "check": both_sides(cpu, "wired", False)}

    def measure() -> bench.Figures:
        figures: bench.Figures = {side: {} for side in builds.SIDES}
        for what, guests in runs.items():
            for side, text in guest.outputs(guests, f"cost {what}",
                                            f"cost-{cpu}-{what}").items():
                figures[side].update(bench.parse(text))
        return figures

    return measure


def cost_table(cpu: str, figures: bench.Figures) -> str:
    return "\n".join([
        f"{'On the emulated ' + cpu:41}{'stock':>8}{'patched':>9}",
        *(f"{label:41}{figures['stock'][name]:8,.0f}"
          f"{figures['patched'][name]:9,.0f}"
          for name, label in COSTS.items())])


def kunit(cpu: str, only: str) -> Run:
    target = guest.prepare(guest.Machine(cpu), "patched", {})

    def run() -> Iterator[Outcome]:
        result = guest.run(target, "true", f"kunit-{cpu}", guest.TIMEOUT)
        yield expect("", not result.trouble() and re.search(
            r"# arm_pmu_period: pass:[1-9]\d* fail:0 skip:0", result.console),
            result.console[-3000:])

    return run


def real_perf(cpu: str, only: str) -> Run:
    measure = prepare_sessions(cpu)

    def run() -> Iterator[Outcome]:
        sessions = measure()
        detail = session_table(cpu, sessions)
        for irq, sides in sessions.items():
            stock, patched = sides.values()
            yield expect(f"{irq}/count", patched.lost <= 1e-6
                         and (stock.lost > 0.5) == (irq != "wired"), detail)
            yield expect(f"{irq}/samples", patched.samples is None
                         if irq == "absent" else
                         abs((patched.samples or 0) - SAMPLES) <= SAMPLES / 100
                         and (not stock.samples) == (irq == "dead"), detail)
            yield expect(f"{irq}/log", patched.reports == (irq == "dead"),
                         detail)

    return run


def cost_targets(cpu: str, only: str) -> Run:
    measure = prepare_costs(cpu)

    def run() -> Iterator[Outcome]:
        figures = measure()
        stock, patched = figures.values()
        for name in COSTS:
            limit = (TIMER_PER_MILLION if name in ("timer", "check")
                     else stock[name] * SAMPLE_RATIO)
            yield expect(name, 0 < patched[name] <= limit,
                         cost_table(cpu, figures))

    return run


def jobs() -> Iterator[Job]:
    for cpu in arm.CPUS:
        yield Job(f"arm/{cpu}/kunit", partial(kunit, cpu))
        yield Job(f"arm/{cpu}/perf", partial(real_perf, cpu))
        yield Job(f"bench/{cpu}", partial(cost_targets, cpu))
