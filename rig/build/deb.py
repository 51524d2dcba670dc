# SPDX-License-Identifier: GPL-2.0-only
"""`make deb`: packages of the patched kernel and perf."""

import os
import re
import shutil
import time
from pathlib import Path

from ..host import debian
from ..host.cache import cached, exclusive, staged
from ..host.proc import RigError, attempt, need_space, output, step, user_path
from ..series import trees
from ..series.projects import LINUX, version_of
from . import kbuild

# perf would take a name that starts with "perf-" for one of its commands.
PERF = "truecount-perf"
PERF_OPTIONS = [f"prefix=/usr/lib/{PERF}", "WERROR=0", "NO_JVMTI=1",
                "NO_SHELLCHECK=1", "NO_LIBPYTHON=1", "NO_RUST=1"]
MAINTAINER = "truecount <truecount@localhost>"
CONTROL = f"""\
Package: {PERF}
Version: {{version}}
Architecture: amd64
Maintainer: {MAINTAINER}
Depends: {{depends}}
Section: devel
Priority: optional
Description: perf with truecount's patches
 It is run as {PERF}, and installs beside Debian's linux-perf.
"""


def read_config(choice: str) -> bytes:
    """The named configuration, or the running kernel's. It may be gzipped."""
    running = [f"/boot/config-{os.uname().release}", "/proc/config.gz"]
    name = choice or next(filter(os.path.isfile, running), running[0])
    path = user_path(f"CONFIG={choice}" if choice else name, name,
                     "Name a kernel configuration with CONFIG=.")
    text = attempt(["zcat", "-f", "--", path]).stdout
    if not re.search(r"^CONFIG_X86_64=y", text, re.M):
        raise RigError(f"{path} is not the whole configuration of an x86-64 "
                       "kernel. Name one with CONFIG=, such as "
                       "/boot/config-VERSION.")
    return os.fsencode(text)


def kernel_packages(config: bytes, target: Path) -> None:
    # bindeb-pkg writes its packages beside the object folder.
    obj = kbuild.objects(LINUX.tree, "deb")
    if b"\nCONFIG_DEBUG_INFO=y" in config and not (obj / "vmlinux").exists():
        need_space(obj, 40)
    for old in obj.parent.glob("linux-*_*.*"):
        old.unlink()
    (obj / ".config").write_bytes(config)
    kbuild.make("Configuring the packaged kernel", LINUX.tree, obj,
                "olddefconfig")
    # kbuild's own version has a commit id, by which apt would sort.
    release = version_of(LINUX, LINUX.tree, str(LINUX.tree))
    version = f"{release}.{time.strftime('%Y%m%d%H%M%S', time.gmtime())}-1"
    # With debug information, the objects would push all else out of ccache,
    # and xz would take long over their gigabytes.
    step("Building the kernel packages",
         ["make", kbuild.JOBS, f"O={obj}", "LOCALVERSION=-truecount",
          f"KDEB_PKGVERSION={version}", "KDEB_CHANGELOG_DIST=unstable",
          "KDEB_COMPRESS=zstd", "bindeb-pkg"], LINUX.tree,
         {"CCACHE_DISABLE": "1",
          "KBUILD_BUILD_USER": "truecount", "KBUILD_BUILD_HOST": "localhost"})
    # Its linux-libc-dev would replace Debian's, and has nothing of ours.
    for package in obj.parent.glob("linux-[ih]*.deb"):
        shutil.move(package, target)


def perf_package(version: str, target: Path) -> None:
    obj = kbuild.objects(LINUX.tree, "deb-perf")
    root = obj / "debian" / PERF
    shutil.rmtree(root.parent, ignore_errors=True)
    step("Building perf for its package",
         ["make", kbuild.JOBS, "-f", "Makefile.perf", f"O={obj}",
          *PERF_OPTIONS, f"DESTDIR={root}", "install-tools"],
         LINUX.tree / "tools/perf", kbuild.build_env(LINUX.tree))
    program = root / f"usr/lib/{PERF}/bin/perf"
    program.with_name("trace").unlink()
    output(["strip", "-g", program])
    (root / "usr/bin").mkdir()
    (root / "usr/bin" / PERF).symlink_to(f"../lib/{PERF}/bin/perf")
    (root / "DEBIAN").mkdir()
    (root.parent / "control").touch()
    depends = output(["dpkg-shlibdeps", "-O", program], obj)
    (root / "DEBIAN/control").write_text(CONTROL.format(
        version=version, depends=depends.strip().partition("=")[2]))
    output(["chmod", "-R", "u=rwX,go=rX", root])
    output(["dpkg-deb", "--root-owner-group", "--build", root, target])


def kernel_image(folder: Path) -> Path:
    """The kernel out of the package in `folder`."""
    found = list(folder.glob("linux-image-*-truecount_*.deb"))
    if not found:
        raise RigError(f"{folder} has no kernel. Run 'make deb' first.")
    package = found[0]
    return next(cached("packaged-kernel", [package.name], lambda to: output([
        "sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -xC "$1" ./boot',
        package, to])).glob("boot/vmlinuz-*"))


def build(config: bytes, target: Path) -> list[Path]:
    debian.install_tools("deb")
    trees.ready(LINUX)
    with exclusive("linux"), staged(target) as partial:
        kernel_packages(config, partial)
        perf_package(output(["dpkg-deb", "-f", min(partial.iterdir()),
                             "Version"]).strip(), partial)
    return sorted(target.iterdir())
