// SPDX-License-Identifier: GPL-2.0
/*
 * Output of a run of samples with one reservation. See <linux/perf_run.h>.
 */

#include <linux/perf_run.h>

#include "internal.h"

/* After how many samples the event wakes its reader, or 0 if it goes by bytes. */
static int perf_wakeup_events(struct perf_event *event)
{
	return event->attr.watermark ? 0 : event->attr.wakeup_events;
}

/* Announce @samples of @event. Returns false if they cannot be part of the run. */
bool perf_run_add(struct perf_run *run, struct perf_event *event, unsigned int samples)
{
	struct perf_event *writer = event->parent ?: event;
	/* Interrupts are off, which keeps the buffer from being freed. */
	struct perf_buffer *rb = READ_ONCE(writer->rb);

	if (!rb || (event->attr.sample_type & ~(u64)PERF_RUN_FIELDS) || is_write_backward(event))
		return false;

	if (!run->event) {
		run->event = writer;
		run->rb = rb;
	} else if (rb != run->rb || writer->ns != run->event->ns ||
		   perf_wakeup_events(event) != perf_wakeup_events(run->event)) {
		return false;
	}

	run->samples += samples;
	run->bytes += samples * (sizeof(struct perf_event_header) + event->header_size +
				 event->id_header_size);
	return true;
}

/* Two 32-bit fields of a sample, as the word that they make in memory. */
static u64 perf_word_of(u32 first, u32 second)
{
	u32 fields[] = { first, second };
	u64 word;

	memcpy(&word, fields, sizeof(word));
	return word;
}

/* How far into its ring buffer @handle points. */
static unsigned long perf_output_offset(struct perf_output_handle *handle)
{
	return ((handle->page + 1UL) << (PAGE_SHIFT + page_order(handle->rb))) - handle->size;
}

/* Reserve room for all the samples. Returns false, and loses none, if that fails. */
bool perf_run_begin(struct perf_run *run)
{
	struct perf_event *event = run->event;
	int wakeup_events;

	if (!event)
		return false;

	/* A wakeup before the last sample would move the watermark for those after it. */
	wakeup_events = perf_wakeup_events(event);
	if (wakeup_events && local_read(&run->rb->events) + (long)run->samples > wakeup_events)
		return false;

	if (!perf_output_try_begin(&run->handle, event, run->rb, run->bytes))
		return false;

	run->end = (perf_output_offset(&run->handle) + run->bytes) & (perf_data_size(run->rb) - 1);
	run->tid = perf_word_of(perf_event_pid(event, current), perf_event_tid(event, current));
	run->cpu = perf_word_of(smp_processor_id(), 0);
	return true;
}

void perf_run_end(struct perf_run *run)
{
	int wakeup_events = perf_wakeup_events(run->event);
	struct perf_buffer *rb = run->rb;

	WARN_ON_ONCE(perf_output_offset(&run->handle) != run->end);

	/* This mirrors the end of perf_output_sample(). */
	if (wakeup_events && local_add_return(run->samples, &rb->events) >= wakeup_events) {
		local_sub(wakeup_events, &rb->events);
		local_inc(&rb->wakeup);
	}

	perf_output_end(&run->handle);
}
