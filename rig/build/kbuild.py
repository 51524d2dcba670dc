# SPDX-License-Identifier: GPL-2.0-only
"""The Linux sources by name, and running kbuild on them.

Object files stay under build/, so the next build is incremental. build/ and
build/stock/ have the same layout, which lets ccache serve one from the other.
Whoever uses either must hold the "linux" lock, as cached() does.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from ..host.proc import CORES, RigError, step
from ..series import trees
from ..series.projects import LINUX

CONFIGS = Path(__file__).parent / "configs"
ONE_PASS = Path(__file__).parent / "one-pass.patch"
CC = f"CC={Path(__file__).parent}/cc $(CROSS_COMPILE)gcc"
JOBS = f"-j{CORES}"
# Without these, two builds of one source would boot differently.
KBUILD_ENV = {
    "KBUILD_BUILD_TIMESTAMP": "Thu Jan  1 00:00:00 UTC 2026",
    "KBUILD_BUILD_USER": "truecount", "KBUILD_BUILD_HOST": "truecount",
    "KBUILD_BUILD_VERSION": "1",
}
# A git tree to build wherever the patched one is wanted, for `make reverts`
stand_in = ""


@functools.cache
def tree_id(source: str) -> str:
    """The git tree of the "stock", "patched" or "one-pass" source."""
    trees.ready(LINUX)
    if source == "patched":
        return stand_in or trees.snapshot(LINUX)
    if source == "one-pass":
        return trees.snapshot(LINUX, ONE_PASS)
    return trees.git(LINUX.tree, "rev-parse",
                     f"{trees.base_of(LINUX)}^{{tree}}")


def parts(source: str, *paths: str) -> list[str]:
    """The ids of some files and folders, as the inputs of a build."""
    ids = [f"{tree_id(source)}:{path}" for path in paths]
    return trees.git(LINUX.tree, "rev-parse", *ids).split()


def kernel_parts(tree: str, *but: str) -> list[str]:
    """Those of a git tree's top folders and files that go into a kernel."""
    return [line for line in trees.git(LINUX.tree, "ls-tree", tree).split("\n")
            if line.split()[-1] not in ("tools", "Documentation", *but)]


def checkout(source: str) -> Path:
    if source == "patched" and not stand_in:
        return trees.ready(LINUX)
    return trees.scratch_checkout(LINUX, tree_id(source))


def objects(tree: Path, name: str) -> Path:
    folder = tree.parent / "obj" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build_env(tree: Path) -> dict[str, str]:
    """Without the depend mode, each miss runs the preprocessor twice."""
    return {"CCACHE_BASEDIR": str(tree.parent), "CCACHE_DEPEND": "1",
            **KBUILD_ENV}


def make(title: str, tree: Path, obj: Path, *args: str) -> str:
    return step(title, ["make", JOBS, f"O={obj}", CC, *args], tree,
                build_env(tree))


def fragments(names: Sequence[str]) -> str:
    return "".join((CONFIGS / f"{name}.config").read_text() for name in names)


def configure(tree: Path, obj: Path, names: Sequence[str],
              cross: Sequence[str] = (), exact: bool = True) -> None:
    """tinyconfig and the fragments, of which a later one wins.

    If `exact`, each line that is not overruled must take effect.
    """
    wanted = fragments(names)
    inputs = wanted + trees.git(tree, "ls-files", "-s", "*Kconfig*")
    stamp = obj / "fragments"
    if stamp.exists() and stamp.read_text() == inputs:
        return
    stamp.unlink(missing_ok=True)
    lines = {name: line for line, name in re.findall(
        r"^((?:# )?(CONFIG_\w+)(?:=.*| is not set))$", wanted, re.M)}
    make("Configuring Linux", tree, obj, *cross, "tinyconfig")
    with (obj / ".config").open("a") as config:
        config.writelines(f"{line}\n" for line in lines.values())
    make("Configuring Linux", tree, obj, *cross, "olddefconfig")
    got = (obj / ".config").read_text()
    for name, line in lines.items():
        found = re.search(rf"^{name}=.*", got, re.M)
        if exact and (found[0] if found else f"# {name} is not set") != line:
            raise RigError(f"'{line}' did not reach {obj}/.config. Correct "
                           f"it or its dependencies in {CONFIGS}.")
    stamp.write_text(inputs)
