/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The stress test on QEMU's ARM PMU. A checked event counts cycles, which are
 * nanoseconds, and may not lose or gain a wrap. It misses the time in which the
 * PMU is stopped, so the exact check is of instructions in a loop.
 */
#include "../arm/qemu.h"

/* Outside the loop: the end of one system call and the start of the next */
#define OVERHEAD	200

static int whole_round;
static bool sampling;

static uint64_t pick_period(const struct slot *s)
{
	return (one_in(2) ? 50021 : 1000003) * slow;
}

static bool has_snapshots(void)
{
	return false;
}

static void choose_event(struct slot *s)
{
	static const uint64_t configs[] = { CPU_CYCLES, CPU_CYCLES, INST_RETIRED, 0x03 };

	/* A throttled event would stop its group. */
	s->apart = s->checked;
	if (s->checked)
		return;

	if (!one_in(4)) {
		s->attr.type = PERF_TYPE_RAW;
		s->attr.config = PICK(configs);
	}
	s->attr.exclude_kernel = one_in(3);
	if (one_in(4) || !sampling)
		return;

	s->attr.freq = one_in(3);
	s->attr.sample_period = s->attr.freq ? pick_frequency() : pick_period(s);
}

static void compute(int amount)
{
	spin(amount);
}

/* With several CPUs, QEMU does not count each one's own instructions. */
static void spot_check(void)
{
	struct perf_event_attr attr = user_instructions_attr();
	unsigned long loops = 1 + rand() % 20000;
	__u64 insns = 1000 * loops;
	struct reading reading;
	int fd;

	if (cpus > 1)
		return;

	attr.pinned = 1;
	fd = start(open_on_task(attr));
	thousands(loops);
	/* It cannot be read if it has lost its counter to another pinned event. */
	if (MUST(read(fd, &reading, sizeof(reading)))) {
		if (reading.count - insns > OVERHEAD)
			fail("%llu instructions of %llu", (__u64)reading.count, insns);
		add(&tally->checks, 1);
	}
	close(fd);
}

/*
 * Several ARMv7 CPUs follow the host's clock. QEMU's overflow timer then runs in
 * a thread of its own, and can clear the counters, which reads as up to a wrap too
 * many. There, gains are checked only in every other round, which does not sample.
 */
static bool timer_races(void)
{
	return cpus > 1 && sizeof(long) == 4;
}

static bool may_gain(void)
{
	return timer_races() && (sampling || !irq_is("wired"));
}

static void account(const struct slot *s)
{
	/* A cgroup's time can include some from before the event was opened. */
	if (s->flags & PERF_FLAG_PID_CGROUP)
		return;
	if (distance(s->count, s->running) >= WRAP / 2 && (s->count < s->running || !may_gain()))
		fail("%llu cycles in %llu ns", s->count, s->running);
	add(&tally->checks, !!s->count);
}

static void begin_round(void)
{
	sampling = !timer_races() || !sampling;
	whole_round = start(MUST(open_event(cycles_attr(), -1, 0, -1)));
}

/* Whatever the round has done to the PMU, a wrap must still be seen. */
static void end_round(void)
{
	struct reading reading;

	sleep_ns(WRAP + 200 * MS);
	reading = stop(whole_round);
	account(&(struct slot){ .count = reading.count, .running = reading.running });
	close(whole_round);
}
