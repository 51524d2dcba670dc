/* SPDX-License-Identifier: GPL-2.0-only */
/* The interface between arm_pmu.c and the polling timer in arm_pmu_poll.c. */
#ifndef __ARM_PMU_POLL_H__
#define __ARM_PMU_POLL_H__

#include <linux/perf/arm_pmu.h>

static inline u64 arm_pmu_event_max_period(struct perf_event *event)
{
	if (event->hw.flags & ARMPMU_EVT_64BIT)
		return GENMASK_ULL(63, 0);
	else if (event->hw.flags & ARMPMU_EVT_63BIT)
		return GENMASK_ULL(62, 0);
	else if (event->hw.flags & ARMPMU_EVT_47BIT)
		return GENMASK_ULL(46, 0);
	else
		return GENMASK_ULL(31, 0);
}

/*
 * The event is owed a sample: it was stopped after its period had ended, but
 * before the overflow interrupt was handled.
 */
#define ARMPMU_HES_OWED		PERF_HES_ARCH

/* The interrupt is distrusted if it misses so many overflows in a row. */
#define ARMPMU_FULL_TRUST	8

/* A 64-bit counting event does not depend on the overflow interrupt. */
static inline bool armpmu_needs_irq(struct perf_event *event)
{
	return is_sampling_event(event) || !(event->hw.flags & ARMPMU_EVT_64BIT);
}

/* Return true if the timer stands in for the interrupt of @event. */
static inline bool armpmu_polls(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	return unlikely(!READ_ONCE(hw_events->poll.trust)) && armpmu_needs_irq(event);
}

/* The interrupt handler has handled an overflow on this CPU. */
static inline void armpmu_poll_irq_works(struct pmu_hw_events *hw_events)
{
	WRITE_ONCE(hw_events->poll.trust, ARMPMU_FULL_TRUST);
	hw_events->poll.unanswered = 0;
}

void armpmu_poll_init(struct pmu_hw_events *hw_events);
void armpmu_poll_add(struct pmu_hw_events *hw_events, struct perf_event *event);
void armpmu_poll_restarted(struct pmu_hw_events *hw_events, struct perf_event *event);
void armpmu_poll_del(struct pmu_hw_events *hw_events, struct perf_event *event);
void armpmu_poll_offline(struct pmu_hw_events *hw_events);

unsigned long armpmu_mask_nmi(void);
void armpmu_restore_nmi(unsigned long flags);
void armpmu_event_sample(struct perf_event *event, struct pt_regs *regs);

#endif /* __ARM_PMU_POLL_H__ */
