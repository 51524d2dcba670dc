#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# Profile four CPUs through small rings, while two of them compute and two fork
# and exec. Print how many samples perf got late, or could not resolve.
set -e

if [ "${1:-}" = load ]; then
	for cpu in 0 1; do
		taskset -c $cpu sh -c 'for i in 1 2 3 4; do
			awk "BEGIN { for (i = 0; i < 40000; i++); }"; done' &
	done
	for cpu in 2 3; do
		seq 200 | taskset -c $cpu xargs -n 1 /bin/env true &
	done
	wait
	exit
fi

perf record -q -a -m 4 -e cycles:pp -- "$0" load
perf report --stdio 2>warnings >/dev/null
perf script -F comm,ip,dso 2>/dev/null >samples
echo "samples $(wc -l <samples)"
echo "unordered $(awk '/out of order/ { n = $1 } END { print n + 0 }' warnings)"
# A kernel sample after the exit record has no name on any kernel.
echo "unresolved $(awk '/unknown/ || ($1 ~ /^:/ && !/kernel/) { n++ }
	END { print n + 0 }' samples)"
echo "pmis $(awk '$1 == "PMI:" { print $2 + $3 + $4 + $5 }' /proc/interrupts)"
