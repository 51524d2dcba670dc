/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_EVENTS_BATCH_H
#define _KERNEL_EVENTS_BATCH_H

#include <linux/perf_batch.h>

/* All that decides how many samples may wait until the next tick. */
struct perf_batch_input {
	bool		steady;		/* the event was steady in this tick */
	u64		period;		/* its period in this tick */
	u64		target;		/* the period that would have been right */
	u64		last_target;	/* the same, a tick earlier */
	unsigned int	switches;	/* context switches in this tick */
	unsigned int	budget;		/* samples that are due in two ticks */
};

unsigned int perf_batch_limit(const struct perf_batch_input *in);
void perf_batch_tick(struct perf_event *event, u64 target);

#endif /* _KERNEL_EVENTS_BATCH_H */
