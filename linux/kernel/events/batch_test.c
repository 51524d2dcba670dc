// SPDX-License-Identifier: GPL-2.0
/*
 * KUnit test for the number of samples that a frequency event may hold back.
 */

#include <kunit/test.h>
#include <linux/sizes.h>

#include "batch.h"

/* About perf record's defaults at HZ=250, on target and alone on its CPU. */
static const struct perf_batch_input quiet = {
	.period		= 240000,
	.target		= 240000,
	.budget		= 32,
	.ring_size	= SZ_512K,
	.watermark	= SZ_256K,
	.sample_size	= 48,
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
	in.target = 0;
	in.last_target = 0;
	KUNIT_EXPECT_EQ(test, perf_batch_limit(&in), 0);
}

static void test_stops_when_far(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, limit_at(true, 360000), 32);
	KUNIT_EXPECT_EQ(test, limit_at(true, 360001), 0);
	KUNIT_EXPECT_EQ(test, limit_at(true, 160000), 32);
	KUNIT_EXPECT_EQ(test, limit_at(true, 159999), 0);
	KUNIT_EXPECT_EQ(test, limit_at(true, 0), 0);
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

/* A batch that lands just before the wakeup fits, wherever that is. */
static void test_ring(struct kunit *test)
{
	struct perf_batch_input in = quiet;

	in.ring_size = SZ_4K;
	for (in.watermark = 0; in.watermark <= SZ_4K; in.watermark++) {
		unsigned long bytes = perf_batch_limit(&in) * in.sample_size;

		KUNIT_ASSERT_LE(test, in.watermark + bytes, in.ring_size);
		KUNIT_ASSERT_LE(test, bytes, in.watermark);
		KUNIT_ASSERT_NE(test, bytes, in.sample_size);
	}

	in.watermark = SZ_2K;
	KUNIT_EXPECT_EQ(test, perf_batch_limit(&in), 21);
}

static struct kunit_case perf_batch_test_cases[] = {
	KUNIT_CASE(test_starts_when_close),
	KUNIT_CASE(test_starts_when_two_ticks_agree),
	KUNIT_CASE(test_stops_when_far),
	KUNIT_CASE(test_switches),
	KUNIT_CASE(test_ring),
	{}
};

static struct kunit_suite perf_batch_test_suite = {
	.name		= "perf_batch",
	.test_cases	= perf_batch_test_cases,
};

kunit_test_suite(perf_batch_test_suite);
