// SPDX-License-Identifier: GPL-2.0
/*
 * KUnit test for the number of samples that a frequency event may hold back.
 */

#include <kunit/test.h>

#include "batch.h"

/* About perf record's defaults at HZ=250, on target and alone on its CPU. */
static const struct perf_batch_input quiet = {
	.period		= 240000,
	.target		= 240000,
	.budget		= 32,
};

static unsigned int limit_at(bool steady, u64 target)
{
	struct perf_batch_input in = quiet;

	in.steady = steady;
	in.target = target;
	return perf_batch_limit(&in);
}

static void test_starts_when_close(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, limit_at(false, 240000), 32);
	KUNIT_EXPECT_EQ(test, limit_at(false, 270000), 32);
	KUNIT_EXPECT_EQ(test, limit_at(false, 270001), 0);
	KUNIT_EXPECT_EQ(test, limit_at(false, 213334), 32);
	KUNIT_EXPECT_EQ(test, limit_at(false, 213333), 0);
}

static void test_starts_when_two_ticks_agree(struct kunit *test)
{
	struct perf_batch_input in = quiet;

	in.target = 800;
	in.last_target = 900;
	KUNIT_EXPECT_EQ(test, perf_batch_limit(&in), 32);
	in.last_target = 901;
	KUNIT_EXPECT_EQ(test, perf_batch_limit(&in), 0);
}

static void test_stops_when_far(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, limit_at(true, 360000), 32);
	KUNIT_EXPECT_EQ(test, limit_at(true, 360001), 0);
	KUNIT_EXPECT_EQ(test, limit_at(true, 160000), 32);
	KUNIT_EXPECT_EQ(test, limit_at(true, 159999), 0);
	KUNIT_EXPECT_EQ(test, limit_at(true, U64_MAX), 0);
}

static void test_switches(struct kunit *test)
{
	struct perf_batch_input in = quiet;

	in.switches = 8;
	KUNIT_EXPECT_EQ(test, perf_batch_limit(&in), 32);
	in.switches = 9;
	KUNIT_EXPECT_EQ(test, perf_batch_limit(&in), 0);
	/* What a task that has moved to another CPU can see. */
	in.switches = UINT_MAX;
	KUNIT_EXPECT_EQ(test, perf_batch_limit(&in), 0);
}

static void test_rare(struct kunit *test)
{
	for (int steady = 0; steady < 2; steady++) {
		KUNIT_EXPECT_EQ(test, limit_at(steady, 0), 32);
		KUNIT_EXPECT_EQ(test, limit_at(steady, 1), 32);
		KUNIT_EXPECT_EQ(test, limit_at(steady, 2), 0);
	}
}

static struct kunit_case perf_batch_test_cases[] = {
	KUNIT_CASE(test_starts_when_close),
	KUNIT_CASE(test_starts_when_two_ticks_agree),
	KUNIT_CASE(test_stops_when_far),
	KUNIT_CASE(test_switches),
	KUNIT_CASE(test_rare),
	{}
};

static struct kunit_suite perf_batch_test_suite = {
	.name		= "perf_batch",
	.test_cases	= perf_batch_test_cases,
};

kunit_test_suite(perf_batch_test_suite);
