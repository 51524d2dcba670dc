# SPDX-License-Identifier: GPL-2.0-only
"""`make deb`: packages of the patched kernel and perf, and their test."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import builds, debian, guest
from .jobs import Job, Outcome, Run, expect
from .paths import BUILD
from .proc import RigError, attempt, need_space, output, staged, step
from .projects import LINUX, version_of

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
# Versions of the same release that a new package must replace
OLDER = (r"\1-gffffffffffff-1", r"\1.20260101000000-1")
SCRIPT = f"""
uname -r
{PERF} record -v -e cycles:pp -- sha256sum /bin/busybox 2>&1
{PERF} report --stdio
"""


def read_config(choice: str) -> bytes:
    """The named configuration, or the running kernel's. It may be gzipped."""
    paths = [Path(choice).expanduser()] if choice else [
        Path(f"/boot/config-{os.uname().release}"), Path("/proc/config.gz")]
    path = next((path for path in paths if path.is_file()), None)
    if not path:
        raise RigError(f"there is no file {' or '.join(map(str, paths))}. "
                       "Name a kernel configuration with CONFIG=.")
    text = attempt(["zcat", "-f", "--", path]).stdout
    if not re.search(r"^CONFIG_X86_64=y", text, re.M):
        raise RigError(f"{path} is not the whole configuration of an x86-64 "
                       "kernel. Name one with CONFIG=, such as "
                       "/boot/config-VERSION.")
    return os.fsencode(text)


def kernel_packages(config: bytes, target: Path) -> None:
    # bindeb-pkg writes its packages beside the object folder.
    obj = builds.objects(LINUX.tree, "deb")
    if b"\nCONFIG_DEBUG_INFO=y" in config and not (obj / "vmlinux").exists():
        need_space(obj, 40)
    for old in obj.parent.glob("linux-*_*.*"):
        old.unlink()
    (obj / ".config").write_bytes(config)
    builds.kbuild("Configuring the packaged kernel", LINUX.tree, obj,
                  "olddefconfig")
    # kbuild's own version has a commit id, by which apt would sort.
    release = version_of(LINUX, LINUX.tree, str(LINUX.tree))
    version = f"{release}.{time.strftime('%Y%m%d%H%M%S', time.gmtime())}-1"
    step("Building the kernel packages",
         ["make", builds.JOBS, f"O={obj}", "LOCALVERSION=-truecount",
          f"KDEB_PKGVERSION={version}", "KDEB_CHANGELOG_DIST=unstable",
          "bindeb-pkg"], LINUX.tree,
         {"CCACHE_BASEDIR": str(BUILD), "KBUILD_BUILD_USER": "truecount",
          "KBUILD_BUILD_HOST": "localhost"})
    # Its linux-libc-dev would replace Debian's, and has nothing of ours.
    for package in obj.parent.glob("linux-[ih]*.deb"):
        shutil.move(package, target)


def perf_package(version: str, target: Path) -> None:
    obj = builds.objects(LINUX.tree, "deb-perf")
    root = obj / "debian" / PERF
    shutil.rmtree(root.parent, ignore_errors=True)
    step("Building perf for its package",
         ["make", builds.JOBS, "-f", "Makefile.perf", f"O={obj}",
          *PERF_OPTIONS, f"DESTDIR={root}", "install-tools"],
         LINUX.tree / "tools/perf", builds.build_env(LINUX.tree))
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


def build(config: bytes, target: Path) -> list[Path]:
    debian.install_tools("deb")
    with staged(target) as partial:
        kernel_packages(config, partial)
        perf_package(output(["dpkg-deb", "-f", min(partial.iterdir()),
                             "Version"]).strip(), partial)
    return sorted(target.iterdir())


def boot_from_packages(only: str) -> Run:
    """With the test kernel's configuration, which is small."""
    obj = builds.objects(LINUX.tree, "deb-config")
    builds.configure(LINUX.tree, obj, ["x86"])
    folder = BUILD / "obj/deb-test"
    packages = build(read_config(str(obj / ".config")), folder)
    for package in packages:
        output(["dpkg-deb", "-x", package, folder / "root"])
    theirs = debian.download("linux-perf", "trixie", source=False,
                             remedy="Try again later.")
    target = replace(
        guest.prepare(guest.Machine(), "patched",
                      {f"/opt/bin/{PERF}": folder / "root/usr/bin" / PERF}),
        kernel=next(folder.glob("root/boot/vmlinuz-*")))

    def run() -> Iterator[Outcome]:
        done = attempt(["apt-get", "install", "--simulate", "linux-perf",
                        *packages])
        yield expect("installable", not done.returncode,
                     done.stdout + done.stderr)
        versions = {output(["dpkg-deb", "-f", package, "Version"]).strip()
                    for package in packages}
        yield expect("upgrades", all(
            not attempt(["dpkg", "--compare-versions", version, "gt",
                         re.sub(r"^(7\.3\.\d+).*", older, version)]).returncode
            for version in versions for older in OLDER), str(versions))
        shared = [name for name in re.findall(
            r"^[-l].* \./(\S+)", output(["dpkg-deb", "-c", theirs]), re.M)
            if os.path.lexists(folder / "root" / name)]
        yield expect("beside-linux-perf", not shared, f"both have {shared}")
        text = guest.outputs({"deb": target}, SCRIPT, "deb")["deb"]
        yield expect("boots", re.match(r"7\.3\.\d+-truecount\n", text), text)
        yield expect("perf", re.search(
            r"samples are batched.*% +sha256sum", text, re.S), text)

    return run


def jobs() -> Iterator[Job]:
    yield Job("deb", boot_from_packages)
