// SPDX-License-Identifier: GPL-2.0
/*
 * Batching the samples of frequency events.
 *
 * A frequency event is in one of two states:
 *
 * Settling:	Every sample interrupts and adjusts the period, as does the tick.
 *
 * Steady:	Only the tick adjusts the period. It stops and restarts the event
 *		to do so, which makes the PMU output what it has held back.
 *
 * Only the tick makes an event steady. Anything may make it settle again.
 *
 * hw.batch belongs to the CPU that the event is active on, which changes it
 * with the PMU disabled. While the event is inactive, ctx->lock protects it.
 */

#include <linux/kernel_stat.h>
#include <linux/minmax.h>

#include "batch.h"
#include "internal.h"

/* Keeps hw.batch.credit far from overflow; no PMU holds this many. */
#define PERF_BATCH_MAX_BUDGET	BIT(20)

static bool perf_batch_near(u64 a, u64 b, unsigned int shift)
{
	return abs_diff(a, b) <= min(a, b) >> shift;
}

/*
 * The tick corrects an eighth of the error each time, which is slow. So hand
 * back to the interrupt at a factor of 1.5, and take over only when the rate is
 * known to an eighth. Two ticks that agree show that too: where events come in
 * bursts, the period that the interrupt arrives at stays off the mark.
 */
static bool perf_batch_on_target(const struct perf_batch_input *in)
{
	/* Too rare to be steered. It must not keep the others from batching. */
	if (in->target <= 1)
		return true;

	if (in->steady)
		return perf_batch_near(in->target, in->period, 1);

	return perf_batch_near(in->target, in->period, 3) ||
	       perf_batch_near(in->target, in->last_target, 3);
}

/* How many samples may wait, or 0 if the event has to settle. */
unsigned int perf_batch_limit(const struct perf_batch_input *in)
{
	if (!perf_batch_on_target(in))
		return 0;

	/* Half of the budget goes on the samples that are due. */
	if (in->switches > in->budget / 2 / PERF_BATCH_SWITCH_COST)
		return 0;

	return in->budget;
}

/* Does the event's count go into the samples of its group? */
static bool perf_batch_is_read(struct perf_event *event)
{
	struct perf_event *sibling, *leader = event->group_leader;

	if (leader->attr.sample_type & PERF_SAMPLE_READ)
		return true;

	for_each_sibling_event(sibling, leader) {
		if (sibling->attr.sample_type & PERF_SAMPLE_READ)
			return true;
	}

	return false;
}

/* Name what keeps the event from being steady at any rate, or return NULL. */
const char *perf_batch_blocker(struct perf_event *event)
{
	const char *watcher = perf_event_watcher(event);
	struct perf_reader reader;

	if (watcher)
		return watcher;
	if (perf_batch_is_read(event))
		return "read";

	perf_event_reader(event, &reader);

	/* Such a ring is read for its very latest samples. */
	if (reader.overwrite)
		return "overwrite";

	return perf_reader_blocker(&reader);
}

/*
 * Choose the state for the next tick. The event is stopped, and @target is the
 * period that would have met its frequency since the last tick.
 */
void perf_batch_tick(struct perf_event *event, u64 target)
{
	unsigned int switches = nr_context_switches_cpu(smp_processor_id());
	u64 per_tick = div_u64(event->attr.sample_freq, HZ) + 1;
	struct hw_perf_event *hwc = &event->hw;
	struct perf_batch_input in = {
		.steady		= hwc->batch.limit,
		.period		= hwc->sample_period,
		.target		= target,
		.switches	= switches - hwc->batch.switches,
		.budget		= min_t(u64, 2 * per_tick, PERF_BATCH_MAX_BUDGET),
	};

	/* After a missed tick, @target is from the events of more than one. */
	if (time_before_eq(jiffies, hwc->batch.jiffies + 1))
		in.last_target = hwc->batch.target;

	hwc->batch.limit = perf_batch_blocker(event) ? 0 : perf_batch_limit(&in);
	hwc->batch.credit = in.budget;
	hwc->batch.target = target;
	hwc->batch.jiffies = jiffies;
	hwc->batch.switches = switches;

	if (hwc->batch.limit && !in.steady) {
		if (target > 1)
			hwc->sample_period = target;
		/* The next interrupt to adjust it has none to be timed from. */
		hwc->freq_time_stamp = 0;
	}
}

/* A late PMI may have throttled the event since it was stopped. */
static void perf_batch_start(struct perf_event *event, int flags)
{
	if (event->hw.interrupts != MAX_INTERRUPTS)
		event->pmu->start(event, flags);
}

/* Make a running event with a fixed period steady. The PMU must be disabled. */
void perf_batch_begin(struct perf_event *event)
{
	event->pmu->stop(event, PERF_EF_UPDATE);
	event->hw.batch.limit = UINT_MAX;
	perf_batch_start(event, PERF_EF_RELOAD);
}

/*
 * Output the waiting samples of an active event, and go back to an interrupt
 * for each. The PMU must be disabled.
 */
void perf_batch_end(struct perf_event *event)
{
	bool running = !(event->hw.state & PERF_HES_STOPPED);

	if (running)
		event->pmu->stop(event, 0);

	event->hw.batch.limit = 0;

	if (running)
		perf_batch_start(event, 0);
}
