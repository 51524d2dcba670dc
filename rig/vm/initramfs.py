# SPDX-License-Identifier: GPL-2.0-only
"""The files of a guest."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..build import perf, programs
from ..host.proc import attempt, output
from ..machines import KERNELS, Arch

# A file of the host, the name of one of the rig's programs, or a perf:
# "stock-perf", "patched-perf", or "perf" for that of the kernel's own source
Tool = Path | str
# A shared folder must not hide these.
OWN_FOLDERS = "bin dev host job lib lib64 proc run sys".split()


def find(tool: Tool, arch: Arch, kernel: str) -> Path:
    if isinstance(tool, Path):
        return tool
    if tool.endswith("perf"):
        return perf.program(arch, tool.rpartition("-")[0]
                            or KERNELS[kernel].source)
    return programs.folder(arch) / tool


def contents(arch: Arch, kernel: str,
             tools: Sequence[Tool]) -> dict[str, Path]:
    """Build the tools, and return all files by their places in the guest."""
    files = {"/init": Path(__file__).with_name("init"),
             "/bin/busybox": programs.busybox(arch),
             "/bin/relay": programs.folder(arch) / "relay"}
    for path in (find(tool, arch, kernel) for tool in tools):
        folder = "selftests" if path.parent.name == "selftests" else "bin"
        files[f"/opt/{folder}/{path.name}"] = path
    return files


def write(files: Mapping[str, Path], command: str | None, share: Path | None,
          scratch: Path) -> Path:
    root = scratch / "root"
    libraries = re.findall(r"(/\S+) \(0x",
                           attempt(["ldd", *files.values()]).stdout)
    for name, source in [*files.items(), *zip(libraries, libraries)]:
        (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name[1:])
    (root / "job").mkdir()
    if command is not None:
        (root / "job/command").write_bytes(os.fsencode(command + "\n"))
    if share:
        (root / "job/share").write_bytes(os.fsencode(share))

    # Host times, modes and inode numbers would change the guest's timing.
    paths = sorted(root.rglob("*"))
    for path in paths:
        path.chmod(0o755)
        os.utime(path, (0, 0))
    output(["cpio", "-o", "-H", "newc", "--reproducible", "-R", "0:0",
            "-O", scratch / "initramfs"], root,
           stdin="".join(f"{path.relative_to(root)}\n" for path in paths))
    return scratch / "initramfs"
