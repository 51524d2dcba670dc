// SPDX-License-Identifier: GPL-2.0
/*
 * KUnit test for finding the ends and the owners of PEBS records.
 */

#include <kunit/test.h>

#include "pebs_demux.h"

#define COUNTERS	4
#define ALL		GENMASK_ULL(COUNTERS - 1, 0)
#define FIXED		GENMASK_ULL(34, 32)

/* Four counters, each off or counting user code, kernel code, both or neither. */
static void try_all_cases(struct kunit *test, bool exact,
			  void (*check)(struct kunit *test, const struct pebs_snapshot *snap,
					u64 status, enum pebs_origin origin))
{
	for (u64 bits = 0; bits < BIT_ULL(3 * COUNTERS); bits++) {
		const struct pebs_snapshot snap = {
			.present			= ALL | FIXED,
			.enabled			= bits & ALL,
			.exact				= exact,
			.counting[PEBS_FROM_USER]	= bits >> COUNTERS & ALL,
			.counting[PEBS_FROM_KERNEL]	= bits >> 2 * COUNTERS,
		};

		if ((snap.counting[0] | snap.counting[1]) & ~snap.enabled)
			continue;

		for (u64 status = 0; status <= ALL; status++) {
			check(test, &snap, status, PEBS_FROM_USER);
			check(test, &snap, status, PEBS_FROM_KERNEL);
			check(test, &snap, status, PEBS_FROM_EITHER);
		}
	}
}

#define ASSERT_CASE(condition)						\
	KUNIT_ASSERT_TRUE_MSG(test, condition,				\
		"enabled %llx user %llx kernel %llx status %llx origin %d", \
		snap->enabled, snap->counting[PEBS_FROM_USER],		\
		snap->counting[PEBS_FROM_KERNEL], status, origin)

/*
 * The counters that can have had a part in such a record. It takes a counter
 * that counts there, and one whose bit is set unless the status says nothing.
 */
static u64 explanations(const struct pebs_snapshot *snap, u64 status, enum pebs_origin origin)
{
	u64 found = 0;

	for (int idx = 0; idx < COUNTERS; idx++) {
		u64 bit = BIT_ULL(idx);

		if (!(snap->enabled & bit))
			continue;
		if (origin != PEBS_FROM_EITHER && !(snap->counting[origin] & bit))
			continue;
		if ((status & snap->enabled) && !(status & bit))
			continue;
		found |= bit;
	}

	return found;
}

static void check_explained(struct kunit *test, const struct pebs_snapshot *snap,
			    u64 status, enum pebs_origin origin)
{
	u64 want = explanations(snap, status, origin), got;
	enum pebs_verdict verdict = pebs_classify(snap, status, origin, &got);

	if (!want)
		return;

	ASSERT_CASE(got == want);
	ASSERT_CASE(verdict == (hweight64(want) == 1 ? PEBS_OWNED : PEBS_AMBIGUOUS));
}

/* A record is kept if and only if one counter alone explains it. */
static void test_elimination(struct kunit *test)
{
	try_all_cases(test, false, check_explained);
}

static void check_unexplained(struct kunit *test, const struct pebs_snapshot *snap,
			      u64 status, enum pebs_origin origin)
{
	u64 suspects = (status & snap->enabled) | explanations(snap, 0, origin), got;
	enum pebs_verdict verdict = pebs_classify(snap, status, origin, &got);

	if (explanations(snap, status, origin))
		return;

	ASSERT_CASE(!(got & ~snap->enabled));
	ASSERT_CASE(!(suspects & ~got));
	ASSERT_CASE(got || !snap->enabled);
	ASSERT_CASE(verdict == (hweight64(got) > 1 ? PEBS_AMBIGUOUS : PEBS_OWNED));
}

/* A record that contradicts itself is not dropped, and no suspect is left out. */
static void test_contradiction(struct kunit *test)
{
	try_all_cases(test, false, check_unexplained);
}

static void check_exact(struct kunit *test, const struct pebs_snapshot *snap,
			u64 status, enum pebs_origin origin)
{
	u64 got;

	ASSERT_CASE(pebs_classify(snap, status, origin, &got) == PEBS_OWNED);
	ASSERT_CASE(got == (status & snap->enabled));
}

