# SPDX-License-Identifier: GPL-2.0-only
"""Where the rig keeps things."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RIG = ROOT / "rig"
PROGRAMS = RIG / "programs"
BUILD = ROOT / "build"
LOGS = BUILD / "logs"
PACKAGES = BUILD / "deb"
# Shared by every clone. Each entry is named after what it was made from.
CACHE = Path(os.path.realpath(os.environ.get("XDG_CACHE_HOME")
                              or Path.home() / ".cache")) / "truecount"
