// SPDX-License-Identifier: GPL-2.0
/*
 * For an event in frequency mode or with wakeup_events, batching may change when
 * a sample arrives, by at most a tick or 4 ms, and nothing else. So each of these
 * tests passes on a kernel that does not batch such events at all.
 */
#define _GNU_SOURCE

#include <poll.h>

#include "kselftest_harness.h"
#include "pebs_batch.h"

#define US	1000ULL
#define PERIOD	12500

FIXTURE(contract) {
	struct rate_limit saved;
	struct perf_event_attr attr;
	struct totals totals;
	struct event event;
};

FIXTURE_VARIANT(contract) {
	uint64_t freq;
};

FIXTURE_VARIANT_ADD(contract, frequency) {
	.freq = 20000,
};

FIXTURE_VARIANT_ADD(contract, wakeup_events) {
};

FIXTURE_SETUP(contract)
{
	const char *missing = pebs_setup_unthrottled(&self->saved);

	if (missing)
		SKIP(return, "%s", missing);
	self->attr = variant->freq ? freq_attr(variant->freq) : period_attr(PERIOD);
	self->attr.wakeup_events = variant->freq ? 0 : 1000;
	self->attr.sample_type |= PERF_SAMPLE_TIME;
	self->attr.sample_id_all = 1;
	sample_owner(&self->attr);
}

FIXTURE_TEARDOWN_PARENT(contract)
{
	restore_rate_limit(&self->saved);
}

static int open_here(struct perf_event_attr *attr, int leader)
{
	return MUST(open_in_group(attr, -1, sched_getcpu(), leader));
}

static void start(FIXTURE_DATA(contract) * self, size_t pages)
{
	self->event = event_map(open_here(&self->attr, -1), pages);
	event_enable(&self->event);
}

/* Returns the number of samples that were in the ring. */
static uint64_t collect(FIXTURE_DATA(contract) * self)
{
	uint64_t before = self->totals.samples;

	event_collect(&self->event, &self->attr, &self->totals);
	return self->totals.samples - before;
}

/* Add an event that is not precise to the ring. */
static void share_ring(FIXTURE_DATA(contract) * self, uint32_t type, uint64_t config,
		       uint64_t period)
{
	struct perf_event_attr attr = self->attr;

	attr.type = type;
	attr.config = config;
	attr.sample_period = period;
	attr.precise_ip = 0;
	attr.freq = 0;
	attr.disabled = 0;
	MUST(ioctl(open_here(&attr, -1), PERF_EVENT_IOC_SET_OUTPUT, self->event.fd));
}

static bool woken(struct event *event)
{
	return MUST(poll(&(struct pollfd) { .fd = event->fd, .events = POLLIN }, 1, 0));
}

/* Samples of the first phase must not still be waiting after two ticks of the second. */
TEST_F(contract, in_ring_by_next_tick)
{
	uint64_t late = 0;
	struct sample s;

	if (!variant->freq)
		self->attr.sample_period = 20 * PERIOD;
	start(self, RING_PAGES);
	work_for(WARM_UP);
	for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + ticks(2);
	     clock_ns(CLOCK_MONOTONIC) < end;)
		branches(0, 10000);
	EXPECT_GT(collect(self), 0);

	event_disable(&self->event);
	while (event_next(&self->event, self->attr.sample_type, &s))
		late += s.header.type == PERF_RECORD_SAMPLE && s.reg == gettid();
	EXPECT_EQ(late, 0);
}

/* A ring that is mapped read-only after the start always has the latest sample. */
TEST_F(contract, overwrite)
{
	int fd = open_here(&self->attr, -1);
	struct perf_event_mmap_page *page;
	uint64_t head;

	MUST(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0));
	work_for(WARM_UP);
	page = (void *)MUST(mmap(NULL, 65 * getpagesize(), PROT_READ, MAP_SHARED, fd, 0));
	for (int i = 0; i < 20; i++) {
		head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
		work_for(MS / 2);
		ASSERT_GT(__atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), head);
	}
}

/* The ring is paused through the event that owns it, which is another. */
TEST_F(contract, pause)
{
	struct perf_event_attr dummy = {
		.size	= sizeof(dummy),
		.type	= PERF_TYPE_SOFTWARE,
		.config	= PERF_COUNT_SW_DUMMY,
	};
	struct event owner = event_map(open_here(&dummy, -1), RING_PAGES);
	int fd = open_here(&self->attr, -1);

	MUST(ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, owner.fd));
	MUST(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0));
	work_for(WARM_UP);
	for (int i = 0; i < 10; i++) {
		MUST(ioctl(owner.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1));
		branches(0, MS / 4);
		MUST(ioctl(owner.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0));
		work_for(6 * MS);
	}
	MUST(ioctl(fd, PERF_EVENT_IOC_DISABLE, 0));

	event_collect(&owner, &self->attr, &self->totals);
	EXPECT_GT(self->totals.owned, 1000);
	/* Those of the pauses have no owner. */
	EXPECT_EQ(self->totals.wrong_task, 0);
}

