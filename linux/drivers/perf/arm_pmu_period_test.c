// SPDX-License-Identifier: GPL-2.0-only
/*
 * KUnit test for the period and delta arithmetic of ARM PMUs.
 */

#include <kunit/test.h>
#include <linux/bits.h>
#include <linux/prandom.h>

#include "arm_pmu_period.h"

static const int widths[] = { 16, 32, 47, 63, 64 };

static void width_desc(const int *width, char *desc)
{
	snprintf(desc, KUNIT_PARAM_DESC_SIZE, "%d bits", *width);
}

KUNIT_ARRAY_PARAM(width, widths, width_desc);

/*
 * A simulated counter. @mask, @raw and @flag are the hardware state, and
 * @events is the true number of events. @position and @count are what the
 * driver would keep in hw.prev_count and event->count.
 */
struct counter {
	u64	mask;
	u64	raw;
	bool	flag;
	u64	events;
	s64	position;
	u64	count;
};

static u64 mask_of(struct kunit *test)
{
	return GENMASK_ULL(*(const int *)test->param_value - 1, 0);
}

/* Program the counter, and return the number of events until it wraps. */
static u64 program(struct counter *c, s64 left)
{
	s64 lead = armpmu_lead(left, c->mask);

	c->position = -lead;
	c->raw = -lead & c->mask;
	c->flag = false;
	return lead;
}

static void run(struct counter *c, u64 events)
{
	c->flag |= events > c->mask - c->raw;
	c->raw = (c->raw + events) & c->mask;
	c->events += events;
}

static void update(struct counter *c, bool reads_flag)
{
	u64 delta = armpmu_delta(c->position, c->raw, c->mask, reads_flag && c->flag);

	c->position += delta;
	c->count += delta;
}

static void test_period(struct kunit *test)
{
	u64 mask = mask_of(test);

	KUNIT_EXPECT_EQ(test, armpmu_period(1, mask), 1);
	KUNIT_EXPECT_EQ(test, armpmu_period(S64_MAX, mask), S64_MAX);
	KUNIT_EXPECT_EQ(test, armpmu_period(1ULL << 63, mask), S64_MAX);
	KUNIT_EXPECT_EQ(test, armpmu_period(U64_MAX, mask), S64_MAX);
	KUNIT_EXPECT_EQ(test, armpmu_period(0, mask), mask < S64_MAX ? mask + 1 : S64_MAX);
}

static void test_lead(struct kunit *test)
{
	u64 mask = mask_of(test);
	s64 half = mask >> 1;

	KUNIT_EXPECT_EQ(test, armpmu_lead(S64_MIN, mask), 1);
	KUNIT_EXPECT_EQ(test, armpmu_lead(0, mask), 1);
	KUNIT_EXPECT_EQ(test, armpmu_lead(1, mask), 1);
	KUNIT_EXPECT_EQ(test, armpmu_lead(half - 1, mask), half - 1);
	KUNIT_EXPECT_EQ(test, armpmu_lead(half, mask), half);
	KUNIT_EXPECT_EQ(test, armpmu_lead(S64_MAX, mask), half);
}

/* The interrupt is late by anything under the range. */
static void test_late(struct kunit *test)
{
	u64 mask = mask_of(test), half = mask >> 1;
	const u64 lates[] = { 0, 1, half, half + 1, half + 2, half + half / 2, mask };
	const s64 lefts[] = { 1, 2, 1000, half - 1, S64_MAX };

	for (int i = 0; i < ARRAY_SIZE(lefts); i++) {
		for (int j = 0; j < ARRAY_SIZE(lates); j++) {
			struct counter c = { .mask = mask };

			run(&c, program(&c, lefts[i]));
			run(&c, lates[j]);
			/* A read finds the flag set, and then the handler does. */
			update(&c, true);
			update(&c, true);
			KUNIT_EXPECT_EQ_MSG(test, c.count, c.events, "left %lld, late by %llu",
					    lefts[i], lates[j]);
		}
	}
}

/*
 * The overflow flag cannot tell one wrap from two, so an interrupt that is
 * later than the whole range loses exactly the second wrap.
 */
static void test_later_than_the_range(struct kunit *test)
{
	struct counter c = { .mask = mask_of(test) };

	run(&c, program(&c, S64_MAX));
	run(&c, c.mask);
	run(&c, 5);
	update(&c, true);
	KUNIT_EXPECT_EQ(test, c.events - c.count, c.mask + 1);
}

static void test_read_before_handler(struct kunit *test)
{
	u64 mask = mask_of(test), half = mask >> 1;
	const u64 steps[] = { 0, 1, half / 2, half };

	for (int i = 0; i < ARRAY_SIZE(steps); i++) {
		for (int j = 0; j < ARRAY_SIZE(steps); j++) {
			struct counter c = { .mask = mask };

			run(&c, program(&c, S64_MAX));
			run(&c, steps[i]);
			update(&c, false);
			run(&c, steps[j]);
			update(&c, true);
			KUNIT_EXPECT_EQ_MSG(test, c.count, c.events, "read at %llu, then %llu more",
					    steps[i], steps[j]);
		}
	}
}

/* Any mix of polls and interrupts, with at most half the range between two. */
static void test_random(struct kunit *test)
{
	struct counter c = { .mask = mask_of(test) };
	struct rnd_state rnd;

	prandom_seed_state(&rnd, 1);
	program(&c, S64_MAX);

	for (int i = 0; i < 1000; i++) {
		u64 dice[2];

		prandom_bytes_state(&rnd, dice, sizeof(dice));
		run(&c, dice[0] & (c.mask >> 1));
		/*
		 * The position is an s64, so reprogram the counter before it
		 * overflows. On real hardware, 2^63 events take years.
		 */
		if (c.flag && (!(dice[1] & 7) || c.position > S64_MAX / 4)) {
			update(&c, true);
			program(&c, dice[1] & c.mask);
		} else {
			update(&c, false);
		}
		KUNIT_ASSERT_EQ_MSG(test, c.count, c.events, "step %d", i);
	}
}

/* A period beyond half the range is made of several interrupts, each late. */
static void test_long_period(struct kunit *test)
{
	struct counter c = { .mask = mask_of(test) };
	s64 period = min_t(u64, c.mask, S64_MAX / 3) * 3;
	int interrupts = 0;

	while (c.count < period && interrupts++ < 10) {
		run(&c, program(&c, period - c.count) + 7);
		update(&c, true);
	}
	KUNIT_EXPECT_EQ(test, c.count, c.events);
	KUNIT_EXPECT_LE(test, c.count - period, 7);
}

static struct kunit_case arm_pmu_period_test_cases[] = {
	KUNIT_CASE_PARAM(test_period, width_gen_params),
	KUNIT_CASE_PARAM(test_lead, width_gen_params),
	KUNIT_CASE_PARAM(test_late, width_gen_params),
	KUNIT_CASE_PARAM(test_later_than_the_range, width_gen_params),
	KUNIT_CASE_PARAM(test_read_before_handler, width_gen_params),
	KUNIT_CASE_PARAM(test_random, width_gen_params),
	KUNIT_CASE_PARAM(test_long_period, width_gen_params),
	{}
};

static struct kunit_suite arm_pmu_period_test_suite = {
	.name = "arm_pmu_period",
	.test_cases = arm_pmu_period_test_cases,
};

kunit_test_suite(arm_pmu_period_test_suite);
