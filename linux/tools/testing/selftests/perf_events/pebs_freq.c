// SPDX-License-Identifier: GPL-2.0
/*
 * Precise events in frequency mode: they batch their samples, and nothing that
 * a user can see of them suffers for it.
 */
#define _GNU_SOURCE

#include "kselftest_harness.h"
#include "pebs_batch.h"

FIXTURE(pebs_freq) {
	struct perf_event_attr attr;
	struct model_truth start;
	struct totals totals;
	struct event event;
	uint64_t disarmed;
};

FIXTURE_VARIANT(pebs_freq) {
	uint64_t freq;
	bool cpu_wide;
};

FIXTURE_VARIANT_ADD(pebs_freq, task) {
	.freq = 4000,
};

FIXTURE_VARIANT_ADD(pebs_freq, cpu) {
	.freq = 20000,
	.cpu_wide = true,
};

FIXTURE_SETUP(pebs_freq)
{
	const char *missing = pebs_setup();

	if (missing)
		SKIP(return, "%s", missing);
	if (read_number(MAX_RATE) < 2 * variant->freq)
		SKIP(return, "needs a higher kernel.perf_event_max_sample_rate");
	self->attr = freq_attr(variant->freq);
	sample_owner(&self->attr);
	self->disarmed = model_disarmed();
}

FIXTURE_TEARDOWN(pebs_freq)
{
}

static void warm_up(FIXTURE_DATA(pebs_freq) * self)
{
	self->start = model_read();
	event_enable(&self->event);
	work_for(WARM_UP);
}

static void start(FIXTURE_DATA(pebs_freq) * self, bool cpu_wide)
{
	self->event = event_open(&self->attr, cpu_wide);
	warm_up(self);
}

/* Returns the number of samples that were in the ring. */
static uint64_t collect(FIXTURE_DATA(pebs_freq) * self)
{
	uint64_t before = self->totals.samples;

	event_collect(&self->event, &self->attr, &self->totals);
	return self->totals.samples - before;
}

/*
 * The periods that are in no sample: the current one, and each that had ended
 * but made no record yet when the event was stopped, as by the tick.
 */
static uint64_t unsampled(FIXTURE_DATA(pebs_freq) * self)
{
	return 1 + model_disarmed() - self->disarmed;
}

/* The period that a disabled event was in is in no sample yet. Let it end. */
static uint64_t longest_period(FIXTURE_DATA(pebs_freq) * self)
{
	struct totals totals = self->totals;

	event_enable(&self->event);
	work_for(MS);
	event_disable(&self->event);
	event_collect(&self->event, &self->attr, &totals);
	return totals.max_period;
}

/* @restarts: how often a period was cut short, or ended with its task. */
static void finish(struct __test_metadata *_metadata, FIXTURE_DATA(pebs_freq) * self, int restarts)
{
	struct totals *t = &self->totals;
	uint64_t count, true_count, records;

	event_disable(&self->event);
	count = event_count(&self->event);
	collect(self);

	EXPECT_GT(t->owned, 100);
	EXPECT_EQ(t->wrong_task, 0);
	EXPECT_EQ(t->after_exec, 0);
	EXPECT_EQ(t->lost, 0);

	if (on_model()) {
		model_pebs_since(&self->start, &true_count, &records);
		EXPECT_EQ(count, true_count);
		EXPECT_EQ(t->samples, records);
	}

	restarts += unsampled(self);
	EXPECT_LE(distance(count, t->periods),
		  restarts * longest_period(self) + (on_model() ? 0 : count / 100));
}

/* The tick has to reach a group's other members too. */
TEST_F(pebs_freq, sibling_few_interrupts)
{
	struct perf_event_attr leader = period_attr(0);
	int cpu = sched_getcpu(), fd;
	uint64_t before, count;

	if (!pebs_has_time())
		SKIP(return, "needs PEBS format 3 or later, and a stable TSC");

	leader.precise_ip = 0;
	leader.disabled = 0;
	if (variant->cpu_wide) {
		fd = MUST(sys_perf_event_open(&leader, -1, cpu));
		fd = MUST(open_in_group(&self->attr, -1, cpu, fd));
	} else {
		fd = open_watched(&self->attr, open_watched(&leader, -1));
	}
	self->event = event_map(fd, RING_PAGES);
	event_enable(&self->event);
	work_for(WARM_UP);
	collect(self);

	before = pmis();
	work_for(ticks(25));
	event_disable(&self->event);
	EXPECT_LT(10 * (pmis() - before) / slowdown(), collect(self));
	count = event_count(&self->event);
	EXPECT_LE(distance(count, self->totals.periods),
		  on_model() ? unsampled(self) * longest_period(self) : count / 100);
}

