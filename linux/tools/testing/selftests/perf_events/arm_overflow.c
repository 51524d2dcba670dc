// SPDX-License-Identifier: GPL-2.0
/*
 * An ARM PMU loses no counts, and no samples in silence, whether its interrupt
 * is wired, absent or dead.
 */
#define _GNU_SOURCE

#include <sys/wait.h>

#include "kselftest_harness.h"
#include "arm_helpers.h"

#define TIMEOUT		600
/* Longer than the kernel keeps interrupts disabled, and in step with nothing. */
#define PERIOD		50021
#define NO_SAMPLING	"the PMU declares no interrupt"

static bool can_sample(void)
{
	return !close(open_event(period_attr(PERIOD), 0, -1, -1));
}

FIXTURE(arm_overflow) {
};

FIXTURE_SETUP(arm_overflow)
{
#if !defined(__arm__) && !defined(__aarch64__)
	SKIP(return, "not ARM");
#endif
	stay_on(sched_getcpu());
	if (close(open_event(user_instructions_attr(), -1, sched_getcpu(), -1)))
		SKIP(return, "needs root, and a PMU that can count user space alone");
}

FIXTURE_TEARDOWN(arm_overflow)
{
}

static uint64_t pmu_interrupts(void)
{
	FILE *file = fopen("/proc/interrupts", "r");
	uint64_t sum = 0;
	char line[8192];

	while (file && fgets(line, sizeof(line), file)) {
		char *end = strstr(line, "arm-pmu") ? strchr(line, ':') + 1 : NULL;

		for (char *at = NULL; at != end;) {
			at = end;
			sum += strtoull(at, &end, 10);
		}
	}
	if (file)
		fclose(file);
	return sum;
}

static bool interrupt_arrives(void)
{
	uint64_t before = pmu_interrupts();
	int fd = start(open_on_task(period_attr(PERIOD)));

	spin(100 * PERIOD);
	close(fd);
	return pmu_interrupts() > before;
}

/* Switch to another task and back. */
static void switch_tasks(int times)
{
	int there[2], back[2];
	char byte = 0;

	MUST(pipe(there));
	MUST(pipe(back));
	if (!MUST(fork())) {
		while (times--) {
			MUST(read(there[0], &byte, 1));
			MUST(write(back[1], &byte, 1));
		}
		_exit(0);
	}
	while (times--) {
		spin(rand() % 4000);
		MUST(write(there[1], &byte, 1));
		MUST(read(back[0], &byte, 1));
	}
	MUST(wait(NULL));
}

/* A lost wrap is a tenth of the count. Other tasks add to a CPU's. */
static void count_ten_wraps(struct __test_metadata *_metadata, int fd)
{
	uint64_t truth;

	start(fd);
	truth = spin(10 * WRAP + WRAP / 2);
	EXPECT_LE(distance(stop(fd).count, truth), truth / 100);
}

TEST_F_TIMEOUT(arm_overflow, task_count, TIMEOUT)
{
	count_ten_wraps(_metadata, open_on_task(user_instructions_attr()));
}

TEST_F_TIMEOUT(arm_overflow, cpu_count, TIMEOUT)
{
	count_ten_wraps(_metadata, open_on_cpu(user_instructions_attr()));
}

/* The samples stand for all the cycles, and come at the frequency. */
TEST_F(arm_overflow, samples_or_error)
{
	int fd = open_event(freq_attr(10000), 0, -1, -1);
	struct perf_event_mmap_page *ring;
	struct reading reading;
	struct totals totals;

	if (fd < 0) {
		EXPECT_EQ(errno, EOPNOTSUPP);
		return;
	}
	ring = map_ring(fd);
	start(fd);
	spin(2000000000);
	reading = stop(fd);
	totals = finish_ring(ring);

	TH_LOG("%llu samples in %llu us", (unsigned long long)totals.samples,
	       (unsigned long long)reading.running / 1000);
	EXPECT_LE(distance(totals.samples, reading.running / 100000), totals.samples / 100);
	EXPECT_LE(distance(totals.periods, reading.count), reading.count / 100);
}

/* With a dead interrupt, one timer serves both. */
TEST_F(arm_overflow, two_frequencies)
{
	struct perf_event_attr attrs[] = { freq_attr(4000), freq_attr(200) };
	struct perf_event_mmap_page *rings[2];
	uint64_t began[2];
	int fds[2];

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	/* This one takes a general counter, so that the two need not take turns. */
	attrs[1].type = PERF_TYPE_RAW;
	attrs[1].config = CPU_CYCLES;
	for (int i = 0; i < 2; i++)
		fds[i] = start(open_on_task(attrs[i]));
	spin(200000000);

	for (int i = 0; i < 2; i++) {
		rings[i] = map_ring(fds[i]);
		began[i] = read_event(fds[i]).running;
	}
	spin(500000000);
	for (int i = 0; i < 2; i++) {
		uint64_t ns = stop(fds[i]).running - began[i];
		uint64_t wanted = ns * attrs[i].sample_freq / 1000000000;

		EXPECT_GT(wanted, 0);
		EXPECT_LE(distance(finish_ring(rings[i]).samples, wanted), wanted / 10);
	}
}

