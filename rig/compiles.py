# SPDX-License-Identifier: GPL-2.0-only
"""The series adds no warning, from gcc at W=1 or from sparse."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import arm, builds, trees
from .jobs import Outcome, expect
from .projects import LINUX

# Compiled into each file, to show that sparse has really read it.
CANARY = "static void *sparse_canary __attribute__((used)) = 0;\n"
# C files that kbuild compiles only as a part of another
INCLUDED_BY = {"kernel/sched/idle.c": "kernel/sched/build_policy.c"}


@dataclass(frozen=True)
class Config:
    name: str
    files: str      # a pattern for those that it compiles
    fragments: list[str]
    make: Sequence[str] = ()


V7, V8 = arm.CPUS[arm.V7], arm.CPUS[arm.V8]
CONFIGS = [
    Config("x86", "(?!drivers/perf/|tools/)", ["x86", "patched"]),
    Config("armv6", "drivers/perf/(?!arm_xscale|apple)",
           [*V7.fragments, "arm-patched", "armv6"], V7.make),
    Config("xscale", "drivers/perf/arm_xscale", ["xscale"], V7.make),
]
# The shared files again, for their parts that only 64 bits have
ARM64 = Config("arm64", "drivers/perf/(arm_pmu|apple)",
               [*V8.fragments, "arm-patched"], V8.make)


def compile_for(config: Config, commit: str, files: list[str]) -> str:
    sparse = builds.sparse()

    def build(target: Path) -> None:
        source = trees.scratch_checkout(LINUX, commit)
        obj = builds.objects(source, f"check-{config.name}")
        # Early commits lack the options that later ones add.
        builds.configure(source, obj, config.fragments, exact=False,
                         make=config.make)
        (obj / "canary.h").write_text(CANARY)
        targets = [f"{name[:-2]}.o" for name in files]
        for name in targets:
            (obj / name).unlink(missing_ok=True)
        log = builds.kbuild(
            f"Checking {commit[:12]}", source, obj, "-Otarget", "W=1", "C=1",
            f"CHECK={sparse}", "CF=-include canary.h", *config.make, *targets)
        (target / "log").write_text(log.replace(f"{source}/", ""))

    tree = trees.git(LINUX.tree, "rev-parse", f"{commit}^{{tree}}")
    return (builds.cached("warnings", [
        tree, CANARY, builds.fragments(config.fragments), *files], 0.5,
        build) / "log").read_text()


def warnings_in(log: str) -> Counter[str]:
    """Without line numbers, or the relative path that ccache may add."""
    return Counter(re.sub(r":\d+|^(\.\./)+linux/", "", line)
                   for line in log.splitlines()
                   if re.search(r"(warning|error):", line, re.I))


def changed(old: str, new: str, which: str = "d") -> list[str]:
    return trees.git(LINUX.tree, "diff-tree", "-r", "--name-only",
                     f"--diff-filter={which}", old, new).split()


def touched(old: str, new: str, pattern: str, which: str = "d") -> list[str]:
    return [INCLUDED_BY.get(name, name) for name in changed(old, new, which)
            if name.endswith(".c") and re.match(pattern, name)]


def check(configs: list[Config], steps: list[tuple[str, str, str]]
          ) -> Iterator[Outcome]:
    """Each step is a name, and two commits whose difference is compiled."""
    base, head = trees.base_of(LINUX), trees.stored_head(LINUX)
    for config in configs:
        old = warnings_in(compile_for(config, base,
                                      touched(base, head, config.files, "M")))
        for name, parent, commit in steps:
            files = touched(parent, commit, config.files)
            if not files:
                continue
            log = compile_for(config, commit, files)
            new = [text for text in warnings_in(log) - old
                   if "canary" not in text]
            yield expect(f"{name}{config.name}/warnings", not new,
                         "\n".join(new))
            unchecked = [file for file in files if not re.search(
                rf"CHECK +{re.escape(file)}\n(?:.*\n)?.*canary\.h.*NULL",
                log)]
            yield expect(f"{name}{config.name}/sparse-ran", not unchecked,
                         f"sparse did not find the canary in {unchecked}")


def each_commit() -> Iterator[Outcome]:
    return check([*CONFIGS, ARM64], [(f"{name}/", f"{commit}^", commit)
                                     for name, commit in trees.commits(LINUX)])


def whole_series() -> Iterator[Outcome]:
    base, head = trees.base_of(LINUX), trees.stored_head(LINUX)
    yield from check(CONFIGS, [("", base, head)])

    log = "".join((folder / "log").read_text() for folder in (
        builds.programs(), arm.programs(arm.V7),
        builds.perf("patched").parent))
    ours = {Path(name).name for name in touched(base, head, "tools/")}
    new = [text for text in warnings_in(log)
           if Path(text.partition(":")[0]).name in ours or ".h:" in text]
    yield expect("tools/warnings", not new, "\n".join(new))
