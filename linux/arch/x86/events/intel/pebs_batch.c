// SPDX-License-Identifier: GPL-2.0
/*
 * Letting records wait in the PEBS buffer, so that one PMI serves many.
 *
 * The threshold is one record, except during a batch. A batch begins only in
 * intel_pmu_pebs_batch_begin(), with the buffer empty and the counters about to
 * be enabled. It ends in intel_pmu_pebs_batch_end(), at the latest with the next
 * drain that finds a record. Neither of them stops an event or writes its counter.
 *
 * kernel/events/batch.c knows what an event's reader and its rate allow. This
 * file adds what the hardware allows.
 */

#include <linux/mmu_context.h>
#include <linux/sched/clock.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/tick.h>

#include <asm/timer.h>

#include "../perf_event.h"
#include "pebs.h"

/* These are not in a record, but are looked up in the page tables at the drain. */
#define PEBS_PAGE_TABLE_FIELDS	(PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CODE_PAGE_SIZE)

/* Large PEBS allows these fields, but they may differ from those of a PMI. */
#define PEBS_LARGE_ONLY_FIELDS	(PERF_SAMPLE_CODE_PAGE_SIZE | PERF_SAMPLE_READ)

/* Most samples have only these, and any steady batch can give them. */
#define PEBS_PLAIN_FIELDS	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | \
				 PERF_SAMPLE_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

static const struct {
	u64		fields;
	const char	*word;
} pebs_field_words[] = {
	{ PERF_SAMPLE_CALLCHAIN,				"callchain" },
	{ PERF_SAMPLE_STACK_USER,				"user-stack" },
	{ PERF_SAMPLE_BRANCH_STACK,				"branch-stack" },
	{ PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_REGS_USER,	"registers" },
	{ PERF_SAMPLE_PHYS_ADDR,				"physical-address" },
	{ PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE, "page-size" },
	{ PERF_SAMPLE_CGROUP,					"cgroup" },
	{ PERF_SAMPLE_READ,					"read" },
	{ PERF_SAMPLE_RAW,					"raw" },
	{ PERF_SAMPLE_AUX,					"aux" },
	{ ~(u64)PERF_SAMPLE_TIME,				"sample-type" },
};

/* A hypervisor can flush a CPU's TLB for it, and then there is no PERF_FLUSH_SHOOTDOWN. */
static bool pebs_sees_shootdowns(void)
{
#ifdef CONFIG_PARAVIRT
	return pv_ops.mmu.flush_tlb_multi == native_flush_tlb_multi;
#else
	return true;
#endif
}

/* The fields that a steady batch can give as a PMI for each record would. */
static noinline u64 pebs_steady_fields(struct perf_event *event)
{
	u64 fields = intel_pmu_large_pebs_flags(event) & ~PEBS_LARGE_ONLY_FIELDS;

	fields |= PERF_SAMPLE_CGROUP;
	if (perf_callchain_is_excluded(event))
		fields |= PERF_SAMPLE_CALLCHAIN;
	if (!pebs_sees_shootdowns())
		fields &= ~PERF_SAMPLE_PHYS_ADDR;
	if (!intel_pmu_lbr_can_wait(event))
		fields &= ~PERF_SAMPLE_BRANCH_STACK;

	return fields;
}

/* Before format 3, a record has no time, and may not say whose it is. */
static bool pebs_format_is_old(void)
{
	return !x86_pmu.arch_pebs && x86_pmu.intel_cap.pebs_format < 3;
}

/* Name what the event's samples need, and its records can never give. */
static const char *pebs_record_blocker(struct perf_event *event, bool large)
{
	u64 missing = event->attr.sample_type & ~PEBS_PLAIN_FIELDS;

	if (large)
		missing &= ~(u64)intel_pmu_large_pebs_flags(event);
	else if (pebs_format_is_old())
		return "record-format";
	else if (missing & ~PERF_SAMPLE_TIME)
		missing &= ~(pebs_steady_fields(event) | PERF_SAMPLE_TIME);
	else
		missing = 0;

	if (unlikely(missing)) {
		for (int i = 0; i < ARRAY_SIZE(pebs_field_words); i++) {
			if (missing & pebs_field_words[i].fields)
				return pebs_field_words[i].word;
		}
		return "time";
	}

	return has_aux_action(event) || (event->attr.aux_output && !large) ? "aux" : NULL;
}

