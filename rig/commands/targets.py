# SPDX-License-Identifier: GPL-2.0-only
"""A function for each make target. Its docstring is its line of help."""

import contextlib
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator

from ..audit import event_lists, report
from ..build import deb, hwcheck, programs
from ..host import debian
from ..host.cache import LOCKS, exclusive
from ..host.paths import BUILD, CACHE, LOGS, PACKAGES, ROOT
from ..host.proc import CORES, RigError, say
from ..machines import ARM_CPUS, X86
from ..measure import (arm, bench, drain, everyday, functions, plot, stress,
                       workloads)
from ..series import bases, export, trees
from ..series.projects import LINUX, LINUXES, QEMU
from ..vm.guest import Guest
from . import demo, variables

PROJECTS = (LINUX, QEMU)
NO_TESTS_COLLECTED = 5


@contextlib.contextmanager
def all_locks() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name in LOCKS:
            stack.enter_context(exclusive(name))
        yield


def make_trees() -> None:
    """make build/linux and build/qemu: the base and one commit a patch"""
    debian.install_tools()
    demo.get_sources()


def refresh() -> None:
    """write those trees back to patches/, linux/ and qemu/"""
    # With no tree at all, refresh() says what to do.
    for project in [p for p in PROJECTS if p.tree.exists()] or PROJECTS:
        with exclusive(project.name):
            trees.refresh(project)


def series() -> None:
    """write build/series/: patches for git am or quilt, whole and by topic"""
    debian.install_tools()
    with exclusive("linux"):
        trees.ready(LINUX)
        if trees.unsaved(LINUX):
            raise RigError(f"{LINUX.tree} has work that the series would "
                           "lack. Commit it and run 'make refresh' first.")
        export.export(BUILD / "series")
    for path in (*sorted(BUILD.glob("series/0*")),
                 *sorted(BUILD.glob("series/topics/*/0*"))):
        print(path.relative_to(ROOT))


def boot(command: str | None) -> None:
    machine = variables.machine()
    kernel, share = variables.kernel(machine), variables.shared_folder()
    timeout = (variables.number("TIMEOUT", "", 1) if variables.get("TIMEOUT")
               else None)
    make_trees()
    guest = Guest(machine, kernel, ["perf", *programs.selftests(machine.arch)],
                  machine.cpu, share)
    if machine.arch == X86:
        (BUILD / "perf").unlink(missing_ok=True)
        (BUILD / "perf").symlink_to(guest.files["/opt/bin/perf"])
    result = guest.boot(command, timeout, capture=False)
    if result.trouble():
        say(f"truecount: the guest's kernel reported: {result.trouble()}")
    sys.exit(result.status)


def run() -> None:
    """run CMD= in a guest, in a folder that it shares with the host"""
    if not variables.get("CMD").strip():
        raise RigError("there is no command to run. Give one, as in: "
                       "make run CMD='perf stat true'")
    boot(variables.get("CMD"))


def shell() -> None:
    """open a shell in such a guest, with perf and the selftests"""
    boot(None)


def run_demo() -> None:
    """compare stock with patched: constraints, perf record, and ARM"""
    debian.install_tools()
    demo.run()


def run_bench() -> None:
    """measure stock and patched on the model, and print the figures"""
    if LINUX.original:
        raise RigError(f"the figures are about batching, which BASE="
                       f"{LINUX.release} does not have.")
    make_trees()
    demo.show(everyday.table("icelake",
                             everyday.measure("icelake", [*everyday.CASES])))
    for name in bench.BENCHES:
        demo.show(bench.table(name, bench.measure(name)))
    demo.show(workloads.table("skylake", workloads.measure("skylake")))
    for case in functions.CASES:
        demo.show(functions.table("skylake", case,
                                  functions.measure("skylake", case)))
    for cpu in drain.CPUS:
        demo.show(drain.table(cpu, drain.measure(cpu)))
    for cpu in ARM_CPUS:
        demo.show(arm.cost_table(cpu, arm.costs(cpu)))
    demo.show(bench.ordering_table(bench.ordering()))
    plot.draw(BUILD / "rates.svg")
    print(f"Cost against the sampling rate: {BUILD / 'rates.svg'}")
    print(bench.speed_line())


