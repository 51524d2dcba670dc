# SPDX-License-Identifier: GPL-2.0-only
"""The commands behind the make targets. Variables come from the environment.
"""

import errno
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from . import (arm, arm_tests, audit, bench, builds, deb, debian, demo, drain,
               event_lists, export, guest, hwcheck, plot, reverts, stress,
               suite, trees)
from .paths import BUILD, CACHE, ROOT
from .proc import RigError, disk_full, exclusive, say
from .projects import LINUX, QEMU

PROJECTS = (LINUX, QEMU)
VARIABLES = f"""
Variables:
  KSRC=      your own Linux 7.3.y tree or tarball, or "debian" (the default)
  QEMU_SRC=  the same for QEMU 10.0.y; a tree keeps its base until told
  T=         test, test-all: only these tests, such as T=model/skylake
             reverts: only the patches with this in their names
  PERFMON=   audit: a checkout of intel/perfmon, in place of Linux's lists
  CONFIG=    deb: a kernel configuration (default: the running kernel's)
  SEED=      stress: the first seed (default 1)
  MINUTES=   stress: how long to start seeds for (default 10); 0 plays one
For run and shell:
  CPU=       {" ".join(guest.CPUS)}
             {" ".join(arm.CPUS)} (default skylake)
  KERNEL=    {" ".join(builds.KERNELS)} (default patched)
  CMD=       the shell command to run in the guest
  SHARE=     the folder to share and start in (default build/share), or "none"
  SMP=       QEMU's -smp, such as 4 or 4,threads=2 (default 1)
  MODEL=     options of the PMU model, such as pmi-skid=50,pebs-delay=10
  IRQ=       the interrupt of an ARM PMU: {" ".join(arm.IRQS)} (default wired)
  TIMEOUT=   seconds after which to stop the guest (default: never)"""


