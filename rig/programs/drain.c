// SPDX-License-Identifier: GPL-2.0-only
/*
 * The cost of a PEBS drain, as "name value" lines. It needs the PMU model with
 * pmu-meter=on. docs/figures.md gives the method.
 */
#include "sample_rate.h"

#define MAX_EVENTS	8
#define PERIOD		800
#define TRIES		9

struct crowd {
	int nr;
	struct event events[MAX_EVENTS];
};

static uint64_t kernel_insns(void)
{
	uint64_t kernel, user;

	model_pair(MODEL_INSNS, 0, &kernel, &user);
	return kernel;
}

static uint64_t pmis(void)
{
	uint64_t raised, msr_writes;

	model_pair(MODEL_INTERRUPTS, 0, &raised, &msr_writes);
	return raised;
}

/* Events with one period, started far enough apart that they never collide. */
static struct crowd gather(int nr, struct perf_event_attr attr)
{
	struct crowd crowd = { nr };

	if (pebs_status_is_exact())
		attr.sample_type |= PERF_SAMPLE_TIME;
	for (int i = 0; i < nr; i++)
		crowd.events[i] = event_open(&attr, false);
	for (int i = 0; i < nr; i++) {
		event_enable(&crowd.events[i]);
		branches(0, attr.sample_period / nr - 8);
	}
	return crowd;
}

static void disperse(struct crowd *crowd)
{
	for (int i = 0; i < crowd->nr; i++)
		event_close(&crowd->events[i]);
}

static void empty_rings(struct crowd *crowd)
{
	for (int i = 0; i < crowd->nr; i++)
		crowd->events[i].page->data_tail = crowd->events[i].page->data_head;
}

static bool rings_are_empty(struct crowd *crowd)
{
	for (int i = 0; i < crowd->nr; i++) {
		if (crowd->events[i].page->data_tail != crowd->events[i].page->data_head)
			return false;
	}
	return true;
}

static uint64_t read_cost(struct crowd *crowd)
{
	uint64_t before = kernel_insns();

	event_count(&crowd->events[0]);
	return kernel_insns() - before;
}

/* The most records that the buffer takes without an interrupt, less a margin. */
static uint64_t capacity(struct crowd *crowd)
{
	uint64_t first, before;

	read_cost(crowd);
	first = model_records();
	for (before = pmis(); pmis() == before; )
		branches(0, 10);
	return model_records() - first - 3;
}

/* A read() that drains, less one that does not. The least has no tick in it. */
static double drain_cost(struct crowd *crowd, uint64_t records)
{
	uint64_t full = UINT64_MAX, empty = UINT64_MAX;

	for (int tries = 0, rounds = 0; tries < TRIES; rounds++) {
		uint64_t first, second, start;

		MUST(rounds < 100 * TRIES ? 0 : -1);
		read_cost(crowd);
		empty_rings(crowd);
		start = model_records();
		while (model_records() < start + records)
			branches(0, 10);
		if (!rings_are_empty(crowd))
			continue;
		first = read_cost(crowd);
		second = read_cost(crowd);
		if (model_records() != start + records)
			continue;
		tries++;
		full = first < full ? first : full;
		empty = second < empty ? second : empty;
	}
	return (double)(full - empty) / records;
}

static void batches(const char *name, int nr)
{
	struct crowd crowd = gather(nr, period_attr(PERIOD));
	double ten = drain_cost(&crowd, 10);

	if (nr == 1)
		printf("%s.1 %f\n", name, drain_cost(&crowd, 1));
	printf("%s.10 %f\n", name, ten);
	/* This leaves out what a drain does once. */
	printf("%s.next %f\n", name, 2 * drain_cost(&crowd, 20) - ten);
	printf("%s.full %f\n", name, drain_cost(&crowd, capacity(&crowd)));
	disperse(&crowd);
}

/* From format 4 on, its records have a group beside the basic one. */
static void with_address(void)
{
	struct perf_event_attr attr = period_attr(PERIOD);
	struct crowd crowd;

	attr.sample_type |= PERF_SAMPLE_ADDR;
	crowd = gather(1, attr);
	printf("address.1 %f\n", drain_cost(&crowd, 1));
	disperse(&crowd);
}

static void interrupts(const char *name, int nr)
{
	struct perf_event_attr attr = period_attr(50 * PERIOD);
	uint64_t least = UINT64_MAX;
	struct crowd crowd;

	never_batch(&attr);
	crowd = gather(nr, attr);
	for (int i = 0; i < TRIES; i++) {
		uint64_t start = model_records(), cost = kernel_insns();

		while (model_records() < start + 4)
			branches(0, 100);
		cost = kernel_insns() - cost;
		least = cost < least ? cost : least;
	}
	printf("pmi.%s %f\n", name, least / 4.0);
	disperse(&crowd);
}

/*
 * Two precise events that are often armed, beside a plain one that interrupts
 * 50,000 times a second. Count the records with one bit, the wrong one.
 */
static void misleading(void)
{
	struct perf_event_attr attr[] = { period_attr(33), period_attr(37), period_attr(20011) };
	uint64_t first = model_records(), wrong = 0, end;
	struct crowd crowd = { ARRAY_SIZE(attr) };

	attr[1].config = PERF_COUNT_HW_CACHE_MISSES;
	attr[2].config = PERF_COUNT_HW_INSTRUCTIONS;
	attr[2].precise_ip = 0;
	for (int i = 0; i < crowd.nr; i++) {
		crowd.events[i] = event_open(&attr[i], false);
		event_enable(&crowd.events[i]);
	}
	sparse_branches(0, 600000);
	disperse(&crowd);

	end = model_records();
	for (uint64_t n = first; n < end; n++) {
		struct model_record r = model_record(n);

		wrong += __builtin_popcount(r.status & 3) == 1 && !(r.status & r.cause);
	}
	printf("%s %f\n", __func__, 100000.0 * wrong / (end - first));
}

int main(void)
{
	struct rate_limit saved;
	const char *missing = pebs_setup_rate(&saved);

	if (missing || !model_read().user_insns) {
		fprintf(stderr, "drain: %s\n", missing ?: "needs the PMU model with pmu-meter=on");
		return 1;
	}

	/* A context switch would drain the buffer. */
	MUST(make_realtime(0));
	batches("one", 1);
	batches("four", 4);
	batches("all", cpuid_leaf(0xa, 0).eax >> 8 & 0xff);
	with_address();
	interrupts("one", 1);
	interrupts("four", 4);
	misleading();
	restore_rate_limit(&saved);
	return 0;
}
