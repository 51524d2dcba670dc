// SPDX-License-Identifier: GPL-2.0-only
/*
 * bench [samples|RATE...]: the measurements behind `make bench`, as "name value"
 * lines. They need the PMU model with pmu-meter=on, and all but those of a
 * sample's cost need HZ=250. docs/figures.md gives the method.
 */
#include "costs.h"

#include <linux/futex.h>

#define RUN		(400 * MS)
#define TICK		(4 * MS)
/* The kernel's own periodic work can fall into any one run. */
#define TRIES		2
#define ROUND_TRIPS	20000
#define THREADS		400

static void report(const char *what, const char *which, double value)
{
	printf("%s.%s %f\n", what, which, value);
}

/* The kernel's instructions in each nanosecond of a spin without any event. */
static double background;

static void measure_background(void)
{
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		uint64_t cost = model_read().kernel_insns;

		work_for(RUN);
		cost = model_read().kernel_insns - cost;
		if (cost < least)
			least = cost;
	}
	background = (double)least / RUN;
}

/* The least of many, as some ticks have more to do. */
static void tick_cost(const char *name)
{
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < 50; i++) {
		uint64_t cost = model_read().kernel_insns;

		work_for(TICK);
		cost = model_read().kernel_insns - cost;
		if (cost < least)
			least = cost;
	}
	report(name, "insns", least);
}

/* RDPMC reads a counter's MSR too. */
static uint64_t msr_reads(void)
{
	uint64_t rdmsrs, rdpmcs;

	model_pair(MODEL_READS, 0, &rdmsrs, &rdpmcs);
	return rdmsrs + rdpmcs;
}

struct cost {
	double pmis, insns, msr_writes, msr_accesses, rate;
};

static struct cost try_sampling(struct perf_event_attr attr, uint64_t ns)
{
	struct event event = event_open(&attr, false);
	struct model_truth before, after;
	uint64_t reads;
	double samples;

	/* RCU has yet to free the ring of the event before. */
	usleep(200000);
	before = model_read();
	reads = msr_reads();
	event_enable(&event);
	work_for(ns);
	event_disable(&event);
	after = model_read();
	reads = msr_reads() - reads;

	samples = samples_in(&event, &attr);
	event_close(&event);
	return (struct cost) {
		.pmis		= (after.pmis - before.pmis) / samples,
		.insns		= (after.kernel_insns - before.kernel_insns - background * ns) /
				  samples,
		.msr_writes	= (after.msr_writes - before.msr_writes) / samples,
		.msr_accesses	= (after.msr_writes - before.msr_writes + reads) / samples,
		.rate		= samples * 1000 * MS / ns,
	};
}

static void sample_cost(const char *name, struct perf_event_attr attr, uint64_t ns)
{
	/* With four samples a tick, the tries differ by a tenth or more. */
	int tries = attr.freq && attr.sample_freq == 1000 ? 4 * TRIES : TRIES;
	struct cost least;

	for (int i = 0; i < tries; i++) {
		struct cost cost = try_sampling(attr, ns);

		if (!i || cost.insns < least.insns)
			least = cost;
	}
	report(name, "pmis", least.pmis);
	report(name, "insns", least.insns);
	report(name, "msr_writes", least.msr_writes);
	report(name, "msr_accesses", least.msr_accesses);
	report(name, "rate", least.rate);
}

/* With an empty @attr, there is no event. */
static void ping_pong(const char *name, struct perf_event_attr attr, bool cpu_wide)
{
	uint64_t least = UINT64_MAX;
	struct model_truth before, after;
	int there[2], back[2];
	struct event event;
	char byte = 0;
	pid_t child;

	MUST(pipe(there));
	MUST(pipe(back));
	if (attr.size) {
		event = event_open(&attr, cpu_wide);
		event_enable(&event);
	}
	child = MUST(fork());
	if (!child) {
		close(there[1]);
		while (MUST(read(there[0], &byte, 1)))
			MUST(write(back[1], &byte, 1));
		_exit(0);
	}

	/* Start from a batching event, so that backing off is paid for. */
	work_for(50 * MS);
	/* The fair scheduler's choices move the cost by 5%. This one has none to make. */
	MUST(make_realtime(child));
	MUST(make_realtime(0));
	before = model_read();
	for (int i = 0; i < ROUND_TRIPS; i++) {
		MUST(write(there[1], &byte, 1));
		MUST(read(back[0], &byte, 1));
	}
	after = model_read();

	for (int i = 0; i < 1000; i++) {
		uint64_t cost = model_read().kernel_insns;

		MUST(write(there[1], &byte, 1));
		MUST(read(back[0], &byte, 1));
		cost = model_read().kernel_insns - cost;
		if (cost < least)
			least = cost;
	}
	MUST(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){}));
	report(name, "least", least / 2.0);
	close(there[1]);
	MUST(wait(NULL));

	report(name, "insns", (after.kernel_insns - before.kernel_insns) / (2.0 * ROUND_TRIPS));
	report(name, "msr_writes", (after.msr_writes - before.msr_writes) / (2.0 * ROUND_TRIPS));
	if (attr.size)
		event_close(&event);
}

