# SPDX-License-Identifier: GPL-2.0-only
"""`make deb`, with the test kernel's configuration, which is small."""

import os
import re

from rig.build import deb, kbuild
from rig.host import debian
from rig.host.proc import attempt, output
from rig.machines import MACHINES, X86
from rig.series.projects import LINUX

from ..names import named

# Versions of the same release that a new package must replace
OLDER = (r"\1-gffffffffffff-1", r"\1.20260101000000-1")
SCRIPT = f"""
uname -r
{deb.PERF} record -v -e cycles:pp -- sha256sum /bin/busybox 2>&1
{deb.PERF} report --stdio
"""


@named("deb")
def test_packages(linux, workbench, tmp_path, boot, part):
    obj = kbuild.objects(linux, "deb-config")
    kbuild.configure(linux, obj, X86.fragments)
    packages = deb.build(deb.read_config(str(obj / ".config")),
                         tmp_path / "deb")
    root = tmp_path / "root"
    for package in packages:
        output(["dpkg-deb", "-x", package, root])

    with part("installable"):
        output(["apt-get", "install", "--simulate", "linux-perf", *packages])
    with part("upgrades"):
        for package in packages:
            version = output(["dpkg-deb", "-f", package, "Version"]).strip()
            for older in OLDER:
                assert not attempt([
                    "dpkg", "--compare-versions", version, "gt",
                    re.sub(r"^(\d+\.\d+\.\d+).*", older, version)]).returncode
    with part("beside-linux-perf"):
        theirs = re.findall(r"^[-l].* \./(\S+)", output(
            ["dpkg-deb", "-c", debian.download("linux-perf", "trixie")]), re.M)
        assert theirs and not [name for name in theirs
                               if os.path.lexists(root / name)]

    text = boot(MACHINES["skylake"], "patched", root / "usr/bin" / deb.PERF,
                image=deb.kernel_image(tmp_path / "deb")).output(SCRIPT)
    with part("boots"):
        assert re.match(rf"{LINUX.release}\.\d+-truecount\n", text), text
    with part("perf"):
        # A backport leaves perf as it is.
        totals = r"\)" if LINUX.original else r", \d+ interrupts\n"
        assert re.search(rf"\d+ samples{totals}.*% +sha256sum", text,
                         re.S), text
