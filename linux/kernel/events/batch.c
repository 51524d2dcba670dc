// SPDX-License-Identifier: GPL-2.0
/*
 * Whether, and how far, the samples of an event may wait in its PMU's buffer.
 * That depends on who reads them, on how regularly they come, and on how much
 * of the CPU they have taken.
 *
 * Unless a comment says otherwise, these functions are called on the CPU of
 * the event with interrupts off, and perhaps in NMI.
 */

#include <linux/circ_buf.h>
#include <linux/minmax.h>
#include <linux/sched/clock.h>

#include "batch.h"
#include "internal.h"

/* The time that this CPU owes for large batches, and the jiffy of that figure. */
static DEFINE_PER_CPU(u64, perf_batch_debt);
static DEFINE_PER_CPU(unsigned long, perf_batch_jiffies);

/*
 * The debt at which throttling begins, in ticks' shares. perf_sample_event_took()
 * works on a long average, and so lets a burst of about this length through.
 */
#define PERF_BATCH_DEBT_TICKS	32

/* Each tick pays off its share, kernel.perf_cpu_time_max_percent. */
static u64 perf_batch_debt_at(unsigned long now)
{
	u64 paid = (now - __this_cpu_read(perf_batch_jiffies)) * perf_large_batch_share();
	u64 debt = __this_cpu_read(perf_batch_debt);

	return debt - min(debt, paid);
}

/*
 * An interrupt has taken @len_ns to output a large batch. The limit on the
 * number of interrupts does not bound that time, so keep an account of it.
 */
void perf_large_batch_took(u64 len_ns)
{
	u64 most = (PERF_BATCH_DEBT_TICKS + 1) * perf_large_batch_share();
	unsigned long now = jiffies;

	/* The cap keeps a later event from paying for more than one batch. */
	__this_cpu_write(perf_batch_debt, min(perf_batch_debt_at(now), most) + len_ns);
	__this_cpu_write(perf_batch_jiffies, now);
}

static bool perf_batch_debt_exceeds(unsigned int ticks)
{
	u64 share = perf_large_batch_share();

	return share && perf_batch_debt_at(jiffies) > ticks * share;
}

bool perf_large_batches_overspent(void)
{
	return perf_batch_debt_exceeds(PERF_BATCH_DEBT_TICKS);
}

/*
 * Late wakeups are better than missing samples. So halfway to a throttle, a large
 * batch goes by the default watermark instead of a low one.
 */
static unsigned long perf_batch_watermark(struct perf_buffer *rb, bool large)
{
	unsigned long half = perf_data_size(rb) / 2;

	if (large && rb->watermark < half && perf_batch_debt_exceeds(PERF_BATCH_DEBT_TICKS / 2))
		return half;

	return rb->watermark;
}

/*
 * The state of an adaptive event, once @input has happened to it. @samples is
 * the size of the batch for PERF_BATCH_ENDED, and that of the stay for
 * PERF_BATCH_BRIEF_STAY, which leads straight to STEADY if the event owes no credit.
 * For PERF_BATCH_EXIT, it is the credit.
 *
 *              short gap               PERF_BATCH_ENTRY_CREDIT
 *            ------------>            ------------------------->
 *    SPARSE                 SETTLING                              STEADY
 *            <------------            <-------------------------
 *               long gap                 no credit, or a drift
 */