/* Sample a run of @instructions with bare headers, and return the count. */
static uint64_t sample_bare(struct perf_event_attr attr, uint64_t instructions,
			    struct totals *totals)
{
	struct perf_event_mmap_page *ring;
	uint64_t count;
	int fd;

	attr.sample_type = 0;
	fd = open_on_task(attr);
	ring = map_ring(fd);
	start(fd);
	spin(instructions);
	count = stop(fd).count;
	*totals = finish_ring(ring);
	return count;
}

/*
 * Without PERF_SAMPLE_PERIOD, each sample stands for one period, and all other
 * periods must be reported as lost.
 */
TEST_F(arm_overflow, periods_accounted_for)
{
	struct perf_event_attr attr = period_attr(PERIOD);
	struct totals totals;
	uint64_t periods;

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	attr.exclude_kernel = 1;
	periods = sample_bare(attr, 2000ULL * PERIOD, &totals) / PERIOD;
	EXPECT_GT(totals.samples, 0);
	EXPECT_LE(distance(totals.samples + totals.lost, periods), periods / 100);
}

/*
 * A frequency event starts with a period of 1. The periods that a sample then
 * skips must not be reported as lost.
 */
TEST_F(arm_overflow, frequency_loses_no_periods)
{
	struct totals totals;

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	sample_bare(freq_attr(1000), 100000000, &totals);
	EXPECT_GT(totals.samples, 0);
	EXPECT_EQ(totals.lost, 0);
}

TEST_F_TIMEOUT(arm_overflow, long_periods, TIMEOUT)
{
	static const uint64_t periods[] = { WRAP * 3 / 4, WRAP * 5 / 4 };

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	for (int i = 0; i < ARRAY_SIZE(periods); i++) {
		struct perf_event_attr attr = user_instructions_attr();
		struct perf_event_mmap_page *ring;
		uint64_t margin = periods[i] / 200;
		int fd;

		attr.sample_period = periods[i];
		fd = open_on_task(attr);
		ring = map_ring(fd);
		start(fd);
		spin(margin);

		/* Each sample is a bare header. */
		for (int n = 0; n < 2; n++) {
			spin(periods[i] - 2 * margin);
			EXPECT_EQ(ring->data_head, n * sizeof(struct perf_event_header));
			spin(2 * margin);
			EXPECT_EQ(ring->data_head, (n + 1) * sizeof(struct perf_event_header));
		}
		finish_ring(ring);
		close(fd);
	}
}

/* The two differ only by where each counter is in a cycle when it starts. */
TEST_F(arm_overflow, sibling_agrees)
{
	struct perf_event_attr attr = raw_attr(CPU_CYCLES);
	int leader, sibling;
	uint64_t count;

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	attr.disabled = 0;
	leader = open_on_task(period_attr(PERIOD));
	sibling = MUST(open_event(attr, 0, -1, leader));
	start(leader);
	spin(2000ULL * PERIOD);
	count = stop(leader).count;
	EXPECT_GT(count, 100 * PERIOD);
	EXPECT_LE(distance(count, read_event(sibling).count), 100);
}

TEST_F(arm_overflow, pending_at_switch)
{
	struct perf_event_mmap_page *ring;
	uint64_t count;
	int fd;

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	fd = open_on_task(period_attr(PERIOD));
	ring = map_ring(fd);
	start(fd);
	switch_tasks(10000);
	count = stop(fd).count;
	EXPECT_GT(count, 100 * PERIOD);
	EXPECT_LE(distance(finish_ring(ring).periods, count), count / 200);
}

/* Wherever in an enable and a disable the period ends, its sample is taken. */
TEST_F(arm_overflow, pending_at_disable)
{
	uint64_t length = UINT64_MAX;
	int ended = 0;

	if (!can_sample())
		SKIP(return, NO_SAMPLING);
	if (!interrupt_arrives())
		SKIP(return, "the interrupt is dead");

	for (int i = 0; i < 5; i++) {
		int fd = open_on_task(cycles_attr());
		uint64_t count = stop(start(fd)).count;

		length = count < length ? count : length;
		close(fd);
	}

	for (int i = 0; i < 16; i++) {
		uint64_t count, period = length - length * i / 32;
		int fd = open_on_task(period_attr(period));
		struct perf_event_mmap_page *ring = map_ring(fd);

		count = stop(start(fd)).count;
		EXPECT_EQ(finish_ring(ring).samples > 0, count >= period);
		ended += count >= period;
		close(fd);
	}
	EXPECT_GT(ended, 0);
}

/*
 * The sample of a pending overflow can throttle its group or restart its event.
 * Neither may leave a counter running, or stopped for good.
 */
