# SPDX-License-Identifier: GPL-2.0-only
"""`make reverts`: each kernel patch has a test that fails without it."""

import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from rig.host import tables
from rig.host.cache import exclusive
from rig.host.paths import LOGS, ROOT
from rig.host.proc import attempt, output
from rig.series import patches, topics, trees
from rig.series.projects import LINUX

from ..names import each, named

ROWS = tables.rows(Path(__file__).with_name("reverts.txt"), 3)
# Seconds to wait for a guest that is expected to hang
PATIENCE = 180


def kernel_patches():
    """Those that change the kernel, in order. KUnit suites do not."""
    return [path.stem for path, patch
            in patches.parse(LINUX, patches.read(LINUX)).items()
            if "kunit" not in path.stem and re.search(
                r"^(Adds: |\+\+\+ b/)(?!tools/).*\.[ch]$",
                patch["adds"] + patch["diff"], re.M)]


@named("check/reverts-table")
def test_each_patch_has_a_row():
    names = kernel_patches()
    for name, (part_of_name, how, _) in zip(names, ROWS):
        assert fnmatchcase(name, f"*{part_of_name}*"), "it needs a row here"
        assert how in ("later", "hangs", "alone", "none")
    assert len(names) == len(ROWS)


def with_our_tools(commit):
    """The tree of `commit`, with the whole series' selftests and perf."""
    tools = trees.git(LINUX.tree, "ls-tree", trees.stored_head(LINUX), "tools")
    return output(["git", "mktree"], LINUX.tree, stdin="".join(
        f"{tools if line.split()[-1] == 'tools' else line}\n" for line
        in trees.git(LINUX.tree, "ls-tree", commit).splitlines())).strip()


def run_on(commit, test, *options):
    done = attempt([sys.executable, "-B", "-m", "pytest", f"--only={test}",
                    f"--tree={with_our_tools(commit)}", *options], ROOT)
    return done.stderr + done.stdout


def verdict(text, test):
    """What a run of pytest says of this test: pass, fail, hang or nothing."""
    if f"ok   {test}" in text.splitlines():
        return "pass"
    # Neither a failed build nor a slow host shows that a patch matters.
    if "guest.Hung" in text:
        return "hang"
    failed = (f"FAIL {test}" in text.splitlines()
              and re.search(r"E +(assert|AssertionError)", text))
    return "fail" if failed or "guest.Died" in text else "nothing"


@pytest.mark.reverts
@named("reverts/{patch}")
@each("patch, how, test", [(name, *row[1:]) for name, row
                           in zip(kernel_patches(), ROWS)])
def test_revert(patch, how, test, linux):
    test_each_patch_has_a_row()
    if how == "none":
        pytest.skip(test)
    commit = dict(trees.commits(LINUX))[patch]
    without, back = f"{commit}^", commit
    if how == "alone":
        with exclusive("linux"):
            weave = topics.Weave(LINUX)
            gone = {commit, *(line.removed for lines in weave.files.values()
                              for line in lines if line.added == commit)}
            without = weave.pick([one for one in weave.names
                                  if one not in gone])[-1]
        back = trees.stored_head(LINUX)

    hangs = how == "hangs"
    options = [f"--patience={PATIENCE}"] * hangs
    text = run_on(without, test, *options)
    LOGS.mkdir(exist_ok=True)
    (LOGS / f"revert-{patch}.log").write_text(text)
    assert verdict(text, test) == ("hang" if hangs else "fail"), text
    text = run_on(back, test, *options)
    assert verdict(text, test) == "pass", text
