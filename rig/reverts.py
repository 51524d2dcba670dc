# SPDX-License-Identifier: GPL-2.0-only
"""`make reverts`: each kernel patch has a test that fails without it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from . import builds, compiles, guest, suite, tables, topics, trees
from .paths import LOGS
from .proc import RigError, exclusive, output
from .projects import LINUX

TABLE = "tests/reverts.txt"
# Seconds to wait for a guest that is expected to hang
PATIENCE = 180
USUAL_TIMEOUT = guest.TIMEOUT


@dataclass(frozen=True)
class Row:
    patch: str
    commit: str
    how: str
    test: str       # or why there is none


def rows() -> list[Row]:
    """Each patch that changes the kernel, in order. KUnit suites do not."""
    table = tables.rows(TABLE, 3)
    found = []
    for name, commit in trees.commits(LINUX):
        if "kunit" in name or not any(
                path.endswith((".c", ".h")) and not path.startswith("tools/")
                for path in compiles.changed(f"{commit}^", commit)):
            continue
        fields = table.pop(0) if table else []
        if not fields or not fnmatchcase(name, f"*{fields[0]}*"):
            raise RigError(f"rig/{TABLE} needs a row for {name}, in its "
                           "place.")
        found.append(Row(name, commit, fields[1], "".join(fields[2:])))
    if table:
        raise RigError(f"rig/{TABLE} has a row for no patch: {table[0][0]}")
    return found


def with_our_tools(commit: str) -> str:
    """The tree of `commit`, with the whole series' selftests and perf."""
    tools = trees.git(LINUX.tree, "ls-tree", trees.stored_head(LINUX), "tools")
    return output(["git", "mktree"], LINUX.tree, stdin="".join(
        f"{tools if line.split()[-1] == 'tools' else line}\n" for line
        in trees.git(LINUX.tree, "ls-tree", commit).splitlines())).strip()


def prepare(test: str, commit: str) -> Callable[[], str]:
    """What it returns runs the test, and gives its problem, if any."""
    job = suite.select(test, True)[0]
    only = test.removeprefix(job.name).lstrip("/")
    with exclusive(), builds.as_patched(with_our_tools(commit)):
        run = job.prepare(only)

    def problem() -> str:
        # An outcome with no name is that of a guest that hung or died.
        for outcome in suite.outcomes(run):
            if outcome.name in (only, ""):
                return outcome.problem
        raise RigError(f"{test} did not run on {commit[:12]}.")

    return problem


def judge(failure: str, left: str, hangs: bool) -> str:
    """The row's problem, given its test's without the patch and with it."""
    if not failure:
        return "it passes without the patch"
    # On a slow machine, running out of time would otherwise pass any row.
    if guest.STILL_RUNNING in failure and not hangs:
        return f"it gave no verdict without the patch: {failure}"
    return left and f"it fails with the patch too:\n{left}"


def check(row: Row, user: Row, weave: topics.Weave) -> Callable[[], bool]:
    """`user` is the row itself, or the next one that has a test."""
    if row.how == "alone":
        before = weave.pick([commit for commit in weave.names
                             if commit != row.commit])[-1]
        after = trees.stored_head(LINUX)
    else:
        before, after = f"{row.commit}^", row.commit
    without = prepare(user.test, before)
    back = prepare(row.test, after) if row == user else None
    hangs = user.how == "hangs"

    def run_it() -> bool:
        guest.TIMEOUT = PATIENCE if hangs else USUAL_TIMEOUT
        failure, left = without(), back() if back else ""
        (LOGS / f"revert-{row.patch}.log").write_text(failure)
        problem = judge(failure, left, hangs)
        print(f"{'FAIL' if problem else 'ok  '} {row.patch}\n     {user.test}"
              f": {problem or 'it fails without the patch'}", flush=True)
        return not problem

    return run_it


def run(pattern: str) -> int:
    """Returns how many patches were not shown to matter."""
    table, weave = rows(), topics.Weave(LINUX)
    chosen = [row for row in table if fnmatchcase(row.patch, f"*{pattern}*")]
    if not chosen:
        raise RigError(f"T={pattern} is in the name of no kernel patch.")

    def checks() -> Iterator[Callable[[], bool]]:
        # Those that go alone come last, as they are near the whole series.
        for row in sorted(chosen, key=lambda row: row.how == "alone"):
            if row.how == "none":
                print(f"none {row.patch}\n     {row.test}", flush=True)
            else:
                yield check(row, next(one for one in table[table.index(row):]
                                      if one.test), weave)

    # One at a time, as guests that run the same test share a log.
    results = list(suite.overlapped(checks(), 1))
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return results.count(False)
