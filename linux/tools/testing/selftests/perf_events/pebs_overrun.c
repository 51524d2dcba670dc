// SPDX-License-Identifier: GPL-2.0
/*
 * Precise events whose period is much shorter than the delay of their interrupt,
 * so that records go on coming after the threshold of the PEBS buffer.
 */
#define _GNU_SOURCE

#include "kselftest_harness.h"
#include "sample_rate.h"

#define RECORDS		20000

FIXTURE(pebs_overrun) {
	struct rate_limit saved;
	struct totals totals;
};

FIXTURE_SETUP(pebs_overrun)
{
	const char *missing = pebs_setup_rate(&self->saved);

	if (missing)
		SKIP(return, "%s", missing);
	set_rate_limit(1000 * HIGH_RATE, 0);
}

FIXTURE_TEARDOWN_PARENT(pebs_overrun)
{
	restore_rate_limit(&self->saved);
}

/*
 * The buffer fills, and the CPU neither writes a record nor reloads the counter.
 * Still each period must end in a sample or be reported lost, and be counted.
 */
static void fill_buffer(struct __test_metadata *_metadata, struct totals *t, bool throttled)
{
	struct perf_event_attr attr = period_attr(3);
	uint64_t loops = RECORDS * attr.sample_period, count;
	struct event event;

	sample_owner(&attr);
	event = event_open(&attr, false);
	event_enable(&event);
	branches(0, loops);
	event_disable(&event);
	event_collect(&event, &attr, t);
	count = event_count(&event);

	TH_LOG("%d samples, %d lost, count %d", (int)t->samples, (int)t->lost_samples, (int)count);
	EXPECT_GT(t->samples, 0);
	EXPECT_LE(distance((t->samples + t->lost_samples) * attr.sample_period, count),
		  count / 100);
	/* On the model, the reload after a record wipes one event at most. */
	if (on_model() && !throttled)
		EXPECT_GE(count + t->samples, loops);
}

TEST_F(pebs_overrun, full_buffer)
{
	fill_buffer(_metadata, &self->totals, false);
}

/* The drain of the full buffer stops the event, and must still report its losses. */
TEST_F(pebs_overrun, full_buffer_throttled)
{
	set_rate_limit(1, 0);
	fill_buffer(_metadata, &self->totals, true);
}

/* This event loses nothing with a PMI for each record, so nor may it in a batch. */
TEST_F(pebs_overrun, wakeup_events)
{
	struct perf_event_attr attr = period_attr(100);
	struct model_truth start = model_read();
	uint64_t count, records;
	struct event event;

	if (!on_model())
		SKIP(return, "needs an interrupt whose delay is known");

	attr.wakeup_events = 1000;
	event = event_open(&attr, false);
	event_enable(&event);
	branches(0, RECORDS * attr.sample_period);
	event_disable(&event);

	/* In some of these rounds, it stops between a record and its interrupt. */
	for (int i = 0; i < 20; i++) {
		event_enable(&event);
		branches(0, attr.sample_period + 7 * i);
		event_disable(&event);
	}
	event_collect(&event, &attr, &self->totals);

	model_pebs_since(&start, &count, &records);
	EXPECT_GT(records, RECORDS / 20);
	EXPECT_EQ(self->totals.lost, 0);
	EXPECT_EQ(self->totals.samples, records);
	EXPECT_EQ(event_count(&event), count);
}

TEST_HARNESS_MAIN
