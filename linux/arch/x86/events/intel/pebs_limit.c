// SPDX-License-Identifier: GPL-2.0
/*
 * How many records the PEBS events on a CPU allow to wait in their buffer.
 */

#include <linux/sched/clock.h>

#include <asm/timer.h>

#include "../perf_event.h"
#include "pebs_threshold.h"

/* See setup_pebs_time(): otherwise a whole batch gets the drain's time. */
bool intel_pmu_pebs_has_time(struct perf_event *event)
{
	return !(event->attr.sample_type & PERF_SAMPLE_TIME) ||
	       (using_native_sched_clock() && sched_clock_stable());
}

/* Can the event use large PEBS just now? */
bool intel_pmu_pebs_is_large(struct perf_event *event)
{
	return (event->hw.flags & PERF_X86_EVENT_LARGE_PEBS) && !perf_event_watcher(event);
}

static unsigned int pebs_ring_sharers(struct cpu_hw_events *cpuc, int own)
{
	unsigned int sharers = 1;
	int idx;

	for_each_pebs_counter(idx, cpuc->pebs_running & ~BIT_ULL(own))
		sharers += perf_events_share_ring(cpuc->events[own], cpuc->events[idx]);

	return sharers;
}

/* Lower @limit to the least that any running event allows, from now on. */
unsigned int intel_pmu_pebs_limit(struct cpu_hw_events *cpuc, unsigned int limit)
{
	struct perf_reader reader;
	int idx;

	for_each_pebs_counter(idx, cpuc->pebs_running) {
		struct perf_event *event = cpuc->events[idx];

		/* Nothing restarts an event when its watcher leaves. */
		if ((cpuc->pebs_urgent & BIT_ULL(idx)) && !intel_pmu_pebs_is_large(event))
			return 1;

		/* The TSC can become unstable at any time. */
		if (!intel_pmu_pebs_has_time(event))
			return 1;

		perf_event_reader(event, &reader);

		/* At most: the number, the index, and each entry with its counters. */
		if (has_branch_stack(event)) {
			reader.sample_size += 2 * sizeof(u64) + x86_pmu.lbr_nr *
					      (sizeof(struct perf_branch_entry) + sizeof(u64));
		}

		limit = pebs_threshold(limit, &reader, pebs_ring_sharers(cpuc, idx));
	}

	return limit;
}
