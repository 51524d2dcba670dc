/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The stress test on the Intel model. The checked events of a kind must add up
 * to what the model has counted for their selector, on all CPUs.
 */
#include "sample_rate.h"

/* Branches under two names, instructions, loads and stores, at three sets of levels */
static const uint64_t checked_configs[KINDS / 3] = { 0x00c4, 0x04c4, 0x00c0, 0x81d0, 0x82d0 };
/* These include the watchdog's event, load latency, and one with the HT erratum. */
static const uint64_t other_configs[] = { 0x003c, 0x0300, 0x01cd, 0x01d1, 0x00c5, 0x412e };
/* Equal ones collide. */
static const uint64_t periods[] = { 3001, 3001, 6003, 20011 };

static uint64_t first_record[CPU_SETSIZE], first_wiped;

static uint64_t pick_period(const struct slot *s)
{
	return PICK(periods) * slow * (!s->checked && one_in(2) ? 10 : 1);
}

/* With PERF_SAMPLE_READ, a precise event makes its group count by snapshots. */
static bool has_snapshots(void)
{
	return (cpuid_leaf(0xa, 0).eax & 0xff) >= 6;
}

/*
 * A precise member of such a group also counts the events that its reloads wipe.
 * Keep those members to these kinds, so that all others can be checked exactly.
 */
static bool may_count_wiped(int kind)
{
	return has_snapshots() && checked_configs[kind / 3] == 0x04c4;
}

static void choose_event(struct slot *s)
{
	int levels;

	s->apart = has_snapshots() && one_in(2);
	s->kind = rand() % KINDS;
	levels = 1 + s->kind % 3;
	s->attr.type = PERF_TYPE_RAW;
	s->attr.config = s->checked ? checked_configs[s->kind / 3] : PICK(other_configs);
	s->attr.exclude_user = !(levels & 1);
	s->attr.exclude_kernel = !(levels & 2);
	if (one_in(6))
		return;

	s->attr.precise_ip = one_in(5) ? 0 : 1 + one_in(2);
	if (s->apart && s->checked && !may_count_wiped(s->kind))
		s->attr.precise_ip = 0;
	/* Where records can be in doubt, the tolerance needs a known longest period. */
	s->attr.freq = one_in(3) && (!s->checked || pebs_status_is_exact());
	s->attr.sample_period = s->attr.freq ? pick_frequency() : pick_period(s);
}

static void compute(int amount)
{
	branches(0, amount);
}

static void spot_check(void)
{
}

static void account(const struct slot *s)
{
	add(&tally->counts[s->kind], s->count);
	add(&tally->checks, !!s->count);
}

static uint32_t selector(int kind)
{
	return checked_configs[kind / 3] | (1 + kind % 3) << 16;
}

static uint64_t true_count(int kind)
{
	uint64_t total = 0, slot, count;

	for (int cpu = 0; cpu < cpus; cpu++) {
		MUST(move_to_cpu(cpu));
		model_pair(MODEL_SELECTOR, selector(kind), &slot, &count);
		if (!slot)
			fail("the model has no slot left for %#x", selector(kind));
		total += count;
	}
	return total;
}

static uint64_t wiped_events(void)
{
	uint64_t total = 0;

	for (int cpu = 0; cpu < cpus; cpu++) {
		struct model_truth truth;

		MUST(move_to_cpu(cpu));
		truth = model_read();
		for (int i = 0; i < MODEL_COUNTERS; i++)
			total += truth.counter[i].wiped;
	}
	return total;
}

static void begin_round(void)
{
	cpu_set_t all;

	first_wiped = wiped_events();
	for (int kind = 0; kind < KINDS; kind++)
		tally->counts[kind] = true_count(kind);

	CPU_ZERO(&all);
	for (int cpu = 0; cpu < cpus; cpu++) {
		MUST(move_to_cpu(cpu));
		first_record[cpu] = model_records();
		CPU_SET(cpu, &all);
	}
	MUST(sched_setaffinity(0, sizeof(all), &all));
}

/* A record that has left the model's log counts as one in doubt. */
static uint64_t records_in_doubt(void)
{
	uint64_t doubts = 0, end, kept;

	for (int cpu = 0; cpu < cpus && !pebs_status_is_exact(); cpu++) {
		MUST(move_to_cpu(cpu));
		model_pair(MODEL_RECORDS, 0, &end, &kept);
		for (uint64_t n = first_record[cpu]; n < end; n++) {
			struct model_record r = model_record(n);

			doubts += end - n > kept || model_record_in_doubt(&r);
		}
	}
	return doubts;
}

static void end_round(void)
{
	__u64 tolerance = records_in_doubt() * periods[ARRAY_SIZE(periods) - 1] * slow;
	uint64_t wiped = wiped_events() - first_wiped;

	for (int kind = 0; kind < KINDS; kind++) {
		uint64_t truth = true_count(kind);

		if (may_count_wiped(kind) && tally->counts[kind] - truth <= wiped)
			continue;
		if (distance(tally->counts[kind], truth) > tolerance)
			fail("the counts of %#x are off by %lld, of at most %llu",
			     selector(kind), tally->counts[kind] - truth, tolerance);
	}
}
