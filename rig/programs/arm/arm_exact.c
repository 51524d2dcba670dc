// SPDX-License-Identifier: GPL-2.0-only
/* An ARM guest's counts against its clock, and with the interrupt held back. */
#include "held_irq.h"

#define TIMEOUT		600
#define TEN_WRAPS	(10 * WRAP + WRAP / 2)
#define LONG		1	/* in config1, on arm64 */
#define USER_READ	2
#define POWER_DOWN	"/sys/devices/system/cpu/cpu0/cpuidle/state1/"

/* This comes first: the kernel must not have seen the interrupt yet. */
TEST(late_is_not_dead)
{
	int fd;

	if (!irq_is("wired"))
		SKIP(return, "needs the interrupt");

	gic_write(CLEAR_ENABLE);
	fd = start(open_on_cpu(cycles_attr()));
	sleep_ns(3 * WRAP);
	EXPECT_EQ(dead_reports(), 1);

	gic_write(SET_ENABLE);
	sleep_ns(WRAP);
	EXPECT_EQ(number_from("dmesg | grep -c 'has arrived on CPU0 after all'"), 1);
	expect_cycles(_metadata, fd);
}

TEST(late_by_over_half)
{
	int fd;

	if (!irq_is("wired"))
		SKIP(return, "needs the interrupt");

	fd = start(open_on_cpu(cycles_attr()));
	gic_write(CLEAR_ENABLE);
	sleep_ns(WRAP / 2 + 2800 * MS);
	gic_write(SET_ENABLE);
	sleep_ns(3 * WRAP);
	expect_cycles(_metadata, fd);
}

TEST(read_before_handler)
{
	int fd;

	if (!irq_is("wired"))
		SKIP(return, "needs the interrupt");

	fd = start(open_on_cpu(cycles_attr()));
	gic_write(CLEAR_ENABLE);
	sleep_ns(WRAP / 2 + 400 * MS);
	read_event(fd);
	sleep_ns(2400 * MS);
	gic_write(SET_ENABLE);
	sleep_ns(3 * WRAP);
	expect_cycles(_metadata, fd);
}

/* Each period is in that of a sample, or else is reported lost. */
TEST(late_by_periods)
{
	if (!irq_is("wired"))
		SKIP(return, "needs the interrupt");

	for (int with_period = 0; with_period < 2; with_period++) {
		struct perf_event_attr attr = period_attr(MS);
		struct perf_event_mmap_page *ring;
		struct totals totals;
		uint64_t periods;
		int fd;

		attr.sample_type *= with_period;
		fd = open_on_task(attr);
		ring = map_ring(fd);
		start(fd);
		for (int i = 0; i < 10; i++) {
			gic_write(CLEAR_ENABLE);
			spin(10 * MS);
			gic_write(SET_ENABLE);
			spin(10 * MS);
		}
		periods = stop(fd).count / MS;
		totals = finish_ring(ring);
		EXPECT_EQ(with_period ? totals.periods / MS : totals.samples + totals.lost,
			  periods);
		close(fd);
	}
}

FIXTURE(wraps) {
};

FIXTURE_SETUP(wraps)
{
}

FIXTURE_TEARDOWN(wraps)
{
	write_file(POWER_DOWN "disable", "1");
}

/* Cycles would lack the part of each context switch that stops the PMU. */
TEST_F_TIMEOUT(wraps, task, TIMEOUT)
{
	int fd = start(open_on_task(user_instructions_attr()));
	uint64_t instructions = spin(TEN_WRAPS);

	EXPECT_PPM(stop(fd).count, instructions);
}

/* QEMU's cycle counter runs on in an idle CPU. */
TEST_F_TIMEOUT(wraps, idle, TIMEOUT)
{
	int fd = start(open_on_cpu(cycles_attr()));

	sleep_ns(TEN_WRAPS);
	expect_cycles(_metadata, fd);
}

/* The rotation stops the PMU, which takes nothing from user space's count. */
TEST_F_TIMEOUT(wraps, multiplexing, TIMEOUT)
{
	struct perf_event_attr pinned = user_instructions_attr();
	uint64_t instructions;
	int fd, others[8];

	for (int i = 0; i < ARRAY_SIZE(others); i++)
		others[i] = start(open_on_cpu(raw_attr(CPU_CYCLES)));
	pinned.pinned = 1;
	fd = start(open_on_cpu(pinned));
	instructions = spin(TEN_WRAPS);
	EXPECT_PPM(stop(fd).count, instructions);

	for (int i = 0; i < ARRAY_SIZE(others); i++) {
		struct reading reading = stop(others[i]);

		EXPECT_LT(reading.running, TEN_WRAPS * 9 / 10);
		EXPECT_LE(distance(reading.count, reading.running), reading.running / 100);
	}
}