TEST_F(pebs_freq, few_interrupts)
{
	uint64_t before;

	if (!pebs_has_time())
		SKIP(return, "needs PEBS format 3 or later, and a stable TSC");

	start(self, variant->cpu_wide);
	collect(self);
	before = pmis();
	work_for(ticks(25));
	EXPECT_LE(10 * (pmis() - before) / slowdown(), collect(self));
	finish(_metadata, self, 0);
}

/* In the event's own time, so that being preempted does not matter. */
TEST_F(pebs_freq, rate)
{
	uint64_t due, ns, samples;

	start(self, variant->cpu_wide);
	event_count(&self->event);
	collect(self);
	ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	work_for(ticks(25));
	event_count(&self->event);
	due = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - ns) * variant->freq / (1000 * MS);
	samples = collect(self);
	EXPECT_LE(distance(samples, due), on_model() && slowdown() == 1 ? due / 50 : due / 10);
}

TEST_F(pebs_freq, read_and_disable)
{
	uint64_t last = 0;

	start(self, variant->cpu_wide);
	for (int i = 0; i < 40; i++) {
		uint64_t count = event_count(&self->event);

		/* Whether or not a record is waiting, a read is up to date. */
		EXPECT_GT(count, last);
		branches(gettid(), 5000);
		last = event_count(&self->event);
		EXPECT_GE(last - count, 4900);

		work_for(3 * MS / 2);
		if (i % 8 == 7) {
			event_disable(&self->event);
			event_enable(&self->event);
		}
	}
	finish(_metadata, self, 0);
}

TEST_F(pebs_freq, change_frequency)
{
	start(self, variant->cpu_wide);
	for (int i = 0; i < 4; i++) {
		uint64_t freq = i % 2 ? variant->freq : variant->freq / 2;

		ASSERT_EQ(ioctl(self->event.fd, PERF_EVENT_IOC_PERIOD, &freq), 0);
		work_for(ticks(5) + MS);
	}
	finish(_metadata, self, 4);
}

/* The period follows the event's rate down a hundredfold, and up again. */
TEST_F(pebs_freq, rate_steps)
{
	uint64_t end, due = variant->freq / 20;

	start(self, variant->cpu_wide);
	for (int i = 0; i < 2; i++) {
		/* A read ends the batch, which with HZ=100 is a fifth of the time. */
		event_count(&self->event);
		/* Reading the samples would be a burst of branches. */
		self->event.page->data_tail = self->event.page->data_head;
		end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + (i ? 50 : 250) * MS;
		while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
			sparse_branches(0, 2000);
	}
	event_count(&self->event);
	EXPECT_LE(distance(collect(self), due), due / 4);

	work_for(WARM_UP);
	event_count(&self->event);
	collect(self);
	work_for(50 * MS);
	event_count(&self->event);
	EXPECT_LE(distance(collect(self), due), due / 4);
}

/* Two threads share the CPU, and swap their inherited contexts. */
TEST_F(pebs_freq, context_switches)
{
	pthread_t thread;

	self->attr.inherit = !variant->cpu_wide;
	start(self, variant->cpu_wide);
	ASSERT_EQ(pthread_create(&thread, NULL, work_thread, (void *)(100 * MS)), 0);
	work_for(100 * MS);
	pthread_join(thread, NULL);
	finish(_metadata, self, self->attr.inherit);
}

TEST_F(pebs_freq, short_threads)
{
	self->attr.inherit = !variant->cpu_wide;
	start(self, variant->cpu_wide);
	work_in_threads(30, 3 * MS);
	finish(_metadata, self, 30 * self->attr.inherit);
}

TEST_F(pebs_freq, exec)
{
	self->attr.inherit = !variant->cpu_wide;
	self->attr.comm = 1;
	start(self, variant->cpu_wide);
	for (int i = 0; i < 3; i++)
		work_and_exec(ticks(15) / 2);
	/* The rate collapses at each exec, which can restart the period. */
	finish(_metadata, self, 3 + 6 * self->attr.inherit);
	EXPECT_GE(self->totals.execs, 3);
}

/* Work until CLOCK_MONOTONIC_COARSE moves. Returns the branches before that. */
static uint64_t work_until_tick(void)
{
	uint64_t tick = clock_ns(CLOCK_MONOTONIC_COARSE);
	long tid = gettid();
	uint64_t done = 0;

	for (; clock_ns(CLOCK_MONOTONIC_COARSE) == tick; done += 10000)
		branches(tid, 10000);
	return done - 10000;
}

/* By the length of a tick, as the CPU that keeps the time may be late with its own. */
TEST_F(pebs_freq, in_ring_by_next_tick)
{
	uint64_t done, base;

	start(self, variant->cpu_wide);
	for (int i = 0; i < 10; i++) {
		base = event_count(&self->event);
		collect(self);
		done = 3 * self->totals.max_period;
		branches(gettid(), done);
		work_for(ticks(1) + MS / 4);
		collect(self);
		EXPECT_GE(self->totals.periods + unsampled(self) * self->totals.max_period,
			  base + done);
	}
}

