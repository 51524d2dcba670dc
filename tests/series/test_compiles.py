# SPDX-License-Identifier: GPL-2.0-only
"""The series adds no warning, as a whole and at each commit."""

from pathlib import Path

from rig.build import kbuild, perf, programs
from rig.machines import ARM, X86
from rig.series import trees
from rig.series.projects import LINUX

from ..names import named
from . import compiler


@named("check/series")
def test_whole_series(linux, part):
    base, head = trees.base_of(LINUX), trees.stored_head(LINUX)
    compiler.check(compiler.CONFIGS[:3], [("", base, head)], part)

    log = "".join((folder / "log").read_text() for folder in (
        programs.folder(X86), programs.folder(ARM),
        perf.program(X86, "patched").parent))
    ours = {Path(name).name for name in compiler.touched(base, head, "tools/")}
    with part("tools/warnings"):
        assert [text for text in compiler.warnings_in(log) if ".h:" in text
                or Path(text.partition(":")[0]).name in ours] == []


@named("check/one-pass")
def test_one_pass(linux):
    """The variant that only `make bench` boots keeps up with the series."""
    drain = "arch/x86/events/intel/pebs_drain"
    assert f"{drain}.o" in compiler.compile_for(
        compiler.CONFIGS[0], kbuild.tree_id("one-pass"), [f"{drain}.c"])


@named("check/compile")
def test_each_commit(linux, part):
    compiler.check(compiler.CONFIGS, [
        (f"{name}/", f"{commit}^", commit)
        for name, commit in trees.commits(LINUX)], part)


@named("check/series/any-clone")
def test_warning_is_the_same_in_any_clone():
    assert compiler.warnings_in("".join(
        f"{tree}include/linux/a.h:{line}:5: warning: b\n"
        for line, tree in enumerate([
            "", "../../linux/", "/other clone/build/6.12/stock/linux/"]))
    ) == {"include/linux/a.h: warning: b": 3}
