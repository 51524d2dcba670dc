# SPDX-License-Identifier: GPL-2.0-only
"""Short runs of the stress test."""

import re

from rig.measure import stress

from ..names import each, named

WRONG_COUNT = re.compile(r"stress: (the counts of|\d+ (instructions|cycles))")


@named("stress/{machine}/patched")
@each("machine", stress.CPUS)
def test_short_run(machine):
    passed, text = stress.play(machine, "patched", 1, rounds=2)
    assert passed, text


@named("stress/{machine}/stock")
@each("machine", ["icelake", "cortex-a15+dead"])
def test_finds_wrong_count(machine):
    """Stock's faults are races, which only some of the seeds meet."""
    assert any(WRONG_COUNT.search(stress.play(machine, "stock", seed)[1])
               for seed in range(1, 13))
