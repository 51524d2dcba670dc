/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Who is waiting for an event's samples: for PMU drivers that hold some back.
 *
 * Such a driver sets PERF_EV_CAP_BATCH, and outputs the waiting samples in
 * pmu::stop(). The core stops and restarts the event whenever it gains a
 * watcher or is redirected, but not when its ring is mapped anew.
 */
#ifndef _LINUX_PERF_READER_H
#define _LINUX_PERF_READER_H

#include <linux/perf_event.h>

/* An event's ring buffer, and how near its reader is to being woken. */
struct perf_reader {
	unsigned long	capacity;	/* these four are in bytes */
	unsigned long	watermark;
	unsigned long	written;	/* since the watermark was last passed */
	unsigned int	sample_size;	/* without the fields of variable size */
	unsigned int	wakeup_events;	/* 0 if samples are not counted */
	unsigned int	events;		/* since the count last woke the reader */
	bool		overwrite;
};

void perf_event_reader(struct perf_event *event, struct perf_reader *reader);
const char *perf_event_watcher(struct perf_event *event);

/* Name what wakes the reader at every sample, or return NULL. */
static inline const char *perf_reader_blocker(const struct perf_reader *reader)
{
	if (reader->wakeup_events == 1)
		return "wakeup-events";

	return reader->watermark <= reader->sample_size ? "ring" : NULL;
}

static inline bool perf_events_share_ring(struct perf_event *a, struct perf_event *b)
{
	return READ_ONCE((a->parent ?: a)->rb) == READ_ONCE((b->parent ?: b)->rb);
}

#endif /* _LINUX_PERF_READER_H */