/* The period to repeat. A reload bypasses x86_perf_event_set_period() and its limits. */
static u64 pebs_reload_period(struct perf_event *event)
{
	s64 period = clamp_t(u64, perf_batch_period(event), 2,
			     x86_pmu.arch_pebs ? ARCH_PEBS_RELOAD : x86_pmu.max_period);

	if (x86_pmu.limit_period)
		x86_pmu.limit_period(event, &period);

	return period;
}

/* Name what keeps the event out of a batch in which the tick bounds the delay. */
static const char *pebs_steady_blocker(struct perf_event *event)
{
	/* Opening a sibling can set either flag on a running leader. */
	if (is_pebs_counter_event_group(event))
		return "read";
	if (is_acr_event_group(event))
		return "counter-reload";

	/* With this setting there is no fault to tell that RDPMC is in use. */
	if ((event->hw.flags & PERF_EVENT_FLAG_USER_READ_CNT) &&
	    static_branch_unlikely(&rdpmc_always_available_key))
		return "rdpmc";

	/* A frequency event keeps the tick going on all CPUs. */
	if (event->attr.freq)
		return NULL;

	if (tick_nohz_full_cpu(event->cpu < 0 ? smp_processor_id() : event->cpu))
		return "tick";

	return pebs_reload_period(event) != event->hw.sample_period ? "period" : NULL;
}

/* Would setup_pebs_time() leave out a time? The TSC can become unstable at any moment. */
static bool pebs_time_is_interpolated(struct perf_event *event)
{
	return (event->attr.sample_type & PERF_SAMPLE_TIME) &&
	       (event->attr.use_clockid || !using_native_sched_clock() || !sched_clock_stable());
}

/*
 * Name what keeps the records of a precise event from waiting, or return NULL.
 * With @large, all precise events on the CPU use large PEBS. The threshold and
 * fdinfo both ask here, so they cannot disagree.
 *
 * The words are ABI: see Documentation/admin-guide/perf/intel-pebs-batching.rst.
 */
static const char *pebs_blocker(struct perf_event *event, bool large)
{
	const char *word = pebs_record_blocker(event, large);

	if (word)
		return word;

	if (unlikely(READ_ONCE(pebs_tsc_is_foreign)) && pebs_time_is_interpolated(event))
		return "time";

	word = perf_batch_blocker(event, large);
	if (!word && !large)
		word = pebs_steady_blocker(event);
	if (!word && intel_pmu_pebs_max_batch(event->pmu) == 1)
		word = "max-batch";

	return word;
}

/* Has any precise event on this CPU a blocker? One that is throttled counts too. */
static bool pebs_cpu_is_blocked(struct cpu_hw_events *cpuc, bool large)
{
	/* Whether an event that is not precise, and one that is, has a branch stack. */
	bool branches[2] = {};

	for (int i = 0; i < cpuc->n_events; i++) {
		struct perf_event *event = cpuc->event_list[i];

		if (event->attr.precise_ip && !event->attr.exclude_host &&
		    pebs_blocker(event, large))
			return true;
		if (unlikely(has_branch_stack(event)))
			branches[!!event->attr.precise_ip] = true;
	}

	/* The output of the first would flush the batch, which overwrites cpuc->lbr_stack. */
	return branches[0] && branches[1] && !large;
}

