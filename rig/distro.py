# SPDX-License-Identifier: GPL-2.0-only
"""The series compiles with no new warning in other people's configurations."""

import lzma
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import builds, compiles, debian
from .compiles import V7, V8
from .jobs import Job, Outcome, expect, now
from .proc import RigError, output

# What to compile, and the options that it needs. Folders hold the other PMUs.
TARGETS = {
    "fs/exec.o kernel/exit.o": "",
    "kernel/events/": "PERF_EVENTS",
    "kernel/watchdog_perf.o": "HARDLOCKUP_DETECTOR_PERF",
    "arch/x86/events/": "X86",
    "arch/x86/kvm/pmu.o": "X86 KVM",
    "arch/x86/kvm/vmx/pmu_intel.o arch/x86/kvm/vmx/vmx.o": "KVM_INTEL",
    "arch/x86/kvm/svm/pmu.o": "KVM_AMD",
    "drivers/perf/": "ARM_PMU",
    "arch/arm64/kvm/pmu.o arch/arm64/kvm/pmu-emul.o":
        "ARM64 KVM HW_PERF_EVENTS",
}
KUNIT = ("KUNIT=y KUNIT_ALL_TESTS=y PERF_PEBS_KUNIT_TEST=y "
         "PERF_ASSIGN_KUNIT_TEST=y")


@dataclass(frozen=True)
class Distro:
    start: str      # a make target, or one of Debian's files
    options: str    # to set, if they are not; they must then hold
    make: Sequence[str] = ()


DISTROS = {
    "debian": Distro("config.amd64_none_amd64.xz", "KVM_INTEL=m KVM_AMD=m "
                     "CPU_SUP_AMD=y CPU_SUP_ZHAOXIN=y"),
    "debian-cloud": Distro("config.amd64_none_cloud-amd64.xz", "SMP=y"),
    "debian-rt": Distro("config.amd64_none_rt-amd64.xz", "PREEMPT_RT=y"),
    "i386": Distro("i386_defconfig", f"X86_32=y {KUNIT}"),
    "x86-no-intel": Distro("x86_64_defconfig",
                           "EXPERT=y PROCESSOR_SELECT=y CPU_SUP_INTEL=n"),
    "x86-no-smp": Distro("x86_64_defconfig", "SMP=n"),
    "i386-no-apic": Distro("i386_defconfig",
                           "SMP=n PCI_MSI=n X86_UP_APIC=n X86_LOCAL_APIC=n"),
    "multi_v7": Distro("multi_v7_defconfig", "ARM_V7_PMU=y", V7.make),
    "multi_v7-no-smp": Distro("multi_v7_defconfig", "SMP=n", V7.make),
    "multi_v7-no-perf": Distro("multi_v7_defconfig", "PERF_EVENTS=n", V7.make),
    "arm64": Distro("defconfig", "ARM_PMUV3=y KVM=y", V8.make),
    "arm64-no-perf": Distro("defconfig", "CORESIGHT=n PERF_EVENTS=n", V8.make),
}


def debian_config(name: str) -> bytes:
    def build(target: Path) -> None:
        output(["dpkg-deb", "-x", debian.download(
            "linux-config-7.3", "trixie-backports", source=False,
            remedy="Try again later."), target])

    folder = builds.cached("debian-configs", [], 0.1, build)
    return lzma.decompress(
        (folder / "usr/src/linux-config-7.3" / name).read_bytes())


def configure(distro: Distro, source: Path, obj: Path) -> set[str]:
    """Returns the options that are on."""
    config = obj / ".config"
    if distro.start.endswith(".xz"):
        config.write_bytes(debian_config(distro.start))
    else:
        builds.kbuild("Configuring Linux", source, obj, *distro.make,
                      distro.start)
    with config.open("a") as file:
        file.writelines(f"CONFIG_{line}\n" for line in distro.options.split())
    builds.kbuild("Configuring Linux", source, obj, *distro.make,
                  "olddefconfig")
    values = dict(re.findall(r"^CONFIG_(\w+)=(.*)", config.read_text(), re.M))
    for option in distro.options.split():
        name, value = option.split("=")
        if values.get(name, "n") != value and "_TEST" not in name:
            raise RigError(f"CONFIG_{option} did not reach {config}.")
    return set(values)


def compile_for(name: str, side: str) -> str:
    distro = DISTROS[name]

    def build(target: Path) -> None:
        source = builds.linux_source(side)
        obj = builds.objects(source, "distro")
        shutil.rmtree(obj)
        obj.mkdir()
        options = configure(distro, source, obj)
        log = builds.kbuild(
            f"Compiling {side} for {name}", source, obj, "-Otarget", "W=1",
            *distro.make, *(target for targets, needs in TARGETS.items()
                            if options >= set(needs.split())
                            for target in targets.split()))
        (target / "log").write_text(log.replace(f"{source}/", ""))
        shutil.rmtree(obj)

    return (builds.cached("distro", [
        *builds.kernel_parts(side), repr(distro), repr(TARGETS)], 1,
        build) / "log").read_text()


def check(name: str) -> Iterator[Outcome]:
    debian.install_tools("deb")
    new = compiles.warnings_in(compile_for(name, "patched"))
    if new:
        new -= compiles.warnings_in(compile_for(name, "stock"))
    yield expect("", not new, "\n".join(new))


def jobs() -> Iterator[Job]:
    for name in DISTROS:
        yield Job(f"distro/{name}", now(partial(check, name)))