struct perf_batch perf_batch_next(struct perf_batch batch, enum perf_batch_input input,
				  unsigned int samples)
{
	int state = batch.state, credit = batch.credit;

	if (state == PERF_BATCH_NEVER || state == PERF_BATCH_LARGE)
		return batch;

	if (input == PERF_BATCH_DRIFTED) {
		/* One that has been steady for long comes back soonest. */
		if (state == PERF_BATCH_STEADY)
			credit -= PERF_BATCH_MAX_CREDIT;
		state = PERF_BATCH_SETTLING;
		credit = min(credit, 0);
	} else if (state == PERF_BATCH_STEADY) {
		if (input == PERF_BATCH_ENDED)
			credit += (int)umin(samples, PERF_BATCH_MAX_CREDIT) - PERF_BATCH_COST +
				  (samples >= PERF_BATCH_COST);
		/* The batch that ended with the stay did not have to stop the PMU. */
		if (input == PERF_BATCH_BRIEF_STAY)
			credit++;
		if (input == PERF_BATCH_EXIT)
			credit += umin(samples, PERF_BATCH_EXIT_CREDIT);
		credit = min(credit, PERF_BATCH_MAX_CREDIT);
		if (credit <= 0) {
			state = PERF_BATCH_SETTLING;
			credit = PERF_BATCH_BACKOFF_CREDIT;
		}
	} else if (input == PERF_BATCH_ON_TARGET) {
		credit++;
		state = credit < PERF_BATCH_ENTRY_CREDIT ? PERF_BATCH_SETTLING : PERF_BATCH_STEADY;
	} else if (input == PERF_BATCH_BRIEF_STAY) {
		credit += umin(samples, PERF_BATCH_BRIEF_SAMPLES);
		if (credit > 0) {
			state = PERF_BATCH_STEADY;
			credit = PERF_BATCH_ENTRY_CREDIT;
		}
	} else if (input != PERF_BATCH_ENDED && input != PERF_BATCH_EXIT) {
		state = input == PERF_BATCH_LONG_GAP ? PERF_BATCH_SPARSE : PERF_BATCH_SETTLING;
		credit = min(credit, 0);
	}

	return (struct perf_batch) { .state = state, .credit = credit };
}

void perf_batch_input(struct perf_event *event, enum perf_batch_input input,
		      unsigned int samples)
{
	event->hw.batch = perf_batch_next(event->hw.batch, input, samples);
}

/* For pmu::event_init(). With @large, the event is one for large batches. */
void perf_batch_init(struct perf_event *event, bool large)
{
	struct perf_batch *batch = &event->hw.batch;

	if (large) {
		batch->state = PERF_BATCH_LARGE;
	} else if (event->attr.freq || event->parent) {
		/* A new task has to show that it lives long enough for a batch. */
		batch->state = PERF_BATCH_SPARSE;
	} else {
		/* A fixed period has nothing to settle. */
		batch->state = PERF_BATCH_STEADY;
		batch->credit = PERF_BATCH_ENTRY_CREDIT;
	}
}

/*
 * For how many ticks the samples of an event may wait, once it is steady. Ending
 * a batch at each tick of 1 ms would cost more than all its samples. But
 * throttling goes by the samples in each tick, so the event has to be far from it.
 */
static unsigned int perf_batch_span(struct perf_event *event)
{
	if (PERF_BATCH_TICKS == 1 || !event->attr.freq ||
	    event->attr.sample_freq * 2 * PERF_BATCH_TICKS > sysctl_perf_event_sample_rate)
		return 1;

	return PERF_BATCH_TICKS;
}

/*
 * Any other event in a batch depends on each tick to adjust its period. So does one
 * in a brief stay, as perf_batch_catch_up() would take its task's sleep for ticks.
 */
unsigned int perf_batch_ticks(struct perf_event *event)
{
	if (event->hw.batch.state != PERF_BATCH_STEADY || event->hw.batch_brief)
		return 1;

	return perf_batch_span(event);
}

/* Are they within a factor of 1.5? The 1 is for a period of 1, which x86 rounds up to 2. */
static bool perf_batch_near(u64 a, u64 b)
{
	return abs_diff(a, b) <= min(a, b) / 2 + 1;
}

/* A sample has interrupted, @interval nanoseconds after the one before. */
void perf_batch_interrupted(struct perf_event *event, u64 interval)
{
	enum perf_batch_input input = PERF_BATCH_ON_TARGET;

	if (interval > perf_batch_span(event) * (TICK_NSEC / 3))
		input = PERF_BATCH_LONG_GAP;
	else if (event->attr.freq &&
		 !perf_batch_near(interval * event->attr.sample_freq, NSEC_PER_SEC))
		input = PERF_BATCH_OFF_TARGET;

	perf_batch_input(event, input, 0);
	perf_batch_take(&event->hw, 1);
}