/* For a precise event that is being opened. A guest's events have another buffer. */
int intel_pmu_pebs_batch_init(struct perf_event *event)
{
	bool large = event->hw.flags & PERF_X86_EVENT_LARGE_PEBS;

	if (!event->attr.exclude_host && !pebs_record_blocker(event, large))
		perf_batch_init(event, large);

	if (x86_shares_private(event))
		event->pmu_private = event->parent->pmu_private;
	else
		event->pmu_private = kzalloc_obj(struct pebs_totals);

	return event->pmu_private ? 0 : -ENOMEM;
}

/* Each counter has its own size of record. Too low a figure interrupts early. */
static unsigned int arch_pebs_least_size(struct cpu_hw_events *cpuc)
{
	unsigned int size = sizeof(struct arch_pebs_header) + sizeof(struct arch_pebs_basic);
	u64 common = ~0ULL;
	int idx;

	for_each_pebs_counter(idx, cpuc->pebs_batch.running)
		common &= cpuc->cfg_c_val[idx];

	if (common & ARCH_PEBS_AUX)
		size += sizeof(struct arch_pebs_aux);
	if (common & ARCH_PEBS_GPR)
		size += sizeof(struct arch_pebs_gprs);
	if ((common & ARCH_PEBS_LBR) == ARCH_PEBS_LBR)
		size += sizeof(struct arch_pebs_lbr_header) +
			x86_pmu.lbr_nr * sizeof(struct lbr_entry);

	return size;
}

/* The end of the buffer is for the records that come while the PMI is on its way. */
static __always_inline unsigned int pebs_usable_size(struct cpu_hw_events *cpuc)
{
	unsigned int counters = intel_pmu_max_num_pebs(cpuc->pmu);
	unsigned int size = x86_pmu.pebs_buffer_size;

	if (x86_pmu.flags & PMU_FL_PEBS_ALL)
		counters += x86_pmu_max_num_counters_fixed(cpuc->pmu);

	return size - max(size / 8, (counters + 1) * cpuc->pebs_record_size);
}

static __always_inline unsigned int pebs_within_buffer(struct cpu_hw_events *cpuc,
						       unsigned int bytes)
{
	/* Much more than an eighth is usable, even with the largest records. */
	if (bytes <= (unsigned int)x86_pmu.pebs_buffer_size / 8)
		return bytes;

	return min(bytes, pebs_usable_size(cpuc));
}

static noinline void arch_pebs_set_threshold(struct cpu_hw_events *cpuc, unsigned int records)
{
	union arch_pebs_index old, new = { .en = 1, .thresh = ARCH_PEBS_THRESH_SINGLE };

	if (records > 1)
		new.thresh = pebs_within_buffer(cpuc, records * arch_pebs_least_size(cpuc)) >>
			     ARCH_PEBS_INDEX_WR_SHIFT;

	rdmsrq(MSR_IA32_PEBS_INDEX, old.whole);
	if (!old.en || old.thresh != new.thresh)
		wrmsrq(MSR_IA32_PEBS_INDEX, new.whole);
}

/* Interrupt after so many @records. To change that, the buffer must be empty. */
void intel_pmu_pebs_set_threshold(struct cpu_hw_events *cpuc, unsigned int records)
{
	unsigned int bytes = cpuc->pebs_record_size;

	if (cpuc->n_pebs_via_pt)
		return;

	if (x86_pmu.arch_pebs) {
		arch_pebs_set_threshold(cpuc, records);
		return;
	}

	if (records > 1)
		bytes = pebs_within_buffer(cpuc, records * bytes);

	cpuc->ds->pebs_interrupt_threshold = cpuc->ds->pebs_buffer_base + bytes;
}

/*
 * Have the hardware load @period after each record of an event that the PMI
 * restarts otherwise, or end that with 0. The current period runs on as it is.
 */
static void pebs_set_reload(struct cpu_hw_events *cpuc, struct perf_event *event, u64 period)
{
	if (event->hw.flags & PERF_X86_EVENT_AUTO_RELOAD)
		return;

	event->hw.reload_period = period;
	if (x86_pmu.arch_pebs)
		intel_pmu_arch_pebs_set_reload(cpuc, &event->hw);
	else
		intel_pmu_ds_set_reload(cpuc, &event->hw);
}

