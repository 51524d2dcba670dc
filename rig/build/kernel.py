# SPDX-License-Identifier: GPL-2.0-only
"""The kernels that guests boot."""

import functools
import re
import shutil
from pathlib import Path

from ..host.cache import cached
from ..machines import KERNELS, NOHZ_SIDES, X86, Arch
from . import kbuild


def fragments(arch: Arch, name: str) -> list[str]:
    more = KERNELS[name].fragments
    # A kernel with a twin of stock source gets its suites from kunit_suites().
    suites = [arch.suites] if more and name not in NOHZ_SIDES else []
    return [*arch.fragments, *suites, *more]


def kunit_suites(arch: Arch, name: str) -> list[str]:
    """Ours, as make arguments.

    In .config they would change a header that every file includes, and ccache
    could not serve the patched build from the stock one.
    """
    return [] if KERNELS[name].source == "stock" else re.findall(
        r"^CONFIG.*", kbuild.fragments([arch.suites]), re.M)


def build(arch: Arch, name: str, target: Path) -> None:
    tree = kbuild.checkout(KERNELS[name].source)
    obj = kbuild.objects(tree, "-".join([arch.name, *KERNELS[name].fragments]))
    kbuild.configure(tree, obj, fragments(arch, name), arch.make)
    kbuild.make(f"Building the {name} {arch.name} kernel", tree, obj,
                *arch.make, *kunit_suites(arch, name), arch.image)
    shutil.copy(obj / "arch" / arch.name / "boot" / arch.image, target)
    if (arch, name) == (X86, "stock"):
        kbuild.make("Preprocessing", tree, obj, "kernel/events/core.i")
        shutil.copy(obj / "kernel/events/core.i", target)


@functools.cache
def image(arch: Arch, name: str) -> Path:
    """Beside that of x86's stock is core.i, a large C file for the demo."""
    source = KERNELS[name].source
    return cached(f"kernel-{arch.name}-{name}", [
        *kbuild.kernel_parts(kbuild.tree_id(source), "arch"),
        *kbuild.parts(source, f"arch/{arch.name}", "arch/Kconfig",
                      "tools/objtool"),
        kbuild.fragments(fragments(arch, name)), *kunit_suites(arch, name)],
        functools.partial(build, arch, name), 1) / arch.image
