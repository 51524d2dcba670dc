// SPDX-License-Identifier: GPL-2.0-only
/*
 * A timer that checks the overflow interrupt of an ARM PMU, and stands in for it.
 *
 * A CPU trusts its interrupt from the time that the handler has handled an
 * overflow. The timer then only updates the counts, often enough to see every
 * wrap. The trust ends when it finds a wrap that has not been handled.
 *
 * Without that trust, the timer takes the samples too, and armpmu_start()
 * programs each event to overflow after one count, so that a working interrupt
 * is detected at once.
 *
 * The timer does not acknowledge overflows. An interrupt that was only late
 * therefore still arrives, and its handler finds the wrap already accounted for.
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
#define MAX_INTERVAL_NS		(BIT(31) / MAX_EVENTS_PER_NS)
#define MIN_INTERVAL_NS		(100 * NSEC_PER_USEC)
/*
 * Warn after overflows have raised no interrupt for this long. This spans
 * several of the longest intervals, so that a single poll cannot trigger it.
 */
#define DEAD_AFTER_NS		(250 * NSEC_PER_MSEC)

/*
 * Does @event keep the timer running? While the interrupt works, an event with
 * which the kernel itself samples a CPU does not. The hard lockup detector has
 * one on every CPU, which must not keep waking those that are idle.
 */
