# SPDX-License-Identifier: GPL-2.0-only
"""`make run` as a user types it."""

import re
import sys

from rig.build import kernel, perf
from rig.host.paths import BUILD, ROOT
from rig.host.proc import attempt
from rig.machines import X86
from rig.vm import guest

from ..names import named

COMMAND = """./mine '$(error no)' "a  b" `echo c` >kept; echo out; echo err >&2
perf record -e cycles:upp --call-graph dwarf -o perf.data ./spin 2>said
perf script -F ip,sym >stacks; exit 42""".replace("\n", "; ")
SPIN = """
__attribute__((noipa)) void inner(void)
{ for (volatile int i = 0; i < 2000000; i++); }
__attribute__((noipa)) int outer(void) { inner(); return 0; }
int main(void) { return outer() + 1 != 1; }
"""


@named("perf/make-run")
def test_make_run(tmp_path, part):
    kernel.image(X86, "patched")
    perf.program(X86, "patched")
    folder = tmp_path / "a b,c"
    folder.mkdir()
    (folder / "mine").write_text('#!/bin/sh\nprintf "%s|" "$@"\n')
    (folder / "mine").chmod(0o755)
    attempt(["gcc", "-O2", "-xc", "-o", folder / "spin", "-"], stdin=SPIN)
    done = attempt(["make", "run", f"CMD={COMMAND}", f"SHARE={folder}",
                    f"TIMEOUT={guest.TIMEOUT}"], ROOT)
    with part("output"):
        assert done.stdout == "out\n", done.stderr
        assert re.search(r"^err\nmake.*Error 42$", done.stderr, re.M)
    with part("share"):
        assert (folder / "kept").read_text() == "$(error no)|a  b|c|"
    with part("no-complaints"):
        assert re.fullmatch(r"(\[ perf record: .*\n)+",
                            (folder / "said").read_text())
    with part("dwarf"):
        assert re.search(r"inner.*\n.* outer.*\n.* main",
                         (folder / "stacks").read_text())
    with part("read-on-host"):
        report = attempt([BUILD / "perf", "report", "-i", "perf.data"], folder)
        assert re.search(r"% +spin +spin +\[.\] inner", report.stdout), (
            report.stderr)
    with part("status"):
        assert attempt([sys.executable, "-B", "-m", "rig", "run"], ROOT, {
            "CMD": "exit 42", "SHARE": "none"}).returncode == 42