/*
 * The task of a frequency event has left the CPU.
 *
 * If it sleeps often, the period goes down with the first sample of each stay and
 * up with the others, and never settles. But it repeats itself from stay to stay.
 * So after a brief one, let a batch have about as many samples again.
 */
void perf_batch_task_left(struct perf_event *event)
{
	struct hw_perf_event *hwc = &event->hw;
	unsigned int taken = hwc->batch_taken;

	/* The period of a slow event moves far between two samples, and does not repeat. */
	if (event->attr.sample_freq < 3 * HZ / PERF_BATCH_TICKS)
		return;

	if (perf_batch_passed_tick(event))
		hwc->freq_count_stamp = local64_read(&event->count);

	hwc->batch_taken = 0;
	hwc->batch_brief = taken <= PERF_BATCH_BRIEF_SAMPLES ? taken + PERF_BATCH_BRIEF_MARGIN : 0;
	if (taken && hwc->batch_brief)
		perf_batch_input(event, PERF_BATCH_BRIEF_STAY, taken);
}

/* The period for a batch in a brief stay. After a sleep, its first sample would shorten it. */
u64 perf_batch_brief_period(struct perf_event *event)
{
	struct hw_perf_event *hwc = &event->hw;
	u64 gap = local_clock() - hwc->freq_time_stamp;

	if (gap < 2 * TICK_NSEC && gap * event->attr.sample_freq > NSEC_PER_SEC)
		return perf_next_period(event, gap, hwc->last_period);

	return hwc->sample_period;
}

/*
 * A batch has ended, with @samples in all. The event had a part in it, and so had
 * @others, each of which costs what one sample saves.
 */
void perf_batch_ended(struct perf_event *event, unsigned int samples, unsigned int others)
{
	struct hw_perf_event *hwc = &event->hw;
	u64 was = hwc->last_period, now = hwc->sample_period;
	bool drifted = false;

	/*
	 * A batch runs on the period that it began with. After a fall of the rate
	 * it has few samples to move that, so a small fall has to be enough.
	 */
	if (event->attr.freq && !hwc->batch_brief)
		drifted = !perf_batch_near(now, was) || (samples && 10 * (now + 1) < 9 * was);

	samples -= min(samples, others + __this_cpu_read(perf_held.writes) / PERF_BATCH_WRITES);
	perf_batch_input(event, drifted ? PERF_BATCH_DRIFTED : PERF_BATCH_ENDED, samples);
}

/*
 * The records of a short process cut the batches down to a sample or so. Those take
 * a few hundred instructions more than an interrupt, which is nothing beside the
 * fork, the exec and the exit. So let each exit pay for some, and save the NMIs.
 * One that came before the event was steady counts too, or its first batches could
 * use up their credit before the next.
 *
 * Only an event of a CPU gets the credit. It shares that with the rest of the
 * batch's @nr_events, as each of them adds to the cost.
 */
void perf_batch_process_exited(struct perf_event *event, unsigned int nr_events)
{
	if (!(event->attach_state & PERF_ATTACH_TASK))
		perf_batch_input(event, PERF_BATCH_EXIT, PERF_BATCH_EXIT_CREDIT / nr_events);
}

/*
 * Ticks have passed in a batch without adjusting the period. Take a step for each
 * that is likely to have fallen into @nsec, in which there were @count events.
 */
void perf_batch_catch_up(struct perf_event *event, s64 nsec, s64 count)
{
	for (int i = 0; i < PERF_BATCH_TICKS && count > 0; i++) {
		if (nsec < i * TICK_NSEC + TICK_NSEC / 2)
			break;
		event->hw.sample_period = perf_next_period(event, nsec, count);
	}
}

/*
 * Do what the tick does to the period of an adaptive frequency event, but without
 * the stop and restart, which would end a batch and cost as much as several of its
 * samples. The PMU is disabled. Returns false if the caller has to do it the usual
 * way.
 */
