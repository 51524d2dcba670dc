// SPDX-License-Identifier: GPL-2.0
/*
 * Compare perf_assign_events() with an exhaustive bipartite matching. It must
 * accept every set of a CPU's constraints that fits on the counters, and no
 * other set.
 */
#include <kunit/test.h>
#include <linux/perf_event.h>
#include <linux/prandom.h>

#include "perf_event.h"
#include "amd/constraints.h"
#include "intel/constraints.h"

#define MAX_KINDS	24
#define MAX_EVENTS	16
#define SHUFFLES	2

#define FIXED0		BIT_ULL(INTEL_PMC_IDX_FIXED)
/*
 * Test only fixed counters 0 and 1. The others behave like fixed counter 1, and
 * would only multiply the number of sets.
 */
#define FIXED_TESTED	(FIXED0 | FIXED0 << 1)

struct core {
	const char *name;
	int general;
	struct event_constraint *counting, *pebs;
	u64 pdist;
};

#define INTEL(name, general, counting, pebs, pdist) {				\
	name, general, intel_##counting##_event_constraints,			\
	intel_##pebs##_pebs_event_constraints, pdist				\
}

static const struct core cores[] = {
	{ "AMD family 15h", 6 },
	INTEL("Core 2", 2, core2, core2, 0),
	INTEL("Nehalem", 4, nehalem, nehalem, 0),
	INTEL("Westmere", 4, westmere, westmere, 0),
	INTEL("Sandy Bridge", 4, snb, snb, 0),
	INTEL("Ivy Bridge", 4, ivb, ivb, 0),
	INTEL("Haswell", 4, hsw, hsw, 0),
	INTEL("Haswell, HT off", 8, hsw, hsw, 0),
	INTEL("Broadwell", 4, bdw, bdw, 0),
	INTEL("Skylake", 4, skl, skl, 0),
	INTEL("Ice Lake", 8, icl, icl, 0),
	INTEL("Golden Cove", 8, glc, glc, 0x1 | FIXED0),
	INTEL("Lion Cove", 10, lnc, lnc, 0x3),
	INTEL("Panther Cove", 8, pnc, pnc, 0x3),
	INTEL("Goldmont", 4, slm, glm, 0),
	INTEL("Gracemont", 6, grt, grt, 0x1 | FIXED0),
	INTEL("Crestmont", 8, grt, cmt, 0x3 | FIXED0),
	INTEL("Skymont", 8, skt, cmt, 0x3 | FIXED0),
	INTEL("Arctic Wolf", 8, arw, dkt, 0x3 | FIXED0),
};

KUNIT_ARRAY_PARAM_DESC(core, cores, name);

struct search {
	int general, nr_kinds;
	struct event_constraint kinds[MAX_KINDS];
	struct event_constraint *set[MAX_EVENTS];
	struct rnd_state random;
	unsigned int fitting, wrong;
};

static void add_kind(struct kunit *test, struct search *s, u64 mask, int overlap)
{
	mask &= (BIT_ULL(s->general) - 1) | FIXED_TESTED;
	for (int i = 0; i < s->nr_kinds; i++) {
		if (s->kinds[i].idxmsk64 == mask && s->kinds[i].overlap == overlap)
			return;
	}

	KUNIT_ASSERT_LT(test, s->nr_kinds, MAX_KINDS);
	if (mask) {
		s->kinds[s->nr_kinds++] = (struct event_constraint)
			__EVENT_CONSTRAINT(0, mask, 0, hweight64(mask), overlap, 0);
	}
}

static void add_table(struct kunit *test, struct search *s, struct event_constraint *table,
		      u64 pdist)
{
	struct event_constraint *c;

	for_each_event_constraint(c, table) {
		u64 mask = c->idxmsk64;

		/* As intel_pmu_check_event_constraints() does at boot. */
		if (c->cmask == FIXED_EVENT_FLAGS && !use_fixed_pseudo_encoding(c->code))
			mask |= BIT_ULL(s->general) - 1;

		add_kind(test, s, mask, c->overlap);
		add_kind(test, s, mask & pdist, 0);
	}
}

/*
 * Find a counter for event @n along an augmenting path, moving other events if
 * necessary. @owner maps each counter to its event, or to -1.
 */
