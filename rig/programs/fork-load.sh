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

pmis() { awk '$1 == "PMI:" { print $2 + $3 + $4 + $5 }' /proc/interrupts; }

# The CPUs take turns, so one can stand still inside its PMI while perf reads two
# rounds. On stock too, that puts a sample out of order in about one recording
# in four. Samples that wait for a batch would be out of order in each.
tries=0 unordered=1 most=0
while [ $tries -lt 4 ] && [ "$unordered" -gt 0 ]; do
	before=$(pmis)
	perf record -q -a -m 4 -e cycles:pp -- "$0" load
	perf report --stdio 2>warnings >/dev/null
	unordered=$(awk '/out of order/ { n = $1 } END { print n + 0 }' warnings)
	tries=$((tries + 1)) most=$((unordered > most ? unordered : most))
done

perf script -F comm,ip,dso 2>/dev/null >samples
echo "samples $(wc -l <samples)"
echo "unordered $unordered"
echo "most_unordered $most"
# A kernel sample after the exit record has no name on any kernel.
echo "unresolved $(awk '/unknown/ || ($1 ~ /^:/ && !/kernel/) { n++ }
	END { print n + 0 }' samples)"
echo "pmis $(($(pmis) - before))"
