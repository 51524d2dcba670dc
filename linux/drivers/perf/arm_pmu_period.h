/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Period and delta arithmetic for a counter of any width. @mask has a one for
 * each bit that the counter implements.
 *
 * The "position" of a counter is its value extended to 64 bits, as kept in
 * hw_perf_event::prev_count. A counter is programmed to a negative position,
 * and reaches position zero when it wraps and sets its overflow flag.
 */
#ifndef __ARM_PMU_PERIOD_H__
#define __ARM_PMU_PERIOD_H__

#include <linux/minmax.h>
#include <linux/types.h>

/*
 * KVM uses the distance to the overflow of a guest's counter as the period.
 * That can be 2^63 or more, or zero to mean the whole range. Return a period
 * that is positive as an s64.
 */
static inline s64 armpmu_period(u64 period, u64 mask)
{
	return min_t(u64, period ? period - 1 : mask, S64_MAX - 1) + 1;
}

/*
 * Return how many events before its wrap to start a counter whose period has
 * @left events to go. This is at most half the counter's range, which leaves
 * the other half for interrupt latency.
 */
static inline s64 armpmu_lead(s64 left, u64 mask)
{
	return clamp_t(s64, left, 1, mask >> 1);
}

/*
 * Return the number of events since position @prev, for a counter that now
 * reads @raw.
 *
 * @flagged means that the overflow flag is set, so the counter has wrapped
 * since it was programmed. An earlier read may have accounted for that wrap
 * already. So add the counter's range only if the new position would otherwise
 * still be negative, which means that the counter has gone past its starting
 * value.
 */
static inline u64 armpmu_delta(s64 prev, u64 raw, u64 mask, bool flagged)
{
	u64 delta = (raw - prev) & mask;

	if (flagged && prev < 0 && delta < -(u64)prev)
		delta += mask + 1;

	return delta;
}

#endif /* __ARM_PMU_PERIOD_H__ */
