# SPDX-License-Identifier: GPL-2.0-only
"""The series in topics, each on the base and only the topics that it needs.

Topics add neighbouring lines to the same lists and structures, which no merge
resolves. So each line of a file is traced to the commits that add and remove
it, and a topic's file is the lines that its commits leave.
"""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ..host.proc import RigError, output
from . import patches, trees
from .projects import Project

LETTER = re.compile(r"(?P<subject>[^\n]+)\n(?:Needs: (?P<needs>[^\n]+)\n)?\n"
                    r"(?P<text>.+)", re.S)
HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.M)


@dataclass(frozen=True)
class Letter:
    subject: str
    needs: list[str]    # topics, in the order in which they are applied
    text: str


@dataclass(frozen=True)
class Topic:
    name: str
    letter: Letter
    start: str      # the base, with the topics that it needs
    head: str


@dataclass
class Line:
    text: str
    added: str = ""     # by this commit; the base's lines have none
    removed: str = ""


def read_letter(path: Path) -> Letter:
    found = LETTER.fullmatch(path.read_text() if path.is_file() else "")
    if not found:
        raise RigError(f"{path} must be a cover letter: a subject, perhaps a "
                       "'Needs:' line, a blank line and the text.")
    return Letter(found["subject"], (found["needs"] or "").split(),
                  found["text"].rstrip())


def members(project: Project) -> dict[str, list[str]]:
    """The commits of each topic, by the folders of their patches."""
    found: dict[str, list[str]] = defaultdict(list)
    for path, (_, commit) in zip(patches.parse(project, patches.read(project)),
                                 trees.commits(project)):
        if path.parent == project.patches:
            raise RigError(f"{path} is in no topic. Move it into a topic's "
                           f"folder, and correct {project.patches}/series.")
        found[path.parent.name].append(commit)
    return dict(found)


def data(text: str) -> str:
    """Text for git fast-import."""
    return f"data {len(os.fsencode(text))}\n{text}\n"


class Weave:
    """Every line that the series' files have at any commit."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.base = trees.base_of(project)
        self.names = {commit: name for name, commit in trees.commits(project)}
        self.files: dict[str, list[Line]] = {}
        self.modes: dict[str, dict[str, str]] = defaultdict(dict)
        for commit in self.names:
            changes = self.git("diff-tree", "-r", "-z", "--no-commit-id",
                               commit).split("\0")
            for change, path in zip(changes[::2], changes[1::2]):
                _, mode, old, new, status = change.split()
                self.modes[commit][path] = mode
                if status == "A":
                    self.files[path] = self.lines(new, commit)
                    continue
                if path not in self.files:
                    self.files[path] = self.lines(old, "")
                self.add_change(commit, path, self.lines(new, commit))

    def git(self, *args: str) -> str:
        return output(["git", *args], self.project.tree)

    def lines(self, blob: str, commit: str) -> list[Line]:
        return [Line(text, commit) for text in re.findall(
            r".*\n|.+", self.git("cat-file", "blob", blob))]

    def add_change(self, commit: str, path: str, new: list[Line]) -> None:
        lines = self.files[path]
        live = [index for index, line in enumerate(lines) if not line.removed]
        for hunk in reversed(HUNK.findall(
                self.git("diff-tree", "-U0", commit, "--", path))):
            old, gone, start, more = (int(number or 1) for number in hunk)
            end = old + gone - 1 if gone else old
            for index in live[end - gone:end]:
                lines[index].removed = commit
            at = live[end - 1] + 1 if end else 0
            lines[at:at] = new[start - 1:start - 1 + more]

    def text(self, path: str, commits: list[str]) -> str:
        """The file with only `commits`, of which the last one is new."""
        kept = {"", *commits}
        for line in self.files[path]:
            if line.removed == commits[-1] and line.added not in kept:
                raise RigError(
                    f"{self.names[line.removed]} changes a line that "
                    f"{self.names[line.added]} adds to {path}. Name the "
                    "second one's topic under 'Needs:' in the first one's "
                    f"cover letter, in {self.project.patches}/topics/.")
        return "".join(line.text for line in self.files[path] if line.added
                       in kept and line.removed not in commits)

    def pick(self, commits: list[str]) -> list[str]:
        """The base, and these commits on it."""
        stream = f"reset refs/topic\nfrom {self.base}\n"
        for count, commit in enumerate(commits, 1):
            author, message = self.git(
                "log", "-1", "--date=raw", "--format=format:%an <%ae> %ad%n%B",
                commit).split("\n", 1)
            stream += (f"commit refs/topic\nmark :{count}\nauthor {author}\n"
                       f"committer {author}\n{data(message)}")
            for path, mode in self.modes[commit].items():
                stream += (f"M {mode} inline {path}\n"
                           + data(self.text(path, commits[:count])))
            stream += f"\nget-mark :{count}\n"
        return [self.base, *output(
            ["git", "fast-import", "--quiet", "--force"], self.project.tree,
            stdin=stream).split()]


def topics(project: Project) -> list[Topic]:
    commits, weave = members(project), Weave(project)
    found = []
    for name, own in commits.items():
        path = project.patches / "topics" / name
        letter = read_letter(path)
        for other in letter.needs:
            if other not in commits or other == name:
                raise RigError(f"{path} needs {other}, which is no other "
                               f"topic of: {', '.join(commits)}.")
        before = [commit for other in letter.needs
                  for commit in commits[other]]
        heads = weave.pick(before + own)
        found.append(Topic(name, letter, heads[len(before)], heads[-1]))
    return found
