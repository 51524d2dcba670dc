// SPDX-License-Identifier: GPL-2.0
/*
 * PEBS batching for events that do not always batch, as large PEBS does.
 *
 * For frequency mode, kernel/events/batch.c decides when an event is steady. It
 * then uses auto-reload, and its records wait in the PEBS buffer.
 * cpuc->pebs_steady has a bit for each counter that runs a steady event.
 */

#include <linux/perf_batch.h>
#include <linux/sched/signal.h>

#include "../perf_event.h"

/*
 * Decide whether a precise event can ever be steady. @sample_flags are the
 * sample fields that large PEBS could supply for it.
 */
void intel_pmu_pebs_batch_init(struct perf_event *event, u64 sample_flags)
{
	struct perf_event_attr *attr = &event->attr;
	struct task_struct *target = event->hw.target;

	/* An inherited event has its parent's capabilities. */
	if (event->parent)
		return;

	if (!pebs_status_is_exact())
		return;

	if ((attr->sample_type & (~sample_flags | PEBS_STEADY_EXCLUDED)) ||
	    attr->aux_output || has_aux_action(event))
		return;

	/* These would never be steady, so let them keep RDPMC. */
	if (perf_event_watcher(event) || !intel_pmu_pebs_has_time(event) ||
	    (attr->wakeup_events == 1 && !attr->watermark))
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
	if (!event->attr.precise_ip || event->attr.exclude_host)
		return false;

	return !(event->event_caps & PERF_EV_CAP_BATCH) || perf_event_watcher(event);
}

bool intel_pmu_pebs_batch_can_start(struct cpu_hw_events *cpuc, struct perf_event *event)
{
	s64 period = event->hw.sample_period;
	int i;

	if (perf_batch_expired(event) || !intel_pmu_pebs_has_time(event) ||
	    is_pebs_counter_event_group(event) || is_acr_event_group(event) ||
	    intel_pmu_pebs_max_batch(cpuc->pmu) == 1)
		return false;

	/* The tick has asked this for a frequency event. */
	if (!event->attr.freq && perf_batch_blocker(event))
		return false;

	for (i = 0; i < cpuc->n_events; i++) {
		if (pebs_needs_pmi(cpuc->event_list[i]))
			return false;
	}

	/*
	 * This could be the event's own record from before it was steady, with
	 * the PMI still on its way. No reload has followed that one.
	 */
	if (!pebs_buffer_empty(cpuc))
		return false;

	/* A reload bypasses the limits of x86_perf_event_set_period(). */
	period = clamp_t(s64, period, 2,
			 x86_pmu.arch_pebs ? ARCH_PEBS_RELOAD : x86_pmu.max_period);
	if (x86_pmu.limit_period)
		x86_pmu.limit_period(event, &period);

	/* A rare event's period sinks below what the counter can do. */
	if (event->attr.freq && period > event->hw.sample_period)
		event->hw.sample_period = period;

	return period == event->hw.sample_period;
}

/* A precise event is starting. Take up the core's offer to batch it, if any. */
void intel_pmu_pebs_batch_start(struct cpu_hw_events *cpuc, struct perf_event *event)
{
	u64 steady = cpuc->pebs_steady;
	int idx;

	if (event->hw.batch.limit && intel_pmu_pebs_batch_can_start(cpuc, event))
		cpuc->pebs_steady |= BIT_ULL(event->hw.idx);
	else
		event->hw.batch.limit = 0;

	/* An NMI only restarts events, and may be in the middle of a drain. */
	if (!in_nmi() && pebs_needs_pmi(event)) {
		for_each_pebs_counter(idx, steady)
			perf_batch_end(cpuc->events[idx]);
	}

	intel_pmu_pebs_batch_update_cb(cpuc);
}

/* Lower @limit to what the steady events allow. */
unsigned int intel_pmu_pebs_batch_limit(struct cpu_hw_events *cpuc, unsigned int limit)
{
	int idx;

	if (cpuc->n_pebs != cpuc->n_large_pebs + hweight64(cpuc->pebs_steady))
		return 1;

	for_each_pebs_counter(idx, cpuc->pebs_steady)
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
	int idx;

	for_each_pebs_counter(idx, cpuc->pebs_steady) {
		if (perf_batch_expired(cpuc->events[idx]))
			perf_batch_end(cpuc->events[idx]);
	}
}

/* A task is being switched out. */
void intel_pmu_pebs_batch_switch(struct cpu_hw_events *cpuc)
{
	int idx;

	for_each_pebs_counter(idx, cpuc->pebs_steady)
		perf_batch_charge(cpuc->events[idx], PERF_BATCH_SWITCH_COST);

	intel_pmu_pebs_batch_expire(cpuc);
	intel_pmu_pebs_batch_update_cb(cpuc);
}
