// SPDX-License-Identifier: GPL-2.0
/*
 * KUnit test for the number of PEBS records that may wait.
 */

#include <kunit/test.h>
#include <linux/sizes.h>

#include "pebs_threshold.h"

/* What perf record asks for by default. */
static const struct perf_reader usual = {
	.capacity	= SZ_512K,
	.watermark	= SZ_256K,
	.sample_size	= 40,
};

/* Write samples one by one, until one wakes the reader or no more would fit. */
static unsigned int unbatched(struct perf_reader r)
{
	unsigned int samples = 0;

	do {
		samples++;
		r.written += r.sample_size;
		r.events++;
	} while (r.written <= r.watermark &&
		 (!r.wakeup_events || r.events < r.wakeup_events) &&
		 (samples + 1) * r.sample_size < r.capacity);

	return samples;
}

static void test_watermark(struct kunit *test)
{
	struct perf_reader r = { .capacity = 256 };

	for (r.sample_size = 8; r.sample_size <= 264; r.sample_size += 32) {
		for (r.watermark = 1; r.watermark <= r.capacity; r.watermark++) {
			for (r.written = 0; r.written < 300; r.written += 7) {
				KUNIT_ASSERT_EQ(test, pebs_threshold(UINT_MAX, &r, 1),
						unbatched(r));
			}
		}
	}
}

/* Another event in the ring can have taken the count beyond this one's. */
static void test_wakeup_events(struct kunit *test)
{
	struct perf_reader r = { .capacity = 1024, .watermark = 512, .sample_size = 24 };

	for (r.wakeup_events = 1; r.wakeup_events < 40; r.wakeup_events++) {
		for (r.events = 0; r.events < 50; r.events++)
			KUNIT_ASSERT_EQ(test, pebs_threshold(UINT_MAX, &r, 1), unbatched(r));
	}

	r.wakeup_events = UINT_MAX;
	KUNIT_EXPECT_EQ(test, pebs_threshold(UINT_MAX, &r, 1), 22);
}

static void test_limit(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, pebs_threshold(UINT_MAX, &usual, 1), 6554);
	KUNIT_EXPECT_EQ(test, pebs_threshold(6555, &usual, 1), 6554);
	KUNIT_EXPECT_EQ(test, pebs_threshold(32, &usual, 1), 32);
	KUNIT_EXPECT_EQ(test, pebs_threshold(1, &usual, 1), 1);
}

/* No wakeup is passed, even if each record is a sample of each event. */
static void test_shared_ring(struct kunit *test)
{
	struct perf_reader r = usual;

	for (r.wakeup_events = 1; r.wakeup_events < 100; r.wakeup_events++) {
		for (unsigned int sharers = 2; sharers <= 8; sharers++) {
			unsigned int records = pebs_threshold(UINT_MAX, &r, sharers);

			KUNIT_ASSERT_GE(test, records, 1);
			KUNIT_ASSERT_LT(test, (records - 1) * sharers, r.wakeup_events);
			KUNIT_ASSERT_GT(test, (records + 1) * sharers, r.wakeup_events);
		}
	}
}

static struct kunit_case pebs_threshold_test_cases[] = {
	KUNIT_CASE(test_watermark),
	KUNIT_CASE(test_wakeup_events),
	KUNIT_CASE(test_limit),
	KUNIT_CASE(test_shared_ring),
	{}
};

static struct kunit_suite pebs_threshold_test_suite = {
	.name		= "pebs_threshold",
	.test_cases	= pebs_threshold_test_cases,
};

kunit_test_suite(pebs_threshold_test_suite);