/* Does an event ask for a batch, and could all the others join it? */
static bool pebs_batch_wanted(struct cpu_hw_events *cpuc)
{
	bool wanted = false;
	int idx;

	for_each_pebs_counter(idx, cpuc->pebs_batch.running) {
		enum perf_batch_state state = cpuc->events[idx]->hw.batch.state;

		if (state == PERF_BATCH_NEVER)
			return false;
		/*
		 * Waiting for this one must cost the others no credit, or they
		 * would back off in turn and never be steady together.
		 */
		if (state == PERF_BATCH_SETTLING && perf_batch_is_settling(cpuc->events[idx]))
			return false;
		wanted |= state == PERF_BATCH_STEADY;
	}

	/* The tick has to end such a batch, and an idle CPU may have none. */
	return wanted && !is_idle_task(current);
}

/* How many of the running events write to the ring buffer of @event. */
static unsigned int pebs_ring_sharers(struct cpu_hw_events *cpuc, struct perf_event *event)
{
	struct perf_buffer *rb = READ_ONCE((event->parent ?: event)->rb);
	unsigned int sharers = 1;
	int idx;

	for_each_pebs_counter(idx, cpuc->pebs_batch.running & ~BIT_ULL(event->hw.idx)) {
		struct perf_event *other = cpuc->events[idx];

		sharers += READ_ONCE((other->parent ?: other)->rb) == rb;
	}

	return sharers;
}

/* The least that any running event allows. Adds to the reasons for a flush. */
static unsigned int pebs_batch_limit(struct cpu_hw_events *cpuc, bool large, unsigned int *until)
{
	unsigned int limit = intel_pmu_pebs_max_batch(cpuc->pmu);
	int idx;

	if (pebs_cpu_is_blocked(cpuc, large))
		return 0;

	cpuc->pebs_batch.interpolated = 0;

	for_each_pebs_counter(idx, cpuc->pebs_batch.running) {
		struct perf_event *event = cpuc->events[idx];
		unsigned int branches = 0;

		/* A clock keeps one rate only for a short time, so the tick has to come. */
		if (pebs_time_is_interpolated(event)) {
			/* An idle CPU may have no tick, but a throttle would be worse. */
			if (is_idle_task(current) && !cpuc->pebs_batch.back_to_back)
				return 0;
			cpuc->pebs_batch.interpolated |= BIT_ULL(idx);
			*until |= PERF_FLUSH_TICK;
		}

		/* At most: the number, the index, and each entry with its counters. */
		if (has_branch_stack(event)) {
			branches = sizeof(struct perf_branch_entry) + sizeof(u64);
			branches = 2 * sizeof(u64) + x86_pmu.lbr_nr * branches;

			/* The type of a far branch is decoded from its instruction. */
			if (!large && cpu_feature_enabled(X86_FEATURE_ARCH_LBR))
				*until |= PERF_FLUSH_UNMAP;
		}

		if (event->attr.sample_type & PEBS_PAGE_TABLE_FIELDS)
			*until |= PERF_FLUSH_UNMAP;

		limit = min(limit, perf_batch_limit(event, large, pebs_ring_sharers(cpuc, event),
						    branches));
	}

	return limit;
}

/*
 * A sample gets the ids of the task that is current at its drain. The PMU runs
 * on through a context switch, and a task can lose its PID before its last one.
 */
static bool pebs_task_is_leaving(void)
{
	return !task_curr(current) || current->exit_state;
}

#define PEBS_MOST_LEAVING_PMIS	4

/*
 * Each record of a task that is leaving raises a PMI. With a very short period,
 * the return from that PMI makes the next record, and the task would never get
 * to leave. So after a few, let its records wait whatever ids they will get.
 */
static bool pebs_must_interrupt(struct pebs_batch *batch)
{
	if (!pebs_task_is_leaving()) {
		batch->leaving_pmis = 0;
		return false;
	}

	if (batch->leaving_pmis < PEBS_MOST_LEAVING_PMIS && in_nmi())
		batch->leaving_pmis++;

	return batch->leaving_pmis < PEBS_MOST_LEAVING_PMIS;
}

