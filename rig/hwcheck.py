# SPDX-License-Identifier: GPL-2.0-only
"""`make hwcheck`: the tarball for real machines, and its tests in guests."""

import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import arm, builds, guest, patches, selftests, trees
from .jobs import Job, Outcome, Run, expect
from .paths import RIG
from .proc import output
from .projects import LINUX

FOLDER = RIG / "hwcheck"
NAME = "truecount-hwcheck"
UNPACK = f"tar -xzf /opt/{NAME}.tar.gz && cd {NAME}\n"
# machine in selftests.py: the lines of the probe that must differ
DIFFERENCES = {
    **dict.fromkeys(("haswell", "skylake", "icelake", *arm.CPUS), ""),
    "skylake+late": "to its interrupt|too long",
    "haswell+zero": "name their counter|another's record",
    "haswell+bystander": "too long|another's record",
    "cortex-a15+dead": "interrupts per period",
}
# Stock drops a record that names no counter, and does not report it lost.
ON_STOCK = {"haswell+zero": "name their counter|shared|another's record"}
# The sample rate is not the default, and cannot be written.
UNUSUAL = """
cd /proc/sys/kernel
echo 77777 >perf_event_max_sample_rate
echo 0 >perf_cpu_time_max_percent
cd /tmp
settings() {
    cat /proc/sys/kernel/perf_* /proc/sys/kernel/nmi_watchdog \\
        /sys/devices/system/cpu/online \\
        /sys/bus/event_source/devices/cpu/pebs_max_batch
    ls /sys/fs/cgroup
}
before=$(settings)
""" + UNPACK
INTERRUPT = """
./hwcheck pebs_sched &
while [ "$(settings)" = "$before" ]; do sleep 0.01; done
kill $!
wait $!
echo "status $?"
sleep 1
"""
RESTORED = '[ "$(settings)" = "$before" ] && echo restored'


def version() -> str:
    return trees.stored_digest(LINUX, patches.read(LINUX))[:12]


def tarball() -> Path:
    def build(target: Path) -> None:
        top = target / NAME
        top.mkdir()
        include = builds.headers()
        builds.make_selftests(
            "Building static selftests", top / "x86_64", include,
            "LDFLAGS=-static", names=["group_blockers", *(
                path.stem for path
                in (LINUX.tree / builds.SELFTESTS).glob("pebs_*.c")
                if path.stem != "pebs_random")])
        probes = [("x86_64", "intel", "", include)]
        for cpu, arch in arm.CPUS.items():
            (top / arch.name).mkdir()
            for name in arm.SELFTESTS:
                shutil.copy(arm.programs(cpu) / "selftests" / name,
                            top / arch.name)
            probes.append((arch.name, "arm", arch.prefix, arm.headers(cpu)))
        for name, source, prefix, include in probes:
            builds.compile_program(FOLDER / f"{source}.c", top / name,
                                   include, "-static", prefix=prefix)
            (top / name / source).rename(top / name / "probe")
        for name in ("hwcheck", "README"):
            shutil.copy(FOLDER / name, top)
        (top / "version").write_text(f"{version()}\n")
        output(["tar", "-czf", f"{NAME}.tar.gz", "--owner=0", "--group=0",
                "--sort=name", "--remove-files", NAME], target)

    return builds.cached("hwcheck", [
        version(), *builds.selftest_parts(),
        *(path.read_text() for path in sorted(FOLDER.iterdir()))
    ], 0.2, build) / f"{NAME}.tar.gz"


def session(machine: str, side: str, script: str) -> partial[guest.Result]:
    target = guest.prepare(guest.Machine(*selftests.MACHINES[machine]), side,
                           {f"/opt/{NAME}.tar.gz": tarball()})
    return partial(guest.run, target, script, f"hwcheck-{machine}-{side}",
                   guest.TIMEOUT)


def no_pmu(only: str) -> Run:
    start = session("none", "stock", UNPACK + "./hwcheck")

    def run() -> Iterator[Outcome]:
        result = start()
        yield expect("", not result.status and "no PMU" in result.stdout,
                     result.stdout + result.stderr)

    return run


def probe(machine: str, side: str, only: str) -> Run:
    start = session(machine, side, UNPACK + "./hwcheck probe")

    def run() -> Iterator[Outcome]:
        result = start()
        text = result.stdout + result.stderr + result.trouble()
        yield expect("ran", not result.status and not result.trouble()
                     and "\nagrees" in text and "not run" not in text, text)
        differs = re.findall(r"^differs.*", text, re.M)
        table = DIFFERENCES | ON_STOCK if side == "stock" else DIFFERENCES
        wanted = list(filter(None, table[machine].split("|")))
        yield expect("assumptions", len(differs) == len(wanted) and all(
            part in line for part, line in zip(wanted, differs)), text)
        if machine == "skylake":
            found = re.search(r"20 kHz: ([\d.]+) interrupts and (\d+)", text)
            yield expect("cost", found and int(found[2]) > 100
                         and (float(found[1]) < 0.1) == (side == "patched"),
                         text)

    return run


def whole(script: str, wanted: str, only: str) -> Run:
    start = session("smp", "patched", UNUSUAL + script + RESTORED)

    def run() -> Iterator[Outcome]:
        result = start()
        text = result.stdout + result.stderr + result.trouble()
        yield expect("report", re.search(wanted, text) and not re.search(
            "failed:|early|not run", text) and not result.trouble(), text)
        yield expect("restored", "restored" in text, text)

    return run


def jobs() -> Iterator[Job]:
    yield Job("hwcheck/none", no_pmu)
    for machine in DIFFERENCES:
        for side in builds.SIDES:
            yield Job(f"hwcheck/{machine}/{side}",
                      partial(probe, machine, side))
    yield Job("hwcheck/whole",
              partial(whole, "./hwcheck\n", r"pebs_sched +[1-9]\d* passed"))
    yield Job("hwcheck/interrupted", partial(whole, INTERRUPT, "status 130"))
