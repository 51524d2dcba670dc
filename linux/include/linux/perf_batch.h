/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Batching the samples of frequency events: the interface for PMU drivers.
 *
 * A driver opts in with PERF_EV_CAP_BATCH. Whenever pmu::start() finds
 * hw.batch.limit set, the event is steady: until pmu::stop() its period stays
 * as it is, and up to that many samples may wait in the PMU. A driver that
 * cannot make use of this just then clears the field. One that does must:
 *
 *  - output the waiting samples in pmu::stop(), pmu::read(),
 *    pmu::flush_samples() and at a context switch;
 *  - charge samples and context switches to the event;
 *  - call perf_batch_end() when it finds the event expired, at a context
 *    switch or an interrupt;
 *  - never output a sample of a watched event but through its interrupt.
 *
 * The tick leaves an event with a fixed period alone. The driver can make that
 * steady with perf_batch_begin(), and gives it its credit.
 */
#ifndef _LINUX_PERF_BATCH_H
#define _LINUX_PERF_BATCH_H

#include <linux/jiffies.h>
#include <linux/perf_reader.h>

/* A context switch callback costs about what batching two samples saves. */
#define PERF_BATCH_SWITCH_COST	2

/* Two tasks that take turns on a CPU each see every second tick. */
#define PERF_BATCH_MAX_JIFFIES	2

static inline void perf_batch_charge(struct perf_event *event, int samples)
{
	event->hw.batch.credit -= samples;
}

/*
 * True if the tick can no longer be left in charge: samples or context
 * switches come too fast, or the event has been missing its ticks.
 */
static inline bool perf_batch_expired(struct perf_event *event)
{
	return event->hw.batch.credit <= 0 ||
	       (event->attr.freq &&
		time_after(jiffies, event->hw.batch.jiffies + PERF_BATCH_MAX_JIFFIES));
}

const char *perf_batch_blocker(struct perf_event *event);
void perf_batch_begin(struct perf_event *event);
void perf_batch_end(struct perf_event *event);

#endif /* _LINUX_PERF_BATCH_H */
