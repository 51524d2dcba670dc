// SPDX-License-Identifier: GPL-2.0
/*
 * Making a PMU output the samples that it is holding back.
 */

#include <linux/perf_event.h>
#include <linux/perf_flush.h>
#include <linux/smp.h>

#include "batch.h"
#include "internal.h"

DEFINE_PER_CPU(struct perf_held_samples, perf_held);

void __perf_flush_samples(enum perf_flush_reason reason)
{
	guard(irqsave)();

	if (__this_cpu_read(perf_held.until) & reason)
		__this_cpu_read(perf_held.pmu)->flush_samples(reason);
}

/*
 * An adaptive event of a CPU needs a hook in each context switch, but none of the
 * work that perf_sched_events turns on. While that key is on, as it is for any
 * event of a task, its hooks do the job of those here.
 */
DEFINE_STATIC_KEY_DEFERRED_FALSE(perf_batch_cpu_events, HZ);

void perf_batch_sched_out(struct task_struct *next)
{
	perf_flush_for_switch(PERF_FLUSH_SWITCH, next);
}

void perf_batch_sched_in(struct task_struct *task)
{
	perf_flush_for_switch(PERF_FLUSH_SWITCH_IN, task);
}

static void perf_flush_here(void *unused)
{
	perf_flush_samples(PERF_FLUSH_CONTROL);
}

/* Flush every CPU, after a change to a setting that limits batches. */
void perf_flush_all(void)
{
	on_each_cpu(perf_flush_here, NULL, 1);
}

/* Run @func on each CPU that can have samples for the ring buffer of @event. */
static void perf_call_writers(struct perf_event *event, smp_call_func_t func, void *info)
{
	/* If the task migrates after this, its next CPU sees the caller's change. */
	smp_mb();

	if (event->cpu >= 0)
		smp_call_function_single(event->cpu, func, info, 1);
	else if (!event->attr.inherit)
		smp_call_function_single(task_cpu(event->hw.target), func, info, 1);
	else
		on_each_cpu(func, info, 1);
}

/*
 * Output the held samples of @event and its children, and have the PMU decide
 * anew how many may wait. Call this before and after a change to where the
 * samples go, and after a change that perf_batch_blocker() would notice.
 */
void perf_flush_event(struct perf_event *event)
{
	if (event->hw.batch.state == PERF_BATCH_NEVER)
		return;

	if (READ_ONCE(event->state) >= PERF_EVENT_STATE_INACTIVE ||
	    !list_empty(&event->child_list))
		perf_call_writers(event, perf_flush_here, NULL);
}

struct perf_ring_flush {
	struct perf_event	*event;
	struct perf_buffer	*rb;
};

static void perf_flush_ring_here(void *info)
{
	struct perf_ring_flush *flush = info;
	struct perf_event *event = flush->event;

	/* perf_batch_limit() sets this again if the PMU begins another batch. */
	smp_store_mb(flush->rb->held, false);

	/* A task that has moved on may have begun one already. */
	if (event->cpu < 0 &&
	    (event->attr.inherit || task_cpu(event->hw.target) != smp_processor_id()))
		WRITE_ONCE(flush->rb->held, true);

	perf_flush_samples(PERF_FLUSH_CONTROL);
}

/* Output the held samples of all events that write to @rb, as @event does. */
void perf_flush_ring(struct perf_event *event, struct perf_buffer *rb)
{
	struct perf_ring_flush flush = { .event = event, .rb = rb };

	if (READ_ONCE(rb->held))
		perf_call_writers(event, perf_flush_ring_here, &flush);
}

/*
 * A reader of several ring buffers, such as perf record, sorts by time. It
 * assumes that one pass over the buffers finds all that is older than what the
 * pass before found, however quickly the two follow each other. That is true
 * only if no sample is held back while the reader is at work.
 *
 * poll() calls perf_poll() for each of its files before it returns, so flush
 * there. perf_reader_is_awake() then keeps the PMU from beginning a batch until
 * the reader sleeps again.
 */
void perf_flush_for_poll(struct perf_event *event, struct perf_buffer *rb)
{
	if (!perf_batch_is_adaptive(event) || !(event->attr.sample_type & PERF_SAMPLE_TIME))
		return;

	/* A poll() with no timeout does not wait on the queue. */
	if (READ_ONCE(event->owner) != current || !waitqueue_active(&event->waitq))
		return;

	WRITE_ONCE(event->hw.batch_polled, true);
	/* Pairs with the barrier in perf_reader_is_awake(). */
	smp_mb();
	perf_flush_ring(event, rb);
}

/*
 * A record of @size bytes is about to be written to @rb. The samples that are held
 * came first. The PMU may go on to hold more, if the record leaves room for them
 * and does not bring the reader's wakeup into their batch.
 */
void perf_flush_for_write(struct perf_buffer *rb, unsigned int size, bool backward)
{
	struct pmu *pmu;

	guard(irqsave)();

	if (!(__this_cpu_read(perf_held.until) & PERF_FLUSH_WRITE))
		return;

	pmu = __this_cpu_read(perf_held.pmu);
	if (__this_cpu_inc_return(perf_held.writes) <= 2 * PERF_BATCH_WRITES &&
	    perf_batch_fits(rb, size, backward)) {
		pmu->flush_samples(PERF_FLUSH_WRITE);

		/* If that has begun a new batch, its limit does not allow for the record. */
		if (__this_cpu_read(perf_held.writes) || perf_batch_fits(rb, size, backward))
			return;
	}

	pmu->flush_samples(PERF_FLUSH_FINAL);
}

/* Protected by cgroup_mutex. */
static bool perf_tasks_are_moving;

/* May this CPU begin a batch of samples that get their cgroup when they are output? */
bool perf_hold_cgroup_samples(void)
{
	__this_cpu_write(perf_held.cgroup, true);
	/* Either perf_flush_for_cgroup_move() sees that and flushes, or this sees the move. */
	smp_mb();

	return !READ_ONCE(perf_tasks_are_moving);
}

static bool perf_holds_cgroup_samples(int cpu, void *unused)
{
	return READ_ONCE(per_cpu(perf_held.cgroup, cpu));
}

static void perf_flush_cgroup_samples(void *unused)
{
	__this_cpu_write(perf_held.cgroup, false);
	perf_flush_samples(PERF_FLUSH_CONTROL);
}

/* Tasks are about to change their cgroup, or are no longer @moving. Any CPU can run one. */
void perf_flush_for_cgroup_move(bool moving)
{
	/* Pairs with the barrier in perf_hold_cgroup_samples(). */
	smp_store_mb(perf_tasks_are_moving, moving);

	if (moving)
		on_each_cpu_cond(perf_holds_cgroup_samples, perf_flush_cgroup_samples, NULL, true);
}
