/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_EVENTS_BATCH_H
#define _KERNEL_EVENTS_BATCH_H

#include <linux/perf_batch.h>

/**
 * struct perf_reader - a ring buffer, and how near its reader is to a wakeup
 * @capacity:		the size of the buffer, in bytes
 * @watermark:		the bytes between two wakeups
 * @written:		the bytes since the last such wakeup
 * @sample_size:	the most bytes that one sample takes
 * @wakeup_events:	the samples between two wakeups, or 0
 * @events:		the samples since the last such wakeup
 * @room:		the bytes that are free
 */
struct perf_reader {
	unsigned long	capacity;
	unsigned long	watermark;
	unsigned long	written;
	unsigned int	sample_size;
	unsigned int	wakeup_events;
	unsigned int	events;
	unsigned long	room;
};

/* What has happened to an event, for perf_batch_next(). */
enum perf_batch_input {
	/* A sample has interrupted, after an interval that was... */
	PERF_BATCH_LONG_GAP,	/* over a third of the longest batch */
	PERF_BATCH_ON_TARGET,	/* shorter, and near what its frequency asks for */
	PERF_BATCH_OFF_TARGET,	/* shorter, but far from that */
	/* A batch has ended, or could not begin. */
	PERF_BATCH_ENDED,
	/* The period has moved far from the one that the PMU was repeating. */
	PERF_BATCH_DRIFTED,
	/* The event's task has left the CPU, after only a few samples. */
	PERF_BATCH_BRIEF_STAY,
	/* A process has exited since the last steady batch ended. */
	PERF_BATCH_EXIT,
	PERF_BATCH_NR_INPUTS,
};

/*
 * A batch earns one credit for each of its samples. Beginning and ending it costs
 * a little more than one of them saves, which is rounded up for the smallest.
 */
#define PERF_BATCH_COST			2
#define PERF_BATCH_ENTRY_CREDIT		4
#define PERF_BATCH_EXIT_CREDIT		16
#define PERF_BATCH_MAX_CREDIT		32
#define PERF_BATCH_BACKOFF_CREDIT	(-60)

/* So many other records during a batch cost what one of its samples saves. */
#define PERF_BATCH_WRITES		8

/* The most samples of a brief stay, and how many more the next may have. */
#define PERF_BATCH_BRIEF_SAMPLES	8
#define PERF_BATCH_BRIEF_MARGIN		3

/* The most ticks that a batch can last: as many as fit in 4 ms, or one. */
#define PERF_BATCH_TICKS		(HZ < 500 ? 1 : HZ / 250)

/* In hw.freq_count_stamp: the last tick came in a batch, and did not read the count. */
#define PERF_BATCH_TICK_PASSED		S64_MAX

static inline bool perf_batch_passed_tick(struct perf_event *event)
{
	return PERF_BATCH_TICKS > 1 && event->hw.freq_count_stamp == PERF_BATCH_TICK_PASSED;
}

/* Count @samples towards the present stay of the event's task. */
static inline void perf_batch_take(struct hw_perf_event *hwc, unsigned int samples)
{
	if (hwc->batch_taken >= PERF_BATCH_BRIEF_SAMPLES + PERF_BATCH_BRIEF_MARGIN)
		return;

	hwc->batch_taken += samples;
	if (hwc->batch_taken >= hwc->batch_brief)
		hwc->batch_brief = 0;
}

/* These depend on their arguments alone, and batch_test.c tries them. */
unsigned int perf_reader_limit(const struct perf_reader *reader, bool large);
struct perf_batch perf_batch_next(struct perf_batch batch, enum perf_batch_input input,
				  unsigned int samples);

/* batch.c */
void perf_batch_input(struct perf_event *event, enum perf_batch_input input,
		      unsigned int samples);
void perf_batch_interrupted(struct perf_event *event, u64 interval);
void perf_batch_catch_up(struct perf_event *event, s64 nsec, s64 count);
bool perf_batch_adjust_freq(struct perf_event *event);
bool perf_batch_fits(struct perf_buffer *rb, unsigned int size, bool backward);

/*
 * For both halves of a context switch to @next, with interrupts off. The PMU may
 * keep its samples if it can tell their tasks later, but an idle CPU has no tick.
 */
static inline void perf_flush_for_switch(enum perf_flush_reason reason, struct task_struct *next)
{
	if (unlikely(__this_cpu_read(perf_held.until) & reason)) {
		if (is_idle_task(next))
			reason = PERF_FLUSH_FINAL;
		__this_cpu_read(perf_held.pmu)->flush_samples(reason);
	}
}

/* flush.c */
void perf_flush_ring(struct perf_event *event, struct perf_buffer *rb);
void perf_flush_for_poll(struct perf_event *event, struct perf_buffer *rb);
void perf_flush_for_write(struct perf_buffer *rb, unsigned int size, bool backward);
bool perf_hold_cgroup_samples(void);
void perf_flush_for_cgroup_move(bool moving);

/* core.c */
u64 perf_large_batch_share(void);
s64 perf_next_period(struct perf_event *event, u64 nsec, u64 count);
unsigned int perf_samples_before_throttle(struct perf_event *event);

#endif /* _KERNEL_EVENTS_BATCH_H */