TEST_F(arm_overflow, stopped_by_own_sample)
{
	struct perf_event_attr attrs[] = { period_attr(1009), freq_attr(50000) };

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	for (int i = 0; i < ARRAY_SIZE(attrs); i++) {
		struct perf_event_attr attr = raw_attr(CPU_CYCLES);
		int leader = open_on_task(attrs[i]), sibling;
		uint64_t before, count;

		attr.disabled = 0;
		sibling = MUST(open_event(attr, 0, -1, leader));
		start(leader);
		for (int round = 0; round < 5; round++) {
			switch_tasks(200);
			spin(5000000);
		}
		before = read_event(leader).count;
		switch_tasks(10);
		count = stop(leader).count;
		EXPECT_GT(count, before);
		EXPECT_LE(distance(count, read_event(sibling).count), count / 4);
		close(sibling);
		close(leader);
	}
}

/*
 * A pseudo-NMI can interrupt a read. That corrupts the count only if the
 * previous NMI had the same latency, so spend the periods in between reading
 * another event.
 */
TEST_F_TIMEOUT(arm_overflow, read_at_overflow, TIMEOUT)
{
	uint64_t last = 0;
	int fd, other;

	if (!can_sample())
		SKIP(return, NO_SAMPLING);
	if (system("grep -q gicv3_pseudo_nmi /proc/cmdline"))
		SKIP(return, "needs pseudo-NMIs");

	fd = start(open_on_task(period_attr(12007)));
	other = start(open_on_task(user_instructions_attr()));

	for (int i = 0; i < 10000; i++) {
		uint64_t count;

		/* It takes a second read in the same period to add the wrap. */
		read_event(fd);
		count = read_event(fd).count;
		ASSERT_LT(count - last, WRAP / 2);
		last = count;
		for (int n = 7 + rand() % 8; n; n--)
			read_event(other);

		/*
		 * Add a random delay, or the NMI would always hit the same
		 * point of those reads.
		 */
		for (int n = rand() % 200; n; n--)
			rand();
	}
}

TEST_F(arm_overflow, second_cycles)
{
	struct perf_event_attr pinned = cycles_attr();
	uint64_t count;
	int first, second;

	pinned.pinned = 1;
	first = start(open_on_task(pinned));
	second = start(open_on_task(cycles_attr()));
	spin(100000000);
	count = stop(second).count;
	EXPECT_GT(count, 0);
	EXPECT_LE(distance(count, stop(first).count), count / 100);
}

/* CPU-wide events go first, and must leave a task the counters that it had. */
TEST_F(arm_overflow, cycles_starve_no_group)
{
	struct perf_event_attr attr = raw_attr(INST_RETIRED);
	int leader;

#ifndef __arm__
	SKIP(return, "PMUv3 has always put cycles on any counter");
#endif
	/* Validation counts a disabled leader only with this. */
	attr.enable_on_exec = 1;
	leader = open_on_task(attr);
	attr.disabled = 0;
	while (open_event(attr, 0, -1, leader) >= 0)
		;

	start(open_on_cpu(cycles_attr()));
	start(open_on_cpu(cycles_attr()));
	start(leader);
	spin(100000000);
	EXPECT_GT(stop(leader).count, 0);
}

TEST_F(arm_overflow, two_cycles_in_a_cpu_group)
{
	struct perf_event_attr attr = cycles_attr();
	int leader, sibling;

	attr.disabled = 0;
	leader = open_on_cpu(attr);
	sibling = MUST(open_event(attr, -1, sched_getcpu(), leader));
	spin(1000000);
	EXPECT_GT(read_event(sibling).count, 0);
}

/* A shorter period takes effect at once, not when a timer next expires. */
TEST_F(arm_overflow, shorter_period)
{
	uint64_t period = 1000000;
	struct perf_event_mmap_page *ring;
	int fd;

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	fd = open_on_task(period_attr(100 * WRAP));
	ring = map_ring(fd);
	start(fd);
	for (int i = 0; i < 5; i++) {
		uint64_t forever = 100 * WRAP, head, before;

		MUST(ioctl(fd, PERF_EVENT_IOC_PERIOD, &forever));
		spin(70 * period);
		head = ring->data_head;
		MUST(ioctl(fd, PERF_EVENT_IOC_PERIOD, &period));
		before = read_event(fd).count;
		while (read_event(fd).count - before < 2 * period)
			spin(period / 10);
		EXPECT_GT(ring->data_head, head);
	}
}

/*
 * Children work in user space, and exit. Their periods go to samples there or are
 * reported as lost, and are not charged to the code that removes the event.
 */
TEST_F(arm_overflow, periods_of_exiting_tasks)
{
	struct perf_event_attr attr = period_attr(PERIOD);
	struct perf_event_mmap_page *ring;
	struct totals totals;
	uint64_t periods;
	int fd;

	if (!can_sample())
		SKIP(return, NO_SAMPLING);

	attr.sample_type = 0;
	attr.inherit = 1;
	fd = MUST(open_event(attr, 0, sched_getcpu(), -1));
	ring = map_ring(fd);
	start(fd);
	for (int i = 0; i < 50; i++) {
		if (!MUST(fork()))
			_exit(!spin(200 * PERIOD));
		MUST(wait(NULL));
	}
	periods = stop(fd).count / PERIOD;
	totals = finish_ring(ring);

	/* Each child takes a part of a period with it. */
	EXPECT_LE(distance(totals.samples + totals.lost, periods), 50 + 5);
}

TEST_HARNESS_MAIN
