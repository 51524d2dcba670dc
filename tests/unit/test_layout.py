# SPDX-License-Identifier: GPL-2.0-only
"""The rig's imports run one way."""

import re

import rig
from rig.host.paths import RIG

LAYERS = re.findall(r"^    (\w+)", rig.__doc__, re.M)


def test_imports_run_downwards():
    wrong = []
    for path in [RIG / "machines.py", *RIG.glob("*/*.py")]:
        own = path.relative_to(RIG).parts[0].removesuffix(".py")
        text = path.read_text()
        wrong += [(path, name) for name in re.findall(
            r"^from (?:\.\. import |\.\.|rig\.|(?=tests))(\w+)", text, re.M)
            if name not in LAYERS[:LAYERS.index(own)]]
    assert len(LAYERS) > 5 and not wrong
