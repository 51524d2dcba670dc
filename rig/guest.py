# SPDX-License-Identifier: GPL-2.0-only
"""Booting a guest on the PMU model and running a command in it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import arm, builds
from .paths import BUILD, LOGS, RIG
from .proc import RigError, attempt, output

ARCH_PEBS = 15
# name: QEMU's CPU, and the PEBS record format
PMUS = {
    "ivybridge": ("IvyBridge,model=0x3a", 1),
    "haswell": ("Haswell-noTSX,model=0x3c", 2),
    "skylake": ("Skylake-Client-v3,model=0x5e", 3),
    "icelake": ("Icelake-Server-noTSX,model=0x6a", 4),
    "sapphirerapids": ("SapphireRapids,model=0x8f", 4),
    "clearwaterforest": ("ClearwaterForest,model=0xdd", ARCH_PEBS),
}
CPUS = {**PMUS, "none": (PMUS["skylake"][0], 0)}
# Far above what any test needs: only a hung guest gets here.
TIMEOUT = 1200
STILL_RUNNING = "the guest was still running"
OWN_FOLDERS = [(), *((name,) for name in
                     "bin dev host job lib lib64 proc run sys".split())]
KERNEL_ARGS = "oops=panic panic=-1 printk.time=1 kunit.filter=speed>slow"
X86_ARGS = "console=ttyS0 nokaslr no_timer_check 8250.nr_uarts=4"
KERNEL_TROUBLE = re.compile(
    r"^.*(WARNING:|BUG:|Oops|Call Trace:|Kernel panic|unchecked MSR access|"
    r"NMI received for unknown reason|\bnot ok \d|INFO: .*(stall|blocked)).*",
    re.M)


@dataclass(frozen=True)
class Machine:
    cpu: str = "skylake"
    smp: str = "1"
    model: str = ""     # more CPU properties, separated by commas
    arguments: str = ""     # more for the kernel's command line
    irq: str = "wired"      # one of arm.IRQS

    @property
    def on_arm(self) -> bool:
        return self.cpu in arm.CPUS

    def kernel_arguments(self) -> str:
        board = (f"console=ttyAMA0 PMU_IRQ={self.irq}" if self.on_arm
                 else X86_ARGS)
        return f"{board} {KERNEL_ARGS} {self.arguments}"

    def x86(self) -> list[str]:
        cpu = [CPUS[self.cpu][0], "check=off", self.model,
               f"pmu-model={self.cpu}" if self.cpu in PMUS else ""]
        return [str(builds.qemu() / "qemu-system-x86_64"), "-M", "pc",
                "-L", "/usr/share/seabios", "-L", "/usr/share/qemu",
                "-cpu", ",".join(filter(None, cpu))]

    def command(self, in_real_time: bool = False) -> list[str]:
        """One instruction takes one nanosecond of the guest's time.

        An idle guest skips ahead to its next timer, which makes a run
        repeatable, unless it has to wait for the host or for a person.
        Debian 12's QEMU hangs if it does so for several ARMv7 CPUs, so these
        follow the host's clock.
        """
        icount = f"shift=0,sleep={'on' if in_real_time else 'off'}"
        return [
            *(arm.machine(self.cpu, self.arguments) if self.on_arm
              else self.x86()),
            "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none",
            "-m", "512M" if self.on_arm else "1G", "-accel", "tcg",
            "-smp", self.smp,
            *([] if self.cpu == arm.V7 and self.smp != "1"
              else ["-icount", icount]),
            "-rtc", "base=2026-01-01T00:00:00,clock=vm", "-seed", "1"]


@dataclass(frozen=True)
class Guest:
    machine: Machine
    kernel: Path
    # What to put where in the guest; libraries follow their programs.
    files: Mapping[str, Path]
    share: Path | None


def prepare(machine: Machine, kernel: str, files: Mapping[str, Path],
            share: Path | None = None) -> Guest:
    """Build the named kernel, and what every guest needs."""
    if machine.on_arm:
        image = arm.kernel(machine.cpu, kernel)
        programs, busybox = arm.programs(machine.cpu), arm.busybox(machine.cpu)
    else:
        builds.qemu()
        image, programs = builds.kernel(kernel), builds.programs()
        busybox = Path("/bin/busybox")
    return Guest(machine, image, {"/bin/relay": programs / "relay",
                                  "/bin/busybox": busybox, **files}, share)


def perf(cpu: str, side: str) -> dict[str, Path]:
    return {"/opt/bin/perf": arm.perf(cpu, side) if cpu in arm.CPUS
            else builds.perf(side)}


def selftests(cpu: str) -> dict[str, Path]:
    return builds.selftests(arm.programs(cpu) if cpu in arm.CPUS else None)


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str
    console: str

    def trouble(self, tolerated: str = "") -> str:
        """The first line of the kernel's log that should not be there."""
        return next((found[0].strip() for found
                     in KERNEL_TROUBLE.finditer(self.console)
                     if found[1] != tolerated), "")