static int short_thread(void *unused)
{
	branches(0, 50000);
	return 0;
}

/* Each thread lives for about one sample of each of four events. */
static void thread_cost(const char *name, bool cpu_wide)
{
	static char stack[1 << 16] __attribute__((aligned(16)));
	struct perf_event_attr attr = fixed_attr(10000);
	struct event events[4];
	uint64_t before;
	int running;

	attr.inherit = !cpu_wide;
	attr.wakeup_events = 100;
	for (int i = 0; i < ARRAY_SIZE(events); i++) {
		attr.task = !i;
		attr.sample_period += 101;
		events[i] = event_open(&attr, cpu_wide);
		event_enable(&events[i]);
	}

	MUST(make_realtime(0));
	before = model_read().kernel_insns;
	for (int i = 0; i < THREADS; i++) {
		running = 1;
		MUST(clone(short_thread, stack + sizeof(stack), CLONE_VM | CLONE_FS | CLONE_FILES |
			   CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID,
			   NULL, NULL, NULL, &running));
		while (__atomic_load_n(&running, __ATOMIC_RELAXED))
			syscall(SYS_futex, &running, FUTEX_WAIT, 1, NULL);
	}
	report(name, "insns", (double)(model_read().kernel_insns - before) / THREADS);
	MUST(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){}));

	for (int i = 0; i < ARRAY_SIZE(events); i++)
		event_close(&events[i]);
}

static void run_until(void (*loop)(long, uint64_t), uint64_t rounds, uint64_t end)
{
	while (clock_ns(CLOCK_MONOTONIC) < end)
		loop(0, rounds);
}

/*
 * Switch to @loop, which has a branch every @insns instructions. Returns the
 * milliseconds until a sample's period is within a quarter of the right one.
 */
static double settling(struct event *event, struct perf_event_attr *attr,
		       void (*loop)(long, uint64_t), uint64_t insns)
{
	uint64_t right = 1000 * MS / insns / attr->sample_freq;
	uint64_t start = 0, settled = 0;
	struct sample s;

	/* The last sample before the step stands for its time. */
	event_count(event);
	while (event_next(event, attr->sample_type, &s)) {
		if (s.header.type == PERF_RECORD_SAMPLE)
			start = s.time;
	}
	run_until(loop, 200000 / insns, clock_ns(CLOCK_MONOTONIC) + 300 * MS);
	while (!settled && event_next(event, attr->sample_type, &s)) {
		if (s.header.type == PERF_RECORD_SAMPLE && distance(s.period, right) <= right / 4)
			settled = s.time;
	}
	MUST(settled ? 0 : -1);
	return (double)(settled - start) / MS;
}

static void steps(void)
{
	struct perf_event_attr attr = freq_attr(4000);
	struct event event = event_open(&attr, false);

	event_enable(&event);
	work_for(100 * MS);
	report("step", "down_ms", settling(&event, &attr, sparse_branches, 200));
	report("step", "up_ms", settling(&event, &attr, branches, 2));
	event_close(&event);
}

/* Work for half of each tick, and sleep while the tick itself happens. */
static void sleep_across_ticks(void (*loop)(long, uint64_t), uint64_t rounds, uint64_t ns)
{
	uint64_t tick = clock_ns(CLOCK_MONOTONIC) / TICK * TICK + TICK;

	for (uint64_t end = tick + ns; tick < end; tick += TICK) {
		struct timespec wake = {
			.tv_sec = (tick + TICK / 4) / (1000 * MS),
			.tv_nsec = (tick + TICK / 4) % (1000 * MS),
		};

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
		run_until(loop, rounds, tick + TICK * 3 / 4);
	}
}

