# SPDX-License-Identifier: GPL-2.0-only
"""The checks that need no guest: of the series, and of the rig's own code."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import arm, builds, patches, trees
from .jobs import Job, Outcome, Run, expect
from .paths import BUILD, RIG, ROOT
from .proc import Command, attempt, output
from .projects import COMMITTER, LINUX, QEMU, Project

# The submitter adds the sign-off, new files fall under existing MAINTAINERS
# entries, and our trees have no history in which to look up a Fixes: tag.
CHECKPATCH = ["scripts/checkpatch.pl", "--strict", "--no-signoff", "--terse",
              "--ignore", "FILE_PATH_CHANGES,UNKNOWN_COMMIT_ID"]
# Compiled into each file, to show that sparse has really read it.
CANARY = "static void *sparse_canary __attribute__((used)) = 0;\n"


def commits(project: Project) -> list[tuple[str, str]]:
    """The stored series, as the name and the commit of each patch."""
    names = [path.stem for path
             in patches.parse(project, patches.read(project))]
    ids = trees.git(project.tree, "rev-list", "--reverse",
                    trees.stored_head(project)).split()[1:]
    return list(zip(names, ids, strict=True))


def succeeds(name: str, command: Command, cwd: Path = ROOT,
             stdin: str = "") -> Outcome:
    done = attempt(command, cwd, stdin=stdin)
    return expect(name, not done.returncode, done.stdout + done.stderr)


def round_trip(project: Project) -> Iterator[Outcome]:
    stored = patches.read(project)
    back = patches.from_commits(project, stored, trees.stored_head(project))
    changed = [str(path) for path in sorted({*stored, *back})
               if stored.get(path) != back.get(path)]
    yield expect("", not changed, f"a round trip changes {changed}")


def git_am() -> Iterator[Outcome]:
    """Plain `git am` on the base gives the same files as the series."""
    source = trees.scratch_checkout(LINUX, trees.base_of(LINUX))
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        cover, *mails = trees.export(LINUX, Path(folder) / "series")
        trees.git(source, "update-ref", "HEAD", trees.base_of(LINUX))
        attempt(["git", "am", "--quit"], source)
        done = attempt(["git", "am", *mails], source, COMMITTER)
        yield expect("applies", not done.returncode and not done.stderr,
                     done.stdout + done.stderr)
        yield expect("cover-letter", f"/{len(mails)}] " in cover.read_text()
                     and "***" not in cover.read_text(), cover.read_text())
    changed = trees.git(source, "diff", "--stat", "HEAD",
                        trees.stored_head(LINUX))
    yield expect("complete", not changed, changed)


def messages(project: Project) -> Iterator[Outcome]:
    command = (CHECKPATCH if project == LINUX
               else ["scripts/checkpatch.pl", "--no-signoff", "--terse"])

    def checkpatch(name: str, commit: str) -> Outcome:
        mail = output(["git", "format-patch", "--stdout", "-1", commit],
                      project.tree)
        return succeeds(name, ["perl", *command, "-"], project.tree, mail)

    series = commits(project)
    with ThreadPoolExecutor() as pool:
        yield from pool.map(checkpatch, *zip(*series))
    for name, commit in series:
        body = trees.git(project.tree, "log", "-1", "--format=%b", commit)
        yield expect(f"{name}/tags", re.search("^Assisted-by: LLM", body, re.M)
                     and "Signed-off-by" not in body,
                     "it needs Assisted-by: LLM, and no Signed-off-by")


def compile_files(commit: str, files: list[str]) -> str:
    """What gcc at W=1 and sparse say about these files at `commit`."""
    for_arm = [name for name in files if "arm" in name]
    for_x86 = [name for name in files if name not in for_arm]
    return "".join(compile_for(commit, *build) for build in (
        (for_x86, builds.KERNELS["patched"][1], ()),
        (for_arm, ["arm"], arm.MAKE)) if build[0])


def compile_for(commit: str, files: list[str], names: list[str],
                make: Sequence[str]) -> str:
    sparse = builds.sparse()

    def build(target: Path) -> None:
        source = trees.scratch_checkout(LINUX, commit)
        obj = builds.objects(source, f"check-{names[0]}")
        # Early commits lack the options that later ones add.
        builds.configure(source, obj, names, exact=False, make=make)
        (obj / "canary.h").write_text(CANARY)
        targets = [f"{name[:-2]}.o" for name in files]
        for name in targets:
            (obj / name).unlink(missing_ok=True)
        log = builds.kbuild(
            f"Checking {commit[:12]}", source, obj, "-Otarget", "W=1", "C=1",
            f"CHECK={sparse}", "CF=-include canary.h", *make, *targets)
        (target / "log").write_text(log.replace(f"{source}/", ""))

    tree = trees.git(LINUX.tree, "rev-parse", f"{commit}^{{tree}}")
    return (builds.cached("warnings", [tree, CANARY, builds.fragments(names),
                                       *files], 0.5, build) / "log"
            ).read_text()


def warnings_in(log: str) -> Counter[str]:
    """Without line numbers, which a patch moves."""
    return Counter(re.sub(r":\d+", "", line) for line in log.splitlines()
                   if re.search(r"(warning|error):", line, re.I))


def touched(commit: str, which: str = "d") -> list[str]:
    return [name for name in trees.git(
        LINUX.tree, "diff-tree", "-r", "--no-commit-id", "--name-only",
        f"--diff-filter={which}", commit).split() if name.endswith(".c")]


def compiles() -> Iterator[Outcome]:
    """Each commit compiles the C files that it touches, with no new warning.
    """
    series = commits(LINUX)
    added = {name for _, commit in series for name in touched(commit, "A")}
    in_kernel = {commit: [name for name in touched(commit)
                          if not name.startswith("tools/")]
                 for _, commit in series}
    old = warnings_in(compile_files(trees.base_of(LINUX), sorted(
        {name for names in in_kernel.values() for name in names} - added)))
    for name, commit in series:
        if not in_kernel[commit]:
            continue
        log = compile_files(commit, in_kernel[commit])
        new = [text for text in warnings_in(log) - old if "canary" not in text]
        yield expect(f"{name}/warnings", not new, "\n".join(new))
        unchecked = [file for file in in_kernel[commit] if not re.search(
            rf"CHECK +{re.escape(file)}\n(?:.*\n)?.*canary\.h.*NULL pointer",
            log)]
        yield expect(f"{name}/sparse-ran", not unchecked,
                     f"sparse did not find the canary in {unchecked}")

    log = "".join((folder / "log").read_text() for folder
                  in (builds.programs(), builds.perf("patched").parent))
    ours = {Path(name).name for _, commit in series for name in touched(commit)
            if name.startswith("tools/")}
    new = [text for text in warnings_in(log)
           if Path(text.partition(":")[0]).name in ours or ".h:" in text]
    yield expect("tools/warnings", not new, "\n".join(new))


def one_pass() -> Iterator[Outcome]:
    """The variant that only `make bench` builds keeps up with the series."""
    yield succeeds("", ["git", "apply", "--check", RIG / "one-pass.patch"],
                   LINUX.tree)


def lint() -> Iterator[Outcome]:
    yield succeeds("flake8", ["flake8", "rig"])
    yield succeeds("mypy", ["mypy", "--strict", "--cache-dir", BUILD / "mypy",
                            "--exclude", "tests", "rig"])
    yield succeeds("shellcheck", ["shellcheck", ".ci/run", "rig/guest/init",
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


def now(check: Callable[[], Iterator[Outcome]]) -> Callable[[str], Run]:
    """For a check that uses the build trees, and so cannot run in parallel."""
    def prepare(only: str) -> Run:
        results = list(check())
        return lambda: results

    return prepare


def jobs() -> Iterator[Job]:
    yield Job("rig", lambda only: rig_tests)
    yield Job("check/lint", lambda only: lint)
    for project in (LINUX, QEMU):
        yield Job(f"check/round-trip/{project.name}",
                  now(partial(round_trip, project)))
        yield Job(f"check/checkpatch/{project.name}",
                  now(partial(messages, project)))
    yield Job("check/git-am", now(git_am))
    yield Job("check/one-pass", now(one_pass))
    yield Job("check/compile", now(compiles))
