# SPDX-License-Identifier: GPL-2.0-only
"""The ARM guests as a whole: KUnit, the real perf, and the costs."""

import re

from rig.machines import ARM_CPUS, MACHINES
from rig.measure import arm

from ..names import each, named

SAMPLES = 20000
SAMPLE_RATIO = 1.03
TIMER_PER_MILLION = 100

pytestmark = each("cpu", ARM_CPUS)


@named("arm/{cpu}/kunit")
def test_kunit(cpu, boot):
    result = boot(MACHINES[cpu], "patched").run("true")
    assert not result.trouble() and re.search(
        r"# arm_pmu_period: pass:[1-9]\d* fail:0 skip:0",
        result.console), result.console[-3000:]


@named("arm/{cpu}/perf")
def test_real_perf(cpu, part):
    for irq, sides in arm.sessions(cpu).items():
        stock, patched = sides.values()
        with part(f"{irq}/count"):
            assert patched.lost <= 1e-6
            assert (stock.lost > 0.5) == (irq != "wired")
        with part(f"{irq}/samples"):
            if irq == "absent":
                assert patched.samples is None
            else:
                assert abs(patched.samples - SAMPLES) <= SAMPLES / 100
                assert (not stock.samples) == (irq == "dead")
        with part(f"{irq}/log"):
            assert patched.reports == (irq == "dead")


@named("bench/{cpu}")
def test_costs(cpu, part):
    stock, patched = arm.costs(cpu).values()
    for name in arm.COSTS:
        with part(name):
            assert 0 < patched[name] <= (
                TIMER_PER_MILLION if name in ("timer", "check")
                else stock[name] * SAMPLE_RATIO)