/*
 * Is this one of the few PMIs that pebs_must_interrupt() asks for? They need no
 * throttle to end them. One that is @back_to_back with the last ends them at once.
 */
bool intel_pmu_pebs_leaving_pmi(struct pebs_batch *batch, bool back_to_back)
{
	if (!pebs_task_is_leaving() || batch->leaving_pmis >= PEBS_MOST_LEAVING_PMIS)
		return false;

	if (back_to_back)
		batch->leaving_pmis = PEBS_MOST_LEAVING_PMIS;

	return true;
}

static noinline void pebs_batch_begin(struct cpu_hw_events *cpuc, bool large, unsigned int left)
{
	unsigned int until = PERF_FLUSH_TASK | PERF_FLUSH_SHOOTDOWN | PERF_FLUSH_CONTROL;
	struct pebs_batch *batch = &cpuc->pebs_batch;
	bool can_pause = !large && !x86_pmu.arch_pebs;
	bool leaving = large ? pebs_must_interrupt(batch) : pebs_task_is_leaving();
	unsigned int limit;
	u64 held;
	int idx;

	if (leaving && !can_pause)
		return;

	/* A record in the buffer has a PMI on its way, which will come back here. */
	if (cpuc->n_pebs_via_pt || !pebs_buffer_empty(cpuc))
		return;

	/* Keep a late PMI from ending the batch while it is half set up. */
	cpuc->pebs_draining = true;
	barrier();

	if (left) {
		limit = left;
		until = batch->until;
	} else {
		limit = pebs_batch_limit(cpuc, large, &until);
	}

	if (!large) {
		unsigned int ticks = INT_MAX;

		until |= PERF_FLUSH_SWITCH | PERF_FLUSH_TICK | PERF_FLUSH_WRITE;

		for_each_pebs_counter(idx, batch->running) {
			struct perf_event *event = cpuc->events[idx];

			/* An event that keeps asking in vain runs out of credit. */
			if (limit > 1)
				pebs_set_reload(cpuc, event, pebs_reload_period(event));
			else
				perf_batch_ended(event, 0, 0);

			ticks = min(ticks, perf_batch_ticks(event));
		}
		__this_cpu_write(perf_held.ticks, ticks);
		__this_cpu_write(perf_held.limit, limit);
		__this_cpu_write(perf_held.writes, 0);
	}

	/* That PMI can still throttle the events, and nothing would end a batch of none. */
	held = READ_ONCE(batch->running);
	if (limit > 1 && held) {
		intel_pmu_pebs_set_threshold(cpuc, limit);
		if (unlikely(batch->interpolated))
			intel_pmu_pebs_clocks_begin(cpuc);
		local_set(&batch->marks, (local_read(&batch->marks) | PEBS_NR_MARKS_MASK) + 1UL);
		if (can_pause) {
			until |= PERF_FLUSH_SWITCH_IN;
			batch->marked = cpuc->ds->pebs_buffer_base;
			batch->threshold = cpuc->ds->pebs_interrupt_threshold;
			if (leaving)
				pebs_batch_pause(cpuc->ds);
		}
		batch->held = held;
		batch->steady = !large;
		batch->left = large ? limit : 0;
		batch->until = until;
		perf_hold_samples(cpuc->pmu, until);
	}

	barrier();
	cpuc->pebs_draining = false;
}

/* Begin a batch if the running events want and allow one. The PMU is disabled. */
void intel_pmu_pebs_batch_begin(struct cpu_hw_events *cpuc)
{
	struct pebs_batch *batch = &cpuc->pebs_batch;
	bool large = pebs_all_large(cpuc);
	unsigned int left = large ? batch->left : 0;

	batch->due = false;
	if (batch->held)
		return;

	/* Without a batch, there is no flush to say that the old limit is void. */
	batch->left = 0;
	if (batch->running && (large || pebs_batch_wanted(cpuc)))
		pebs_batch_begin(cpuc, large, left);
}

