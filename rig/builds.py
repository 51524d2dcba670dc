# SPDX-License-Identifier: GPL-2.0-only
"""Building QEMU, kernels, perf, sparse and the guest programs.

Each result is kept in a folder of the cache that is named after its inputs,
and built only if that is missing. Object files stay under build/, so the
next build is incremental. build/ and build/stock/ have the same layout, which
lets ccache serve the patched build from the stock one.
"""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from . import debian, trees
from .paths import BUILD, CACHE, RIG, ROOT
from .proc import RigError, digest, need_space, output, staged, step
from .projects import LINUX, QEMU

JOBS = f"-j{len(os.sched_getaffinity(0))}"
SELFTESTS = "tools/testing/selftests/perf_events"
# The clone's path in a program would change its size, and so a guest's timing.
NO_PATHS = f"-ffile-prefix-map={ROOT}=."
USERCFLAGS = f"USERCFLAGS={NO_PATHS}"

SIDES = ("stock", "patched")
# name: which source, and the fragments of rig/configs/
KERNELS = {
    "stock": ("stock", ["x86"]),
    "patched": ("patched", ["x86"]),
    "debug": ("patched", ["x86", "patched", "debug"]),
    "rt": ("patched", ["x86", "patched", "x86-rt"]),
    "nohz": ("patched", ["x86", "patched", "x86-nohz"]),
    "one-pass": ("one-pass", ["x86"]),
}

QEMU_OPTIONS = [
    "--target-list=x86_64-softmmu", "--without-default-features",
    "--without-default-devices", "--with-devices-x86_64=truecount",
    "--disable-download", "--disable-docs", "--disable-tools",
    "--disable-debug-info", "--disable-install-blobs", "--disable-werror",
    "--disable-qom-cast-debug", "--disable-stack-protector", "--enable-tcg",
    "--enable-virtfs", "--enable-attr", "--python=/usr/bin/python3",
]
PERF_LEAVES_OUT = """
    LIBBPF LIBPYTHON LIBPERL SLANG GTK2 LIBUNWIND LIBDW LIBLLVM LIBNUMA
    LZMA JVMTI LIBBABELTRACE BABELTRACE2 LIBPFM4 CAPSTONE DEMANGLE SDT LIBCAP
    LIBDEBUGINFOD SHELLCHECK RUST PERF_READ_VDSO32 PERF_READ_VDSOX32"""
PERF_OPTIONS = ["WERROR=0", "BUILD_BPF_SKEL=0",
                *(f"NO_{name}=1" for name in PERF_LEAVES_OUT.split()),
                "JEVENTS_MODEL=haswell,skylake,icelakex,sapphirerapids"]
# Without these, two builds of one source would boot differently.
KBUILD_ENV = {
    "KBUILD_BUILD_TIMESTAMP": "Thu Jan  1 00:00:00 UTC 2026",
    "KBUILD_BUILD_USER": "truecount", "KBUILD_BUILD_HOST": "truecount",
    "KBUILD_BUILD_VERSION": "1",
}
stand_ins: dict[str, str] = {}


def cached(name: str, inputs: list[str], gigabytes: float,
           build: Callable[[Path], None]) -> Path:
    folder = CACHE / "built" / f"{name}-{digest(toolchain(), *inputs)}"
    if not folder.exists():
        need_space(BUILD, gigabytes)
        with staged(folder) as partial:
            build(partial)
    return folder


@functools.cache
def toolchain() -> str:
    return output(["gcc", "--version"])


@contextlib.contextmanager
def as_patched(tree: str) -> Iterator[None]:
    """Meanwhile, build this git tree wherever the patched one is wanted."""
    stand_ins["patched"] = tree
    try:
        yield
    finally:
        stand_ins.clear()


def linux_id(side: str) -> str:
    return stand_ins.get(side) or own_id(side)


@functools.cache
def own_id(side: str) -> str:
    """The git tree of the "stock", "patched" or "one-pass" source."""
    if side == "patched":
        return trees.snapshot(LINUX)
    if side == "one-pass":
        return trees.snapshot(LINUX, RIG / "one-pass.patch")
    return trees.git(LINUX.tree, "rev-parse",
                     f"{trees.base_of(LINUX)}^{{tree}}")


def linux_parts(side: str, *paths: str) -> list[str]:
    return [trees.git(LINUX.tree, "rev-parse", f"{linux_id(side)}:{path}")
            for path in paths]


