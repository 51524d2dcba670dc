# SPDX-License-Identifier: GPL-2.0-only
"""What must make a run fail does, and bad input is refused at once."""

import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path
from unittest import mock

from rig import debian, guest, proc, reverts, selftests, suite
from rig.paths import RIG, ROOT


def problems(tap, stock=False):
    rows = [selftests.Expected("p", "a", "fail", "pass", "*")]
    return [outcome.name for outcome in selftests.judge(
        selftests.parse_tap(tap), rows, stock, True) if outcome.problem]


class VerdictTest(unittest.TestCase):
    def test_only_the_expected_result_passes(self):
        self.assertEqual(problems("1..1\nok 1 a\n"), [])
        self.assertEqual(problems("1..1\nnot ok 1 a\n", stock=True), [])
        self.assertEqual(problems("1..1\nok 1 a\n", stock=True), ["a"])
        self.assertEqual(problems("1..1\nok 1 a # SKIP why\n"), ["a"])
        self.assertEqual(problems("1..1\nok 1 b\n"), ["b", "a"])

    def test_short_run_fails(self):
        with self.assertRaisesRegex(proc.RigError, "did not run all"):
            selftests.parse_tap("1..2\nok 1 a\n")

    def test_kernel_warning_is_trouble(self):
        for line in ("WARNING: kernel/events/core.c:1 at f+0x1",
                     "unchecked MSR access error: WRMSR to 0x38f",
                     "    not ok 2 test_ring"):
            log = f"[ 0.1] fine\n[ 0.2] {line}\n"
            self.assertIn(line, guest.Result(0, "", "", log).trouble())

    def test_hang_is_stopped(self):
        with self.assertRaisesRegex(proc.RigError, "still running"):
            guest.launch(["sleep", "1000"], 0.01)

    def test_timeout_does_not_show_that_a_patch_matters(self):
        hang = suite.outcomes(
            lambda: guest.launch(["sleep", "1000"], 0.01))[0].problem
        self.assertIn("no verdict", reverts.judge(hang, "", hangs=False))
        self.assertEqual(reverts.judge(hang, "", hangs=True), "")
        self.assertIn("too", reverts.judge(hang, hang, hangs=True))
        self.assertEqual(reverts.judge("1 of 2", "", hangs=False), "")
        self.assertIn("passes", reverts.judge("", "", hangs=False))

    def test_each_usual_pattern_names_a_test(self):
        names = [job.name for job in suite.select("", True)]
        self.assertEqual([pattern for pattern in suite.USUAL if not any(
            suite.matches(name, pattern) for name in names)], [])

    def test_failed_build_ends_a_run_that_has_begun(self):
        began = threading.Event()

        def tasks():
            yield began.set
            self.assertTrue(began.wait(guest.TIMEOUT))
            raise proc.RigError("no compiler")

        with self.assertRaisesRegex(proc.RigError, "no compiler"):
            list(suite.overlapped(tasks(), 1))


class InputTest(unittest.TestCase):
    def refused(self, text, *args, cwd=ROOT):
        done = subprocess.run(["make", *args], cwd=cwd, text=True,
                              capture_output=True, check=False)
        self.assertNotEqual(done.returncode, 0)
        self.assertRegex(done.stderr, f"^truecount: .*{text}")

    def test_bad_variables(self):
        self.refused("no command", "run")
        self.refused("haswell, skylake", "shell", "CPU=pentium")
        self.refused("stock, patched", "shell", "KERNEL=old")
        self.refused("not a folder", "shell", "SHARE=/no/such")
        self.refused("would hide", "shell", "SHARE=/")
        self.refused("not a number", "shell", "TIMEOUT=soon")
        self.refused("names no test", "test", "T=nothing")
        self.refused("not a whole number", "stress", "MINUTES=-1")
        self.refused("not a whole number", "stress", "SEED=$(id)")
        self.refused("no file /no/such", "deb", "CONFIG=/no/such")
        self.refused("not the whole configuration", "deb", "CONFIG=README.md")

    def test_space_in_path(self):
        with tempfile.TemporaryDirectory(suffix=" b") as folder:
            shutil.copy(ROOT / "Makefile", folder)
            shutil.copytree(RIG, Path(folder) / "rig")
            self.refused("without spaces", "demo", cwd=folder)

    def test_missing_tool_without_root(self):
        with tempfile.TemporaryDirectory() as folder, \
                mock.patch.object(debian, "RIG", Path(folder)), \
                mock.patch("os.geteuid", return_value=1000):
            (Path(folder) / "packages.txt").write_text("git\nno-such-tool\n")
            with self.assertRaisesRegex(proc.RigError,
                                        "sudo .*recommends no-such-tool$"):
                debian.install_tools()