static void test_exact(struct kunit *test)
{
	try_all_cases(test, true, check_exact);
}

static void check_other_bits(struct kunit *test, const struct pebs_snapshot *snap,
			     u64 status, enum pebs_origin origin)
{
	u64 harmless = FIXED | GLOBAL_STATUS_BUFFER_OVF | GLOBAL_STATUS_COND_CHG;
	u64 want, got;

	ASSERT_CASE(pebs_classify(snap, status, origin, &want) ==
		    pebs_classify(snap, status | harmless, origin, &got));
	ASSERT_CASE(got == want);
	ASSERT_CASE(pebs_classify(snap, status | BIT_ULL(COUNTERS), origin, &got) == PEBS_CORRUPT);
	ASSERT_CASE(pebs_classify(snap, status | BIT_ULL(35), origin, &got) == PEBS_CORRUPT);
	ASSERT_CASE(!got);
}

/* Flags and plain counters change nothing; a counter that cannot be is fatal. */
static void test_other_bits(struct kunit *test)
{
	try_all_cases(test, false, check_other_bits);
	try_all_cases(test, true, check_other_bits);
}

static void test_adaptive_size(struct kunit *test)
{
	struct pebs_basic basic = { .format_size = 64 };

	KUNIT_EXPECT_EQ(test, pebs_adaptive_size(&basic, 64), 64);
	KUNIT_EXPECT_EQ(test, pebs_adaptive_size(&basic, 63), 0);
	basic.format_size = 32;
	KUNIT_EXPECT_EQ(test, pebs_adaptive_size(&basic, 64), 32);
	basic.format_size = 24;
	KUNIT_EXPECT_EQ(test, pebs_adaptive_size(&basic, 64), 0);
	basic.format_size = 0;
	KUNIT_EXPECT_EQ(test, pebs_adaptive_size(&basic, 64), 0);

	/* With no room for a header, it must not be read. */
	KUNIT_EXPECT_EQ(test, pebs_adaptive_size(NULL, 31), 0);
}

static void test_arch_size(struct kunit *test)
{
	/* The basic group, a null fragment, the registers, and another record. */
	struct arch_pebs_header buffer[24] = {
		[0]  = { .size = 64, .basic = 1, .cont = 1 },
		[4]  = { .size = 32 },
		[6]  = { .size = 176, .gpr = 1 },
		[17] = { .size = 64, .basic = 1 },
	};

	KUNIT_EXPECT_EQ(test, arch_pebs_size(buffer, sizeof(buffer)), 272);
	KUNIT_EXPECT_EQ(test, arch_pebs_size(buffer, 272), 272);
	KUNIT_EXPECT_EQ(test, arch_pebs_size(&buffer[4], 32), 32);
	KUNIT_EXPECT_EQ(test, arch_pebs_size(&buffer[17], 112), 64);
	for (int room = 0; room < 272; room++)
		KUNIT_EXPECT_EQ(test, arch_pebs_size(buffer, room), 0);
	KUNIT_EXPECT_EQ(test, arch_pebs_size(NULL, 15), 0);

	buffer[17].size = 48;
	KUNIT_EXPECT_EQ(test, arch_pebs_size(&buffer[17], 112), 0);
	buffer[4].size = 0;
	KUNIT_EXPECT_EQ(test, arch_pebs_size(buffer, sizeof(buffer)), 0);
	KUNIT_EXPECT_EQ(test, arch_pebs_size(&buffer[4], 32), 0);
}

static struct kunit_case pebs_demux_cases[] = {
	KUNIT_CASE(test_elimination),
	KUNIT_CASE(test_contradiction),
	KUNIT_CASE(test_exact),
	KUNIT_CASE(test_other_bits),
	KUNIT_CASE(test_adaptive_size),
	KUNIT_CASE(test_arch_size),
	{}
};

static struct kunit_suite pebs_demux_suite = {
	.name		= "pebs_demux",
	.test_cases	= pebs_demux_cases,
};

kunit_test_suite(pebs_demux_suite);
