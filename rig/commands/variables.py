# SPDX-License-Identifier: GPL-2.0-only
"""The make variables: what each is for, and the checks of its value."""

import difflib
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..host.paths import BUILD
from ..host.proc import KEPT, RigError, user_path
from ..machines import ARM_CPUS, CPUS, IRQS, KERNELS, X86, Machine
from ..series.bases import BASE, BASES
from ..series.projects import LINUX, QEMU, own_source
from ..vm.initramfs import OWN_FOLDERS

GUEST = "run shell"
# name: the targets that it is for, if not all, and its help
VARIABLES = {
    "BASE": ("", f"the Linux release: {' '.join(BASES)} (default: the newest "
             "that Debian serves)"),
    "KSRC": ("", 'your own tree or tarball of that release, or "debian" (the '
             "default); a tree keeps its source until told"),
    "QEMU_SRC": ("", 'your own QEMU 10.0.y tree or tarball, or "debian"'),
    "T": ("test test-all test-deb reverts", "only these tests, such as "
          "T=model/skylake; for test-deb, MACHINE/PROGRAM; for reverts, only "
          "the patches with this in their names"),
    "PERFMON": ("audit", "a checkout of intel/perfmon, in place of Linux's "
                "lists"),
    "CONFIG": ("deb", "a kernel configuration (default: the running one)"),
    "SEED": ("stress", "the first seed (default 1)"),
    "MINUTES": ("stress", "how long to start seeds for (default 10); 0 plays "
                "one"),
    "CPU": (GUEST, f"{' '.join(CPUS)} (default skylake)"),
    "KERNEL": (GUEST, f"{' '.join(KERNELS)} (default patched)"),
    "CMD": ("run", "the shell command to run in the guest"),
    "SHARE": (GUEST, "the folder to share and start in (default build/share),"
              ' or "none"'),
    "SMP": (GUEST, "QEMU's -smp, such as 4 or 4,threads=2 (default 1, and 2 "
            "for alderlake)"),
    "MODEL": (GUEST, "options of the PMU model, such as "
              "pmi-skid=50,pebs-delay=10"),
    "IRQ": (GUEST, f"the interrupt of an ARM PMU: {' '.join(IRQS)} (default "
            "wired)"),
    "TIMEOUT": (GUEST, "seconds after which to stop the guest (default: "
                "never)"),
}


def get(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def check_names() -> None:
    """Refuse a variable on make's command line that would have no effect."""
    goals = set(get("TRUECOUNT_GOALS").split())
    for name in sorted(set(get("TRUECOUNT_TYPED").split())
                       - {"PYTHON", *KEPT}):
        if name not in VARIABLES:
            near = difflib.get_close_matches(name.upper(), VARIABLES, 1)
            raise RigError(f"there is no variable {name}=. " + (
                f"Did you mean {near[0]}=?" if near else "See 'make help'."))
        targets = VARIABLES[name][0].split()
        if targets and get(name) and goals.isdisjoint(targets):
            raise RigError(f"{name}= is only for: {', '.join(targets)}.")


def check_sources() -> None:
    choice("BASE", BASE.release, BASES)
    for project in (LINUX, QEMU):
        if get(project.variable):
            own_source(project, get(project.variable))


def choice(name: str, default: str, allowed: Iterable[str]) -> str:
    value = get(name, default)
    if value not in allowed:
        raise RigError(f"{name}={value} is unknown. Choose one of: "
                       f"{', '.join(allowed)}.")
    return value


def number(name: str, default: str, least: int = 0) -> int:
    value = get(name, default)
    if not re.fullmatch(r"[0-9]{1,9}", value) or int(value) < least:
        raise RigError(f"{name}={value} is not a whole number from {least} "
                       "to 999999999.")
    return int(value)


def folder(name: str, remedy: str) -> Path:
    label = f"{name}={get(name)}"
    path = user_path(label, get(name), remedy)
    if not path.is_dir():
        raise RigError(f"{label} is not a folder. {remedy}")
    return path


def shared_folder() -> Path | None:
    if get("SHARE") == "none":
        return None
    if not get("SHARE"):
        (BUILD / "share").mkdir(parents=True, exist_ok=True)
        return BUILD / "share"
    path = folder("SHARE", "Name a folder that exists.")
    if str(path) in ("/", "/opt") or path.parts[1] in OWN_FOLDERS:
        raise RigError(f"SHARE={get('SHARE')} would hide the guest's own "
                       f"{path}. Choose another folder.")
    return path


def cpus_in(smp: str) -> int:
    """How many CPUs QEMU starts for this value of -smp."""
    if not re.fullmatch(r"([a-z]+=)?[1-9]\d{0,3}(,[a-z]+=[1-9]\d{0,3})*", smp):
        raise RigError(f"SMP={smp} is not a number of CPUs, such as 4 or "
                       "4,threads=2.")
    values = {name or "cpus": int(value) for name, value
              in re.findall(r"([a-z]*)=?(\d+)", smp)}
    return (values.get("cpus") or values.get("maxcpus")
            or math.prod(values.values()))


def machine() -> Machine:
    cpu = choice("CPU", "skylake", CPUS)
    found = Machine(cpu, get("SMP", CPUS[cpu].smp), get("MODEL"),
                    irq=choice("IRQ", "wired", IRQS))
    if cpus_in(found.smp) > found.arch.most_cpus:
        raise RigError(f"SMP={found.smp} is too many: the kernels for "
                       f"{found.cpu} have {found.arch.most_cpus} CPUs at "
                       "most.")
    if found.model and not CPUS[found.cpu].pebs:
        raise RigError("MODEL= is for the Intel PMU model, which "
                       f"CPU={found.cpu} does not have.")
    if re.search(r"(^|,)pmu[-_]model\b", found.model):
        raise RigError("MODEL= cannot set pmu-model. Choose it with CPU=.")
    if found.irq != "wired" and found.arch == X86:
        raise RigError(f"IRQ= is for {' and '.join(ARM_CPUS)}, not "
                       f"{found.cpu}.")
    return found


def kernel(on: Machine) -> str:
    return choice("KERNEL", "patched", [name for name, one in KERNELS.items()
                                        if one.on_arm or on.arch == X86])