static bool augment(struct search *s, int n, s8 *owner, u64 *seen)
{
	u64 rest;

	while ((rest = s->set[n]->idxmsk64 & ~*seen)) {
		int counter = __ffs64(rest);

		*seen |= BIT_ULL(counter);
		if (owner[counter] < 0 || augment(s, owner[counter], owner, seen)) {
			owner[counter] = n;
			return true;
		}
	}

	return false;
}

static bool accepted(struct search *s, struct event_constraint **set, int n)
{
	int assign[MAX_EVENTS], wmin = X86_PMC_IDX_MAX, wmax = 0;
	u64 used = 0;

	for (int i = 0; i < n; i++) {
		wmin = min(wmin, set[i]->weight);
		wmax = max(wmax, set[i]->weight);
	}
	if (perf_assign_events(set, n, wmin, wmax, s->general, assign))
		return false;

	for (int i = 0; i < n; i++)
		used |= BIT_ULL(assign[i]) & set[i]->idxmsk64;
	s->wrong += hweight64(used) != n;

	return true;
}

/*
 * The result depends on the order of events of equal weight, so try the set
 * forwards, backwards and in random orders.
 */
static void check_set(struct kunit *test, struct search *s, int n, bool fits)
{
	struct event_constraint *set[MAX_EVENTS];

	memcpy(set, s->set, sizeof(set));
	for (int order = 0; order < 2 + SHUFFLES; order++) {
		if (accepted(s, set, n) != fits) {
			for (int i = 0; i < n && !s->wrong; i++)
				kunit_info(test, "first wrong set: %#llx\n", set[i]->idxmsk64);
			s->wrong++;
			break;
		}

		for (int i = 0; i < (order ? n : n / 2); i++) {
			int other = order ? prandom_u32_state(&s->random) % n : n - 1 - i;

			swap(set[i], set[other]);
		}
	}
	s->fitting += fits;
}

/*
 * Check every set that extends the first @n events of s->set. Those are known
 * to fit, with the assignment in @owners.
 */
static void extend(struct kunit *test, struct search *s, int n, int first, const s8 *owners)
{
	for (int kind = first; kind < s->nr_kinds; kind++) {
		s8 owner[INTEL_PMC_IDX_FIXED + 2];
		u64 seen = 0;
		bool fits;

		s->set[n] = &s->kinds[kind];
		memcpy(owner, owners, sizeof(owner));
		fits = augment(s, n, owner, &seen);

		check_set(test, s, n + 1, fits);
		if (fits)
			extend(test, s, n + 1, kind, owner);
	}
}

static void test_all_sets(struct kunit *test)
{
	struct event_constraint *amd[] = {
		&amd_f15_PMC0, &amd_f15_PMC20, &amd_f15_PMC3,
		&amd_f15_PMC30, &amd_f15_PMC50, &amd_f15_PMC53,
	};
	struct search *s = kunit_kzalloc(test, sizeof(*s), GFP_KERNEL);
	const struct core *core = test->param_value;
	s8 owner[INTEL_PMC_IDX_FIXED + 2];

	KUNIT_ASSERT_NOT_NULL(test, s);
	s->general = core->general;
	prandom_seed_state(&s->random, 1);

	if (core->counting) {
		add_kind(test, s, BIT_ULL(s->general) - 1, 0);
		add_table(test, s, core->counting, core->pdist);
		add_table(test, s, core->pebs, core->pdist);
	} else {
		for (int i = 0; i < ARRAY_SIZE(amd); i++)
			add_kind(test, s, amd[i]->idxmsk64, amd[i]->overlap);
	}

	memset(owner, -1, sizeof(owner));
	extend(test, s, 0, 0, owner);

	kunit_info(test, "%s: %u sets fit\n", core->name, s->fitting);
	KUNIT_EXPECT_GT(test, s->fitting, s->nr_kinds);
	KUNIT_EXPECT_EQ(test, s->wrong, 0);
}

static struct kunit_case perf_assign_cases[] = {
	KUNIT_CASE_PARAM(test_all_sets, core_gen_params),
	{}
};

static struct kunit_suite perf_assign_suite = {
	.name = "perf_assign",
	.test_cases = perf_assign_cases,
	.attr.speed = KUNIT_SPEED_SLOW,
};

kunit_test_suite(perf_assign_suite);
