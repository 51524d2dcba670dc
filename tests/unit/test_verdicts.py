# SPDX-License-Identifier: GPL-2.0-only
"""What must make a run fail does."""

import sys

import pytest

from rig.host import cache, proc
from rig.host.paths import ROOT
from rig.vm import guest

from .. import names, tap
from ..selftests.expected import Row, judge
from ..series.test_reverts import verdict

ROWS = [Row("p", "a", "*", "stock fails: lost == 0")]
LOST = "# p.c:7:a:Expected lost (3) == 0 (0)\n"
EXAMPLE = """
import pytest
from tests.names import named

@named("example")
def test_example(part):
    with part("good"):
        assert True
    with part("bad"):
        assert False
    with part("absent"):
        pytest.skip("no such CPU")

@named("empty")
def test_empty(part):
    pass
"""


@names.each("text, stock, right", [
    ("ok 1 a", False, True),
    (LOST + "not ok 1 a", True, True),
    (LOST + "# a: Test terminated by assertion\nnot ok 1 a", True, True),
    (LOST + "not ok 1 a", False, False),
    ("ok 1 a", True, False),
    ("ok 1 a # SKIP why", False, False),
    ("ok 1 b", False, False),
    ("# p.c:7:a:Expected late (3) == 0 (0)\nnot ok 1 a", True, False),
    (LOST + "# a: Test terminated unexpectedly by signal 11\nnot ok 1 a",
     True, False),
    (LOST + "# a: Test terminated by timeout\nnot ok 1 a", True, False),
], ids=range(10))
def test_only_the_expected_result_passes(text, stock, right):
    [case] = tap.parse(f"1..1\n{text}\n")
    if right:
        judge(case, ROWS, stock)
    else:
        pytest.raises(AssertionError, judge, case, ROWS, stock)


def test_no_row_excuses_a_failure_on_patched():
    [case] = tap.parse(f"1..1\n{LOST}not ok 1 a\n")
    for outcome in ("fail", "any", "stock may fail"):
        pytest.raises(AssertionError, judge, case,
                      [Row("p", "a", "*", outcome)], False)


def test_chance_excuses_only_an_assertion():
    rows = [Row("p", "a", "*", "stock may fail")]
    for text in ("ok 1 a", LOST + "not ok 1 a"):
        judge(*tap.parse(f"1..1\n{text}\n"), rows, True)
    for text in ("ok 1 a # SKIP why",
                 LOST + "# a: Test terminated by timeout\nnot ok 1 a"):
        pytest.raises(AssertionError, judge, *tap.parse(f"1..1\n{text}\n"),
                      rows, True)


def test_short_run_fails():
    with pytest.raises(AssertionError, match="did not run all"):
        tap.parse("1..2\nok 1 a\n")


def test_kernel_warning_is_trouble():
    for line in ("WARNING: kernel/events/core.c:1 at f+0x1",
                 "unchecked MSR access error: WRMSR to 0x38f",
                 "    not ok 2 test_ring"):
        log = f"[ 0.1] fine\n[ 0.2] {line}\n"
        assert line in guest.Result(0, "", "", log).trouble()


def test_hang_is_stopped():
    with pytest.raises(guest.Hung, match="still running"):
        guest.launch(["sleep", "1000"], 0.01)


def test_only_its_own_failure_shows_that_a_patch_matters():
    assert verdict("FAIL a/b\n E  assert 0\nok   a/c\n", "a/b") == "fail"
    assert verdict("FAIL a/b\nok   a/c\n", "a/c") == "pass"
    assert verdict("FAIL a/b\n E  assert 0\n", "a/c") == "nothing"
    assert verdict("FAIL a\n E rig.vm.guest.Hung: ", "a") == "hang"
    assert verdict("FAIL a\n E rig.host.proc.StepFailed: ", "a") == "nothing"


def test_failed_part_fails_the_run(tmp_path):
    (tmp_path / "test_example.py").write_text(EXAMPLE)
    (tmp_path / "conftest.py").write_text("from tests.conftest import *")
    done = proc.attempt([
        sys.executable, "-B", "-m", "pytest", "-c", "pytest.ini", "-n2",
        tmp_path, f"--junitxml={tmp_path}/junit.xml"], ROOT)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "failed: example/bad\n" in done.stdout
    assert "failed: empty\n" in done.stdout
    assert done.stdout.endswith("1 skipped, each as expected\n"
                                "1 passed, 2 failed\n")
    assert 'failures="2" skipped="1"' in (tmp_path / "junit.xml").read_text()


def test_each_usual_pattern_names_a_test(request):
    assert [pattern for pattern in names.USUAL if not any(
        names.matches(name, pattern) for name in request.config.names)] == []


def test_failed_build_is_not_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE", tmp_path)
    monkeypatch.setattr(proc, "LOGS", tmp_path)
    for _ in range(2):
        with pytest.raises(proc.StepFailed):
            cache.cached("bad", [], lambda target: proc.step(
                "Trying", ["sh", "-c", "echo >>tries; false"], tmp_path))
    assert (tmp_path / "tries").read_text() == "\n"
