// SPDX-License-Identifier: GPL-2.0-only
/*
 * A timer that stands in for the overflow interrupt of an ARM PMU.
 *
 * The timer updates the counts and takes the samples on a CPU until the
 * interrupt handler has handled an overflow there. Until then, armpmu_start()
 * programs each event to overflow after one count, so that a working interrupt
 * is detected at once.
 *
 * The timer does not acknowledge overflows, and reprograms only counters that
 * user space reads directly. An interrupt that was only late therefore still
 * arrives, and its handler finds the wrap already accounted for.
 */
#define pr_fmt(fmt) "hw perfevents: " fmt

#include <linux/hrtimer.h>
#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/printk.h>
#include <linux/sched.h>
#include <linux/sched/clock.h>

#include <asm/irq_regs.h>

#include "arm_pmu_poll.h"

/*
 * Assume at most eight events a cycle at 5 GHz. Half the range of a 32-bit
 * counter then lasts 2^31 / 40 ns, or 53 ms, and the other half is left for the
 * timer's latency.
 */
#define MAX_EVENTS_PER_NS	40

#define MIN_INTERVAL_NS		(100 * NSEC_PER_USEC)
#define MAX_INTERVAL_NS		(100 * NSEC_PER_MSEC)
/*
 * Warn after overflows have raised no interrupt for this long. This spans
 * several of the longest intervals, so that a single poll cannot trigger it.
 */
#define DEAD_AFTER_NS		(250 * NSEC_PER_MSEC)

/* Return the longest interval between polls that cannot miss a wrap. */
static u64 armpmu_poll_count_ns(struct perf_event *event)
{
	return div_u64(arm_pmu_event_max_period(event) >> 1, MAX_EVENTS_PER_NS);
}

/*
 * Return the shortest time in which the next sample of @event can become due.
 * For a frequency event, @ago is the time in ns since its last sample.
 */
static u64 armpmu_poll_sample_ns(struct perf_event *event, u64 ago)
{
	s64 left = local64_read(&event->hw.period_left);

	if (event->attr.freq)
		return max_t(s64, div64_u64(NSEC_PER_SEC, event->attr.sample_freq) - ago, 0);

	return left > 0 ? div_u64(left, MAX_EVENTS_PER_NS) : 0;
}

/*
 * Like armpmu_poll_sample_ns(), counted from now. The perf core keeps the time
 * of a frequency event's last sample in hw.freq_time_stamp.
 */
static u64 armpmu_poll_due_ns(struct perf_event *event)
{
	return armpmu_poll_sample_ns(event, local_clock() - event->hw.freq_time_stamp);
}

/*
 * Return the time until the next poll for a sampling event.
 *
 * An overdue sample can be taken only once the counter has advanced, and the
 * timer has interrupted a mode that the event counts in. On an idle CPU neither
 * may happen. So for a frequency event, wait for as long as the sample is
 * already overdue, but for no more than 1 / sample_freq.
 */
static u64 armpmu_poll_next_ns(struct perf_event *event)
{
	u64 gap = armpmu_poll_sample_ns(event, 0);

	if (!event->attr.freq)
		return gap;

	return min(abs_diff(local_clock() - event->hw.freq_time_stamp, gap), gap);
}

static u64 armpmu_poll_interval(u64 ns)
{
	return clamp_t(u64, ns, MIN_INTERVAL_NS, MAX_INTERVAL_NS);
}

/* Does the event count in the mode that the timer has interrupted? */
static bool armpmu_poll_counts_in(struct perf_event_attr *attr, struct pt_regs *regs)
{
	/* On arm64, perf_guest_state() includes KVM's own work for a vCPU. */
	unsigned int guest = current->flags & PF_VCPU ? perf_guest_state() : 0;
	bool user = guest ? guest & PERF_GUEST_USER : user_mode(regs);

	if (IS_ENABLED(CONFIG_KVM) && (guest ? attr->exclude_guest : attr->exclude_host))
		return false;

	return user ? !attr->exclude_user : !attr->exclude_kernel;
}

static void armpmu_poll_sample(struct perf_event *event, struct pt_regs *regs)
{
	struct hw_perf_event *hwc = &event->hw;
	s64 left = local64_read(&hwc->period_left);
	u64 start;

	/*
	 * Do not take a sample in a mode that the event excludes. The events
	 * counted so far are added to the period of the next sample.
	 */
	if (is_default_overflow_handler(event) && !armpmu_poll_counts_in(&event->attr, regs))
		return;

	/* The timer is shared, and may have expired for another event. */
	if (armpmu_poll_due_ns(event) > MIN_INTERVAL_NS / 2)
		return;

	/*
	 * For a frequency event, the timer decides when a sample is due. End
	 * the period early, provided that something has been counted in it.
	 */
	if (left > 0) {
		if (!event->attr.freq || left >= hwc->last_period)
			return;

		hwc->last_period -= left;
		local64_set(&hwc->period_left, 0);
	}

	start = sched_clock();
	armpmu_event_sample(event, regs);
	perf_sample_event_took(sched_clock() - start);
}

/*
 * Update the count of @event, and take a sample if one is due. Return true if
 * the counter has wrapped and no interrupt has followed.
 */