def variable(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def choice(name: str, default: str, allowed: Iterable[str]) -> str:
    value = variable(name, default)
    if value not in allowed:
        raise RigError(f"{name}={value} is unknown. Choose one of: "
                       f"{', '.join(allowed)}.")
    return value


def number(name: str, default: str) -> int:
    value = variable(name, default)
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise RigError(f"{name}={value} is not a whole number of at most nine "
                       "digits.")
    return int(value)


def shared_folder() -> Path | None:
    value = variable("SHARE")
    if value == "none":
        return None
    if not value:
        (BUILD / "share").mkdir(parents=True, exist_ok=True)
        return BUILD / "share"
    folder = Path(value).expanduser().resolve()
    if not folder.is_dir():
        raise RigError(f"SHARE={value} is not a folder. Create it first.")
    if folder.parts[1:2] in guest.OWN_FOLDERS or folder == Path("/opt"):
        raise RigError(f"SHARE={value} would hide the guest's own {folder}. "
                       "Choose another folder.")
    return folder


def make_trees() -> None:
    """make build/linux and build/qemu: the base and one commit a patch"""
    debian.install_tools()
    with exclusive():
        for project in PROJECTS:
            trees.update_tree(project, variable(project.variable))


def refresh() -> None:
    """write those trees back to patches/, linux/ and qemu/"""
    with exclusive():
        # With no tree at all, refresh() says what to do.
        for project in [p for p in PROJECTS if p.tree.exists()] or PROJECTS:
            trees.refresh(project)


def series() -> None:
    """write build/series/: patches for git am or quilt, whole and by topic"""
    debian.install_tools()
    with exclusive():
        trees.update_tree(LINUX, variable("KSRC"))
        if trees.unsaved(LINUX):
            raise RigError(f"{LINUX.tree} has work that the series would "
                           "lack. Commit it and run 'make refresh' first.")
        export.export(BUILD / "series")
        for path in (*sorted(BUILD.glob("series/0*")),
                     *sorted(BUILD.glob("series/topics/*/0*"))):
            print(path.relative_to(ROOT))


def boot(command: str | None) -> None:
    cpu = choice("CPU", "skylake", (*guest.CPUS, *arm.CPUS))
    machine = guest.Machine(cpu, variable("SMP", "1"), variable("MODEL"),
                            irq=choice("IRQ", "wired", arm.IRQS))
    kernel = choice("KERNEL", "patched",
                    [*arm.KERNELS] if machine.on_arm else [*builds.KERNELS])
    if machine.on_arm and machine.model:
        raise RigError(f"MODEL= is for the Intel PMU model, not {cpu}.")
    if machine.irq != "wired" and not machine.on_arm:
        raise RigError(f"IRQ= is for {' and '.join(arm.CPUS)}, not {cpu}.")
    share = shared_folder()
    timeout = variable("TIMEOUT")
    if timeout and not re.fullmatch(r"[1-9][0-9]*", timeout):
        raise RigError(f"TIMEOUT={timeout} is not a number of seconds.")
    make_trees()
    with exclusive():
        files = {**guest.perf(cpu, builds.KERNELS[kernel][0]),
                 **guest.selftests(cpu)}
        target = guest.prepare(machine, kernel, files, share)
    result = guest.run(target, command, f"{cpu}-{kernel}",
                       int(timeout) if timeout else None, capture=False)
    if result.trouble():
        say(f"truecount: the guest's kernel reported: {result.trouble()}")
    sys.exit(result.status)


def run() -> None:
    """run CMD= in a guest, in a folder that it shares with the host"""
    if not variable("CMD").strip():
        raise RigError("there is no command to run. Give one, as in: "
                       "make run CMD='perf stat true'")
    boot(variable("CMD"))


def shell() -> None:
    """open a shell in such a guest, with perf and the selftests"""
    boot(None)


def run_demo() -> None:
    """run perf under stock and patched, side by side, on x86 and ARM"""
    make_trees()
    with exclusive():
        measure = demo.prepare()
    print(demo.table(measure()), end="\n\n", flush=True)
    with exclusive():
        sessions = arm_tests.prepare_sessions(arm.V7)
    print(arm_tests.session_table(arm.V7, sessions()))


def run_bench() -> None:
    """measure stock and patched on the model, and print the figures"""
    make_trees()
    for cpu in bench.CPUS:
        with exclusive():
            measure = bench.prepare(cpu)
        print(bench.table(cpu, measure()), end="\n\n", flush=True)
    for cpu in drain.CPUS:
        with exclusive():
            measure = drain.prepare(cpu, drain.KERNELS)
        print(drain.table(cpu, measure()), end="\n\n", flush=True)
    for cpu in arm.CPUS:
        with exclusive():
            measure = arm_tests.prepare_costs(cpu)
        print(arm_tests.cost_table(cpu, measure()), end="\n\n", flush=True)
    with exclusive():
        ordering = bench.prepare_ordering()
        speed = bench.prepare_speed()
        rates = plot.prepare()
    print(bench.ordering_table(ordering()), end="\n\n", flush=True)
    print(rates(), end="\n\n", flush=True)
    print(speed())


def run_audit() -> None:
    """compare each kernel's event constraints with Intel's lists"""
    perfmon = variable("PERFMON")
    lists = event_lists.Lists(Path(perfmon).expanduser()) if perfmon else None
    make_trees()
    with exclusive():
        measure = audit.prepare(lists)
    report = measure()
    print(report)
    sys.exit(bool(report.faults("patched") or report.unused))


def run_stress() -> None:
    """make random moves with events on the debug kernels, and check counts"""
    seed, minutes = number("SEED", "1"), number("MINUTES", "10")
    make_trees()
    sys.exit(bool(stress.run(seed, minutes)))


def run_reverts() -> None:
    """revert each kernel patch in turn, and see its test fail"""
    make_trees()
    sys.exit(bool(reverts.run(variable("T"))))


def make_deb() -> None:
    """write build/deb/: Debian packages of the patched kernel and perf"""
    config = deb.read_config(variable("CONFIG"))
    debian.install_tools("deb")
    with exclusive():
        trees.update_tree(LINUX, variable("KSRC"))
        for path in deb.build(config, BUILD / "deb"):
            print(path.relative_to(ROOT))


def make_hwcheck() -> None:
    """write a tarball that checks the PMU of a real Intel or ARM machine"""
    debian.install_tools()
    with exclusive():
        trees.update_tree(LINUX, variable("KSRC"))
        (BUILD / "hwcheck").mkdir(exist_ok=True)
        path = Path(shutil.copy(hwcheck.tarball(), BUILD / "hwcheck"))
    print(path.relative_to(ROOT))


def test(everything: bool = False) -> None:
    """run the tests on stock and patched, and the checks of the series"""
    jobs = suite.select(variable("T"), everything)
    if everything:
        debian.install_tools("deb", "test-all")
    make_trees()
    sys.exit(suite.run(jobs, variable("T")))


def test_all() -> None:
    """the same, on more machines, kernels and configurations"""
    test(everything=True)


def clean() -> None:
    """remove build/, but for the shared folder; never unsaved work"""
    with exclusive():
        for project in PROJECTS:
            if project.tree.exists() and trees.has_own_work(project):
                raise RigError(
                    f"{project.tree} has work that is saved nowhere else: a "
                    "change, a branch or a stash. Run 'make refresh', or "
                    "remove the folder yourself.")
        for path in BUILD.glob("*"):
            if path.is_dir() and path.name != "share":
                shutil.rmtree(path)


def clean_cache() -> None:
    """remove the downloads and builds that all clones share"""
    with exclusive():
        for path in CACHE.glob("*/"):
            if path.is_dir():
                shutil.rmtree(path)


def show_help() -> None:
    """show this text"""
    print("Targets:")
    for name, command in COMMANDS.items():
        print(f"  {name:12} {command.__doc__}")
    print(VARIABLES)


COMMANDS: dict[str, Callable[[], None]] = {
    "demo": run_demo, "test": test, "test-all": test_all, "bench": run_bench,
    "audit": run_audit, "run": run, "shell": shell, "tree": make_trees,
    "refresh": refresh, "series": series, "deb": make_deb,
    "hwcheck": make_hwcheck, "stress": run_stress, "reverts": run_reverts,
    "clean": clean, "clean-cache": clean_cache, "help": show_help,
}


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] not in COMMANDS:
        raise RigError(f"name one command of: {', '.join(COMMANDS)}.")
    for path, remedy in ((ROOT, "Move this repository"),
                         (CACHE, "Set XDG_CACHE_HOME")):
        if not re.fullmatch(r"[\w/.+@-]+", str(path)):
            raise RigError(f"the kernel's build cannot work in '{path}'. "
                           f"{remedy} to a path without spaces or "
                           "punctuation other than . + @ - _")
    try:
        COMMANDS[sys.argv[1]]()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full() from None
        if error.errno in (errno.EACCES, errno.EROFS):
            raise RigError(f"{error}. Make it writable for this user."
                           ) from None
        raise


if __name__ == "__main__":
    try:
        main()
    except RigError as failure:
        sys.exit(f"truecount: {failure}")
    except KeyboardInterrupt:
        say("\ntruecount: interrupted. The same command resumes.")
        sys.exit(130)