def make_initramfs(guest: Guest, command: str | None, scratch: Path) -> Path:
    root = scratch / "root"
    files = {"/init": RIG / "guest/init", **guest.files}
    needed = attempt(["ldd", *guest.files.values()]).stdout
    for library in re.findall(r"(/\S+) \(0x", needed):
        files[library] = Path(library)
    for name, source in files.items():
        (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name[1:])
    (root / "job").mkdir()
    if command is not None:
        (root / "job/command").write_bytes(os.fsencode(command + "\n"))
    if guest.share:
        (root / "job/share").write_bytes(os.fsencode(guest.share))

    # Host times, modes and inode numbers would change the guest's timing.
    paths = sorted(root.rglob("*"))
    for path in paths:
        path.chmod(0o755)
        os.utime(path, (0, 0))
    output(["cpio", "-o", "-H", "newc", "--reproducible", "-R", "0:0",
            "-O", scratch / "initramfs"], root,
           stdin="".join(f"{path.relative_to(root)}\n" for path in paths))
    return scratch / "initramfs"


def quoted(path: Path) -> str:
    """A path as the value of a QEMU option."""
    return str(path).replace(",", ",,")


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
        raise RigError(f"{STILL_RUNNING} after {timeout:g} s, and was "
                       f"stopped.{hint}") from None


def run_bare(machine: Machine, image: Path, arguments: str) -> str:
    """Run a Multiboot image, and return what it wrote to the debug port."""
    done = launch([*machine.command(), "-kernel", str(image),
                   "-append", arguments, "-debugcon", "stdio",
                   "-device", "isa-debug-exit,iobase=0xf4"], TIMEOUT)
    if done.returncode != 1 or done.stderr:
        raise RigError(f"{image} did not finish:\n{done.stdout}{done.stderr}")
    return done.stdout


def terminals(on_arm: bool, ports: list[str]) -> list[str]:
    """ARM's machine has one serial port, so the others are virtio consoles."""
    argv = [word for index, port in enumerate(ports)
            for word in ("-chardev", f"{port},id=tty{index}")]
    if on_arm:
        argv += ["-serial", "chardev:tty0", "-device", "virtio-serial-device"]
        devices = [f"virtconsole,chardev=tty{index}" for index in (1, 2, 3)]
    else:
        devices = [f"isa-serial,chardev=tty{index},index={index},irq={irq}"
                   for index, irq in enumerate((4, 3, 6, 7))]
    return argv + [word for device in devices for word in ("-device", device)]


def folders(on_arm: bool, share: Path) -> list[str]:
    return [word for tag, path, mode in (("share", share, "off"),
                                         ("usr", Path("/usr"), "on"))
            for word in (
                "-fsdev", f"local,id={tag},path={quoted(path)},"
                f"readonly={mode},security_model=none,multidevs=remap",
                "-device", f"virtio-9p-{'device' if on_arm else 'pci'},"
                f"fsdev={tag},mount_tag={tag}")]


def run(guest: Guest, command: str | None, name: str, timeout: float | None,
        capture: bool = True) -> Result:
    """Run `command`, or a shell. The kernel's log is kept under `name`."""
    LOGS.mkdir(parents=True, exist_ok=True)
    console = LOGS / f"guest-{name}.log"
    console.write_text("")
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        scratch = Path(folder)
        status = scratch / "status"
        argv = guest.machine.command(bool(guest.share) or command is None)
        on_arm = guest.machine.on_arm
        if on_arm:
            arm.device_tree(argv, guest.machine.cpu, guest.machine.irq,
                            scratch / "dtb")
            argv += ["-dtb", str(scratch / "dtb")]
        argv += ["-kernel", str(guest.kernel),
                 "-initrd", str(make_initramfs(guest, command, scratch)),
                 "-append", guest.machine.kernel_arguments()]
        argv += terminals(on_arm, [
            f"file,path={quoted(console)}",
            f"stdio,signal={'off' if command is None else 'on'}",
            "file,path=/dev/stderr,append=on",
            f"file,path={quoted(status)}"])
        if guest.share:
            argv += folders(on_arm, guest.share)
        done = launch(argv, timeout, capture, command is None,
                      f" See {console}.")
        stdout, stderr = done.stdout or "", done.stderr or ""
        code = status.read_text().strip() if status.exists() else ""
    if done.returncode:
        raise RigError(f"{stderr}QEMU failed. Check SMP= and MODEL=.")
    if not code:
        raise RigError("the guest stopped before its command ended. See "
                       f"{console}.\n{stderr}".rstrip())
    return Result(int(code), stdout, stderr,
                  console.read_text(errors="replace"))


def outputs(guests: Mapping[str, Guest], command: str, name: str,
            may_warn: str = "") -> dict[str, str]:
    """Run a command that must succeed in all the guests at once.

    The kernel's log must be clean, except in the guest named by `may_warn`.
    """
    def one(side: str) -> str:
        result = run(guests[side], command, f"{name}-{side}", TIMEOUT)
        if result.status or (result.trouble() and side != may_warn):
            raise RigError(f"{name} failed on {side}, with status "
                           f"{result.status}:\n{result.stdout}{result.stderr}"
                           f"{result.trouble()}")
        return result.stdout

    with ThreadPoolExecutor() as pool:
        return dict(zip(guests, pool.map(one, guests)))