/* Time does not go back, beside other writers or after a PERF_RECORD_LOST. */
TEST_F(contract, order)
{
	uint64_t last = 0, back = 0, losses = 0;
	struct sample s;

	start(self, 16);
	share_ring(self, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 1300 * US);
	share_ring(self, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 1700 * US);
	for (int i = 0; i < 8; i++) {
		work_for(i % 2 ? 10 * MS : 100 * MS);
		while (event_next(&self->event, self->attr.sample_type, &s)) {
			losses += s.header.type == PERF_RECORD_LOST;
			if (s.header.type != PERF_RECORD_SAMPLE)
				continue;
			/* A PMI can come between another writer's clock and its write. */
			back += s.time + 20 * US * slowdown() < last;
			last = s.time;
		}
	}
	EXPECT_GT(losses, 0);
	EXPECT_EQ(back, 0);
}

/* The samples of another event count towards wakeup_events too. */
TEST_F(contract, shared_wakeups)
{
	uint64_t wakeups = 0, most = 0;

	self->attr.wakeup_events = 64;
	start(self, RING_PAGES);
	share_ring(self, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 10 * PERIOD + 33);
	for (int i = 0; i < 8000; i++) {
		branches(gettid(), PERIOD / 4);
		if (woken(&self->event)) {
			uint64_t samples = collect(self);

			most = samples > most ? samples : most;
			wakeups++;
		}
	}
	EXPECT_GE(wakeups, 10);
	/* The reader itself is sampled while it reads. */
	EXPECT_LE(most, 64 + 2);
}

/* A reader that answers each wakeup loses nothing, though a faster event shares its ring. */
TEST_F(contract, prompt_reader)
{
	self->attr.watermark = !!variant->freq;
	self->attr.wakeup_watermark = variant->freq ? 6144 : 1000;
	start(self, 2);
	share_ring(self, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 8009);
	for (int i = 0; i < 5000; i++) {
		branches(gettid(), 5000);
		if (woken(&self->event))
			collect(self);
	}
	EXPECT_GT(self->totals.samples, 1000);
	EXPECT_EQ(self->totals.lost, 0);
}

/* So does one that ignores wakeups, and comes when nine tenths of its ring are due. */
TEST_F(contract, reader_on_timer)
{
	uint64_t due = 2 * getpagesize() * 9 / 10 / 56;

	start(self, 2);
	for (int i = 0; i < 100; i++) {
		work_for(MS / 2);
		collect(self);
	}
	for (int i = 0; i < 20; i++) {
		if (variant->freq)
			work_for(due * 1000 * MS / variant->freq);
		else
			branches(gettid(), due * PERIOD);
		collect(self);
	}
	EXPECT_GT(self->totals.samples, 15 * due);
	EXPECT_EQ(self->totals.lost, 0);
}

struct worker {
	int cpu;
	bool stop;
};

static void *work_until_stopped(void *arg)
{
	struct worker *worker = arg;

	MUST(move_to_cpu(worker->cpu));
	while (!__atomic_load_n(&worker->stop, __ATOMIC_RELAXED))
		branches(gettid(), 10000);
	return NULL;
}

/*
 * perf record sorts by time, and takes it that no sample is on its way while it
 * reads. Disabling the event shows how many were.
 */
