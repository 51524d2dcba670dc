# SPDX-License-Identifier: GPL-2.0-only
"""The checks that need no guest: of the series, and of the rig's own code."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import builds, compiles, patches, trees
from .jobs import Job, Outcome, expect, now
from .paths import BUILD, RIG, ROOT
from .proc import Command, RigError, attempt, output
from .projects import LINUX, QEMU, Project

# The submitter adds the sign-off, new files fall under existing MAINTAINERS
# entries, and our trees have no history in which to look up a Fixes: tag.
CHECKPATCH = ["scripts/checkpatch.pl", "--strict", "--no-signoff", "--terse",
              "--ignore", "FILE_PATH_CHANGES,UNKNOWN_COMMIT_ID"]
# These patches move code that Linux already has, and leave its style alone.
MOVED = {"perf-x86-intel-move-the-pebs-drain-to-a-file-of-its-own":
         ["--ignore", "COMPARISON_TO_NULL,UNNECESSARY_PARENTHESES"]}


def succeeds(name: str, command: Command, cwd: Path = ROOT,
             stdin: str = "") -> Outcome:
    done = attempt(command, cwd, stdin=stdin)
    return expect(name, not done.returncode, done.stdout + done.stderr)


def round_trip(project: Project) -> Iterator[Outcome]:
    stored = patches.read(project)
    back = patches.from_commits(project, stored, patches.to_commits(
        project, stored, trees.base_of(project)))
    changed = [str(path) for path in sorted({*stored, *back})
               if stored.get(path) != back.get(path)]
    yield expect("", not changed, f"a round trip changes {changed}")


def messages(project: Project) -> Iterator[Outcome]:
    command = (CHECKPATCH if project == LINUX
               else ["scripts/checkpatch.pl", "--no-signoff", "--terse"])

    def checkpatch(name: str, commit: str) -> Outcome:
        """The cache keeps an empty folder for each commit that has passed."""
        def check(target: Path) -> None:
            output(["perl", *command, *MOVED.get(name, []), "-"], project.tree,
                   stdin=output(["git", "format-patch", "--stdout", "-1",
                                 commit], project.tree))

        try:
            builds.cached("checkpatch", [commit, *command], 0, check)
        except RigError as error:
            return Outcome(name, str(error))
        return Outcome(name, "")

    series = trees.commits(project)
    with ThreadPoolExecutor() as pool:
        yield from pool.map(checkpatch, *zip(*series))
    for name, commit in series:
        body = trees.git(project.tree, "log", "-1", "--format=%b", commit)
        yield expect(f"{name}/tags", re.search("^Assisted-by: LLM", body, re.M)
                     and "Signed-off-by" not in body,
                     "it needs Assisted-by: LLM, and no Signed-off-by")


def one_pass() -> Iterator[Outcome]:
    """The variant that only `make bench` builds keeps up with the series."""
    yield succeeds("", ["git", "apply", "--check", RIG / "one-pass.patch"],
                   LINUX.tree)


def lint() -> Iterator[Outcome]:
    yield succeeds("flake8", ["flake8", "rig"])
    yield succeeds("mypy", ["mypy", "--strict", "--cache-dir", BUILD / "mypy",
                            "--exclude", "tests", "rig"])
    yield succeeds("shellcheck", ["shellcheck", ".ci/run", "rig/guest/init",
                                  "rig/hwcheck/hwcheck",
                                  *RIG.glob("guest/*.sh")])
    # The rig's C is not built with the kernel's headers.
    yield succeeds("checkpatch", ["perl", *CHECKPATCH, "--ignore",
                                  "PREFER_KERNEL_TYPES,BIT_MACRO,"
                                  "PREFER_DEFINED_ATTRIBUTE_MACRO", "--file",
                                  *sorted(RIG.rglob("*.[ch]"))], LINUX.tree)


def rig_tests() -> Iterator[Outcome]:
    done = attempt(["python3", "-B", "-m", "unittest", "discover", "-v", "-s",
                    "rig/tests", "-t", "."], ROOT)
    for name, result in re.findall(r"^test_(\w+) .* \.\.\. (.*)$",
                                   done.stderr, re.M):
        yield expect(name, result == "ok", done.stderr)
    if done.returncode:
        yield Outcome("", done.stderr)


def jobs() -> Iterator[Job]:
    yield Job("rig", lambda only: rig_tests)
    yield Job("check/lint", lambda only: lint)
    for project in (LINUX, QEMU):
        yield Job(f"check/round-trip/{project.name}",
                  now(partial(round_trip, project)))
        yield Job(f"check/checkpatch/{project.name}",
                  now(partial(messages, project)))
    yield Job("check/one-pass", now(one_pass))
    yield Job("check/series", now(compiles.whole_series))
    yield Job("check/compile", now(compiles.each_commit))
