# SPDX-License-Identifier: GPL-2.0-only
"""`make bench`: what a sample costs with the real perf, on real programs."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from ..host.paths import BUILD
from ..machines import MACHINES
from ..vm import guest

GZIP = "gzip -c /opt/bin/perf /opt/bin/perf >/dev/null"
# With one large list, the cost of its page faults would vary by as much as all
# the samples take. Without -I -S, Python would sleep on the shared folder.
PYTHON = ("python3 -I -S -c 'for _ in range(600): "
          "sorted(str(n * n) for n in range(2000))'")
# label: perf's arguments, the work, and the most instructions as a share of
# stock's
CASES = {
    "perf record on gzip": ("record", GZIP, 0.15),
    "perf record on python3": ("record", PYTHON, 0.15),
    "perf mem record on gzip": ("mem record", GZIP, 0.75),
    "perf mem record on python3": ("mem record", PYTHON, 0.35),
    "perf record -g on gzip": ("record -g", GZIP, 0.85),
}
# Ticks change their cost in the first seconds. The first run brings the
# program into the page cache.
SCRIPT = """
set -e
cd /tmp
sleep 2
pmis() {{ awk '$1 == "PMI:" {{ print $2 }}' /proc/interrupts; }}
work() {{ "$@" meter sh -c "{work}" | cut -d' ' -f2; }}
[ -e warm-{name} ] || work >warm-{name}
[ -e alone-{name} ] || work >alone-{name}
before=$(pmis)
echo $(cat alone-{name}) $(work perf {arguments} -q -o perf.data --) \\
    $(($(pmis) - before)) $(perf script -F ip -G | wc -l)
"""


class Cost(NamedTuple):
    """For each sample, beyond a run without perf."""
    instructions: float
    pmis: float


def parse(line: str) -> Cost:
    alone, profiled, pmis, samples = map(int, line.split())
    return Cost((profiled - alone) / samples, pmis / samples)


def measure(cpu: str) -> dict[str, tuple[Cost, Cost]]:
    """Stock's and patched's, by the label of the case."""
    script = "".join(
        SCRIPT.format(arguments=arguments, work=work, name=work.split()[0])
        for arguments, work, _ in CASES.values())
    # With a shared folder, the guest has the host's Python.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        stock, patched = (
            map(parse, text.splitlines()) for text in guest.compare(
                MACHINES[cpu].metered(), script, ["stock-perf", "meter"],
                f"workloads-{cpu}", share=Path(folder)).values())
    return dict(zip(CASES, zip(stock, patched), strict=True))


def table(cpu: str, costs: dict[str, tuple[Cost, Cost]]) -> str:
    return "\n".join([
        f"{'Instructions a sample, ' + cpu:34}{'stock':>8}{'patched':>9}"
        f"{'ratio':>7}{'limit':>8}{'PMIs':>7}",
        *(f"{label:34}{stock.instructions:8,.0f}{patched.instructions:9,.0f}"
          f"{patched.instructions / stock.instructions:7.3f}"
          f"{CASES[label][2]:8}{patched.pmis:7.3f}"
          for label, (stock, patched) in costs.items())])
