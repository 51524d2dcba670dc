// SPDX-License-Identifier: GPL-2.0
/*
 * Who is waiting for an event's samples. All of this can be called from NMI.
 */

#include <linux/minmax.h>
#include <linux/perf_reader.h>

#include "internal.h"

/* Name the thing that has to see each sample at the time, or return NULL. */
const char *perf_event_watcher(struct perf_event *event)
{
	if (READ_ONCE(event->prog))
		return "bpf";
	if (event->attr.sigtrap)
		return "sigtrap";
	/* A limit that has just run out still applies. */
	if (atomic_read(&event->event_limit) || READ_ONCE(event->pending_disable))
		return "refresh";
	if (READ_ONCE(*perf_event_fasync(event)))
		return "async";
	if (!is_default_overflow_handler(event))
		return "handler";

	return NULL;
}

static unsigned int perf_fixed_sample_size(struct perf_event *event)
{
	unsigned int words = 0;

	if (event->attr.sample_type & PERF_SAMPLE_REGS_INTR)
		words += 1 + hweight64(event->attr.sample_regs_intr);
	if (event->attr.sample_type & PERF_SAMPLE_REGS_USER)
		words += 1 + hweight64(event->attr.sample_regs_user);

	return sizeof(struct perf_event_header) + event->header_size +
	       event->id_header_size + words * sizeof(u64);
}

/* This mirrors __perf_output_begin(), and the end of perf_output_sample(). */
void perf_event_reader(struct perf_event *event, struct perf_reader *reader)
{
	struct perf_event_attr *attr = &event->attr;
	struct perf_buffer *rb;
	unsigned long head;

	reader->sample_size = perf_fixed_sample_size(event);
	reader->wakeup_events = attr->watermark ? 0 : attr->wakeup_events;

	guard(rcu)();

	/*
	 * mmap() cannot restart an event, because mmap_lock nests inside
	 * ctx->mutex. So be ready for the smallest ring that it could bring.
	 */
	rb = rcu_dereference_raw((event->parent ?: event)->rb);
	if (!rb || !rb->nr_pages) {
		reader->capacity = PAGE_SIZE;
		reader->watermark = PAGE_SIZE / 2;
		if (attr->watermark && attr->wakeup_watermark)
			reader->watermark = umin(attr->wakeup_watermark, PAGE_SIZE);
		reader->written = 0;
		reader->events = 0;
		reader->overwrite = false;
		return;
	}

	head = local_read(&rb->head);
	if (is_write_backward(event))
		head = -head;

	reader->capacity = perf_data_size(rb);
	reader->watermark = rb->watermark;
	reader->written = head - local_read(&rb->wakeup);
	reader->events = local_read(&rb->events);
	reader->overwrite = rb->overwrite;
}
