// SPDX-License-Identifier: GPL-2.0-only
/* What the ARM tests take from QEMU's PMU, as far as user space can see it. */
#include "arm_helpers.h"
#include "probe.h"

#define INSNS	100000000
#define PERIOD	1000003

static struct perf_event_attr instructions(void)
{
	struct perf_event_attr attr = cycles_attr();

	attr.config = PERF_COUNT_HW_INSTRUCTIONS;
	return attr;
}

static double counts_per_instruction(void)
{
	int fd = start(open_on_task(instructions()));
	double insns = spin(INSNS);

	return stop(fd).count / insns;
}

/* A timer can take the samples, so count the interrupts themselves. */
static double interrupts_per_period(void)
{
	double before = pmu_irqs();
	int fd = start(open_on_task(period_attr(PERIOD)));

	spin(INSNS);
	return (pmu_irqs() - before) * PERIOD / stop(fd).count;
}

static double idle_share(void)
{
	int fd = start(open_on_cpu(cycles_attr()));
	struct reading busy, all;

	spin(INSNS);
	busy = read_event(fd);
	usleep(100000);
	all = stop(fd);
	return (double)(all.count - busy.count) / (all.running - busy.running) *
	       busy.running / busy.count;
}

static double general_counters(void)
{
	int leader = start(open_on_task(instructions())), counters = 1;
	struct perf_event_attr attr = instructions();

	for (attr.disabled = 0; open_event(attr, 0, -1, leader) >= 0;)
		counters++;
	return counters;
}

static const struct assumption assumptions[] = {
	{ "counts per instruction", counts_per_instruction, 1, 1.01 },
	{ "interrupts per period", interrupts_per_period, 0.95, 1.05 },
	{ "idle cycles per busy cycle", idle_share, 0.99, 1.01 },
	{ "general counters", general_counters, 6, 6 },
};

static struct perf_event_mmap_page *ring;
static int costed;

static void work(void)
{
	spin(2 * INSNS);
}

static uint64_t finish(void)
{
	stop(costed);
	return finish_ring(ring).samples;
}

static void cost(const char *text, struct perf_event_attr attr)
{
	if (!in_child(text))
		return;

	costed = open_on_task(attr);
	ring = map_ring(costed);
	print_cost(text, costed, work, finish);
}

int main(void)
{
	stay_on(sched_getcpu());
	for (int i = 0; i < ARRAY_SIZE(assumptions); i++)
		check(&assumptions[i]);

	cost("cycles at 10 kHz", freq_attr(10000));
	cost("cycles with a fixed period", period_attr(100003));
	return 0;
}
