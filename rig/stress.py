# SPDX-License-Identifier: GPL-2.0-only
"""`make stress`: guest/stress/ under many seeds, each in a guest of its own.
"""

import itertools
import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import arm, builds, guest, selftests
from .jobs import Job, Outcome, Run, expect
from .paths import RIG
from .proc import RigError, exclusive

ROUNDS = 6
STOCK_SEEDS = range(1, 13)
WRONG_COUNT = re.compile(r"stress: (the counts of|\d+ (instructions|cycles))")
LATE, DISARM, ZERO, BYSTANDER = (
    options for options, _ in selftests.HABITS.values())
# A seed takes the next of these, round and round.
MACHINES = {
    "skylake+late": guest.Machine("skylake", "4,threads=2", LATE),
    "icelake": guest.Machine("icelake", "3"),
    "cortex-a15+dead": guest.Machine(arm.V7, irq="dead"),
    "haswell+zero": guest.Machine("haswell", "4,threads=2", ZERO),
    "clearwaterforest+late": guest.Machine("clearwaterforest", "3", LATE),
    "two-cortex-a15": guest.Machine(arm.V7, "2"),
    "sapphirerapids+disarm": guest.Machine("sapphirerapids", "2", DISARM),
    "haswell+bystander": guest.Machine("haswell", "2,threads=2", BYSTANDER),
    "cortex-a15": guest.Machine(arm.V7),
    "ivybridge+late": guest.Machine("ivybridge", "2", LATE),
    "cortex-a53+nmi": guest.Machine(arm.V8, arguments=arm.NMI),
    "skylake": guest.Machine("skylake", "2"),
    "two-cortex-a53+dead": guest.Machine(arm.V8, "2", irq="dead"),
    "two-cortex-a53": guest.Machine(arm.V8, "2"),
    "cortex-a15+absent": guest.Machine(arm.V7, irq="absent"),
}


def program(cpu: str) -> Path:
    arch = arm.CPUS.get(cpu)
    sources = [*sorted(RIG.glob("guest/stress/*")), RIG / "tests/arm/qemu.h"]

    def build(target: Path) -> None:
        builds.compile_program(
            RIG / "guest/stress/stress.c", target, "-static",
            arm.headers(cpu) if arch else builds.headers(),
            prefix=arch.prefix if arch else "")

    return builds.cached("stress", [
        arch.name if arch else "", *builds.selftest_parts(),
        *(path.read_text() for path in sources)], 0.1, build) / "stress"


def prepare(name: str, kernel: str) -> guest.Guest:
    machine = MACHINES[name]
    return guest.prepare(machine, kernel,
                         {"/opt/bin/stress": program(machine.cpu)})


def play(target: guest.Guest, kernel: str, seed: int, rounds: int,
         log: str) -> tuple[bool, str]:
    """Whether it passed, and its totals or what went wrong."""
    slowdown = selftests.SLOWDOWN if kernel == "debug" else ""
    result = guest.run(target, f"{slowdown} stress {seed} {rounds} 2>&1",
                       f"stress-{log}", guest.TIMEOUT)
    trouble = result.trouble(selftests.TOLERATED.get(target.machine.cpu, ""))
    return not result.status and not trouble, (result.stdout + trouble).strip()


def run(first: int, minutes: int) -> int:
    """Seeds from `first` on, and always that one. Returns how many failed."""
    names = list(MACHINES)
    kernels = {name: "patched" if machine.cpu == arm.V8 else "debug"
               for name, machine in MACHINES.items()}
    with exclusive():
        guests = {name: prepare(name, kernels[name]) for name in names
                  if minutes or name == names[first % len(names)]}
    seeds, end = itertools.count(first), time.monotonic() + 60 * minutes
    results: list[bool] = []

    def worker(_: int) -> None:
        while (seed := next(seeds)) == first or time.monotonic() < end:
            name = names[seed % len(names)]
            try:
                passed, text = play(guests[name], kernels[name], seed, ROUNDS,
                                    str(seed))
            except RigError as error:
                passed, text = False, str(error)
            results.append(passed)
            print(f"ok   seed {seed} on {name}: {text}" if passed else
                  f"FAIL seed {seed} on {name}: {text}\n     To replay it: "
                  f"make stress SEED={seed} MINUTES=0", flush=True)

    with ThreadPoolExecutor() as pool:
        try:
            list(pool.map(worker, os.sched_getaffinity(0)))
        finally:
            end = 0
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return results.count(False)


def short_run(name: str, only: str) -> Run:
    target = prepare(name, "patched")

    def run_it() -> Iterator[Outcome]:
        yield expect("", *play(target, "patched", 1, 2, f"{name}-patched"))

    return run_it


def finds_wrong_count(name: str, only: str) -> Run:
    """Stock's faults are races, which only some of the seeds meet."""
    target = prepare(name, "stock")

    def run_it() -> Iterator[Outcome]:
        texts = (play(target, "stock", seed, ROUNDS, f"{name}-stock")[1]
                 for seed in STOCK_SEEDS)
        yield expect("", any(map(WRONG_COUNT.search, texts)),
                     f"none of {len(STOCK_SEEDS)} seeds found a wrong count")

    return run_it


def jobs() -> Iterator[Job]:
    for name in MACHINES:
        yield Job(f"stress/{name}/patched", partial(short_run, name))
    for name in ("icelake", "cortex-a15+dead"):
        yield Job(f"stress/{name}/stock", partial(finds_wrong_count, name))