bool perf_batch_adjust_freq(struct perf_event *event)
{
	struct hw_perf_event *hwc = &event->hw;
	s64 delta, left, period = hwc->sample_period;
	u64 count;

	if (hwc->state & PERF_HES_STOPPED)
		return false;

	/* The batch goes on, and so the counter cannot be read. */
	if (PERF_BATCH_TICKS > 1 && hwc->batch.state == PERF_BATCH_STEADY &&
	    (__this_cpu_read(perf_held.until) & PERF_FLUSH_TICK)) {
		hwc->freq_count_stamp = PERF_BATCH_TICK_PASSED;
		return true;
	}

	event->pmu->read(event);
	count = local64_read(&event->count);
	left = local64_read(&hwc->period_left);

	/* perf_batch_account() has caught up as far as the last sample. */
	if (perf_batch_passed_tick(event)) {
		s64 quiet = local_clock() - hwc->freq_time_stamp;

		perf_batch_catch_up(event, quiet, hwc->last_period - left);
		if (quiet >= TICK_NSEC)
			perf_event_update_userpage(event);
		hwc->freq_count_stamp = count;
		return true;
	}

	delta = count - hwc->freq_count_stamp;
	if (delta > 0)
		period = perf_next_period(event, TICK_NSEC, delta);

	/*
	 * The restart is needed for a period that has run out, is far too long, or
	 * may be more than the counter holds.
	 */
	if (left <= 0 || (delta > 0 && left > 8 * period) || left > S32_MAX)
		return false;

	hwc->freq_count_stamp = count;
	hwc->sample_period = period;

	/* The output of samples does this too, if they are frequent. */
	if (delta < 2 * period)
		perf_event_update_userpage(event);

	return true;
}

/*
 * From now on, user space can read the event's counter by itself. The value
 * would lack the periods of the samples that are waiting, so none may. This is
 * called in process context.
 */
void perf_batch_allow_rdpmc(struct perf_event *event)
{
	WRITE_ONCE(event->hw.batch_rdpmc, true);
	perf_flush_event(event);
}

/* What a sample of @event would say about the current task, for one that is output later. */
void perf_sample_task(struct perf_event *event, struct perf_sample_task *task)
{
	task->pid = perf_event_pid(event, current);
	task->tid = perf_event_tid(event, current);
#ifdef CONFIG_CGROUP_PERF
	task->cgroup = cgroup_id(task_css_check(current, perf_event_cgrp_id, 1)->cgroup);
#endif
}

/* Name the thing that has to see each sample as it is taken, or return NULL. */
const char *perf_event_watcher(struct perf_event *event)
{
	if (READ_ONCE(event->prog))
		return "bpf";
	if (event->attr.sigtrap)
		return "sigtrap";
	/* A limit that has just run out applies until the event is disabled. */
	if (atomic_read(&event->event_limit) || READ_ONCE(event->pending_disable))
		return "refresh";
	if (READ_ONCE(*perf_event_fasync(event)))
		return "async";
	if (!is_default_overflow_handler(event))
		return "handler";

	return NULL;
}

/* An inherited event writes to its parent's buffer. Interrupts must be off. */
static struct perf_buffer *perf_batch_ring(struct perf_event *event)
{
	struct perf_buffer *rb = READ_ONCE((event->parent ?: event)->rb);

	return rb && rb->nr_pages ? rb : NULL;
}

/* The size of a sample that may wait, without the fields whose size varies. */
static __always_inline unsigned int perf_fixed_sample_size(struct perf_event *event)
{
	u64 type = event->attr.sample_type;
	unsigned int words = 0;

	if (type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_REGS_USER)) {
		if (type & PERF_SAMPLE_CALLCHAIN)
			words += 2;
		if (type & PERF_SAMPLE_REGS_INTR)
			words += 1 + hweight64(event->attr.sample_regs_intr);
		if (type & PERF_SAMPLE_REGS_USER)
			words += 1 + hweight64(event->attr.sample_regs_user);
	}

	return sizeof(struct perf_event_header) + event->header_size +
	       event->id_header_size + words * sizeof(u64);
}

/*
 * Name what keeps every sample of the event from waiting, or return NULL. The
 * words appear in fdinfo. This can be called on any CPU.
 */
