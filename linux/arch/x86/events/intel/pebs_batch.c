// SPDX-License-Identifier: GPL-2.0
/*
 * PEBS batching for events in frequency mode.
 *
 * kernel/events/batch.c decides when such an event is steady. It then uses
 * auto-reload, and its records wait in the PEBS buffer as those of large PEBS
 * do. cpuc->pebs_steady has a bit for each counter that runs a steady event.
 */

#include <linux/perf_batch.h>
#include <linux/sched/clock.h>
#include <linux/sched/signal.h>

#include <asm/intel_ds.h>
#include <asm/timer.h>

#include "../perf_event.h"

/*
 * Large PEBS allows these, but the first two come from the page tables at the
 * time of the drain, and the others change the records of all events.
 */
#define PEBS_BATCH_EXCLUDED	(PERF_SAMPLE_PHYS_ADDR |	\
				 PERF_SAMPLE_CODE_PAGE_SIZE |	\
				 PERF_SAMPLE_BRANCH_STACK |	\
				 PERF_SAMPLE_READ)

#define for_each_steady_counter(idx, mask)				\
	for_each_set_bit(idx, (unsigned long *)(mask), X86_PMC_IDX_MAX)

/* See setup_pebs_time(): otherwise a whole batch gets the drain's time. */
static bool pebs_batch_has_time(struct perf_event *event)
{
	return !(event->attr.sample_type & PERF_SAMPLE_TIME) ||
	       (using_native_sched_clock() && sched_clock_stable());
}

/*
 * Decide whether a precise frequency event can ever batch. @sample_flags are
 * the sample fields that large PEBS could supply for it.
 */
void intel_pmu_pebs_batch_init(struct perf_event *event, u64 sample_flags)
{
	struct perf_event_attr *attr = &event->attr;
	struct task_struct *target = event->hw.target;

	/* An inherited event has its parent's capabilities. */
	if (event->parent)
		return;

	/* Before format 3, a record does not say for sure whose it is. */
	if (!x86_pmu.ds_pebs || x86_pmu.intel_cap.pebs_format < 3)
		return;

	sample_flags &= ~PEBS_BATCH_EXCLUDED;

	/* The fixed formats fill in the registers only for REGS_INTR. */
	if (x86_pmu.intel_cap.pebs_format < 4)
		sample_flags &= ~PERF_SAMPLE_REGS_USER;

	if ((attr->sample_type & ~sample_flags) || attr->aux_output ||
	    has_aux_action(event))
		return;

	/* These would never be steady, so let them keep RDPMC. */
	if (perf_batch_is_watched(event) || !pebs_batch_has_time(event))
		return;

	/*
	 * RDPMC cannot account for the records in the buffer, and there is no
	 * telling who uses it. Leave it to a process that measures itself.
	 */
	if (target && same_thread_group(target, current))
		return;

	event->event_caps |= PERF_EV_CAP_BATCH;
}

/*
 * A drain outside the PMI has no registers and calls no overflow handler. With
 * a late PMI, it would find a record of such an event.
 */
static bool pebs_needs_pmi(struct perf_event *event)
{
	if (!event->attr.precise_ip)
		return false;

	return !(event->event_caps & PERF_EV_CAP_BATCH) ||
	       (event->attr.freq && perf_batch_is_watched(event));
}

static bool pebs_batch_can_start(struct cpu_hw_events *cpuc, struct perf_event *event)
{
	s64 period = event->hw.sample_period;
	int i;

	if (perf_batch_expired(event) || !pebs_batch_has_time(event) ||
	    is_pebs_counter_event_group(event))
		return false;

	for (i = 0; i < cpuc->n_events; i++) {
		if (pebs_needs_pmi(cpuc->event_list[i]))
			return false;
	}

	/*
	 * This could be the event's own record from before it was steady, with
	 * the PMI still on its way. No reload has followed that one.
	 */
	if (cpuc->ds->pebs_index != cpuc->ds->pebs_buffer_base)
		return false;

	/* A reload bypasses the limits of x86_perf_event_set_period(). */
	period = clamp_t(s64, period, 2, x86_pmu.max_period);
	if (x86_pmu.limit_period)
		x86_pmu.limit_period(event, &period);

	return period == event->hw.sample_period;
}

/* A precise event is starting. Take up the core's offer to batch it, if any. */
void intel_pmu_pebs_batch_start(struct cpu_hw_events *cpuc, struct perf_event *event)
{
	u64 steady = cpuc->pebs_steady;
	int idx;

	if (event->hw.batch.limit && pebs_batch_can_start(cpuc, event))
		cpuc->pebs_steady |= BIT_ULL(event->hw.idx);
	else
		event->hw.batch.limit = 0;

	/* An NMI only restarts events, and may be in the middle of a drain. */
	if (!in_nmi() && pebs_needs_pmi(event)) {
		for_each_steady_counter(idx, &steady)
			perf_batch_end(cpuc->events[idx]);
	}

	intel_pmu_pebs_batch_update_cb(cpuc);
}

/* How many records may wait, given that not all events use large PEBS. */
unsigned int intel_pmu_pebs_batch_limit(struct cpu_hw_events *cpuc)
{
	unsigned int limit = UINT_MAX;
	int idx;

	if (cpuc->n_pebs != cpuc->n_large_pebs + hweight64(cpuc->pebs_steady))
		return 1;

	for_each_steady_counter(idx, &cpuc->pebs_steady)
		limit = min(limit, cpuc->events[idx]->hw.batch.limit);

	return limit;
}

/* Have the context switch callback for as long as an event is steady. */
void intel_pmu_pebs_batch_update_cb(struct cpu_hw_events *cpuc)
{
	bool needed = cpuc->pebs_steady;

	/*
	 * An NMI must not touch the list of callbacks. It never makes an event
	 * steady, so at worst the callback stays until it is next called.
	 */
	if (needed == cpuc->pebs_batch_cb || in_nmi())
		return;

	cpuc->pebs_batch_cb = needed;
	if (needed)
		perf_sched_cb_inc(cpuc->pmu);
	else
		perf_sched_cb_dec(cpuc->pmu);
}

/* End the batching of the events that have expired. The PMU must be disabled. */
void intel_pmu_pebs_batch_expire(struct cpu_hw_events *cpuc)
{
	u64 steady = cpuc->pebs_steady;
	int idx;

	for_each_steady_counter(idx, &steady) {
		if (perf_batch_expired(cpuc->events[idx]))
			perf_batch_end(cpuc->events[idx]);
	}
}

/* A task is being switched out. */
void intel_pmu_pebs_batch_switch(struct cpu_hw_events *cpuc)
{
	int idx;

	for_each_steady_counter(idx, &cpuc->pebs_steady)
		perf_batch_charge(cpuc->events[idx], PERF_BATCH_SWITCH_COST);

	intel_pmu_pebs_batch_expire(cpuc);
	intel_pmu_pebs_batch_update_cb(cpuc);
}
