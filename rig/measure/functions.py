# SPDX-License-Identifier: GPL-2.0-only
"""`make bench`: where a sample's kernel instructions go."""

from ..machines import MACHINES
from ..vm import guest
from . import bench

ROWS = 20
# the arguments of programs/functions.c: a title
CASES = {"20000 fixed": "a fixed period", "4000": "4 kHz",
         "4000 chain": "4 kHz with call chains"}


def measure(cpu: str, case: str) -> bench.Figures:
    return bench.parse(guest.compare(
        MACHINES[cpu].with_option("pmu-profile=on"), f"functions {case}",
        ["functions"], f"functions-{cpu}"))


def table(cpu: str, case: str, figures: bench.Figures) -> str:
    """Each side's costliest functions, side by side."""
    columns = []
    for side, costs in figures.items():
        ranked = sorted(costs.items(), key=lambda item: -item[1])
        rows = [(side, sum(costs.values())), *ranked[:ROWS],
                ("others", sum(cost for _, cost in ranked[ROWS:]))]
        columns.append([f"{name:32.32}{cost:6,.0f}" for name, cost in rows])
    return "\n".join([f"Kernel instructions a sample on the {cpu} model, "
                      f"{CASES[case]}", *map("   ".join, zip(*columns))])
