# SPDX-License-Identifier: GPL-2.0-only
"""Finding the warnings that a change adds, from gcc at W=1 or from sparse."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

from rig.build import kbuild, programs
from rig.host.cache import cached
from rig.machines import ARM, ARM64, X86, Arch
from rig.series import trees
from rig.series.projects import LINUX

# Compiled into each file, to show that sparse has really read it.
CANARY = "static void *sparse_canary __attribute__((used)) = 0;\n"
# C files that kbuild compiles only as a part of another
INCLUDED_BY = {"kernel/sched/idle.c": "kernel/sched/build_policy.c"}


@dataclass(frozen=True)
class Config:
    name: str
    files: str      # a pattern for those that it compiles
    arch: Arch
    fragments: list[str]


CONFIGS = [
    Config("x86", "(?!drivers/perf/|tools/)", X86, ["x86", "patched"]),
    Config("armv6", "drivers/perf/(?!arm_xscale|apple)", ARM,
           [*ARM.fragments, "arm-patched", "armv6"]),
    Config("xscale", "drivers/perf/arm_xscale", ARM, ["xscale"]),
    # The shared files again, for their parts that only 64 bits have
    Config("arm64", "drivers/perf/(arm_pmu|apple)", ARM64,
           [*ARM64.fragments, "arm-patched"]),
]


def build(config, commit, files, target):
    tree = trees.scratch_checkout(LINUX, commit)
    obj = kbuild.objects(tree, f"check-{config.name}")
    # Early commits lack the options that later ones add.
    kbuild.configure(tree, obj, config.fragments, config.arch.make, False)
    (obj / "canary.h").write_text(CANARY)
    objects = [f"{name[:-2]}.o" for name in files]
    for name in objects:
        (obj / name).unlink(missing_ok=True)
    log = kbuild.make(f"Checking {commit[:12]}", tree, obj, "-Otarget", "W=1",
                      "C=1", f"CHECK={programs.sparse()}",
                      "CF=-include canary.h", *config.arch.make, *objects)
    (target / "log").write_text(log.replace(f"{tree}/", ""))


def compile_for(config, commit, files):
    return (cached("warnings", [
        *kbuild.kernel_parts(commit), CANARY,
        kbuild.fragments(config.fragments), *files],
        partial(build, config, commit, files), 0.5) / "log").read_text()


def warnings_in(log):
    """Without line numbers, or the path of the tree.

    ccache may make that relative, or repeat the one of another clone.
    """
    return Counter(re.sub(r":\d+|^(\.\./)+linux/|^/.*?/stock/linux/", "", line)
                   for line in log.splitlines()
                   if re.search(r"(warning|error):", line, re.I))


def touched(old, new, pattern, which="d"):
    return [INCLUDED_BY.get(name, name)
            for name in trees.changed(LINUX, old, new, which)
            if name.endswith(".c") and re.match(pattern, name)]


def check(configs, steps, part):
    """Each step is a name, and two commits whose difference is compiled."""
    base, head = trees.base_of(LINUX), trees.stored_head(LINUX)
    for config in configs:
        old = warnings_in(compile_for(config, base,
                                      touched(base, head, config.files, "M")))
        for name, parent, commit in steps:
            files = touched(parent, commit, config.files)
            if not files:
                continue
            log = ""
            with part(f"{name}{config.name}/warnings"):
                log = compile_for(config, commit, files)
                assert [text for text in warnings_in(log) - old
                        if "canary" not in text] == []
            with part(f"{name}{config.name}/sparse-ran"):
                assert [file for file in files if not re.search(
                    rf"CHECK +{re.escape(file)}\n(?:.*\n)?.*canary\.h.*NULL",
                    log)] == []
