/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Whether, and how far, the samples of an event may wait in its PMU's buffer.
 * This is the interface for drivers; kernel/events/batch.c has the policy.
 *
 * A driver opts in by calling perf_batch_init(). Before a batch, it asks
 * perf_batch_blocker() and perf_batch_limit() about each event that shares the
 * buffer, and calls perf_hold_samples().
 *
 * There are two kinds of batch. A "large" one has only events whose samples
 * user space expects to be late, as with large PEBS. Any other has an event that
 * would otherwise interrupt for each sample, and must change nothing but the
 * time at which a sample arrives, by a tick or 4 ms at most. For that kind, the
 * driver also fills in perf_held, with the least of perf_batch_ticks(), and calls
 * perf_batch_account() for each sample, and for each event perf_batch_count() and
 * perf_batch_ended(). It calls perf_batch_task_left() when it removes a frequency
 * event for a context switch. If perf_held.exited is set at the end of such a batch,
 * it calls perf_batch_process_exited() for each event, and clears the flag.
 */
#ifndef _LINUX_PERF_BATCH_H
#define _LINUX_PERF_BATCH_H

#include <linux/perf_event.h>
#include <linux/perf_flush.h>

/* The values of hw.batch.state. Only perf_batch_next() changes it. */
enum perf_batch_state {
	/* Each sample needs its interrupt. */
	PERF_BATCH_NEVER,
	/* The event batches at any rate, and so never changes its state. */
	PERF_BATCH_LARGE,
	/* It samples too rarely to gain, but can wait with other events. */
	PERF_BATCH_SPARSE,
	/* It samples often, and has yet to earn the credit for a batch. */
	PERF_BATCH_SETTLING,
	/* Its period is stable, and its batches save more than they cost. */
	PERF_BATCH_STEADY,
};

/* Does the event batch at some times, and interrupt for each sample at others? */
static inline bool perf_batch_is_adaptive(struct perf_event *event)
{
	return event->hw.batch.state > PERF_BATCH_LARGE;
}

/* What a sample says about its task. */
struct perf_sample_task {
	u32	pid, tid;
	u64	cgroup;
};

void perf_sample_task(struct perf_event *event, struct perf_sample_task *task);
void perf_batch_init(struct perf_event *event, bool large);
const char *perf_event_watcher(struct perf_event *event);
const char *perf_batch_blocker(struct perf_event *event, bool large);
unsigned int perf_batch_limit(struct perf_event *event, bool large,
			      unsigned int sharers, unsigned int extra_size);
unsigned int perf_batch_ticks(struct perf_event *event);
void perf_batch_count(struct perf_event *event, unsigned int samples);
void perf_batch_account(struct perf_event *event, u64 time);
bool perf_batch_is_settling(struct perf_event *event);
void perf_batch_task_left(struct perf_event *event);
u64 perf_batch_brief_period(struct perf_event *event);
void perf_batch_process_exited(struct perf_event *event, unsigned int nr_events);
void perf_batch_ended(struct perf_event *event, unsigned int samples, unsigned int others);
void perf_sample_events_took(u64 len_ns, unsigned int samples);
void perf_large_batch_took(u64 len_ns);
bool perf_large_batches_overspent(void);

void perf_flush_event(struct perf_event *event);
void perf_flush_all(void);

void perf_batch_allow_rdpmc(struct perf_event *event);
void perf_batch_allow_rdpmc_mm(struct mm_struct *mm);

/* The period that the PMU is to repeat in a batch that begins now. */
static inline u64 perf_batch_period(struct perf_event *event)
{
	return unlikely(event->hw.batch_brief) ? perf_batch_brief_period(event) :
						 event->hw.sample_period;
}

#endif /* _LINUX_PERF_BATCH_H */
