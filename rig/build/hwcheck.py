# SPDX-License-Identifier: GPL-2.0-only
"""`make hwcheck`: the tarball that checks the PMU of a real machine."""

import shutil
from pathlib import Path

from ..host.cache import cached
from ..host.paths import PROGRAMS
from ..host.proc import output
from ..machines import ARM, ARM64, X86
from ..series import patches, trees
from ..series.projects import LINUX
from . import programs

FOLDER = PROGRAMS / "hwcheck"
NAME = "truecount-hwcheck"


def version() -> str:
    return trees.stored_digest(LINUX, patches.read(LINUX))[:12]


def build(target: Path) -> None:
    top = target / NAME
    top.mkdir()
    programs.make_selftests(
        X86, top / "x86_64", programs.headers(X86), True, ["group_blockers", *(
            path.stem for path
            in (LINUX.tree / programs.SELFTESTS).glob("pebs_*.c")
            if path.stem != "pebs_random")])
    for arch in (ARM, ARM64):
        (top / arch.name).mkdir()
        for name in programs.ARM_SELFTESTS:
            shutil.copy(programs.folder(arch) / "selftests" / name,
                        top / arch.name)
    for arch, name, source in ((X86, "x86_64", "intel"), (ARM, "arm", "arm"),
                               (ARM64, "arm64", "arm")):
        programs.compile_one(arch, FOLDER / f"{source}.c", top / name,
                             programs.headers(arch), "-static")
        (top / name / source).rename(top / name / "probe")
    for name in ("hwcheck", "README"):
        shutil.copy(FOLDER / name, top)
    (top / "version").write_text(f"{version()}\n")
    output(["tar", "-czf", f"{NAME}.tar.gz", "--owner=0", "--group=0",
            "--sort=name", "--remove-files", NAME], target)


def tarball() -> Path:
    return cached("hwcheck", [version(), *programs.inputs("hwcheck/*")],
                  build, 0.2) / f"{NAME}.tar.gz"
