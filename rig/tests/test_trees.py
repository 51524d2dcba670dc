# SPDX-License-Identifier: GPL-2.0-only
"""make tree, refresh and series, on a toy project."""

import contextlib
import io
import subprocess
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from rig import patches, proc, projects, topics, trees

LINES = "".join(f"line {number}\n" for number in range(20))


class TreeTest(unittest.TestCase):
    def setUp(self):
        self.top = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.object(projects, "CACHE",
                                            self.top / "cache"))
        self.enterContext(mock.patch.object(proc, "LOGS", self.top / "logs"))
        self.enterContext(contextlib.redirect_stderr(io.StringIO()))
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

    def refused(self, text, action, *args):
        """The action fails, names its cause, and changes neither side."""
        def state():
            return (patches.read(self.project), trees.snapshot(self.project),
                    self.git("rev-parse", "HEAD"))

        before = state()
        with self.assertRaisesRegex(proc.RigError, text):
            action(self.project, *args)
        self.assertEqual(state(), before)

    def test_stored_form(self):
        self.assertEqual(self.series.read_text(),
                         "# a topic\nfirst-change.patch\nsecond.patch\n")
        self.assertEqual((self.top / "files/dir/new.c").read_text(), "new\n")
        text = (self.series.parent / "first-change.patch").read_text()
        self.assertIn("---\nAdds: dir/new.c\n", text)
        self.assertNotIn("+new", text)

    def test_round_trip(self):
        (self.tree / "run").write_bytes(b"\xff\r\nno newline")
        (self.tree / "run").chmod(0o755)
        (self.tree / "VERSION").write_bytes(b"1.2.3\r\n")
        self.commit("Third", {})
        trees.refresh(self.project)
        stored = patches.read(self.project)
        files = trees.snapshot(self.project)
        log = self.git("log", "--format=%an %ad %B")
        subprocess.run(["rm", "-rf", self.tree], check=True)
        trees.update_tree(self.project, str(self.base))
        self.assertEqual((self.tree / "run").read_bytes(),
                         b"\xff\r\nno newline")
        self.assertEqual(trees.snapshot(self.project), files)
        self.assertEqual(self.git("log", "--format=%an %ad %B"), log)
        self.assertEqual(patches.from_commits(self.project, stored, "HEAD"),
                         stored)

    def test_dropped_patch_leaves_no_file(self):
        self.git("reset", "--hard", "base")
        trees.refresh(self.project)
        self.assertEqual(patches.read(self.project),
                         {self.series: patches.File("# a topic\n")})

    def test_edit_in_repository_reaches_tree(self):
        (self.top / "files/dir/new.c").write_text("edited\n")
        self.refused("changed since", trees.refresh)
        trees.update_tree(self.project, "")
        self.assertEqual((self.tree / "dir/new.c").read_text(), "edited\n")

    def test_work_in_tree_survives(self):
        (self.tree / "old.c").write_text("mine\n")
        trees.update_tree(self.project, "")
        self.assertEqual((self.tree / "old.c").read_text(), "mine\n")
        self.refused("uncommitted", trees.refresh)

    def test_work_on_both_sides(self):
        (self.top / "files/dir/new.c").write_text("edited\n")
        (self.tree / "old.c").write_text("mine\n")
        self.refused("would overwrite", trees.update_tree, "")
        self.commit("Mine", {})
        self.refused("would overwrite", trees.update_tree, "")
        self.refused("would overwrite", trees.refresh)

    def test_side_branch_and_stash_are_own_work(self):
        self.assertFalse(trees.has_own_work(self.project))
        (self.tree / "old.c").write_text("mine\n")
        self.git("stash")
        self.assertTrue(trees.has_own_work(self.project))
        self.git("stash", "branch", "mine")
        self.commit("Mine", {})
        self.git("checkout", "series")
        self.assertTrue(trees.has_own_work(self.project))

    def test_later_patch_edits_new_file(self):
        self.commit("Third", {"dir/new.c": "new\n" + LINES})
        self.commit("Fourth", {"dir/new.c": "newer\n" + LINES})
        trees.refresh(self.project)
        self.assertEqual((self.top / "files/dir/new.c").read_text(),
                         "newer\n" + LINES)
        log = self.git("log", "-p", "--format=%B")
        subprocess.run(["rm", "-rf", self.tree], check=True)
        trees.update_tree(self.project, str(self.base))
        self.assertEqual(self.git("log", "-p", "--format=%B"), log)

    def test_edit_that_a_later_patch_contradicts(self):
        self.commit("Third", {"dir/new.c": "again\n"})
        trees.refresh(self.project)
        (self.top / "files/dir/new.c").write_text("edited\n")
        self.refused("third.patch does not match", trees.update_tree, "")

    def test_new_file_is_removed(self):
        (self.tree / "dir/new.c").unlink()
        self.commit("Third", {})
        self.refused("no plain file at dir/new.c", trees.refresh)

    def test_stray_file(self):
        (self.top / "files/stray.c").write_text("")
        self.refused("stray.c is not part", trees.update_tree, "")

    def test_missing_patch(self):
        (self.series.parent / "second.patch").unlink()
        self.refused("second.patch, which does not", trees.update_tree, "")

    def test_wrong_sources(self):
        self.refused("is toy 1.20.0, but", trees.update_tree,
                     str(self.source("newer", "1.20.0")))
        self.refused("no such file", trees.update_tree, str(self.top / "no"))
        self.refused("not a toy source", trees.update_tree, str(self.series))

    def test_own_source_is_not_modified(self):
        self.assertEqual(sorted(path.name for path in self.base.iterdir()),
                         [".gitignore", "VERSION", "old.c", "old.o"])
        self.assertEqual((self.base / "old.c").read_text(), LINES)
        self.assertFalse((self.tree / "old.o").exists())

    def test_tarball_as_new_base(self):
        self.source("next", "1.2.4", "added\n" + LINES)
        subprocess.run(["tar", "-czf", "a b.tgz", "next"], cwd=self.top,
                       check=True)
        trees.update_tree(self.project, str(self.top / "a b.tgz"))
        trees.update_tree(self.project, "")
        self.assertEqual((self.tree / "old.c").read_text(),
                         "added\n" + LINES.replace("line 5", "V"))

    def test_conflict_and_its_remedy(self):
        moved = self.source("next", "1.2.4", LINES.replace("line 7", "seven"))
        self.refused("first-change.patch does not apply to toy 1.2.4",
                     trees.update_tree, str(moved))
        self.git("rebase", "--onto", "new-base", "base")
        trees.refresh(self.project)
        trees.update_tree(self.project, str(moved))
        self.assertIn("V\nline 6\nseven", (self.tree / "old.c").read_text())

    def in_topics(self, **needs):
        """Give each patch a topic of its own."""
        self.series.write_text("".join(
            f"# [{topic}] text\n{name}.patch\n" for topic, (name, _)
            in zip(needs, trees.commits(self.project))))
        folder = self.project.patches / "topics"
        folder.mkdir(exist_ok=True)
        for topic, line in needs.items():
            (folder / topic).write_text(f"Subject\n{line}\nText\n")

    def test_topics_on_neighbouring_lines(self):
        self.commit("Third", {"old.c": "top\n" + LINES.replace(
            "line 5\nline 6", "V\nnew\nsix") + "no newline"})
        trees.refresh(self.project)
        self.in_topics(a="", b="Needs: a\n", c="")
        texts = [self.git("show", f"{topic.head}:old.c")
                 for topic in topics.topics(self.project)]
        self.assertEqual(texts, [
            LINES.replace("line 5", "five").strip(),
            LINES.replace("line 5", "V").strip(),
            "top\n" + LINES.replace("line 6", "new\nsix") + "no newline"])

    def test_topic_lacks_what_it_needs(self):
        self.in_topics(a="", b="")
        self.refused("second changes a line that first-change", topics.topics)
        self.in_topics(a="", b="Needs: c\n")
        self.refused("needs c, which is no other", topics.topics)

    def test_patch_in_no_topic(self):
        self.refused("first-change.patch is in no topic", topics.topics)

    def test_full_disk(self):
        with self.assertRaisesRegex(proc.RigError, "Free some space"):
            proc.step("Filling", ["dd", "if=/dev/zero", "of=/dev/full"])
        with self.assertRaisesRegex(proc.RigError, "GB free"):
            proc.need_space(self.top, 1e9)
