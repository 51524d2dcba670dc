# SPDX-License-Identifier: GPL-2.0-only
"""`make bench`: what a sample costs with the real perf, on real programs."""

import tempfile
from pathlib import Path

from ..host.paths import BUILD
from ..machines import MACHINES
from ..vm import guest
from . import bench

GZIP = "gzip -c /opt/bin/perf /opt/bin/perf >/dev/null"
PYTHON = "python3 -c 'sorted(str(n * n) for n in range(500000))'"
# label: perf's arguments, and the work
CASES = {
    "perf record on gzip": ("record", GZIP),
    "perf record on python3": ("record", PYTHON),
    "perf mem record on gzip": ("mem record", GZIP),
    "perf record -g on gzip": ("record -g", GZIP),
}
# Ticks change their cost in the first seconds. The first run brings the
# program into the page cache.
SCRIPT = """
set -e
cd /tmp
sleep 2
work() {{ "$@" meter sh -c "{work}" | cut -d' ' -f2; }}
work >/dev/null
echo $(work) $(work perf {arguments} -q -o perf.data --) \\
    $(perf script -F ip -G | wc -l)
"""


def measure(cpu: str) -> bench.Figures:
    """Kernel instructions a sample, beyond those of a run without perf."""
    script = "".join(SCRIPT.format(arguments=arguments, work=work)
                     for arguments, work in CASES.values())
    # With a shared folder, the guest has the host's Python.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        texts = guest.compare(MACHINES[cpu].metered(), script,
                              ["stock-perf", "meter"], f"workloads-{cpu}",
                              share=Path(folder))
    return {side: {label: (int(profiled) - int(alone)) / int(samples)
                   for label, (alone, profiled, samples)
                   in zip(CASES, map(str.split, text.splitlines()),
                          strict=True)}
            for side, text in texts.items()}


def table(cpu: str, figures: bench.Figures) -> str:
    stock, patched = figures.values()
    return "\n".join([
        f"{'Instructions a sample, ' + cpu:41}{'stock':>8}{'patched':>9}"
        f"{'ratio':>7}",
        *(f"{label:41}{stock[label]:8,.0f}{patched[label]:9,.0f}"
          f"{patched[label] / stock[label]:7.3f}" for label in CASES)])
