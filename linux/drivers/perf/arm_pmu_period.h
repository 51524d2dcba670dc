/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The arithmetic of a counter of any width. @mask has a one for each bit.
 *
 * A counter's position is its value, extended to 64 bits. It is programmed to a
 * negative position, and passes zero when it wraps and raises its flag.
 */
#ifndef __ARM_PMU_PERIOD_H__
#define __ARM_PMU_PERIOD_H__

#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/types.h>

/*
 * KVM asks for what is left of a guest's counter, which can be 2^63 or more, or
 * zero for the whole range. Return a period that is positive as an s64.
 */
static inline s64 armpmu_period(u64 period, u64 mask)
{
	return min_t(u64, period ? period - 1 : mask, S64_MAX - 1) + 1;
}

/*
 * How far before its wrap to start a counter that has @left events to go. Half
 * of the range is kept for the interrupt's latency.
 */
static inline s64 armpmu_lead(s64 left, u64 mask)
{
	return clamp_t(s64, left, 1, mask >> 1);
}

/*
 * The events since position @prev, for a counter that now reads @raw.
 *
 * @flagged says that it has wrapped since it was programmed, not that the wrap
 * is still to be counted: a read may have come first. The flag adds something
 * only where the counter seems not to have reached its wrap.
 */
static inline u64 armpmu_delta(s64 prev, u64 raw, u64 mask, bool flagged)
{
	u64 delta = (raw - prev) & mask;

	if (flagged && prev < 0 && delta < -(u64)prev)
		delta += mask + 1;

	return delta;
}

/*
 * The period is over, and *@left is zero or less. Move on to the one that is
 * under way, and return the number of whole periods in between.
 */
static inline u64 armpmu_skip_periods(s64 *left, u64 period)
{
	u64 into, skipped = div64_u64_rem(-(u64)*left, period, &into);

	*left = period - into;
	return skipped;
}

#endif /* __ARM_PMU_PERIOD_H__ */