const char *perf_batch_blocker(struct perf_event *event, bool large)
{
	struct perf_buffer *rb = perf_batch_ring(event);
	const char *watcher = perf_event_watcher(event);

	if (watcher)
		return watcher;
	if (!event->attr.watermark && event->attr.wakeup_events == 1)
		return "wakeup-events";
	if (rb && perf_batch_watermark(rb, large) <= perf_fixed_sample_size(event))
		return "ring";
	if (large)
		return NULL;

	if (!rb)
		return "ring";
	if (READ_ONCE((event->parent ?: event)->hw.batch_rdpmc))
		return "rdpmc";

	return NULL;
}

/*
 * How many samples may reach @reader at once. The last of a batch interrupts,
 * so it may be the one that wakes the reader.
 */
unsigned int perf_reader_limit(const struct perf_reader *reader, bool large)
{
	unsigned long bytes = 0, samples;

	/* The sample that goes beyond the watermark is the one that wakes. */
	if (reader->written <= reader->watermark)
		bytes = reader->watermark - reader->written + reader->sample_size;

	/* A ring buffer is never quite full. */
	bytes = min(bytes, reader->capacity - 1);

	/*
	 * If the reader empties the buffer while samples are waiting, they take
	 * room from its next round. With no more than half of the free room, a
	 * round that is as long as the last still fits. The fraction of the
	 * capacity is for a round that is longer.
	 */
	if (!large)
		bytes = min3(bytes, reader->room / 2, reader->capacity / 16);

	samples = bytes / reader->sample_size;
	if (reader->wakeup_events) {
		samples = umin(samples, reader->wakeup_events -
					min(reader->events, reader->wakeup_events));
	}

	return umin(samples, UINT_MAX);
}

/* See perf_flush_for_poll(). */
static bool perf_reader_is_awake(struct perf_event *event)
{
	struct task_struct *reader = READ_ONCE(event->owner);

	/* Either the reader sees rb->held and flushes, or this sees it running. */
	smp_mb();

	if (!reader)
		return false;

	if (READ_ONCE(event->hw.batch_polled)) {
		/* The lockless test of the queue can err only while the reader runs. */
		if (!waitqueue_active(&event->waitq))
			return true;
	} else {
		/* One that is too busy ever to poll shows by the time stamps it asks for. */
		if (!event->attr.sample_id_all || !(event->attr.sample_type & PERF_SAMPLE_TIME) ||
		    reader == event->hw.target)
			return false;
	}

	return !(READ_ONCE(reader->__state) & TASK_INTERRUPTIBLE);
}

/* Is the event's period on the move, so that it has to be adjusted at each sample? */
bool perf_batch_is_settling(struct perf_event *event)
{
	return event->hw.batch.state == PERF_BATCH_SETTLING && event->attr.freq &&
	       (s64)(local_clock() - event->hw.freq_time_stamp) < TICK_NSEC;
}

/* How many samples the event's own rate and its throttling allow to wait. */
static unsigned int perf_rate_limit(struct perf_event *event)
{
	unsigned int limit = perf_samples_before_throttle(event);
	struct hw_perf_event *hwc = &event->hw;
	unsigned int ticks = perf_batch_ticks(event);
	u64 expected;
	s64 gap;

	if (!event->attr.freq)
		return limit;

	/* A new event starts with a period of 1. Give it a tick to find a better one. */
	if (unlikely(!hwc->freq_time_stamp)) {
		hwc->freq_time_stamp = local_clock();
		perf_batch_input(event, PERF_BATCH_OFF_TARGET, 0);
	}

	if (perf_batch_is_settling(event))
		return 0;

	if (hwc->batch_brief && hwc->batch.state == PERF_BATCH_STEADY)
		return min(limit, hwc->batch_brief);

	/* The next sample is overdue, as after a sleep, and will shorten the period. */
	gap = clamp_t(s64, local_clock() - hwc->freq_time_stamp, 0, ticks * TICK_NSEC);
	if (hwc->batch.state == PERF_BATCH_STEADY &&
	    gap * event->attr.sample_freq > 2ULL * NSEC_PER_SEC)
		return 0;

	/*
	 * If samples come much faster than they should, interrupt before the
	 * tick. An event that is not steady is only along for another's batch.
	 */
	expected = div_u64(ticks * event->attr.sample_freq, HZ);
	if (hwc->batch.state != PERF_BATCH_STEADY)
		expected = max(expected, 16);

	return umin(limit, expected + expected / 4 + 2);
}