static bool armpmu_poll_serves(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	if (event->hw.target || is_default_overflow_handler(event))
		return armpmu_needs_irq(event);

	return armpmu_polls(hw_events, event);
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

/* Update the count of @event. Return true if it has a wrap that was not handled. */
static bool armpmu_poll_wrapped(struct perf_event *event)
{
	if (event->hw.state & PERF_HES_STOPPED)
		return false;

	armpmu_event_update(event);
	return local64_read(&event->hw.prev_count) >= 0;
}

static void armpmu_poll_reprogram(struct perf_event *event)
{
	perf_pmu_disable(event->pmu);
	event->pmu->stop(event, PERF_EF_UPDATE);
	event->pmu->start(event, PERF_EF_RELOAD);
	perf_pmu_enable(event->pmu);
}

/*
 * A trusted interrupt has not handled the wrap of @event. If the overflow flag is
 * set, the interrupt is late or has died. If not, it will never come: Cortex-A8
 * erratum 628216 and Cortex-A9 erratum 751469 lose single flags. Have the counter
 * overflow again in that case.
 */
static void armpmu_poll_distrust(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	struct arm_pmu *armpmu = to_arm_pmu(event->pmu);

	WRITE_ONCE(hw_events->poll.trust, 0);

	if (armpmu->has_overflowed && !armpmu->has_overflowed(event)) {
		pr_warn_once("CPU%d has lost an overflow flag, restarting its counter\n",
			     smp_processor_id());
		armpmu_poll_reprogram(event);
	}
}

/* Do what the interrupt would have done for the wrap of @event. */
static void armpmu_poll_stand_in(struct perf_event *event, struct pt_regs *regs)
{
	struct hw_perf_event *hwc = &event->hw;

	/*
	 * User space sign-extends a counter that it reads directly, so
	 * reprogram the counter before it gets near half its range.
	 */
	if ((hwc->flags & PERF_EVENT_FLAG_USER_READ_CNT) &&
	    local64_read(&hwc->prev_count) > arm_pmu_event_max_period(event) >> 2)
		armpmu_poll_reprogram(event);

	if (is_sampling_event(event) && regs)
		armpmu_poll_sample(event, regs);
}

static void armpmu_poll_report(struct pmu_hw_events *hw_events)
{
	struct arm_pmu_poll *poll = &hw_events->poll;
	int cpu = smp_processor_id();

	if (READ_ONCE(poll->trust)) {
		if (poll->reported_dead && !poll->reported_back)
			pr_info("IRQ%d has arrived on CPU%d after all\n", hw_events->irq, cpu);
		poll->reported_back = poll->reported_dead;
	} else if (hw_events->irq && poll->unanswered >= DEAD_AFTER_NS && !poll->reported_dead) {
		pr_warn("IRQ%d does not arrive on CPU%d, counting and sampling by timer\n",
			hw_events->irq, cpu);
		poll->reported_dead = true;
	}
}

static enum hrtimer_restart armpmu_poll(struct hrtimer *timer)
{
	struct pmu_hw_events *hw_events = container_of(timer, struct pmu_hw_events, poll.timer);
	struct arm_pmu_poll *poll = &hw_events->poll;
	unsigned long flags = armpmu_mask_nmi();
	bool trusted = poll->trust, unanswered = false;
	u64 interval = U64_MAX;
	int idx;

	for_each_set_bit(idx, hw_events->used_mask, ARMPMU_MAX_HWEVENTS) {
		struct perf_event *event = hw_events->events[idx];
		bool wrapped;

		if (!event || !armpmu_poll_serves(hw_events, event))
			continue;

		wrapped = armpmu_poll_wrapped(event);
		unanswered |= wrapped;
		interval = min_t(u64, interval, MAX_INTERVAL_NS);

		/* The interrupt may only be waiting for this one to return. */
		if (wrapped && trusted) {
			armpmu_poll_distrust(hw_events, event);
			interval = MIN_INTERVAL_NS;
		} else if (wrapped) {
			armpmu_poll_stand_in(event, get_irq_regs());
		}

		/*
		 * Poll at the sampling rate only after an overflow has failed
		 * to raise the interrupt.
		 */
		if (is_sampling_event(event) && (unanswered || poll->unanswered))
			interval = min(interval, armpmu_poll_next_ns(event));
	}
	if (unanswered)
		poll->unanswered += armpmu_poll_interval(interval);
	armpmu_restore_nmi(flags);

	armpmu_poll_report(hw_events);

	if (interval == U64_MAX)
		return HRTIMER_NORESTART;

	hrtimer_forward_now(timer, ns_to_ktime(armpmu_poll_interval(interval)));
	return HRTIMER_RESTART;
}

/*
 * Have the timer expire within @ns. Never postpone a queued timer, or frequent
 * context switches would keep it from ever expiring.
 */
static void armpmu_poll_within(struct hrtimer *timer, u64 ns)
{
	ktime_t expires = ktime_add_ns(ktime_get(), ns);

	if (!hrtimer_is_queued(timer) || ktime_before(expires, hrtimer_get_expires(timer)))
		hrtimer_start(timer, expires, HRTIMER_MODE_ABS_PINNED_HARD);
}

void armpmu_poll_add(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	struct arm_pmu_poll *poll = &hw_events->poll;

	if (armpmu_polls(hw_events, event) && is_sampling_event(event)) {
		u64 ns = armpmu_poll_interval(armpmu_poll_sample_ns(event, 0));

		armpmu_poll_within(&poll->timer, min_not_zero(ns, poll->rest));
	} else if (!hrtimer_is_queued(&poll->timer) && armpmu_poll_serves(hw_events, event)) {
		armpmu_poll_within(&poll->timer, MAX_INTERVAL_NS);
	}
}

/*
 * A polled event has been restarted, perhaps with a shorter period. If that is
 * the work of armpmu_poll(), it sets the next expiry itself. If it is that of an
 * NMI, the interrupt works.
 */
void armpmu_poll_restarted(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	struct hrtimer *timer = &hw_events->poll.timer;

	if (is_sampling_event(event) && !in_nmi() && hrtimer_is_queued(timer))
		armpmu_poll_within(timer, armpmu_poll_interval(armpmu_poll_sample_ns(event, 0)));
}

/*
 * Do not cancel the timer here. It stops at the first expiry that finds no
 * event, which costs far less than cancelling and starting it at each context
 * switch.
 *
 * Save the time that remains until the expiry, for armpmu_poll_add() to resume
 * from. Otherwise a task that never runs for a whole interval would get no
 * samples.
 *
 * An exiting task may not meet the timer again. It is not known where its periods
 * ended, so report their samples as lost.
 */
void armpmu_poll_del(struct pmu_hw_events *hw_events, struct perf_event *event)
{
	struct arm_pmu_poll *poll = &hw_events->poll;
	struct hw_perf_event *hwc = &event->hw;
	s64 left = local64_read(&hwc->period_left);
	u64 periods;

	if (!is_sampling_event(event))
		return;

	poll->rest = max_t(s64, hrtimer_expires_remaining(&poll->timer), 1);

	if (left > 0 || event->attr.freq || !hwc->target || !(current->flags & PF_EXITING))
		return;

	periods = div64_u64(-(u64)left, hwc->sample_period) + 1;
	local64_add(periods * hwc->sample_period, &hwc->period_left);
	hwc->state &= ~ARMPMU_HES_OWED;
	perf_log_lost_samples(event, periods);
}

/*
 * Stop the timer of a CPU that goes offline, and forget that its interrupt
 * worked, so that this is tested again when the CPU comes back.
 */
void armpmu_poll_offline(struct pmu_hw_events *hw_events)
{
	struct arm_pmu_poll *poll = &hw_events->poll;

	hrtimer_cancel(&poll->timer);
	poll->trust = 0;
	poll->unanswered = 0;
}

void armpmu_poll_init(struct pmu_hw_events *hw_events)
{
	hrtimer_setup(&hw_events->poll.timer, armpmu_poll, CLOCK_MONOTONIC,
		      HRTIMER_MODE_ABS_PINNED_HARD);
}
