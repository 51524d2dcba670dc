# SPDX-License-Identifier: GPL-2.0-only
"""The ARM machines, and cross-building what they run. Programs are static."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from . import builds, debian
from .paths import RIG
from .proc import output

SELFTESTS = ("group_blockers", "arm_overflow", "true_counts")
# The rig's own, which a guest has beside them
TESTS = sorted(RIG.glob("tests/arm/*.c"))
PERF_OPTIONS = [*builds.PERF_OPTIONS, "LDFLAGS=-static", "NO_LIBELF=1",
                "NO_LIBTRACEEVENT=1", "NO_JEVENTS=1", "NO_ZLIB=1",
                "NO_LIBZSTD=1"]
# The private interrupt that the device tree declares. QEMU raises number 7.
IRQS = {"wired": "7", "absent": "", "dead": "6"}
# name: which source, and more fragments
KERNELS: dict[str, tuple[str, list[str]]] = {
    "stock": ("stock", []), "patched": ("patched", []),
    "debug": ("patched", ["debug"])}
NMI = "irqchip.gicv3_pseudo_nmi=1"


@dataclass(frozen=True)
class Arch:
    name: str       # the kernel's, and that of its fragment in rig/configs/
    debian: str
    prefix: str
    image: str
    qemu: str

    @property
    def make(self) -> tuple[str, str]:
        return f"ARCH={self.name}", f"CROSS_COMPILE={self.prefix}"

    @property
    def fragments(self) -> list[str]:
        return ["arm-common", self.name]


V7, V8 = "cortex-a15", "cortex-a53"
CPUS = {
    V7: Arch("arm", "armhf", "arm-linux-gnueabihf-", "zImage",
             "qemu-system-arm"),
    V8: Arch("arm64", "arm64", "aarch64-linux-gnu-", "Image",
             "qemu-system-aarch64"),
}


def machine(cpu: str, arguments: str) -> list[str]:
    """NMIs need a GICv3, with which QEMU never wakes from a power-down."""
    gic = 3 if NMI in arguments else 2
    return [CPUS[cpu].qemu, "-M", f"virt,highmem=off,gic-version={gic}",
            "-cpu", cpu]


def kernel(cpu: str, name: str) -> Path:
    arch = CPUS[cpu]
    side, more = KERNELS[name]
    suites = builds.kunit_suites(side, "arm-patched")

    def build(target: Path) -> None:
        source = builds.linux_source(side)
        obj = builds.objects(source, "-".join([arch.name, *more]))
        builds.configure(source, obj, arch.fragments + more, make=arch.make)
        builds.kbuild(f"Building the {name} {arch.name} kernel", source, obj,
                      *arch.make, *suites, arch.image)
        shutil.copy(obj / "arch" / arch.name / "boot" / arch.image, target)

    return builds.cached(f"{arch.name}-kernel-{name}", [
        *builds.kernel_parts(side, "arch"),
        builds.fragments(arch.fragments + more), *suites,
        *builds.linux_parts(side, f"arch/{arch.name}")], 1, build) / arch.image


def perf(cpu: str, side: str) -> Path:
    arch = CPUS[cpu]
    return builds.perf(side, f"{arch.name}-perf", [*PERF_OPTIONS, *arch.make],
                       arch.prefix)


def headers(cpu: str) -> str:
    return builds.headers(f"{CPUS[cpu].name}-headers", *CPUS[cpu].make)


def programs(cpu: str) -> Path:
    """The selftests that are not for x86 alone, and the rig's own programs."""
    arch = CPUS[cpu]
    own = [RIG / "guest/relay.c", RIG / "guest/arm/cost.c"]

    def build(target: Path) -> None:
        include = headers(cpu)
        (target / "log").write_text(builds.make_selftests(
            f"Building the {arch.name} selftests", target / "selftests",
            include, *arch.make, "LDFLAGS=-static", names=SELFTESTS))
        for program in own:
            builds.compile_program(program, target, include, "-static",
                                   prefix=arch.prefix)
        for program in TESTS:
            builds.compile_program(program, target / "selftests", include,
                                   "-static", prefix=arch.prefix)

    return builds.cached(f"{arch.name}-programs", [
        *builds.selftest_parts(),
        *(path.read_text() for path in own + sorted(RIG.glob("tests/arm/*")))
    ], 0.2, build)


def busybox(cpu: str) -> Path:
    def build(target: Path) -> None:
        output(["dpkg-deb", "-x", debian.download(
            f"busybox-static:{CPUS[cpu].debian}", "trixie", source=False,
            remedy="Try again later."), target])

    return builds.cached(f"{CPUS[cpu].name}-busybox", [], 0.1,
                         build) / "usr/bin/busybox"


def device_tree(command: list[str], cpu: str, irq: str, path: Path) -> None:
    """QEMU's own, with our node for the PMU and a state of power-down."""
    def put(node: str, name: str, kind: str, *values: str) -> None:
        output(["fdtput", "-p", "-t", kind, path, node, name, *values])

    output([*command, "-machine", "dumpdtb=" + str(path).replace(",", ",,")])
    output(["fdtput", "-r", path, "/pmu"])
    put("/pmu", "compatible", "s", f"arm,{cpu}-pmu")
    if IRQS[irq]:
        # Level-triggered, on all CPUs
        put("/pmu", "interrupts", "x", "1", IRQS[irq], "ff04")

    state, handle = "/cpus/idle-states/power-down", "9000"
    put("/cpus/idle-states", "entry-method", "s", "psci")
    put(state, "compatible", "s", "arm,idle-state")
    put(state, "phandle", "x", handle)
    put(state, "arm,psci-suspend-param", "x", "10000")
    for name in ("entry-latency-us", "exit-latency-us", "min-residency-us"):
        put(state, name, "u", "100")
    for node in output(["fdtget", "-l", path, "/cpus"]).split():
        if node.startswith("cpu@"):
            put(f"/cpus/{node}", "enable-method", "s", "psci")
            put(f"/cpus/{node}", "cpu-idle-states", "x", handle)