/* The output of a steady batch of @records has taken @ns. */
void intel_pmu_pebs_batch_took(struct cpu_hw_events *cpuc, u64 ns, unsigned int records)
{
	struct pebs_batch *batch = &cpuc->pebs_batch;

	/* One drain that was held up must not upset the periods of the next. */
	batch->sample_ns = min(div_u64(ns, records), 2ULL * batch->sample_ns + 256);

	/* perf_event_nmi_handler() times a PMI as a whole. */
	if (!in_nmi())
		perf_sample_events_took(ns, records);
}

/* The buffer has been emptied of its @records. Go back to a PMI for each. */
void intel_pmu_pebs_batch_end(struct cpu_hw_events *cpuc, unsigned int records)
{
	struct pebs_batch *batch = &cpuc->pebs_batch;
	u64 held = batch->held;
	int idx;

	if (!held)
		return;

	batch->held = 0;
	batch->due = true;
	/* If a read or a context switch took only a little, the next goes on from here. */
	batch->left = batch->left > 8 * records ? batch->left - records : 0;
	perf_hold_samples(cpuc->pmu, 0);
	intel_pmu_pebs_set_threshold(cpuc, 1);

	if (!batch->steady)
		return;

	/* A throttle in the middle of a drain can have stopped some. */
	for_each_pebs_counter(idx, held & cpuc->pebs_enabled) {
		pebs_set_reload(cpuc, cpuc->events[idx], 0);
		if (__this_cpu_read(perf_held.exited))
			perf_batch_process_exited(cpuc->events[idx], hweight64(held));
		perf_batch_ended(cpuc->events[idx], records, hweight64(held) - 1);
	}
	__this_cpu_write(perf_held.exited, false);
}

/* End the batch. Only if @renew, or if the PMU was disabled, can another begin before a PMI. */
static void pebs_flush(struct cpu_hw_events *cpuc, bool renew)
{
	int enabled;

	/* Whatever this has interrupted leaves the buffer empty. */
	if (cpuc->pebs_draining)
		return;

	enabled = __intel_pmu_quiesce();

	if (pebs_buffer_empty(cpuc))
		intel_pmu_pebs_batch_end(cpuc, 0);
	else
		intel_pmu_drain_pebs_buffer();

	if (enabled && !renew)
		cpuc->pebs_batch.due = false;

	__intel_pmu_resume(enabled);
}

void intel_pmu_pebs_batch_flush(struct cpu_hw_events *cpuc)
{
	pebs_flush(cpuc, false);
}

/* Can a steady batch go on although the current task changes its ids or its code? */
static bool pebs_outlasts_task_change(struct cpu_hw_events *cpuc)
{
	if (current->exit_state) {
		/* The task can lose its PID at any moment from now on. */
		if (x86_pmu.arch_pebs)
			return false;
		pebs_batch_pause(cpuc->ds);
	}

	return pebs_buffer_empty(cpuc);
}

static noinline void pebs_flush_for(struct cpu_hw_events *cpuc, unsigned int reason)
{
	struct pebs_batch *batch = &cpuc->pebs_batch;

	if (reason == PERF_FLUSH_TICK) {
		/* An empty large batch needs only new readings of its clocks. */
		if (!batch->steady && !cpuc->enabled && pebs_buffer_empty(cpuc)) {
			intel_pmu_pebs_clocks_begin(cpuc);
			__this_cpu_write(perf_held.ticks, 1);
			return;
		}
	} else if (reason == PERF_FLUSH_SWITCH) {
		if (!x86_pmu.arch_pebs && intel_pmu_pebs_mark(cpuc))
			return;
	} else if (reason == PERF_FLUSH_TASK || reason == PERF_FLUSH_CONTROL) {
		if (reason == PERF_FLUSH_TASK && batch->steady && pebs_outlasts_task_change(cpuc))
			return;
		batch->left = 0;
	} else if (reason != PERF_FLUSH_FINAL && pebs_buffer_empty(cpuc)) {
		/* The other reasons change nothing about the next batch. */
		if (reason == PERF_FLUSH_WRITE)
			intel_pmu_pebs_clocks_pass(cpuc);
		return;
	}

	pebs_flush(cpuc, reason != PERF_FLUSH_FINAL);
}