TEST_F(pebs_freq, in_ring_by_next_switch)
{
	start(self, variant->cpu_wide);
	collect(self);
	work_until_tick();
	work_for(3 * MS / 4);
	usleep(100);
	EXPECT_GT(collect(self), 0);

	/* Stopping the event finds at most what came after the sleep. */
	event_disable(&self->event);
	EXPECT_LE(collect(self), 1);
}

TEST_F(pebs_freq, in_ring_before_pause)
{
	start(self, variant->cpu_wide);
	collect(self);
	work_until_tick();
	work_for(3 * MS / 4);
	ASSERT_EQ(ioctl(self->event.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1), 0);
	event_disable(&self->event);
	ASSERT_EQ(ioctl(self->event.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0), 0);

	collect(self);
	EXPECT_LE(distance(self->totals.periods, event_count(&self->event)),
		  (1 + unsampled(self)) * self->totals.max_period +
		  (on_model() ? 0 : self->totals.periods / 100));
}

/* A reader that empties a half-full ring loses nothing, and the limit on rates stays. */
TEST_F(pebs_freq, small_ring)
{
	long max_rate = read_number(MAX_RATE);
	struct perf_event_attr *attr = &self->attr;

	self->event = event_map(variant->cpu_wide ?
				MUST(sys_perf_event_open(attr, -1, sched_getcpu())) :
				open_watched(attr, -1), 1);
	self->start = model_read();
	event_enable(&self->event);
	for (int i = 0; i < 500; i++) {
		work_for(MS / 5);
		if (self->event.page->data_head - self->event.page->data_tail > getpagesize() / 2)
			collect(self);
	}
	finish(_metadata, self, 0);
	if (on_model())
		EXPECT_EQ(read_number(MAX_RATE), max_rate);
}

/* Two precise events, of which the second cannot batch and comes and goes. */
TEST_F(pebs_freq, unbatched_neighbour)
{
	struct perf_event_attr attr = period_attr(100003);
	struct totals totals = {};
	uint64_t count, records;
	struct event other;

	if (!pebs_status_is_exact())
		SKIP(return, "needs PEBS format 3 or later to tell two events apart");

	attr.wakeup_events = 1;
	other = event_open(&attr, variant->cpu_wide);
	self->attr.pinned = 1;
	start(self, variant->cpu_wide);
	for (int i = 0; i < 5; i++) {
		event_enable(&other);
		work_for(ticks(7) / 4);
		event_disable(&other);
		work_for(ticks(7) / 4);
	}
	event_disable(&self->event);

	collect(self);
	event_collect(&other, &attr, &totals);
	EXPECT_GT(totals.samples, 20);
	EXPECT_GT(self->totals.samples, 100);
	EXPECT_LE(distance(totals.periods, event_count(&other)), totals.periods / 50);
	EXPECT_LE(distance(self->totals.periods, event_count(&self->event)),
		  self->totals.periods / 100);
	if (on_model()) {
		model_pebs_since(&self->start, &count, &records);
		EXPECT_EQ(self->totals.samples + totals.samples, records);
		EXPECT_EQ(event_count(&self->event) + event_count(&other), count);
	}
}

/* Two events that both batch share the buffer and keep their own samples. */
TEST_F(pebs_freq, batched_neighbour)
{
	struct perf_event_attr attr = period_attr(100003);
	struct totals totals = {};
	uint64_t count, records;
	struct event other;

	if (!pebs_status_is_exact())
		SKIP(return, "needs PEBS format 3 or later to tell two events apart");

	for (int i = 0; i < 2; i++, attr = freq_attr(variant->freq / 3)) {
		other = event_open(&attr, !variant->cpu_wide);
		self->event = event_open(&self->attr, variant->cpu_wide);
		memset(&self->totals, 0, sizeof(self->totals));
		memset(&totals, 0, sizeof(totals));
		self->start = model_read();
		event_enable(&other);
		event_enable(&self->event);
		work_for(100 * MS);
		event_disable(&other);
		event_disable(&self->event);

		collect(self);
		event_collect(&other, &attr, &totals);
		EXPECT_GT(totals.samples, 20);
		EXPECT_GT(self->totals.samples, 100);
		EXPECT_LE(distance(totals.periods, event_count(&other)), totals.periods / 50);
		EXPECT_LE(distance(self->totals.periods, event_count(&self->event)),
			  self->totals.periods / 50);
		if (on_model()) {
			model_pebs_since(&self->start, &count, &records);
			EXPECT_EQ(self->totals.samples + totals.samples, records);
			EXPECT_EQ(event_count(&self->event) + event_count(&other), count);
		}
		event_close(&other);
		event_close(&self->event);
	}
}