def run_audit() -> None:
    """compare each kernel's event constraints with Intel's lists"""
    lists = event_lists.Lists(variables.folder(
        "PERFMON", "Name a checkout of intel/perfmon.")
    ) if variables.get("PERFMON") else None
    debian.install_tools()
    found = report.measure(lists)
    print(f"{found.details()}\n\n{demo.sourced(found.table())}")
    sys.exit(bool(found.faults("patched") or found.unused))


def run_stress() -> None:
    """make random moves with events on the debug kernels, and check counts"""
    seed = variables.number("SEED", "1")
    minutes = variables.number("MINUTES", "10")
    make_trees()
    print(f"On {trees.label(LINUX).title()}:")
    sys.exit(bool(stress.run(seed, minutes)))


def make_deb() -> None:
    """write build/deb/: Debian packages of the patched kernel and perf"""
    for path in deb.build(deb.read_config(variables.get("CONFIG")),
                          PACKAGES):
        print(path.relative_to(ROOT))


def make_hwcheck() -> None:
    """write a tarball that checks the PMU of a real Intel or ARM machine"""
    debian.install_tools()
    tarball = hwcheck.tarball()
    (BUILD / "hwcheck").mkdir(exist_ok=True)
    shutil.copy(tarball, BUILD / "hwcheck")
    print(f"build/hwcheck/{tarball.name}")


def pytest(suite: str, only: str) -> None:
    debian.install_tools(*["deb", "test-all"] * (suite == "all"))
    # Otherwise each test would fail with the same complaint about a tree.
    if not (variables.get(LINUX.variable) or LINUX.tree.exists()):
        bases.check_served(bases.BASE)
    for project in PROJECTS:
        if variables.get(project.variable) or project.tree.exists():
            trees.ready(project)
    status = subprocess.call(
        [sys.executable, "-B", "-m", "pytest", f"--numprocesses={CORES}",
         "--dist=loadgroup", f"--suite={suite}", f"--only={only}",
         f"--junitxml={LOGS}/junit.xml"], cwd=ROOT)
    if status == NO_TESTS_COLLECTED:
        raise RigError(f"T={variables.get('T')} names no test. "
                       "docs/testing.md has the names.")
    sys.exit(status)


def test() -> None:
    """run the tests on stock and patched, and the checks of the series"""
    pytest("usual", variables.get("T"))


def test_all() -> None:
    """run those, and more machines, kernels and configurations"""
    pytest("all", variables.get("T"))


def test_deb() -> None:
    """run the selftests on the kernel in build/deb/"""
    deb.kernel_image(PACKAGES)
    pytest("packaged", f"packaged/{variables.get('T')}")


def reverts() -> None:
    """revert each kernel patch in turn, and see its test fail"""
    pytest("reverts", f"reverts/*{variables.get('T')}*")


def clean() -> None:
    """remove build/, but for the shared folder; never unsaved work"""
    with all_locks():
        for project in (*LINUXES.values(), QEMU):
            if project.tree.exists() and trees.has_own_work(project):
                raise RigError(
                    f"{project.tree} has work that is saved nowhere else: a "
                    "change, a branch or a stash. Run 'make refresh', or "
                    "remove the folder yourself.")
        (BUILD / "perf").unlink(missing_ok=True)
        for path in BUILD.glob("*"):
            if path.is_dir() and path.name != "share":
                shutil.rmtree(path)


def clean_cache() -> None:
    """remove the downloads and builds that all clones share"""
    with all_locks():
        for path in CACHE.glob("*/"):
            if path.is_dir():
                shutil.rmtree(path)


def show_help() -> None:
    """show this text"""
    print("Targets:")
    for name, command in TARGETS.items():
        print(f"  {name:12} {command.__doc__}")
    print("\nVariables:")
    for name, (targets, text) in variables.VARIABLES.items():
        prefix = f"{', '.join(targets.split())}: " if targets else ""
        print(textwrap.fill(prefix + text, 79, subsequent_indent=" " * 15,
                            initial_indent=f"  {name + '=':13}",
                            break_on_hyphens=False))


TARGETS: dict[str, Callable[[], None]] = {
    "demo": run_demo, "test": test, "test-all": test_all, "bench": run_bench,
    "audit": run_audit, "run": run, "shell": shell, "tree": make_trees,
    "refresh": refresh, "series": series, "deb": make_deb,
    "test-deb": test_deb, "hwcheck": make_hwcheck, "stress": run_stress,
    "reverts": reverts, "clean": clean, "clean-cache": clean_cache,
    "help": show_help,
}
