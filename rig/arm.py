# SPDX-License-Identifier: GPL-2.0-only
"""Cross-building what an ARMv7 guest runs. Its programs are static."""

import shutil
from pathlib import Path

from . import builds, debian
from .paths import RIG
from .proc import output, step
from .projects import LINUX

CPU = "cortex-a15"
PREFIX = "arm-linux-gnueabihf-"
MAKE = ("ARCH=arm", f"CROSS_COMPILE={PREFIX}")
MACHINE = ["qemu-system-arm", "-M", "virt,highmem=off", "-cpu", CPU]
SELFTESTS = ("group_blockers",)
PERF_OPTIONS = [*builds.PERF_OPTIONS, *MAKE, "LDFLAGS=-static", "NO_LIBELF=1",
                "NO_LIBTRACEEVENT=1", "NO_JEVENTS=1", "NO_ZLIB=1",
                "NO_LIBZSTD=1"]


def kernel(side: str) -> Path:
    def build(target: Path) -> None:
        source = builds.linux_source(side)
        obj = builds.objects(source, "arm")
        builds.configure(source, obj, ["arm"], make=MAKE)
        builds.kbuild(f"Building the {side} ARM kernel", source, obj, *MAKE,
                      "zImage")
        shutil.copy(obj / "arch/arm/boot/zImage", target)

    return builds.cached(f"arm-kernel-{side}", [
        *builds.kernel_parts(side, "arch"), builds.fragments(["arm"]),
        *builds.linux_parts(side, "arch/arm")], 1, build) / "zImage"


def perf(side: str) -> Path:
    return builds.perf(side, "arm-perf", PERF_OPTIONS, PREFIX)


def programs() -> Path:
    """The relay, and the selftests that are not for x86 alone."""
    relay = RIG / "guest/relay.c"

    def build(target: Path) -> None:
        obj = builds.objects(LINUX.tree, "arm-headers")
        builds.kbuild("Exporting ARM headers", LINUX.tree, obj, *MAKE,
                      "headers")
        (target / "selftests").mkdir()
        step("Building the ARM selftests",
             ["make", *MAKE, f"OUTPUT={target}/selftests", "LDFLAGS=-static",
              f"KHDR_INCLUDES=-isystem{obj}/usr/include",
              *(f"{target}/selftests/{name}" for name in SELFTESTS)],
             LINUX.tree / builds.SELFTESTS)
        output([f"{PREFIX}gcc", "-O2", "-Wall", "-Werror", "-static", "-o",
                target / "relay", relay])

    return builds.cached("arm-programs", [
        *builds.linux_parts("patched", "tools/testing/selftests",
                            "include/uapi"), relay.read_text()], 0.2, build)


def busybox() -> Path:
    def build(target: Path) -> None:
        output(["dpkg-deb", "-x", debian.download(
            "busybox-static:armhf", "trixie", source=False,
            remedy="Try again later."), target])

    return builds.cached("arm-busybox", [], 0.1, build) / "usr/bin/busybox"


def device_tree(machine: list[str], path: Path) -> None:
    """QEMU's own, which for ARMv7 leaves the PMU's node empty."""
    output([*machine, "-machine", f"dumpdtb={path}".replace(",", ",,")])
    output(["fdtput", "-p", "-t", "s", path, "/pmu", "compatible",
            "arm,cortex-a15-pmu"])
    # Private interrupt 7, level-triggered, on all CPUs
    output(["fdtput", "-t", "x", path, "/pmu", "interrupts", "1", "7", "ff04"])
