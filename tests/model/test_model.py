# SPDX-License-Identifier: GPL-2.0-only
"""The PMU model, from the bare-metal program in rig/programs/model/."""

from rig.machines import CPUS, MACHINES, MODELS
from rig.vm import guest

from .. import tap
from ..names import each, named

OPTIONS = ["", "pmi-skid=7", "pebs-delay=30", "pebs-zero-status=3",
           "pebs-reload-bystanders=on", "pebs-ack-disarms=on",
           "pebs-full-disarms=on", "pmu-meter=on", "pmu-profile=on",
           "pmu-truth=off"]


@named("model/{cpu}")
@each("cpu", MODELS)
def test_model(cpu, part):
    for option in OPTIONS:
        text = guest.run_model_test(
            MACHINES[cpu].with_option(option),
            f"format={CPUS[cpu].pebs} pdist={CPUS[cpu].pdist} "
            + option.replace("=on", "=1").replace("=off", "-off=1"))
        for case in tap.parse(text):
            with part(f"{case.name}+{option}".rstrip("+")):
                assert case.result == "pass", case.detail
