# SPDX-License-Identifier: GPL-2.0-only
"""Where the rig keeps things."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RIG = ROOT / "rig"
BUILD = ROOT / "build"
LOGS = BUILD / "logs"
# Shared by every clone. Each entry is named after what it was made from.
CACHE = Path(os.environ.get("XDG_CACHE_HOME")
             or Path.home() / ".cache").resolve() / "truecount"
