/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How many PEBS records may wait: a pure function.
 */
#ifndef _X86_EVENTS_INTEL_PEBS_THRESHOLD_H
#define _X86_EVENTS_INTEL_PEBS_THRESHOLD_H

#include <linux/minmax.h>
#include <linux/perf_reader.h>

/*
 * Lower @limit, a number of records, to what one event's reader allows. The
 * last record of a batch interrupts, so it may be the one that wakes the reader.
 *
 * A record can give a sample to each of the @sharers events that write to the
 * ring. If it does not, the interrupt is early, and the next batch shorter.
 */
static inline unsigned int pebs_threshold(unsigned int limit, const struct perf_reader *reader,
					  unsigned int sharers)
{
	unsigned long bytes = 0, samples;

	/* The sample that goes beyond the watermark is the one that wakes. */
	if (reader->written <= reader->watermark)
		bytes = reader->watermark - reader->written + reader->sample_size;

	/* The free room changes at any time. A ring is never quite full. */
	samples = min(bytes, reader->capacity - 1) / reader->sample_size;

	if (reader->wakeup_events) {
		samples = umin(samples, reader->wakeup_events -
					min(reader->events, reader->wakeup_events));
	}

	return max(umin(samples / sharers, limit), 1);
}

#endif /* _X86_EVENTS_INTEL_PEBS_THRESHOLD_H */
