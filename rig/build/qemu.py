# SPDX-License-Identifier: GPL-2.0-only
"""qemu-system-x86_64 with the PMU model."""

import functools
import shutil
from pathlib import Path

from ..host import debian
from ..host.cache import cached, digest
from ..host.proc import step
from ..series import trees
from ..series.projects import QEMU
from . import kbuild

PROGRAM = "qemu-system-x86_64"
DEVICES = kbuild.CONFIGS / "qemu-devices.mak"
OPTIONS = [
    "--target-list=x86_64-softmmu", "--without-default-features",
    "--without-default-devices", "--with-devices-x86_64=truecount",
    "--disable-download", "--disable-docs", "--disable-tools",
    "--disable-debug-info", "--disable-install-blobs", "--disable-werror",
    "--disable-qom-cast-debug", "--disable-stack-protector", "--disable-pie",
    "--extra-ldflags=-no-pie", "--enable-tcg", "--enable-virtfs",
    "--enable-attr", "--python=/usr/bin/python3",
]


def build(target: Path) -> None:
    # QEMU looks for the device list among its sources only.
    (QEMU.tree / ".git/info/exclude").write_text("truecount.mak\n")
    link = QEMU.tree / "configs/devices/x86_64-softmmu/truecount.mak"
    if not link.exists() or link.read_text() != DEVICES.read_text():
        shutil.copy(DEVICES, link)
    # Debian 12's meson is too old for QEMU, so both releases get this one.
    meson = debian.unpacked("meson", "trixie") / "usr/lib/python3"
    env = {**kbuild.build_env(QEMU.tree),
           "PYTHONPATH": f"{meson}/dist-packages"}
    obj = kbuild.objects(QEMU.tree, "qemu")
    stamp = obj / digest(*OPTIONS, DEVICES.read_text(), str(meson))
    if not stamp.exists():
        shutil.rmtree(obj)
        obj.mkdir()
        step("Configuring QEMU", [QEMU.tree / "configure", *OPTIONS], obj, env)
        stamp.touch()
    step("Building QEMU", ["ninja", kbuild.JOBS, PROGRAM], obj, env)
    shutil.copy(obj / PROGRAM, target)


@functools.cache
def program() -> Path:
    trees.ready(QEMU)
    return cached("qemu", [trees.snapshot(QEMU), *OPTIONS,
                           DEVICES.read_text()], build, 0.5, "qemu") / PROGRAM
