// SPDX-License-Identifier: GPL-2.0
/* Counts and thread ids of precise events with a fixed period (large PEBS). */
#define _GNU_SOURCE

#include "kselftest_harness.h"
#include "pebs_helpers.h"

#define PERIOD		10000
#define BRANCHES	1000000

/*
 * The count of a known loop. The branches around the loop add a few, and each
 * record takes away the few that pass between the overflow and the reload.
 */
#define EXPECT_COUNT(event, want) EXPECT_LE(distance(event_count(event), want), (want) / 100)

FIXTURE(pebs_large) {
	struct perf_event_attr attr;
	struct totals totals;
};

FIXTURE_SETUP(pebs_large)
{
	const char *missing = pebs_setup();

	if (missing)
		SKIP(return, "%s", missing);
	self->attr = period_attr(PERIOD);
}

FIXTURE_TEARDOWN(pebs_large)
{
}

/* Records are waiting when an event that cannot batch joins them. */
TEST_F(pebs_large, unbatched_neighbour)
{
	struct perf_event_attr other_attr = period_attr(1000 * BRANCHES);
	struct event event, other;

	/* Pinned, so that enabling the other does not reschedule it. */
	self->attr.pinned = 1;
	other_attr.wakeup_events = 1;
	event = event_open(&self->attr, false);
	other = event_open(&other_attr, false);

	event_enable(&event);
	branches(0, BRANCHES + PERIOD / 2);
	event_enable(&other);
	event_disable(&event);

	event_collect(&event, &self->attr, &self->totals);
	EXPECT_LE(distance(self->totals.samples, BRANCHES / PERIOD), 1);
	EXPECT_COUNT(&event, BRANCHES + PERIOD / 2);
}

/* The buffer holds records, but none of the event that is read. */
TEST_F(pebs_large, read_without_own_record)
{
	struct perf_event_attr rare_attr = period_attr(1000 * BRANCHES);
	struct event event = event_open(&self->attr, false);
	struct event rare = event_open(&rare_attr, false);

	event_enable(&event);
	event_enable(&rare);
	branches(0, BRANCHES);
	EXPECT_COUNT(&rare, BRANCHES);
}

/* The records that are waiting stand for the old period. */
TEST_F(pebs_large, period_change)
{
	struct event event = event_open(&self->attr, false);
	uint64_t period = 5 * PERIOD;

	event_enable(&event);
	branches(0, BRANCHES);
	ASSERT_EQ(ioctl(event.fd, PERF_EVENT_IOC_PERIOD, &period), 0);
	branches(0, BRANCHES);
	event_disable(&event);

	event_collect(&event, &self->attr, &self->totals);
	EXPECT_COUNT(&event, 2 * BRANCHES);
	EXPECT_LE(distance(self->totals.periods, event_count(&event)), PERIOD + period);
}

TEST_F(pebs_large, short_threads)
{
	struct event event;

	sample_owner(&self->attr);
	event = event_open(&self->attr, true);
	event_enable(&event);
	work_in_threads(50, MS);
	event_disable(&event);

	event_collect(&event, &self->attr, &self->totals);
	EXPECT_GT(self->totals.owned, 500);
	EXPECT_EQ(self->totals.wrong_task, 0);
}

/* Most of a thread's exit comes after perf has been told of it. */
TEST_F(pebs_large, exit_path)
{
	uint64_t nameless[2] = {}, samples = 0;

	self->attr.exclude_kernel = 0;
	self->attr.exclude_user = 1;
	self->attr.sample_period = 2003;

	/* A thread has no id at its very end, even for unbatched samples. */
	for (int unbatched = 0; unbatched < 2; unbatched++) {
		struct event event;
		struct sample s;

		self->attr.wakeup_events = unbatched ? INT32_MAX : 0;
		event = event_open(&self->attr, true);
		event_enable(&event);
		work_in_threads(1000, MS / 10);
		event_disable(&event);
		while (event_next(&event, self->attr.sample_type, &s)) {
			if (s.header.type != PERF_RECORD_SAMPLE)
				continue;
			samples += !unbatched;
			nameless[unbatched] += s.tid == (uint32_t)-1;
		}
		event_close(&event);
	}
	EXPECT_GT(samples, 500);
	EXPECT_LE(nameless[0], nameless[1] + samples / 20);
}

TEST_F(pebs_large, exec)
{
	struct event event;

	sample_owner(&self->attr);
	self->attr.comm = 1;
	event = event_open(&self->attr, true);
	event_enable(&event);
	for (int i = 0; i < 5; i++)
		work_and_exec(2 * MS);
	event_disable(&event);

	event_collect(&event, &self->attr, &self->totals);
	EXPECT_GT(self->totals.owned, 100);
	EXPECT_EQ(self->totals.wrong_task, 0);
	EXPECT_EQ(self->totals.after_exec, 0);
}

TEST_HARNESS_MAIN
