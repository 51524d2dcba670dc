# SPDX-License-Identifier: GPL-2.0-only
"""A build never gets a stale object from ccache."""

from rig.build import kbuild
from rig.host import proc


def test_included_binary_is_not_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(proc, "LOGS", tmp_path)
    (tmp_path / "piggy.S").write_text('.incbin "payload"\n')
    (tmp_path / "Makefile").write_text(
        "all:\n\t$(CC) -Wp,-MMD,piggy.d -c -o piggy.o piggy.S\n")
    proc.output(["touch", "-d", "yesterday", "piggy.S"], tmp_path)
    for payload in (b"the stock kernel", b"the patched kernel"):
        (tmp_path / "payload").write_bytes(payload)
        kbuild.make("Assembling", tmp_path, tmp_path)
        assert payload in (tmp_path / "piggy.o").read_bytes()
