# SPDX-License-Identifier: GPL-2.0-only
"""Our text tables: columns between blanks, and comments after a #."""

from pathlib import Path


def rows(path: Path, columns: int = 0) -> list[list[str]]:
    """With a number of `columns`, the last takes the rest of its line."""
    lines = (line.partition("#")[0].strip()
             for line in path.read_text().splitlines())
    return [line.split(None, columns - 1) for line in lines if line]