/* How full @rb is. This mirrors __perf_output_begin(). */
static __always_inline void
perf_reader_init(struct perf_reader *reader, struct perf_buffer *rb, bool backward)
{
	unsigned long head = local_read(&rb->head), tail = READ_ONCE(rb->user_page->data_tail);

	if (backward) {
		head = -head;
		tail = -tail;
	}

	reader->capacity = perf_data_size(rb);
	reader->written = head - local_read(&rb->wakeup);
	reader->room = rb->overwrite ? reader->capacity : CIRC_SPACE(head, tail, reader->capacity);
}

/*
 * Would the limit of this CPU's batch still hold after @size more bytes in @rb?
 *
 * rb->held_size is the most that one record of a batch can add to @rb. For an event
 * with wakeup_events it is INT_MAX, so that the answer is no: the other record could
 * be a sample, and count towards the wakeup.
 */
bool perf_batch_fits(struct perf_buffer *rb, unsigned int size, bool backward)
{
	struct perf_reader reader = {
		.watermark	= rb->watermark,
		.sample_size	= READ_ONCE(rb->held_size) ?: INT_MAX,
	};

	perf_reader_init(&reader, rb, backward);
	reader.written += size;
	reader.room -= umin(reader.room, size);

	return perf_reader_limit(&reader, false) > __this_cpu_read(perf_held.limit);
}

/**
 * perf_batch_limit - how many samples may wait, as far as one event goes
 * @event:	an event that has no blocker
 * @large:	the batch is a large one
 * @sharers:	how many events of the batch write to the event's ring buffer
 * @extra_size:	the most bytes that the fields of variable size add to a sample
 *
 * The answer counts from the present state of the ring buffer, so no sample may
 * be waiting. It assumes that each sample comes with one of every sharer. If it
 * does not, the batch ends early and the next is shorter.
 *
 * Return: the number of samples after which the PMU has to interrupt.
 */
unsigned int perf_batch_limit(struct perf_event *event, bool large,
			      unsigned int sharers, unsigned int extra_size)
{
	struct perf_buffer *rb = perf_batch_ring(event);
	unsigned int limit = UINT_MAX;
	struct perf_reader reader;
	unsigned int size;

	if (!rb)
		return large ? limit : 0;

	if (!READ_ONCE(rb->held)) {
		/* Spare the reader a flush for a batch that is refused below. */
		if (!large && perf_reader_is_awake(event->parent ?: event))
			return 0;
		WRITE_ONCE(rb->held, true);
	}

	if (!large) {
		/* The next sample has to bring a PERF_RECORD_LOST with it. */
		if (local_read(&rb->lost) || perf_reader_is_awake(event->parent ?: event))
			return 0;
		if ((event->attr.sample_type & PERF_SAMPLE_CGROUP) && !perf_hold_cgroup_samples())
			return 0;
		limit = perf_rate_limit(event);
	}

	perf_reader_init(&reader, rb, is_write_backward(event));
	reader.watermark = perf_batch_watermark(rb, large);
	reader.sample_size = perf_fixed_sample_size(event) + extra_size;

	/* This mirrors the end of perf_output_sample(). */
	reader.wakeup_events = event->attr.watermark ? 0 : event->attr.wakeup_events;
	reader.events = local_read(&rb->events);

	size = reader.wakeup_events ? INT_MAX : reader.sample_size * sharers;
	if (unlikely(size > rb->held_size))
		rb->held_size = size;

	/*
	 * A buffer that is full or paused stays short of its wakeup, however
	 * near that is. And rb->wakeup says nothing about another watermark.
	 */
	if (local_read(&rb->lost) || reader.watermark != rb->watermark)
		reader.written = 0;

	return min(limit, perf_reader_limit(&reader, large) / sharers);
}
