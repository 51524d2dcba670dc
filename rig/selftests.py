# SPDX-License-Identifier: GPL-2.0-only
"""The tests that speak TAP: the model's own, and the kernel's selftests."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from . import arm, builds, guest, tables
from .jobs import Job, Outcome, Run, expect
from .proc import RigError

# The hardware's bad habits: model options, and the CPUs that they bear on
OLD_CPUS = ("ivybridge", "haswell")
HABITS = {
    "late": ("pmi-skid=900,pebs-delay=20", tuple(guest.PMUS)),
    "disarm": ("pebs-ack-disarms=on,pebs-delay=20", tuple(guest.PMUS)),
    "zero": ("pebs-zero-status=17", OLD_CPUS),
    "bystander": ("pebs-reload-bystanders=on,pebs-delay=20", OLD_CPUS),
}
ARM_MACHINES = {
    **{f"{cpu}+{irq}".removesuffix("+wired"): (cpu, "1", "", "", irq)
       for cpu in arm.CPUS for irq in arm.IRQS},
    **{f"{arm.V8}+nmi+{irq}".removesuffix("+wired"):
       (arm.V8, "1", "", arm.NMI, irq)
       for irq in ("wired", "dead")},
    **{f"two-{cpu}+{irq}".removesuffix("+wired"): (cpu, "2", "", "", irq)
       for cpu in arm.CPUS for irq in arm.IRQS},
}
# name in expected.txt: the fields of a guest.Machine
MACHINES: dict[str, tuple[str, ...]] = {
    **{cpu: (cpu, "1", "") for cpu in guest.CPUS},
    "rough": ("skylake", "2,threads=2", "pmi-skid=200,pebs-delay=20"),
    "no-tsc": ("skylake", "1", "", "tsc=unstable"),
    "smp": ("icelake", "2"),
    **{f"overrun-{cpu}{name}": (cpu, "1", f"pmi-skid=2000{option}")
       for cpu in ("skylake", "icelake", "clearwaterforest")
       for name, option in (("", ""), ("+stall", ",pebs-full-disarms=on"))},
    **{f"forgetful-{cpu}": (cpu, "2", "pmu-init-resets=on")
       for cpu in ("icelake", "clearwaterforest")},
    "ht": ("haswell", "2,threads=2"),
    **ARM_MACHINES,
    "rt": ("icelake", "2"),
    "nohz": ("skylake", "2", "", "nohz_full=1"),
    **{f"{cpu}+{habit}": (cpu, "1", options)
       for habit, (options, cpus) in HABITS.items() for cpu in cpus},
}
# Before Haswell, Linux unmasks the PMI before it handles one. A second PMI
# can then come, and find nothing left to do, on stock as on patched.
TOLERATED = {"ivybridge": "NMI received for unknown reason"}
DEBUG_MACHINES = ("haswell", "skylake", "icelake", "clearwaterforest",
                  "rough", "smp", "ht")
# The debug kernel's slow handlers would lower the sample rate.
SLOWDOWN = ("echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent; "
            "PEBS_SLOWDOWN=20")
MODEL_OPTIONS = ["", "pmi-skid=7", "pebs-delay=30", "pebs-zero-status=3",
                 "pebs-reload-bystanders=on", "pebs-ack-disarms=on",
                 "pebs-full-disarms=on", "pmu-meter=on"]
# The general counters with PDist, as a mask
PDIST = {"sapphirerapids": 1, "clearwaterforest": 3}


@dataclass(frozen=True)
class Case:
    name: str
    result: str     # pass, fail or skip
    detail: str


@dataclass(frozen=True)
class Expected:
    program: str
    test: str
    stock: str
    patched: str
    machines: str

    def covers(self, machine: str) -> bool:
        return any(fnmatchcase(machine, pattern)
                   for pattern in self.machines.split(","))


def parse_tap(text: str) -> list[Case]:
    cases, detail = [], ""
    for line in text.splitlines():
        found = re.match(r"(not )?ok \d+ (\S+)(.*)", line)
        if not found:
            detail += f"{line}\n"
            continue
        cases.append(Case(found[2], "fail" if found[1] else
                          "skip" if "SKIP" in line else "pass",
                          f"{detail}{line}"))
        detail = ""
    if not re.search(rf"^1\.\.{len(cases)}$", text, re.M):
        raise RigError(f"the program did not run all its tests:\n{text}")
    return cases


def expected_rows() -> list[Expected]:
    return [Expected(*row) for row in tables.rows("tests/expected.txt")]


def judge(cases: list[Case], rows: list[Expected], stock: bool,
          whole: bool) -> Iterator[Outcome]:
    """The first row that matches a test counts; each row must match one."""
    for case in cases:
        wanted = next((row.stock if stock else row.patched for row in rows
                       if fnmatchcase(case.name, row.test)), "no such test")
        allowed = ("pass", "fail") if stock and wanted == "any" else (wanted,)
        yield expect(case.name, case.result in allowed,
                     f"expected.txt says {wanted}, but it is {case.result}:\n"
                     f"{case.detail}")
    for row in rows:
        if whole and not any(fnmatchcase(c.name, row.test) for c in cases):
            yield Outcome(row.test, "it is in expected.txt, but did not run")


def selftest(machine: str, kernel: str, program: str, only: str) -> Run:
    board = guest.Machine(*MACHINES[machine])
    command = f"/opt/selftests/{program}"
    # With the other programs, a change to any would move this one's timing.
    target = guest.prepare(board, kernel,
                           {command: guest.selftests(board.cpu)[command]})
    rows = [row for row in expected_rows()
            if row.program == program
            and (row.covers(machine) or row.covers(f"{machine}/{kernel}"))]
    if kernel == "nohz":
        command = f"taskset -c 1 {command}"
    if kernel == "debug":
        command = f"{SLOWDOWN} {command}"
    alone = bool(re.fullmatch(r"[\w.]+", only))
    if alone:
        command += f" -r {shlex.quote(only)}"

    def run() -> Iterator[Outcome]:
        result = guest.run(target, f"{command} 2>&1",
                           f"{machine}-{kernel}-{program}", guest.TIMEOUT)
        yield from judge(parse_tap(result.stdout), rows, kernel == "stock",
                         not alone)
        trouble = result.trouble(TOLERATED.get(board.cpu, ""))
        if trouble:
            yield Outcome("kernel-log", trouble)

    return run


def all_listed(only: str) -> Run:
    listed = {row.program for row in expected_rows()}
    built = {path.name for path in builds.selftests().values()}
    built |= {path.stem for path in arm.TESTS}
    return lambda: [expect("", listed == built, "expected.txt and the "
                           f"selftests differ by {sorted(listed ^ built)}")]


def model_test(cpu: str, only: str) -> Run:
    builds.qemu()
    image = builds.model_test()

    def run() -> Iterator[Outcome]:
        for option in MODEL_OPTIONS:
            text = guest.run_bare(
                guest.Machine(cpu, model=option), image,
                f"format={guest.CPUS[cpu][1]} pdist={PDIST.get(cpu, 0)} "
                + option.replace("=on", "=1"))
            for case in parse_tap(text):
                yield expect(f"{case.name}+{option}".rstrip("+"),
                             case.result == "pass", case.detail)

    return run


def kernels(machine: str) -> tuple[str, ...]:
    if machine in builds.KERNELS:
        return (machine,)
    return (*builds.SIDES, *(["debug"] if machine in DEBUG_MACHINES else []))


def jobs() -> Iterator[Job]:
    for cpu in guest.PMUS:
        yield Job(f"model/{cpu}", partial(model_test, cpu))
    yield Job("check/expected-results", all_listed)
    rows = expected_rows()
    for machine in MACHINES:
        programs = dict.fromkeys(row.program for row in rows
                                 if row.covers(machine) and row.test == "*")
        for kernel in kernels(machine):
            for program in programs:
                yield Job(f"selftest/{machine}/{kernel}/{program}",
                          partial(selftest, machine, kernel, program))
