// SPDX-License-Identifier: GPL-2.0-only
/*
 * A timer that stands in for the overflow interrupt of an ARM PMU.
 *
 * It runs on a CPU until the handler has dealt with an overflow there. Until
 * then each event starts one count before its wrap, so a working interrupt
 * shows at once.
 *
 * The timer leaves the counters and their flags as they are. An interrupt that
 * was only late therefore still comes, and finds its wrap counted.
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
 * Eight events a cycle at 5 GHz. Half the range of 32 bits then lasts 2^31 / 40
 * ns, or 53 ms, and the other half is left for the timer's latency.
 */
#define MAX_EVENTS_PER_NS	40

#define MIN_INTERVAL_NS		(100 * NSEC_PER_USEC)
#define MAX_INTERVAL_NS		(100 * NSEC_PER_MSEC)
/* Several of the longest interval, so that no single poll decides. */
#define DEAD_AFTER_NS		(250 * NSEC_PER_MSEC)

/* For how long the count of @event is safe. */
static u64 armpmu_poll_count_ns(struct perf_event *event)
{
	return div_u64(arm_pmu_event_max_period(event) >> 1, MAX_EVENTS_PER_NS);
}

/* The least time until a sample is due, if the last one was @ago ns ago. */
static u64 armpmu_poll_sample_ns(struct perf_event *event, u64 ago)
{
	s64 left = local64_read(&event->hw.period_left);

	if (event->attr.freq)
		return max_t(s64, div64_u64(NSEC_PER_SEC, event->attr.sample_freq) - ago, 0);

	return left > 0 ? div_u64(left, MAX_EVENTS_PER_NS) : 0;
}

/* The core notes the time of a frequency event's samples. */
static u64 armpmu_poll_due_ns(struct perf_event *event)
{
	return armpmu_poll_sample_ns(event, local_clock() - event->hw.freq_time_stamp);
}

/*
 * An overdue sample waits for an event, or for a mode that counts. On an idle
 * CPU neither may come, so back off, as far as the event's frequency.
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

	/* The events go to the next sample that is taken in a mode they count. */
	if (is_default_overflow_handler(event) && !armpmu_poll_counts_in(&event->attr, regs))
		return;

	/* This poll may be for another event. */
	if (armpmu_poll_due_ns(event) > MIN_INTERVAL_NS / 2)
		return;

	/* The timer keeps the frequency, so the period ends here. */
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

/* Returns true if the counter has wrapped, and no interrupt has followed. */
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

	/* User space takes the counter for signed, so it must stay near zero. */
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

		/* Do not hurry while nothing speaks against the interrupt. */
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

	/* The counters of one PMU that are polled for a count have one width. */
	if (queued && !is_sampling_event(event))
		return;

	ns = armpmu_poll_count_ns(event);
	if (is_sampling_event(event))
		ns = min(ns, armpmu_poll_sample_ns(event, 0));
	ns = armpmu_poll_interval(ns);
	if (is_sampling_event(event) && poll->rest)
		ns = min(ns, poll->rest);

	/* Never put it off, or frequent context switches would starve it. */
	expires = ktime_add_ns(ktime_get(), ns);
	if (!queued || ktime_before(expires, hrtimer_get_expires(&poll->timer)))
		hrtimer_start(&poll->timer, expires, HRTIMER_MODE_ABS_PINNED_HARD);
}

/*
 * The timer ends at the first expiry that finds no event, which costs far less
 * than a cancel and a start at each context switch. A task that never runs for
 * a whole interval gets its samples by going on where it left off.
 */
void armpmu_poll_del(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	struct arm_pmu_poll *poll = &hw_events->poll;

	if (is_sampling_event(event))
		poll->rest = max_t(s64, hrtimer_expires_remaining(&poll->timer), 1);
}

/* The interrupt has to show again that it works when the CPU comes back. */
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
