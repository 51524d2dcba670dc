// SPDX-License-Identifier: GPL-2.0
/* Counts and thread ids of precise events with a fixed period (large PEBS). */
#define _GNU_SOURCE

#include <fcntl.h>
#include <sys/prctl.h>

#include "kselftest_harness.h"
#include "pebs_helpers.h"

#define PERIOD		10000
#define BRANCHES	1000000

/*
 * The count of a known loop. The branches around the loop add a few, and each
 * record takes away the few that pass between the overflow and the reload.
 */
static void expect_count(struct __test_metadata *_metadata, struct event *event, uint64_t want)
{
	EXPECT_LE(distance(event_count(event), want), want / (on_model() ? 250 : 100));
}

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
	expect_count(_metadata, &event, BRANCHES + PERIOD / 2);
}

/* The buffer holds records, but none of the event that is read. */
TEST_F(pebs_large, read_without_own_record)
{
	struct perf_event_attr rare_attr = period_attr(1000 * BRANCHES);
	struct event event = event_open(&self->attr, false);
	struct event rare = event_open(&rare_attr, false);

	/* A context switch would bring the count up to date. */
	make_realtime(0);
	event_enable(&event);
	event_enable(&rare);
	branches(0, BRANCHES);
	expect_count(_metadata, &rare, BRANCHES);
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
	expect_count(_metadata, &event, 2 * BRANCHES);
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

/* Keep the samples of kernel code from falling in step with a loop. */
static void jitter(void)
{
	for (int i = rand() % 16; i; i--)
		getppid();
}

/* Most of a thread's exit comes after perf has been told of it. */
TEST_F(pebs_large, exit_path)
{
	uint64_t nameless[2] = {}, samples[2] = {};

	self->attr.exclude_kernel = 0;
	self->attr.exclude_user = 1;
	self->attr.sample_period = 10007;

	/* A thread has no id at its very end, even for unbatched samples. */
	for (int unbatched = 0; unbatched < 2; unbatched++) {
		struct event event;
		struct sample s;

		if (unbatched)
			never_batch(&self->attr);
		event = event_open(&self->attr, true);
		event_enable(&event);
		for (int i = 0; i < 100000 && samples[unbatched] < 2000; i++) {
			work_in_threads(1, 0);
			jitter();
			while (event_next(&event, self->attr.sample_type, &s)) {
				if (s.header.type != PERF_RECORD_SAMPLE)
					continue;
				samples[unbatched]++;
				nameless[unbatched] += s.tid == (uint32_t)-1;
			}
		}
		event_close(&event);
	}
	TH_LOG("no id in 2000: %d, unbatched %d", (int)nameless[0], (int)nameless[1]);
	EXPECT_GE(samples[0], 2000);
	EXPECT_GE(samples[1], 2000);
	EXPECT_LE(nameless[0], nameless[1] + 200);
}

/* The records of a task that tears down its memory can wait like any others. */
TEST_F(pebs_large, exit_is_batched)
{
	struct model_truth before;
	int there[2], back[2];
	struct event event;
	char byte = 0;

	if (!on_model())
		SKIP(return, "needs the ground truth of an emulated PMU");

	MUST(pipe(there));
	MUST(pipe(back));
	if (!MUST(fork())) {
		MUST(mmap(NULL, 100 << 20, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
		MUST(write(back[1], &byte, 1));
		_exit(read(there[0], &byte, 1));
	}
	MUST(read(back[0], &byte, 1));

	self->attr.exclude_kernel = 0;
	self->attr.sample_period = 1009;
	event = event_open(&self->attr, true);
	event_enable(&event);
	before = model_read();
	MUST(write(there[1], &byte, 1));
	MUST(wait(NULL));
	event_disable(&event);

	event_collect(&event, &self->attr, &self->totals);
	EXPECT_LT(10 * (model_read().pmis - before.pmis), self->totals.samples);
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
	EXPECT_GE(self->totals.execs, 5);
	EXPECT_EQ(self->totals.after_exec, 0);
}

/* Without time stamps, only the order says which name or map a sample has. */
TEST_F(pebs_large, side_band_order)
{
	int fd = MUST(open("/proc/self/exe", O_RDONLY));
	uint64_t samples = 0, records = 0;
	struct event event;
	struct sample s;

	self->attr.comm = 1;
	self->attr.mmap = 1;
	event = event_open(&self->attr, false);
	event_enable(&event);
	branches(0, 10 * PERIOD + PERIOD / 4);
	ASSERT_EQ(prctl(PR_SET_NAME, "renamed"), 0);
	branches(0, 10 * PERIOD + PERIOD / 4);
	ASSERT_NE(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0), MAP_FAILED);
	event_disable(&event);

	while (event_next(&event, self->attr.sample_type, &s)) {
		if (s.header.type == PERF_RECORD_SAMPLE) {
			samples++;
			continue;
		}
		records++;
		EXPECT_EQ(samples, 10 * records);
	}
	EXPECT_EQ(records, 2);
}

/* The kernel stack that a task is seen on most, by Boyer and Moore's vote. */
struct stack_vote {
	uint32_t tid;
	uint64_t stack, lead;
};

/* Returns the share, in percent, of samples that lie on the other task's stack. */
static double ping_pong_strays(struct perf_event_attr *attr)
{
	struct stack_vote votes[2] = { { .tid = getpid() } };
	struct event event = event_open(attr, true);
	uint64_t samples = 0, strays = 0;
	int there[2], back[2];
	struct sample s;
	char byte = 0;

	MUST(pipe(there));
	MUST(pipe(back));
	votes[1].tid = MUST(fork());
	if (!votes[1].tid) {
		close(there[1]);
		while (MUST(read(there[0], &byte, 1)))
			MUST(write(back[1], &byte, 1));
		_exit(0);
	}

	event_enable(&event);
	for (int i = 0; i < 25000; i++) {
		jitter();
		MUST(write(there[1], &byte, 1));
		MUST(read(back[0], &byte, 1));
	}
	event_disable(&event);
	close(there[1]);
	MUST(wait(NULL));

	for (int pass = 0; pass < 2; pass++) {
		event.page->data_tail = 0;
		while (event_next(&event, attr->sample_type, &s)) {
			bool child = s.tid == votes[1].tid;
			struct stack_vote *vote = &votes[child];
			uint64_t stack = s.reg / 16384;

			if (s.header.type != PERF_RECORD_SAMPLE || s.tid != vote->tid)
				continue;
			if (pass) {
				samples++;
				strays += stack == votes[!child].stack;
				continue;
			}
			if (!vote->lead)
				vote->stack = stack;
			vote->lead += stack == vote->stack ? 1 : -1;
		}
	}
	event_close(&event);
	MUST(samples > 300 ? 0 : -1);
	return 100.0 * strays / samples;
}

/* The PMU runs on between the callback for a switch and the switch itself. */
TEST_F(pebs_large, switch_tail)
{
	double batched, unbatched;

	self->attr.exclude_kernel = 0;
	self->attr.exclude_user = 1;
	self->attr.sample_period = 4001;
	self->attr.sample_type |= PERF_SAMPLE_REGS_INTR;
	self->attr.sample_regs_intr = 1 << REG_SP;
	batched = ping_pong_strays(&self->attr);

	/* The stack changes a little before current does, whatever the PMU. */
	never_batch(&self->attr);
	unbatched = ping_pong_strays(&self->attr);
	TH_LOG("on the wrong stack: %.1f%%, unbatched %.1f%%", batched, unbatched);
	EXPECT_TRUE(batched <= unbatched + 1);
}

/* A PMI that was raised before a read disabled the PMU arrives during it. */
TEST_F(pebs_large, late_interrupt)
{
	struct model_truth start = model_read();
	uint64_t count, records;
	struct event event;

	/* With a call chain, it reloads by itself but interrupts each time. */
	self->attr.config = PERF_COUNT_HW_INSTRUCTIONS;
	self->attr.exclude_kernel = 0;
	self->attr.sample_period = 50021;
	self->attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	self->attr.sample_max_stack = 1;
	event = event_open(&self->attr, false);
	event_enable(&event);
	for (int i = 0; i < 1000000 && self->totals.samples < 4000; i++) {
		/* Or the records could keep to one part of the loop. */
		branches(0, 1 + rand() % 200);
		event_count(&event);
		event_collect(&event, &self->attr, &self->totals);
	}
	event_disable(&event);

	event_collect(&event, &self->attr, &self->totals);
	EXPECT_GE(self->totals.samples, 4000);
	/* A read has no call chain to give, and reports the sample lost. */
	self->totals.samples += self->totals.lost_samples;
	self->totals.periods += self->totals.lost_samples * self->attr.sample_period;
	EXPECT_LE(distance(self->totals.periods, event_count(&event)),
		  on_model() ? self->attr.sample_period : self->totals.periods / 100);
	if (on_model()) {
		model_pebs_since(&start, &count, &records);
		EXPECT_EQ(self->totals.samples, records);
		EXPECT_EQ(event_count(&event), count);
	}
}

TEST_HARNESS_MAIN
