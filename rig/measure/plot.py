# SPDX-License-Identifier: GPL-2.0-only
"""`make bench`: the plot of a sample's cost against the sampling rate."""

from pathlib import Path

from ..host.proc import output
from . import bench

RATES = (100, 200, 500, 1000, 2000, 4000, 10000, 20000, 50000)
SCRIPT = """
set terminal svg size 900,380 font "sans,13" background "white"
set multiplot layout 1,2 title "cycles:pp on the Skylake model, not on silicon"
set logscale xy
set grid
set xlabel "samples a second"
set xrange [80:62500]
set xtics ("100" 100, "1,000" 1000, "10,000" 10000, "50,000" 50000)
set style data linespoints
set key off
do for [panel = 0:1] {
    if (panel) { set key bottom left }
    set title panel ? "Kernel instructions per sample" : "PMIs per sample"
    set yrange [(panel ? 100 : 0.001):(panel ? 20000 : 2)]
    plot $rows using 1:(column(2 + panel)) title "stock" lc "#d55e00" pt 5, \\
        "" using 1:(column(4 + panel)) title "patched" lc "#0072b2" pt 7, \\
        "" using 1:(column(6 + panel)) title "limit: full buffers" \\
            with lines lc "gray30" dt 2
}
unset multiplot
"""


def draw(target: Path) -> None:
    figures = bench.measure("skylake", f"bench {' '.join(map(str, RATES))}")
    rows = "".join(
        " ".join([str(rate), *(
            str(figures[side][f"{name}.{what}"]) for side, name
            in (("stock", rate), ("patched", rate), ("patched", "limit"))
            for what in ("pmis", "insns"))]) + "\n" for rate in RATES)
    target.write_text(output(["gnuplot"],
                             stdin=f"$rows << END\n{rows}END\n{SCRIPT}"))
