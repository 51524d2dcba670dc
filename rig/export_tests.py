# SPDX-License-Identifier: GPL-2.0-only
"""The output of `make series`, used as a maintainer or a packager would."""

import functools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import builds, compiles, debian, export, topics, trees
from .jobs import Job, Outcome, expect, now
from .paths import BUILD
from .proc import attempt, output
from .projects import COMMITTER, LINUX

FOLDER = BUILD / "obj/series"


@functools.cache
def exported() -> list[topics.Topic]:
    return export.export(FOLDER)


def mails(folder: Path) -> list[Path]:
    exported()
    return sorted(folder.glob("*.patch"))


def git_am() -> Iterator[Outcome]:
    """Plain `git am` on the base gives the same files as the series."""
    source = trees.scratch_checkout(LINUX, trees.base_of(LINUX))
    trees.git(source, "update-ref", "HEAD", trees.base_of(LINUX))
    attempt(["git", "am", "--quit"], source)
    done = attempt(["git", "am", *mails(FOLDER)], source, COMMITTER)
    yield expect("applies", not done.returncode and not done.stderr,
                 done.stdout + done.stderr)
    cover = (FOLDER / export.COVER).read_text()
    yield expect("cover-letter", f"/{len(mails(FOLDER))}] " in cover
                 and "***" not in cover, cover)
    changed = trees.git(source, "diff", "--stat", "HEAD",
                        trees.stored_head(LINUX))
    yield expect("complete", not changed, changed)


def changes(*folders: Path) -> list[str]:
    return sorted(line for folder in folders for mail in mails(folder)
                  for line in re.findall(r"^[-+].*\w.*", mail.read_text(),
                                         re.M))


def each_topic() -> Iterator[Outcome]:
    for topic in exported():
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            output(["git", "read-tree", trees.base_of(LINUX)], LINUX.tree, env)
            done = attempt(["git", "apply", "--cached", *(
                mail for name in (*topic.letter.needs, topic.name)
                for mail in mails(FOLDER / "topics" / name))], LINUX.tree, env)
        yield expect(f"{topic.name}/applies", not done.returncode, done.stderr)
        count = len(mails(FOLDER / "topics" / topic.name))
        yield expect(f"{topic.name}/size", count <= 15, f"{count} patches")
        cover = (FOLDER / "topics" / topic.name / export.COVER).read_text()
        yield expect(f"{topic.name}/recipients", re.search(
            r"^To: .*^Cc: .*linux-perf-users@", cover, re.M | re.S), cover)
    yield expect("complete", changes(FOLDER) == changes(*FOLDER.glob(
        "topics/*")), "the topics and the series change different lines")


def compile_topics() -> Iterator[Outcome]:
    """Each has all the code that it needs. perf is built for other tests."""
    yield from compiles.check(compiles.CONFIGS[:2], [
        (f"{topic.name}/", topic.start, topic.head) for topic in exported()])
    for topic in exported():
        if compiles.touched(topic.start, topic.head, "tools/perf"):
            changed = compiles.touched(topic.head, trees.stored_head(LINUX),
                                       "tools/perf")
            yield expect(f"{topic.name}/perf", not changed, str(changed))
        source = trees.scratch_checkout(LINUX, topic.head)
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            done = attempt(["make", builds.JOBS, f"OUTPUT={scratch}",
                            f"KHDR_INCLUDES={builds.headers()}"],
                           source / builds.SELFTESTS)
        yield expect(f"{topic.name}/selftests", not done.returncode,
                     done.stderr)


def releases() -> Iterator[Outcome]:
    """quilt, with no fuzz, and git apply on each release that is served."""
    debian.install_tools("test-all")
    package, suite = "linux-source-7.3", "trixie-backports"
    files = compiles.changed(trees.base_of(LINUX), trees.stored_head(LINUX),
                             "M")
    for version in debian.versions(package, suite):
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            scratch = Path(folder)
            output(["dpkg-deb", "-x", debian.download(
                f"{package}={version}", suite, source=False,
                remedy="Try again later."), scratch / "deb"])
            output(["tar", "-xf", f"deb/usr/src/{package}.tar.xz",
                    *(f"{package}/{name}" for name in files)], scratch)
            source = scratch / package
            output(["git", "init", "-q"], source)
            output(["git", "add", "-f", "."], source)
            for tool, command in (
                    ("git", ["git", "apply", "--cached",
                             *map(str, mails(FOLDER))]),
                    ("quilt", ["quilt", "--quiltrc", "-", "push", "-a",
                               "--fuzz=0"])):
                done = attempt(command, source, {"QUILT_PATCHES": str(FOLDER)})
                yield expect(f"{version}/{tool}", not done.returncode,
                             done.stdout[-2000:] + done.stderr)


def sphinx() -> Iterator[Outcome]:
    debian.install_tools("test-all")
    pages = sorted(LINUX.files.glob("Documentation/**/*.rst"))
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        log = builds.kbuild("Building the documentation", LINUX.tree,
                            Path(folder), "SPHINXDIRS=admin-guide/perf",
                            "htmldocs")
        index = next(Path(folder).rglob("perf/index.html")).read_text()
    for page in pages:
        yield expect(page.stem, f'href="{page.stem}.html"' in index
                     and page.stem not in log, log)
    done = attempt(["python3", "tools/docs/get_abi.py", "validate"],
                   LINUX.tree)
    yield expect("abi", not done.returncode and "pebs" not in done.stderr,
                 done.stderr)


def jobs() -> Iterator[Job]:
    yield Job("check/git-am", now(git_am))
    yield Job("check/topics", now(each_topic))
    yield Job("check/compile-topics", now(compile_topics))
    yield Job("check/releases", now(releases))
    yield Job("check/sphinx", now(sphinx))
