# SPDX-License-Identifier: GPL-2.0-only
"""The stored form of each series, its style, and that of the rig."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from rig.host.cache import digest
from rig.host.paths import BUILD, CACHE, PROGRAMS, RIG, ROOT
from rig.host.proc import attempt, output
from rig.series import backport, patches, trees
from rig.series.projects import LINUX, QEMU

from ..names import each, named

CHECKPATCH = ["perl", "scripts/checkpatch.pl", "--no-signoff", "--terse"]
# The submitter adds the sign-off, new files fall under existing MAINTAINERS
# entries, and our trees have no history in which to look up a Fixes: tag.
STRICT = [*CHECKPATCH, "--strict",
          "--ignore", "FILE_PATH_CHANGES,UNKNOWN_COMMIT_ID"]
# These patches move code that Linux already has, and leave its style alone.
MOVED = {"perf-x86-intel-move-the-pebs-drain-to-a-file-of-its-own":
         ["--ignore", "COMPARISON_TO_NULL,UNNECESSARY_PARENTHESES"]}
LINTERS = {
    "flake8": ["flake8", "rig", "tests"],
    "mypy": ["mypy", "--strict", "--cache-dir", BUILD / "mypy", "rig"],
    "shellcheck": ["shellcheck", ".ci/run", "rig/vm/init", "rig/build/cc",
                   PROGRAMS / "hwcheck/hwcheck", *PROGRAMS.glob("*.sh")],
}
# An older checkpatch wants another form of Assisted-by, and strscpy() in user
# space. A backport also redefines the harness's main(), which is a macro.
OLDER = ["--ignore", "BAD_SIGN_OFF,STRCPY,MACRO_WITH_FLOW_CONTROL"]
STABLE = "Cc: stable@vger.kernel.org"

each_project = each("project", [LINUX, QEMU], ids=["linux", "qemu"])


def complaints(command, cwd, stdin=""):
    done = attempt(command, cwd, stdin=stdin)
    return f"{done.stdout}{done.stderr}failed" if done.returncode else ""


def unplaced(files):
    """Each stable release has the same hunks at other line numbers."""
    return {path: replace(file, text=backport.unplaced(file.text))
            for path, file in files.items()}


@named("check/round-trip/{project.name}")
@each_project
def test_round_trip(project):
    trees.ready(project)
    stored = patches.read(project)
    back = patches.from_commits(project, stored, patches.to_commits(
        project, stored, trees.base_of(project)))
    stored = unplaced(patches.read_files(project))
    back = unplaced(patches.differences(project, back))
    assert [path for path in sorted({*stored, *back})
            if stored.get(path) != back.get(path)] == []


def checkpatch(project, name, commit):
    """The cache keeps an empty file for each mail that has passed."""
    command = [*(STRICT if project == LINUX else CHECKPATCH),
               *MOVED.get(name, []), *OLDER * bool(project.original), "-"]
    mail = output(["git", "format-patch", "--stdout", "--zero-commit", "-1",
                   commit], project.tree)
    passed = CACHE / "checkpatch" / digest(trees.base_of(project), mail,
                                           *command)
    text = "" if passed.exists() else complaints(command, project.tree, mail)
    if not text:
        passed.parent.mkdir(exist_ok=True)
        passed.touch()
    return text


@named("check/checkpatch/{project.name}")
@each_project
def test_messages(project, part):
    tree = trees.ready(project)
    series = trees.commits(project)
    with ThreadPoolExecutor() as pool:
        texts = list(pool.map(lambda one: checkpatch(project, *one), series))
    for (name, commit), text in zip(series, texts):
        with part(name):
            assert not text
        body = trees.git(tree, "log", "-1", "--format=%b", commit)
        with part(f"{name}/tags"):
            assert re.search("^Assisted-by: LLM", body, re.M)
            assert "Signed-off-by" not in body


@named("check/stable")
def test_stable(linux, part):
    """stable-kernel-rules.rst allows 100 lines, with their context."""
    small_fixes = {path.stem for path in patches.parse(
        LINUX, patches.read(LINUX))
        if path.parent.name in ("pebs", "throttle")}
    assert small_fixes
    for name, commit in trees.commits(LINUX):
        body = trees.git(linux, "log", "-1", "--format=%b", commit)
        if STABLE not in body and name not in small_fixes:
            continue
        diff = trees.git(linux, "show", "--format=", commit)
        with part(name):
            assert STABLE in body
            assert re.search(r"^Fixes: [0-9a-f]{12} ", body, re.M)
            assert len(re.findall(r"^(?!--- |\+\+\+ )[-+ ]", diff, re.M)) < 100


@named("check/lint/{name}")
@each("name", LINTERS)
def test_lint(name):
    assert not complaints(LINTERS[name], ROOT)


@named("check/lint/checkpatch")
def test_lint_c(linux):
    """The rig's C is not built with the kernel's headers."""
    assert not complaints([
        *STRICT, "--ignore",
        "PREFER_KERNEL_TYPES,BIT_MACRO,PREFER_DEFINED_ATTRIBUTE_MACRO",
        "--file", *sorted(RIG.rglob("*.[ch]"))], linux)