/* It batches at first. Then it misses every tick, and its rate goes up. */
static void sleeper(const char *name, bool cpu_wide)
{
	struct perf_event_attr attr = freq_attr(4000);
	struct event event = event_open(&attr, cpu_wide);

	event_enable(&event);
	run_until(sparse_branches, 1000, clock_ns(CLOCK_MONOTONIC) + 200 * MS);
	sleep_across_ticks(branches, 10000, 40 * MS);
	samples_in(&event, &attr);
	sleep_across_ticks(branches, 10000, RUN);
	report(name, "rate", samples_in(&event, &attr) * 1000.0 * MS / RUN);
	event_close(&event);
}

/* Putting a group of four on the PMU and taking it off: the least of many tries. */
static void group_cost(const char *name, int precise)
{
	static const uint64_t configs[] = { 0x00c4, 0x00c5, 0x81d0, 0x01c2 };
	struct perf_event_attr attr = period_attr(precise ? INT32_MAX : 0);
	uint64_t before, after, user, least = UINT64_MAX;
	int fds[ARRAY_SIZE(configs)];

	attr.type = PERF_TYPE_RAW;
	attr.precise_ip = precise;
	for (int i = 0; i < ARRAY_SIZE(fds); i++) {
		attr.config = configs[i];
		attr.disabled = !i;
		fds[i] = open_watched(&attr, i ? fds[0] : -1);
	}

	for (int i = 0; i < 100; i++) {
		model_pair(MODEL_INSNS, 0, &before, &user);
		MUST(ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0));
		MUST(ioctl(fds[0], PERF_EVENT_IOC_DISABLE, 0));
		model_pair(MODEL_INSNS, 0, &after, &user);
		if (after - before < least)
			least = after - before;
	}
	report(name, "insns", least);

	for (int i = 0; i < ARRAY_SIZE(fds); i++)
		close(fds[i]);
}

static void sample_costs(void)
{
	struct perf_event_attr wakeup = fixed_attr(20000), chain = cycles_attr(4000);

	chain.sample_type |= PERF_SAMPLE_CALLCHAIN;
	wakeup.wakeup_events = 64;

	measure_background();
	sample_cost("99hz", cycles_attr(99), 2 * RUN);
	sample_cost("1khz", cycles_attr(1000), RUN);
	sample_cost("4khz", cycles_attr(4000), RUN);
	sample_cost("20khz", cycles_attr(20000), RUN);
	sample_cost("fixed", fixed_attr(20000), RUN);
	sample_cost("wakeup", wakeup, RUN);
	sample_cost("chain", chain, RUN / 4);
}

static void targets(void)
{
	struct perf_event_attr inherit = cycles_attr(4000), wakeup = fixed_attr(4000);
	struct perf_event_attr large = fixed_attr(100000), count = { .size = sizeof(count) };

	inherit.inherit = 1;
	large.inherit = 1;
	wakeup.wakeup_events = 64;

	/* First, as the hooks for a task's events stay on for a while after the last. */
	tick_cost("tick_none");
	ping_pong("switch_none", (struct perf_event_attr){}, false);
	ping_pong("switch_count", count, false);
	sample_costs();
	ping_pong("switch_task", cycles_attr(4000), false);
	ping_pong("switch_inherit", inherit, false);
	/* Stock needs no such hook for the next two, so wait until they are off. */
	sleep(2);
	ping_pong("switch_cpu", cycles_attr(4000), true);
	ping_pong("switch_wakeup", wakeup, true);
	ping_pong("switch_fixed", fixed_attr(4000), true);
	steps();
	sleeper("sleeper_task", false);
	sleeper("sleeper_cpu", true);
	group_cost("group_count", 0);
	group_cost("group_precise", 2);
	ping_pong("switch_large", large, false);
	thread_cost("thread_cpu", true);
	thread_cost("thread_inherit", false);
}

/* Each argument is a rate. The limit is what full buffers cost. */
static void sweep(char **rates)
{
	measure_background();
	sample_cost("limit", fixed_attr(20000), RUN);
	for (; *rates; rates++)
		sample_cost(*rates, cycles_attr(atol(*rates)), RUN);
}

int main(int argc, char **argv)
{
	struct rate_limit saved;

	costs_setup(&saved);
	if (argc == 1)
		targets();
	else if (!strcmp(argv[1], "samples"))
		sample_costs();
	else
		sweep(argv + 1);
	restore_rate_limit(&saved);
	return 0;
}