static bool armpmu_poll_event(struct perf_event *event, struct pt_regs *regs)
{
	struct hw_perf_event *hwc = &event->hw;
	s64 position;

	if (hwc->state & PERF_HES_STOPPED)
		return false;

	armpmu_event_update(event);
	position = local64_read(&hwc->prev_count);
	if (position < 0)
		return false;

	/*
	 * User space sign-extends a counter that it reads directly, so
	 * reprogram the counter before it gets near half its range.
	 */
	if ((hwc->flags & PERF_EVENT_FLAG_USER_READ_CNT) &&
	    position > arm_pmu_event_max_period(event) >> 2) {
		event->pmu->stop(event, PERF_EF_UPDATE);
		event->pmu->start(event, PERF_EF_RELOAD);
	}

	if (is_sampling_event(event) && regs)
		armpmu_poll_sample(event, regs);

	return true;
}

static void armpmu_poll_report(struct pmu_hw_events *hw_events)
{
	struct arm_pmu_poll *poll = &hw_events->poll;
	int cpu = smp_processor_id();

	if (READ_ONCE(poll->irq_works)) {
		if (poll->called_dead)
			pr_info("IRQ%d has arrived on CPU%d after all\n", hw_events->irq, cpu);
		poll->called_dead = false;
	} else if (hw_events->irq && poll->unanswered >= DEAD_AFTER_NS && !poll->called_dead) {
		pr_warn("IRQ%d does not arrive on CPU%d, counting and sampling by timer\n",
			hw_events->irq, cpu);
		poll->called_dead = true;
	}
}

static enum hrtimer_restart armpmu_poll(struct hrtimer *timer)
{
	struct pmu_hw_events *hw_events = container_of(timer, struct pmu_hw_events, poll.timer);
	struct arm_pmu_poll *poll = &hw_events->poll;
	unsigned long flags = armpmu_mask_nmi();
	bool unanswered = false;
	u64 interval = U64_MAX;
	int idx;

	for_each_set_bit(idx, hw_events->used_mask, ARMPMU_MAX_HWEVENTS) {
		struct perf_event *event = hw_events->events[idx];

		if (!event || !armpmu_polls(hw_events, event))
			continue;

		unanswered |= armpmu_poll_event(event, get_irq_regs());
		interval = min(interval, armpmu_poll_count_ns(event));

		/*
		 * Poll at the sampling rate only after an overflow has failed
		 * to raise the interrupt.
		 */
		if (is_sampling_event(event) && (unanswered || poll->unanswered))
			interval = min(interval, armpmu_poll_next_ns(event));
	}
	armpmu_restore_nmi(flags);

	if (unanswered)
		poll->unanswered += armpmu_poll_interval(interval);
	armpmu_poll_report(hw_events);

	if (interval == U64_MAX)
		return HRTIMER_NORESTART;

	hrtimer_forward_now(timer, ns_to_ktime(armpmu_poll_interval(interval)));
	return HRTIMER_RESTART;
}

void armpmu_poll_add(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	struct arm_pmu_poll *poll = &hw_events->poll;
	bool queued = hrtimer_is_queued(&poll->timer);
	ktime_t expires;
	u64 ns;

	/*
	 * All polled counting events of one PMU have the same width, so a timer
	 * that is already queued expires early enough for this one too.
	 */
	if (queued && !is_sampling_event(event))
		return;

	ns = armpmu_poll_count_ns(event);
	if (is_sampling_event(event))
		ns = min(ns, armpmu_poll_sample_ns(event, 0));
	ns = armpmu_poll_interval(ns);
	if (is_sampling_event(event) && poll->rest)
		ns = min(ns, poll->rest);

	/*
	 * Never postpone a queued timer, or frequent context switches would
	 * keep it from ever expiring.
	 */
	expires = ktime_add_ns(ktime_get(), ns);
	if (!queued || ktime_before(expires, hrtimer_get_expires(&poll->timer)))
		hrtimer_start(&poll->timer, expires, HRTIMER_MODE_ABS_PINNED_HARD);
}

/*
 * Do not cancel the timer here. It stops at the first expiry that finds no
 * event, which costs far less than cancelling and starting it at each context
 * switch.
 *
 * Save the time that remains until the expiry, for armpmu_poll_add() to resume
 * from. Otherwise a task that never runs for a whole interval would get no
 * samples.
 */
void armpmu_poll_del(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	struct arm_pmu_poll *poll = &hw_events->poll;

	if (is_sampling_event(event))
		poll->rest = max_t(s64, hrtimer_expires_remaining(&poll->timer), 1);
}

/*
 * Stop the timer of a CPU that goes offline, and forget that its interrupt
 * worked, so that this is tested again when the CPU comes back.
 */
void armpmu_poll_offline(struct pmu_hw_events *hw_events)
{
	struct arm_pmu_poll *poll = &hw_events->poll;

	hrtimer_cancel(&poll->timer);
	poll->irq_works = false;
	poll->unanswered = 0;
}

void armpmu_poll_init(struct pmu_hw_events *hw_events)
{
	hrtimer_setup(&hw_events->poll.timer, armpmu_poll, CLOCK_MONOTONIC,
		      HRTIMER_MODE_ABS_PINNED_HARD);
}