/* Most context switches find no new record, and must cost next to nothing. */
void intel_pmu_pebs_flush_samples(unsigned int reason)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);

	if (reason == PERF_FLUSH_SWITCH_IN) {
		if (likely(!current->exit_state))
			pebs_batch_unpause(cpuc);
		return;
	}

	if (reason == PERF_FLUSH_SWITCH && !x86_pmu.arch_pebs) {
		pebs_batch_pause(cpuc->ds);
		if (likely(READ_ONCE(cpuc->ds->pebs_index) == cpuc->pebs_batch.marked))
			return;
	}

	pebs_flush_for(cpuc, reason);
}

/* This is for large PEBS and for LBRs. Any other batch has PERF_FLUSH_SWITCH alone. */
void intel_pmu_pebs_sched_task(struct perf_event_pmu_context *pmu_ctx, bool sched_in)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);

	cpuc->pebs_batch.leaving_pmis = 0;

	if (sched_in) {
		cpuc->pebs_batch.pmi_place = 0;
		cpuc->pebs_batch.back_to_back = false;
		/* Neither a batch nor its limit may go on, see pebs_batch_limit(). */
		if (unlikely(cpuc->pebs_batch.interpolated) && is_idle_task(current))
			intel_pmu_pebs_batch_reset(cpuc);
		cpuc->pebs_batch.due = true;
	} else if (cpuc->pebs_batch.held) {
		intel_pmu_pebs_batch_flush(cpuc);
		cpuc->pebs_batch.due = false;
	}
}

struct pebs_verdict_query {
	struct perf_event	*event;
	const char		*word;
};

/* Ask what intel_pmu_pebs_batch_begin() would, with the event among those running. */
static void pebs_find_blocker(void *info)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);
	struct pebs_verdict_query *query = info;
	struct perf_event *event = query->event;
	bool large = event->hw.flags & PERF_X86_EVENT_LARGE_PEBS;

	/* Where there is no other kind of batch, say what is in the way of large PEBS. */
	if (pebs_format_is_old())
		large = event->hw.flags & PERF_X86_EVENT_AUTO_RELOAD;

	query->word = pebs_blocker(event, large);
	if (query->word || (event->cpu != smp_processor_id() && event->oncpu != smp_processor_id()))
		return;

	large &= cpuc->n_pebs == cpuc->n_large_pebs;
	if (pebs_blocker(event, large) || pebs_cpu_is_blocked(cpuc, large))
		query->word = "neighbour";
}

void intel_pmu_pebs_show_fdinfo(struct perf_event *event, struct seq_file *m)
{
	struct pebs_verdict_query query = { .event = event };
	int cpu = event->cpu < 0 ? READ_ONCE(event->oncpu) : event->cpu;
	struct pebs_totals *totals = event->pmu_private;

	if (!event->attr.precise_ip)
		return;

	/* An event that is on no CPU has no neighbours, and any CPU can answer. */
	if (cpu < 0 || smp_call_function_single(cpu, pebs_find_blocker, &query, 1)) {
		guard(irqsave)();
		pebs_find_blocker(&query);
	}

	seq_printf(m, "pebs_batch:\t%s\n", query.word ? "no" : "yes");
	if (query.word)
		seq_printf(m, "pebs_batch_blocker:\t%s\n", query.word);

	seq_printf(m, "pebs_samples:\t%lu\n", READ_ONCE(totals->samples));
	seq_printf(m, "pebs_interrupts:\t%lu\n", READ_ONCE(totals->interrupts));
}
