# SPDX-License-Identifier: GPL-2.0-only
"""The rig's text tables: columns between blanks, and comments after a #."""

from .paths import RIG


def rows(name: str, columns: int = 0) -> list[list[str]]:
    """With a number of `columns`, the last takes the rest of its line."""
    return [fields for line in (RIG / name).read_text().splitlines()
            if (fields := line.partition("#")[0].split(None, columns - 1))]
