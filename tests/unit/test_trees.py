# SPDX-License-Identifier: GPL-2.0-only
"""make tree, refresh and series, on a toy project."""

import contextlib
import io
import subprocess

import pytest

from rig.host import proc
from rig.series import patches, projects, topics, trees

LINES = "".join(f"line {number}\n" for number in range(20))


class Toy:
    def __init__(self, top):
        self.top = top
        self.project = projects.Project(
            name="toy", variable="TOY_SRC", release="1.2",
            patches=self.top / "patches", files=self.top / "files",
            tree=self.top / "build/toy", gigabytes=0, version_file="VERSION",
            version_pattern=r"(\d+)\.(\d+)\.(\d+)", from_debian=None)
        self.tree = self.project.tree
        self.series = self.project.patches / "series"
        self.series.parent.mkdir()
        self.series.write_text("# a topic\n")
        self.base = self.source("my source", "1.2.3")
        trees.update_tree(self.project, str(self.base))
        self.commit("First: change\n\nWhy.\n\n# Not a comment", {
            "old.c": LINES.replace("line 5", "five"), "dir/new.c": "new\n"})
        self.commit("Second", {"old.c": LINES.replace("line 5", "V")})
        trees.refresh(self.project)

    def source(self, name, version, text=LINES):
        folder = self.top / name
        folder.mkdir()
        (folder / "VERSION").write_text(version)
        (folder / "old.c").write_text(text)
        (folder / ".gitignore").write_text("*.o\n")
        (folder / "old.o").write_text("built")
        return folder

    def git(self, *args):
        return trees.git(self.tree, "-c", "user.name=Zoë", "-c",
                         "user.email=z@example.org", *args)

    def commit(self, message, files):
        for name, text in files.items():
            (self.tree / name).parent.mkdir(exist_ok=True)
            (self.tree / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-m", message)

    def state(self):
        return (patches.read(self.project), trees.snapshot(self.project),
                self.git("rev-parse", "HEAD"))

    def refused(self, text, action, *args):
        """The action fails, names its cause, and changes neither side."""
        before = self.state()
        with pytest.raises(proc.RigError, match=text):
            action(self.project, *args)
        assert self.state() == before

    def in_topics(self, **needs):
        """Give each patch a topic of its own."""
        folder = self.project.patches
        paths = list(patches.parse(self.project, patches.read(self.project)))
        for (topic, line), path in zip(needs.items(), paths):
            for name in (topic, "topics"):
                (folder / name).mkdir(exist_ok=True)
            path.rename(folder / topic / path.name)
            (folder / "topics" / topic).write_text(f"Subject\n{line}\nText\n")
        self.series.write_text("".join(
            f"{topic}/{path.name}\n" for topic, path in zip(needs, paths)))


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(proc, "LOGS", tmp_path / "logs")
    with contextlib.redirect_stderr(io.StringIO()):
        yield Toy(tmp_path)


def test_stored_form(toy):
    assert toy.series.read_text() == (
        "# a topic\nfirst-change.patch\nsecond.patch\n")
    assert (toy.top / "files/dir/new.c").read_text() == "new\n"
    text = (toy.series.parent / "first-change.patch").read_text()
    assert "---\nAdds: dir/new.c\n" in text
    assert "+new" not in text


def test_round_trip(toy):
    (toy.tree / "run").write_bytes(b"\xff\r\nno newline")
    (toy.tree / "run").chmod(0o755)
    (toy.tree / "VERSION").write_bytes(b"1.2.3\r\n")
    toy.commit("Third", {})
    trees.refresh(toy.project)
    stored = patches.read(toy.project)
    files = trees.snapshot(toy.project)
    log = toy.git("log", "--format=%an %ad %B")
    subprocess.run(["rm", "-rf", toy.tree], check=True)
    trees.update_tree(toy.project, str(toy.base))
    assert (toy.tree / "run").read_bytes() == b"\xff\r\nno newline"
    assert trees.snapshot(toy.project) == files
    assert toy.git("log", "--format=%an %ad %B") == log
    assert patches.from_commits(toy.project, stored, "HEAD") == stored


def test_dropped_patch_leaves_no_file(toy):
    toy.git("reset", "--hard", "base")
    trees.refresh(toy.project)
    assert patches.read(toy.project) == (
        {toy.series: patches.File("# a topic\n")})


def test_edit_in_repository_reaches_tree(toy):
    (toy.top / "files/dir/new.c").write_text("edited\n")
    toy.refused("changed since", trees.refresh)
    trees.update_tree(toy.project, "")
    assert (toy.tree / "dir/new.c").read_text() == "edited\n"


def test_work_in_tree_survives(toy):
    (toy.tree / "old.c").write_text("mine\n")
    trees.update_tree(toy.project, "")
    assert (toy.tree / "old.c").read_text() == "mine\n"
    toy.refused("uncommitted", trees.refresh)


def test_work_on_both_sides(toy):
    (toy.top / "files/dir/new.c").write_text("edited\n")
    (toy.tree / "old.c").write_text("mine\n")
    toy.refused("would overwrite", trees.update_tree, "")
    toy.commit("Mine", {})
    toy.refused("would overwrite", trees.update_tree, "")
    toy.refused("would overwrite", trees.refresh)


def test_side_branch_and_stash_are_own_work(toy):
    assert not trees.has_own_work(toy.project)
    (toy.tree / "old.c").write_text("mine\n")
    toy.git("stash")
    assert trees.has_own_work(toy.project)
    toy.git("stash", "branch", "mine")
    toy.commit("Mine", {})
    toy.git("checkout", "series")
    assert trees.has_own_work(toy.project)


def test_later_patch_edits_new_file(toy):
    toy.commit("Third", {"dir/new.c": "new\n" + LINES})
    toy.commit("Fourth", {"dir/new.c": "newer\n" + LINES})
    trees.refresh(toy.project)
    assert (toy.top / "files/dir/new.c").read_text() == "newer\n" + LINES
    log = toy.git("log", "-p", "--format=%B")
    subprocess.run(["rm", "-rf", toy.tree], check=True)
    trees.update_tree(toy.project, str(toy.base))
    assert toy.git("log", "-p", "--format=%B") == log


def test_edit_that_a_later_patch_contradicts(toy):
    toy.commit("Third", {"dir/new.c": "again\n"})
    trees.refresh(toy.project)
    (toy.top / "files/dir/new.c").write_text("edited\n")
    toy.refused("third.patch does not match", trees.update_tree, "")


def test_new_file_is_removed(toy):
    (toy.tree / "dir/new.c").unlink()
    toy.commit("Third", {})
    toy.refused("no plain file at dir/new.c", trees.refresh)


def test_stray_file(toy):
    (toy.top / "files/stray.c").write_text("")
    toy.refused("stray.c is not part", trees.update_tree, "")


def test_missing_patch(toy):
    (toy.series.parent / "second.patch").unlink()
    toy.refused("second.patch, which does not", trees.update_tree, "")


def test_wrong_sources(toy):
    toy.refused("is toy 1.20.0, but", trees.update_tree,
                str(toy.source("newer", "1.20.0")))
    toy.refused("No such file", trees.update_tree, str(toy.top / "no"))
    toy.refused("not a toy source", trees.update_tree, str(toy.series))


def test_own_source_is_not_modified(toy):
    assert sorted(path.name for path in toy.base.iterdir()) == (
        [".gitignore", "VERSION", "old.c", "old.o"])
    assert (toy.base / "old.c").read_text() == LINES
    assert not (toy.tree / "old.o").exists()


def test_tarball_as_new_base(toy):
    toy.source("next", "1.2.4", "added\n" + LINES)
    subprocess.run(["tar", "-czf", "a b.tgz", "next"], cwd=toy.top,
                   check=True)
    trees.update_tree(toy.project, str(toy.top / "a b.tgz"))
    trees.update_tree(toy.project, "")
    assert (toy.tree / "old.c").read_text() == (
        "added\n" + LINES.replace("line 5", "V"))


def test_conflict_and_its_remedy(toy):
    moved = toy.source("next", "1.2.4", LINES.replace("line 7", "seven"))
    toy.refused("first-change.patch does not apply to toy 1.2.4",
                trees.update_tree, str(moved))
    toy.git("rebase", "--onto", "new-base", "base")
    trees.refresh(toy.project)
    trees.update_tree(toy.project, str(moved))
    assert "V\nline 6\nseven" in (toy.tree / "old.c").read_text()


def test_topics_on_neighbouring_lines(toy):
    toy.commit("Third", {"old.c": "top\n" + LINES.replace(
        "line 5\nline 6", "V\nnew\nsix") + "no newline"})
    trees.refresh(toy.project)
    toy.in_topics(a="", b="Needs: a\n", c="")
    texts = [toy.git("show", f"{topic.head}:old.c")
             for topic in topics.topics(toy.project)]
    assert texts == [
        LINES.replace("line 5", "five").strip(),
        LINES.replace("line 5", "V").strip(),
        "top\n" + LINES.replace("line 6", "new\nsix") + "no newline"]


def test_topic_lacks_what_it_needs(toy):
    toy.in_topics(a="", b="")
    toy.refused("second changes a line that first-change", topics.topics)
    toy.in_topics(a="", b="Needs: c\n")
    toy.refused("needs c, which is no other", topics.topics)


def test_new_patch_joins_the_topic_before_it(toy):
    toy.in_topics(a="", b="")
    trees.update_tree(toy.project, "")
    toy.commit("Third", {"other.c": ""})
    trees.refresh(toy.project)
    assert toy.series.read_text().split() == [
        "a/first-change.patch", "b/second.patch", "b/third.patch"]


def test_patch_in_no_topic(toy):
    toy.refused("first-change.patch is in no topic", topics.topics)


def test_full_disk(toy):
    with pytest.raises(proc.RigError, match="Free some space"):
        proc.step("Filling", ["dd", "if=/dev/zero", "of=/dev/full"])
    with pytest.raises(proc.RigError, match="GB free"):
        proc.need_space(toy.top, 1e9)