TEST_F_TIMEOUT(wraps, power_down, TIMEOUT)
{
	const char *entries = "cat " POWER_DOWN "usage " POWER_DOWN "rejected | sort -nr";
	long before = number_from(entries);
	uint64_t instructions = 0;
	int fd;

	if (has_gicv3())
		SKIP(return, "QEMU would not wake up");

	write_file(POWER_DOWN "disable", "0");
	fd = start(open_on_cpu(user_instructions_attr()));
	for (int i = 0; i < 7; i++) {
		instructions += spin(WRAP * 3 / 2);
		sleep_ns(200 * MS);
	}
	EXPECT_PPM(stop(fd).count, instructions);
	EXPECT_GE(number_from(entries), before + 7);
}

#ifdef __aarch64__
TEST_F_TIMEOUT(wraps, long_event, TIMEOUT)
{
	struct perf_event_attr attr = cycles_attr();
	int fd;

	/* The last test's timer has one more expiry. */
	sleep_ns(60 * MS);
	attr.config1 = LONG;
	fd = start(open_on_cpu(attr));
	EXPECT_EQ(timers(), 0);
	sleep_ns(TEN_WRAPS);
	expect_cycles(_metadata, fd);
}

TEST_F_TIMEOUT(wraps, user_read, TIMEOUT)
{
	struct perf_event_attr attr = cycles_attr();
	struct perf_event_mmap_page *page;
	int fd;

	write_file("/proc/sys/kernel/perf_user_access", "1");
	attr.config1 = USER_READ;
	fd = open_on_task(attr);
	page = map_ring(fd);
	start(fd);

	for (int i = 0; i < 20; i++) {
		uint64_t count;
		uint32_t lock;

		spin(WRAP / 7);
		do {
			lock = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
			asm volatile("mrs %0, pmccntr_el0" : "=r" (count) : : "memory");
			count = page->offset + (int32_t)count;
		} while (lock != __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE));
		ASSERT_LE(distance(count, read_event(fd).running), MS);
	}
}
#endif

TEST(timer_only_with_events)
{
	int fd = start(open_on_cpu(cycles_attr()));

	sleep_ns(200 * MS);
	EXPECT_EQ(timers(), 1);
	stop(fd);
	sleep_ns(60 * MS);
	EXPECT_EQ(timers(), 0);
}

/* It never runs for a whole interval of the timer. */
TEST(brief_task_is_sampled)
{
	struct perf_event_mmap_page *ring;
	struct totals totals;
	uint64_t count;
	int fd;

	if (!irq_is("dead"))
		SKIP(return, "needs samples from the timer");

	fd = open_on_task(freq_attr(10000));
	ring = map_ring(fd);
	start(fd);
	for (int i = 0; i < 1000; i++) {
		spin(10000);
		sleep_ns(MS);
	}
	count = stop(fd).count;
	totals = finish_ring(ring);
	EXPECT_LE(distance(totals.samples, count / 100000), totals.samples / 2);
	EXPECT_LE(distance(totals.periods, count), count / 50);
}

/* Short processes run in user space, and the timer's samples must show that. */
TEST(exits_are_not_sampled)
{
	struct perf_event_attr attr = freq_attr(99);
	struct perf_event_mmap_page *ring;
	uint64_t weight[2] = {};
	int fd;

	if (!irq_is("dead"))
		SKIP(return, "needs samples from the timer");

	attr.inherit = 1;
	fd = MUST(open_event(attr, 0, 0, -1));
	ring = map_ring(fd);
	start(fd);
	for (int i = 0; i < 300; i++) {
		if (!MUST(fork()))
			_exit(!spin(2 * MS + rand() % MS));
		MUST(wait(NULL));
	}
	stop(fd);

	for (uint64_t at = 0; at < ring->data_head;) {
		struct perf_event_header *header = (void *)ring + ring->data_offset + at;

		if (header->type == PERF_RECORD_SAMPLE)
			weight[header->misc == PERF_RECORD_MISC_USER] += *(uint64_t *)(header + 1);
		at += header->size;
	}
	EXPECT_GT(weight[1], 2 * weight[0]);
}

/* A sample is overdue, but an idle CPU has no user code in which to take it. */
TEST(idle_is_not_hurried)
{
	const char *interrupts = "awk '/arch_timer/ { n += $2 } END { print n }' /proc/interrupts";
	struct perf_event_attr attr = freq_attr(10);
	long before;

	if (!irq_is("dead"))
		SKIP(return, "needs samples from the timer");

	attr.exclude_kernel = 1;
	start(open_on_cpu(attr));
	spin(300 * MS);
	before = number_from(interrupts);
	sleep_ns(1000 * MS);
	EXPECT_LT(number_from(interrupts) - before, 1000);
}

/* Where it is wired, the first test has held it back. */
TEST(reported_once)
{
	for (int i = 0; i < 2; i++) {
		int fd = start(open_on_cpu(cycles_attr()));

		sleep_ns(WRAP);
		close(fd);
	}
	EXPECT_EQ(dead_reports(), !irq_is("absent"));
}

TEST_HARNESS_MAIN
