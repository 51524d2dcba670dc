// SPDX-License-Identifier: GPL-2.0
/*
 * PEBS batching for events with a fixed period and wakeup_events.
 *
 * Such an event is steady for as long as its batches pay for the context switch
 * callback. Each sample earns it credit, and each switch costs some. It stops
 * batching when it has none left, and starts again when it has all of it back.
 */

#include <linux/irq_work.h>
#include <linux/kernel_stat.h>
#include <linux/perf_batch.h>

#include "../perf_event.h"

#define PEBS_WAKEUP_CREDIT	32

void intel_pmu_pebs_wakeup_init(struct perf_event *event)
{
	event->hw.flags |= PERF_X86_EVENT_PEBS_WAKEUP;
	event->hw.batch.credit = PEBS_WAKEUP_CREDIT;
	event->hw.batch.limit = UINT_MAX;
}

static bool pebs_wakeup_can_resume(struct perf_event *event)
{
	struct hw_perf_event *hwc = &event->hw;

	return (hwc->flags & PERF_X86_EVENT_PEBS_WAKEUP) && !hwc->batch.limit &&
	       hwc->batch.credit == PEBS_WAKEUP_CREDIT && !(hwc->state & PERF_HES_STOPPED);
}

/* An NMI cannot ask for the context switch callback. */
static void pebs_wakeup_resume(struct irq_work *work)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);
	int i;

	for (i = 0; i < cpuc->n_events; i++) {
		struct perf_event *event = cpuc->event_list[i];

		if (!pebs_wakeup_can_resume(event))
			continue;

		perf_pmu_disable(event->pmu);
		if (pebs_wakeup_can_resume(event) && intel_pmu_pebs_batch_can_start(cpuc, event))
			perf_batch_begin(event);

		/* If something is in the way, do not try again at each sample. */
		if (!event->hw.batch.limit)
			event->hw.batch.credit = 0;
		perf_pmu_enable(event->pmu);
	}
}

static DEFINE_PER_CPU(struct irq_work, pebs_wakeup_work) = IRQ_WORK_INIT_HARD(pebs_wakeup_resume);

/* A drain has found @records of the event. */
void intel_pmu_pebs_wakeup_credit(struct perf_event *event, unsigned int records)
{
	struct hw_perf_event *hwc = &event->hw;
	int credit = hwc->batch.credit;

	/* There is no callback to charge the switches. */
	if (!hwc->batch.limit) {
		unsigned int now = nr_context_switches_cpu(smp_processor_id());

		credit -= PERF_BATCH_SWITCH_COST *
			  min(now - hwc->batch.switches, PEBS_WAKEUP_CREDIT);
		hwc->batch.switches = now;
	}

	hwc->batch.credit = min_t(int, max(credit, 0) + records, PEBS_WAKEUP_CREDIT);

	if (pebs_wakeup_can_resume(event) && !perf_event_watcher(event))
		irq_work_queue(this_cpu_ptr(&pebs_wakeup_work));
}