static uint64_t waiting_for_busy_reader(struct __test_metadata *_metadata,
					FIXTURE_DATA(contract) * self, bool sleeps)
{
	struct worker worker = { .cpu = other_cpu() };
	uint64_t waiting = 0;
	pthread_t thread;

	self->event = event_map(MUST(sys_perf_event_open(&self->attr, -1, worker.cpu)),
				RING_PAGES);
	MUST(-pthread_create(&thread, NULL, work_until_stopped, &worker));
	for (int i = 0; i < 10; i++) {
		struct pollfd pollfd = { .fd = self->event.fd, .events = POLLIN };
		uint64_t seen = 0;
		struct sample s;

		event_enable(&self->event);
		if (sleeps)
			MUST(poll(&pollfd, 1, 11));
		work_for(sleeps ? MS : 11 * MS);
		while (event_next(&self->event, self->attr.sample_type, &s))
			seen = s.header.type == PERF_RECORD_SAMPLE ? s.time : seen;
		EXPECT_GT(seen, 0);

		event_disable(&self->event);
		waiting += collect(self);
	}
	__atomic_store_n(&worker.stop, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	return waiting;
}

/* Some samples are taken between the last look and the disabling. */
#define EXPECT_FEW(waiting)	EXPECT_LE(waiting, on_model() ? 20 * slowdown() : 100)

TEST_F(contract, nothing_waits_after_poll)
{
	if (other_cpu() < 0)
		SKIP(return, "needs two CPUs");

	EXPECT_FEW(waiting_for_busy_reader(_metadata, self, true));
}

TEST_F(contract, nothing_waits_before_poll)
{
	if (other_cpu() < 0)
		SKIP(return, "needs two CPUs");

	EXPECT_FEW(waiting_for_busy_reader(_metadata, self, false));
}

/* kernel.perf_event_max_sample_rate is a limit on samples, not on interrupts. */
TEST_F(contract, max_rate)
{
	uint64_t rate = 2000, ns;

	start(self, RING_PAGES);
	work_for(WARM_UP);
	set_rate_limit(rate, 0);
	event_count(&self->event);
	collect(self);

	ns = clock_ns(CLOCK_MONOTONIC);
	work_for(ticks(25));
	event_disable(&self->event);
	ns = clock_ns(CLOCK_MONOTONIC) - ns;
	EXPECT_LE(collect(self), rate * (ns + ticks(2)) / (1000 * MS));
	EXPECT_GT(self->totals.lost, 0);
}

/* With 100 ns allowed for each, samples are too slow, also where the tick outputs them. */
TEST_F(contract, max_percent)
{
	start(self, RING_PAGES);
	work_for(WARM_UP);
	set_rate_limit(HIGH_RATE, 1);
	work_for(ticks(10));
	EXPECT_LT(read_number(MAX_RATE), HIGH_RATE / 4);
}

FIXTURE(periods) {
	struct rate_limit saved;
	struct totals totals;
};

FIXTURE_SETUP(periods)
{
	const char *missing = pebs_setup_unthrottled(&self->saved);

	if (missing)
		SKIP(return, "%s", missing);
}

FIXTURE_TEARDOWN_PARENT(periods)
{
	restore_rate_limit(&self->saved);
}

/* A quiet phase must not make a slow event drop the period that it has begun. */
TEST_F(periods, bursts)
{
	struct perf_event_attr attr = freq_attr(99);
	struct event event = event_open(&attr, true);
	uint64_t count;

	event_enable(&event);
	for (int i = 0; i < 25; i++) {
		branches(0, 7 * MS / 2 + rand() % (5 * MS / 2));
		sparse_branches(0, 14 * MS / 200);
	}
	event_disable(&event);

	count = event_count(&event);
	event_collect(&event, &attr, &self->totals);
	EXPECT_GE(self->totals.periods + self->totals.max_period, count * 95 / 100);
}

/* The tick leaves a group's siblings alone, so a rare one keeps its armed counter. */
TEST_F(periods, rare_sibling)
{
	struct perf_event_attr leader = freq_attr(4000), rare = freq_attr(4000);
	struct event event, sibling;
	uint64_t rounds = 200, cell;

	leader.config = PERF_COUNT_HW_INSTRUCTIONS;
	leader.precise_ip = 0;
	rare.type = PERF_TYPE_RAW;
	rare.config = 0x82d0;	/* stores */
	rare.disabled = 0;
	event = event_open(&leader, false);
	sibling = event_map(open_watched(&rare, event.fd), 16);

	event_enable(&event);
#ifdef __x86_64__
	asm volatile("1:	mov $1250000, %%ecx\n"
		     "2:	dec %%ecx\n"
		     "	jnz 2b\n"
		     "	mov %[rounds], %[cell]\n"
		     "	dec %[rounds]\n"
		     "	jnz 1b"
		     : [rounds] "+r" (rounds), [cell] "=m" (cell) : : "rcx", "cc");
#endif
	event_disable(&event);

	event_collect(&sibling, &rare, &self->totals);
	EXPECT_GE(self->totals.samples, 2);
}

/* A tool that does not weigh samples by their periods counts on CPU time. */
TEST_F(periods, follow_cpu_time)
{
	struct perf_event_attr attr = freq_attr(4000);
	uint64_t samples[2] = {};
	struct event event;
	struct sample s;

	attr.config = PERF_COUNT_HW_CPU_CYCLES;
	sample_owner(&attr);
	event = event_open(&attr, true);
	event_enable(&event);
	branches(0, 30 * MS);
	for (int i = 0; i < 120; i++) {
		branches(1, MS / 4);
		usleep(1500);
	}
	event_disable(&event);

	while (event_next(&event, attr.sample_type, &s)) {
		if (s.header.type == PERF_RECORD_SAMPLE && s.ip >= (uintptr_t)branches &&
		    s.ip < (uintptr_t)branches_end && s.reg < 2)
			samples[s.reg]++;
	}
	TH_LOG("%d at a stretch, %d in pieces", (int)samples[0], (int)samples[1]);
	EXPECT_GT(samples[0], 0);
	EXPECT_LT(samples[1], 2 * samples[0]);
	EXPECT_GT(2 * samples[1], samples[0]);
}

/* With a period of 3, a counter is often armed when batching begins or ends. */
TEST_F(periods, no_counter_is_rewritten)
{
	struct perf_event_attr attr = period_attr(3);
	struct event event;
	uint64_t disarmed;

	if (!on_model())
		SKIP(return, "needs the ground truth of an emulated PMU");

	attr.wakeup_events = 64;
	event = event_open(&attr, true);
	disarmed = model_disarmed();
	event_enable(&event);
	for (int i = 0; i < 50; i++) {
		sparse_branches(0, 400 + i % 7);
		for (int sleeps = 0; sleeps < 12; sleeps++)
			usleep(20);
	}
	EXPECT_EQ(model_disarmed(), disarmed);
	event_disable(&event);

	event_collect(&event, &attr, &self->totals);
	EXPECT_GT(self->totals.samples, 1000);
}

TEST_HARNESS_MAIN