def kernel_parts(side: str, *but: str) -> list[str]:
    """The top folders and files from which a kernel is built."""
    top = trees.git(LINUX.tree, "ls-tree", linux_id(side)).splitlines()
    return [line for line in top
            if line.split()[-1] not in ("tools", "Documentation", *but)]


def linux_source(side: str) -> Path:
    if side == "patched" and not stand_ins:
        return LINUX.tree
    return trees.scratch_checkout(LINUX, linux_id(side))


def objects(source: Path, name: str) -> Path:
    folder = source.parent / "obj" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build_env(source: Path) -> dict[str, str]:
    return {"CCACHE_BASEDIR": str(source.parent), **KBUILD_ENV}


def kbuild(title: str, source: Path, obj: Path, *args: str) -> str:
    return step(title, ["make", JOBS, f"O={obj}", *args], source,
                build_env(source))


def fragments(names: list[str]) -> str:
    return "".join((RIG / "configs" / f"{name}.config").read_text()
                   for name in names)


def kunit_suites(side: str, fragment: str) -> list[str]:
    """Ours, as make arguments.

    In .config they would change a header that every file includes, and ccache
    could not serve the patched build from the stock one.
    """
    return [] if side == "stock" else re.findall(r"^CONFIG.*",
                                                 fragments([fragment]), re.M)


def configure(source: Path, obj: Path, names: list[str],
              exact: bool = True, make: Sequence[str] = ()) -> None:
    """tinyconfig and the fragments, of which a later one wins.

    If `exact`, each line that is not overruled must take effect.
    """
    wanted = fragments(names)
    inputs = wanted + trees.git(source, "ls-files", "-s", "*Kconfig*")
    stamp = obj / "fragments"
    if stamp.exists() and stamp.read_text() == inputs:
        return
    stamp.unlink(missing_ok=True)
    lines = {name: line for line, name in re.findall(
        r"^((?:# )?(CONFIG_\w+)(?:=.*| is not set))$", wanted, re.M)}
    kbuild("Configuring Linux", source, obj, *make, "tinyconfig")
    with (obj / ".config").open("a") as config:
        config.writelines(f"{line}\n" for line in lines.values())
    kbuild("Configuring Linux", source, obj, *make, "olddefconfig")
    got = (obj / ".config").read_text()
    for name, line in lines.items():
        found = re.search(rf"^{name}=.*", got, re.M)
        if exact and (found[0] if found else f"# {name} is not set") != line:
            raise RigError(f"'{line}' did not reach {obj}/.config. Correct "
                           f"it or its dependencies in {RIG}/configs/.")
    stamp.write_text(inputs)


def kernel(name: str) -> Path:
    """The image. Beside stock's is core.i, a large C file for the demo."""
    side, names = KERNELS[name]
    suites = kunit_suites(side, "patched")

    def build(target: Path) -> None:
        source = linux_source(side)
        obj = objects(source, name)
        configure(source, obj, names)
        kbuild(f"Building the {name} kernel", source, obj, *suites, "bzImage")
        shutil.copy(obj / "arch/x86/boot/bzImage", target)
        if side == "stock":
            kbuild("Preprocessing", source, obj, "kernel/events/core.i")
            shutil.copy(obj / "kernel/events/core.i", target)

    return cached(f"kernel-{name}", [
        *kernel_parts(side), *linux_parts(side, "tools/objtool"),
        fragments(names), *suites], 1, build) / "bzImage"


def perf(side: str, name: str = "perf", options: list[str] = PERF_OPTIONS,
         prefix: str = "") -> Path:
    """perf. The two sides share one for as long as their sources agree."""
    def build(target: Path) -> None:
        source = linux_source(side)
        obj = objects(source, name)
        (target / "log").write_text(step(
            f"Building the {side} {name}",
            ["make", JOBS, "-f", "Makefile.perf", f"O={obj}", *options,
             f"{obj}/perf"], source / "tools/perf", build_env(source)))
        output([f"{prefix}strip", "-g", "-o", target / "perf", obj / "perf"])

    return cached(name, options + linux_parts(
        side, "tools/perf", "tools/lib", "tools/include", "tools/arch",
        "tools/build"), 1, build) / "perf"


def compile_program(program: Path, target: Path, *options: str,
                    prefix: str = "") -> None:
    """One of the rig's own, which may use the selftests' headers."""
    folder = LINUX.tree / SELFTESTS
    output([f"{prefix}gcc", "-O2", "-Wall", "-Werror", "-D_GNU_SOURCE=",
            NO_PATHS, *options, f"-I{folder}", f"-I{folder.parent}",
            "-o", target / program.stem, program, "-lpthread"])