/* Each of the next three is attached while samples are waiting. */
TEST_F(pebs_freq, bpf_sees_every_sample)
{
	uint64_t first_record = model_records();
	struct filter filter;

	if (!filter_load(&filter))
		SKIP(return, "needs CONFIG_BPF_EVENTS and CAP_BPF");

	start(self, variant->cpu_wide);
	ASSERT_EQ(ioctl(self->event.fd, PERF_EVENT_IOC_SET_BPF, filter.prog), 0);
	EXPECT_GT(collect(self), 0);
	work_for(WARM_UP);
	event_disable(&self->event);
	EXPECT_EQ(collect(self), 0);
	EXPECT_GE(filter_runs(&filter), variant->freq * WARM_UP / (2000 * MS));
	if (on_model()) {
		EXPECT_EQ(self->totals.samples + filter_runs(&filter),
			  model_records() - first_record);
	}
}

TEST_F(pebs_freq, refresh_stops_in_time)
{
	start(self, variant->cpu_wide);
	collect(self);
	ASSERT_EQ(ioctl(self->event.fd, PERF_EVENT_IOC_REFRESH, 10), 0);
	collect(self);
	work_for(WARM_UP);
	event_disable(&self->event);
	/* The first of them can come while the ring is being emptied. */
	EXPECT_LE(distance(collect(self), 9), 1);
}

TEST_F(pebs_freq, signal_for_every_sample)
{
	uint64_t samples;

	/* If a signal takes longer than a period, the task never leaves its handler. */
	if (slowdown() > 1)
		self->attr.sample_freq = 4000;
	start(self, variant->cpu_wide);
	collect(self);
	event_count_sigio(&self->event);
	collect(self);
	work_for(WARM_UP);
	event_disable(&self->event);
	samples = collect(self);
	EXPECT_GT(samples, 100);
	EXPECT_LE(distance(signals_seen(), samples), on_model() ? 1 : samples / 20);
}

TEST_F(pebs_freq, callchain_for_every_sample)
{
	uint64_t samples = 0, first_record = model_records();
	struct sample s;

	self->attr = freq_attr(variant->freq);
	self->attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	start(self, variant->cpu_wide);
	event_disable(&self->event);

	/* The chain lies where the registers would: its length, then a marker. */
	for (; event_next(&self->event, self->attr.sample_type, &s); samples++) {
		ASSERT_GE(s.abi, 2);
		ASSERT_GE(s.reg, PERF_CONTEXT_MAX);
	}
	EXPECT_GT(samples, 100);
	if (on_model())
		EXPECT_EQ(samples, model_records() - first_record);
}

/* RDPMC is on offer, and right from its first use, when samples are waiting. */
TEST_F(pebs_freq, rdpmc)
{
	struct perf_event_attr plain = { .size = sizeof(plain), .exclude_kernel = 1 };
	struct event probe = event_map(MUST(sys_perf_event_open(&plain, 0, -1)), 0);

	if (!probe.page->cap_user_rdpmc)
		SKIP(return, "needs RDPMC to be enabled in sysfs");
	event_close(&probe);

	if (variant->cpu_wide)
		self->event = event_open(&self->attr, true);
	else
		self->event = event_map(MUST(sys_perf_event_open(&self->attr, 0, -1)), RING_PAGES);
	warm_up(self);

	for (int i = 0; i < 20; i++) {
		uint64_t count;

		work_for(MS);
		count = user_count(self->event.page);
		EXPECT_LE(distance(count, event_count(&self->event)),
			  on_model() ? 100 : count / 1000);
	}
}

/* At a low frequency it is the tick that last updated the user page, not a sample. */
TEST_F(pebs_freq, rdpmc_between_samples)
{
	struct perf_event_attr attr = freq_attr(50);
	struct event event = event_open(&attr, variant->cpu_wide);

	if (!event.page->cap_user_rdpmc)
		SKIP(return, "needs RDPMC to be enabled in sysfs");

	event_enable(&event);
	for (int i = 0; i < 20; i++) {
		uint64_t count;

		work_for(ticks(1));
		count = user_count(event.page);
		EXPECT_LT(distance(count, event_count(&event)), 100000);
	}
	event_close(&event);
}

/* The first RDPMC faults, to end batching. Any other such fault is still fatal. */
TEST_F(pebs_freq, other_fault)
{
	int status;

	if (!MUST(fork())) {
		start(self, variant->cpu_wide);
#ifdef __x86_64__
		asm volatile("hlt");
#endif
		_exit(0);
	}
	MUST(wait(&status));
	EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

TEST_HARNESS_MAIN
