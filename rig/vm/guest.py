# SPDX-License-Identifier: GPL-2.0-only
"""Running a command in a guest, or in one for each side."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ..build import kbuild, kernel, programs
from ..host.paths import BUILD, LOGS
from ..host.proc import RigError
from ..machines import SIDES, Machine
from . import board, initramfs
from .initramfs import Tool

# Far above what any test needs: only a hung guest gets here.
TIMEOUT = 1200
# The debug kernel's slow handlers would lower the sample rate.
SLOWDOWN = ("echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent; "
            "PEBS_SLOWDOWN=20")
KERNEL_TROUBLE = re.compile(
    r"^.*(WARNING:|BUG:|Oops|Call Trace:|Kernel panic|unchecked MSR access|"
    r"NMI received for unknown reason|\bnot ok \d|INFO: .*(stall|blocked)).*",
    re.M)


class Hung(RigError):
    """A guest has run out of time."""


class Died(RigError):
    """A guest has stopped before its command ended."""


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str
    console: str

    def trouble(self, harmless: str = "") -> str:
        """The first line of the kernel's log that should not be there."""
        return next((found[0].strip() for found
                     in KERNEL_TROUBLE.finditer(self.console)
                     if found[1] != harmless), "")


def launch(argv: list[str], timeout: float | None, capture: bool = True,
           interactive: bool = False, hint: str = ""
           ) -> subprocess.CompletedProcess[str]:
    try:
        # QEMU reopens /dev/stderr. Were that our file, its writes and ours
        # would have separate offsets and overwrite each other.
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE,
                              stdout=sys.stderr) as relay:
            return subprocess.run(
                argv, stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE if capture else None,
                stderr=subprocess.PIPE if capture else relay.stdin,
                encoding="utf-8", errors="replace", timeout=timeout,
                check=False)
    except subprocess.TimeoutExpired:
        raise Hung(f"the guest was still running after {timeout:g} s, and "
                   f"was stopped.{hint}") from None


class Guest:
    """Making one builds all that it needs. `log` names its kernel's log.

    An `image` is booted in place of the rig's own kernel of that name.
    """

    def __init__(self, machine: Machine, name: str, tools: Sequence[Tool],
                 log: str, share: Path | None = None,
                 image: Path | None = None) -> None:
        self.machine, self.share = machine, share
        self.image = image or kernel.image(machine.arch, name)
        self.files = initramfs.contents(machine.arch, name, tools)
        # `make reverts` can run one test twice at once.
        run = f"-{os.getpid()}" if kbuild.stand_in else ""
        self.console = LOGS / f"guest-{log}-{name}{run}.log"
        board.processor(machine)

    def run(self, command: str) -> Result:
        return self.boot(command, TIMEOUT, capture=True)

    def output(self, command: str, may_warn: bool = False) -> str:
        """Run a command that must succeed, and leave the log clean."""
        result = self.run(command)
        if result.status or (result.trouble() and not may_warn):
            raise Died(f"the guest of {self.console} failed, with status "
                       f"{result.status}:\n{result.stdout}{result.stderr}"
                       f"{result.trouble()}")
        return result.stdout

    def boot(self, command: str | None, timeout: float | None,
             capture: bool) -> Result:
        """Run `command`, or a shell."""
        LOGS.mkdir(parents=True, exist_ok=True)
        self.console.write_text("")
        machine, shell = self.machine, command is None
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            scratch = Path(folder)
            status = scratch / "status"
            argv = board.command(machine, bool(self.share) or shell)
            argv += board.device_tree(machine, argv, scratch / "dtb")
            argv += ["-kernel", str(self.image),
                     "-append", board.kernel_arguments(machine), "-initrd",
                     str(initramfs.write(self.files, command, self.share,
                                         scratch))]
            argv += board.terminals(machine, [
                f"file,path={board.quoted(self.console)}",
                f"stdio,signal={'off' if shell else 'on'}",
                "file,path=/dev/stderr,append=on",
                f"file,path={board.quoted(status)}"])
            if self.share:
                argv += board.folders(machine, self.share)
            done = launch(argv, timeout, capture, shell,
                          f" See {self.console}.")
            stdout, stderr = done.stdout or "", done.stderr or ""
            code = status.read_text().strip() if status.exists() else ""
        if done.returncode:
            raise Died(f"{stderr}QEMU failed. Check SMP= and MODEL=.")
        if not code:
            raise Died("the guest stopped before its command ended. See "
                       f"{self.console}.\n{stderr}".rstrip())
        return Result(int(code), stdout, stderr,
                      self.console.read_text(errors="replace"))


def compare(machine: Machine, command: str, tools: Sequence[Tool], log: str,
            kernels: Sequence[str] = SIDES, may_warn: str = "",
            share: Path | None = None) -> dict[str, str]:
    """Stock beside patched: the output of a command under each kernel.

    It must succeed, and only the kernel `may_warn` may log trouble.
    """
    guests = {name: Guest(machine, name, tools, log, share)
              for name in kernels}
    with ThreadPoolExecutor() as pool:
        return dict(zip(kernels, pool.map(
            lambda name: guests[name].output(command, name == may_warn),
            kernels)))


def run_model_test(machine: Machine, arguments: str) -> str:
    """Run that bare-metal program, and return its output."""
    done = launch([*board.command(machine), "-append", arguments,
                   "-kernel", str(programs.model_test()), "-debugcon", "stdio",
                   "-device", "isa-debug-exit,iobase=0xf4"], TIMEOUT)
    if done.returncode != 1 or done.stderr:
        raise Died(f"the model's test did not finish:\n{done.stdout}"
                   f"{done.stderr}")
    return done.stdout