def selftest_parts() -> list[str]:
    return linux_parts("patched", "tools/testing/selftests", "include/uapi")


def headers(name: str = "headers", *make: str) -> str:
    """Export the patched kernel's, and return the option that finds them."""
    obj = objects(LINUX.tree, name)
    kbuild(f"Exporting {name}", LINUX.tree, obj, *make, "headers")
    return f"-isystem{obj}/usr/include"


def make_selftests(title: str, folder: Path, include: str, *make: str,
                   names: Sequence[str] = ()) -> str:
    """Build the named selftests, or all, in a new folder. Returns the log."""
    folder.mkdir()
    return step(title, ["make", JOBS, *make, f"OUTPUT={folder}", USERCFLAGS,
                        f"KHDR_INCLUDES={include}",
                        *(folder / name for name in names)],
                LINUX.tree / SELFTESTS)


def programs() -> Path:
    """The selftests, and the programs in rig/guest/ that share their code."""
    own = sorted((RIG / "guest").glob("*.c"))

    def build(target: Path) -> None:
        include = headers()
        (target / "log").write_text(make_selftests(
            "Building the selftests", target / "selftests", include))
        for program in own:
            compile_program(program, target, include)

    return cached("programs", [
        *selftest_parts(), *(path.read_text() for path in own)], 0.2, build)


def selftests(built: Path | None = None) -> dict[str, Path]:
    """The selftests, by their place in a guest."""
    return {f"/opt/selftests/{path.name}": path
            for path in ((built or programs()) / "selftests").iterdir()}


def model_test() -> Path:
    """The bare-metal test of the model, a Multiboot image."""
    folder = RIG / "tests/model"
    sources = sorted(folder.iterdir())

    def build(target: Path) -> None:
        output(["gcc", "-O2", "-Wall", "-Werror", "-ffreestanding", "-static",
                "-nostdlib", "-fno-pie", "-fno-stack-protector",
                "-mno-red-zone", "-mgeneral-regs-only",
                "-Wl,--build-id=none,--oformat=binary",
                "-T", folder / "image.ld", "-o", target / "image",
                *(path for path in sources if path.suffix in (".c", ".S"))])

    return cached("model-test", [path.read_text() for path in sources], 0.1,
                  build) / "image"


def meson() -> Path:
    """Debian 12's meson is too old for QEMU: a private one, on both."""
    def build(target: Path) -> None:
        output(["dpkg-deb", "-x", debian.download(
            "meson", "trixie", source=False, remedy="Try again later."),
            target])

    return cached("meson", [], 0.1, build) / "usr/lib/python3/dist-packages"


@functools.cache
def qemu() -> Path:
    """qemu-system-x86_64 with the PMU model."""
    devices = RIG / "configs/qemu-devices.mak"
    recipe = [*QEMU_OPTIONS, devices.read_text()]

    def build(target: Path) -> None:
        # QEMU looks for the device list among its sources only.
        (QEMU.tree / ".git/info/exclude").write_text("truecount.mak\n")
        link = QEMU.tree / "configs/devices/x86_64-softmmu/truecount.mak"
        if not link.exists() or link.read_text() != devices.read_text():
            shutil.copy(devices, link)
        obj = objects(QEMU.tree, "qemu")
        env = {**build_env(QEMU.tree), "PYTHONPATH": str(meson())}
        stamp = obj / f"configured-{digest(*recipe, env['PYTHONPATH'])}"
        if not stamp.exists():
            shutil.rmtree(obj)
            obj.mkdir()
            step("Configuring QEMU", [QEMU.tree / "configure", *QEMU_OPTIONS],
                 obj, env)
            stamp.touch()
        step("Building QEMU", ["ninja", JOBS, "qemu-system-x86_64"], obj, env)
        shutil.copy(obj / "qemu-system-x86_64", target)

    return cached("qemu", [trees.snapshot(QEMU), *recipe], 0.5, build)


def sparse() -> Path:
    """A sparse that is new enough for kbuild to use it."""
    def build(target: Path) -> None:
        source = BUILD / "obj/sparse"
        shutil.rmtree(source, ignore_errors=True)
        source.parent.mkdir(parents=True, exist_ok=True)
        debian.unpack_source(debian.download(
            "sparse", "sid", source=True, remedy="Try again later."), source)
        step("Building sparse", ["make", JOBS, "CC=gcc", "CFLAGS=-O2",
                                 "sparse"], source)
        shutil.copy(source / "sparse", target)

    return cached("sparse", [], 0.1, build) / "sparse"
