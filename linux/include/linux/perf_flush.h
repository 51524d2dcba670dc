/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Some PMUs collect samples in a buffer of their own, and output many at once.
 * Such a sample is completed from the state of the CPU when it is output, so
 * the code that changes this state has to flush the buffer first.
 */
#ifndef _LINUX_PERF_FLUSH_H
#define _LINUX_PERF_FLUSH_H

#include <linux/bits.h>
#include <linux/percpu.h>

struct pmu;

enum perf_flush_reason {
	/* The ids, the name or the code of the current task are about to change. */
	PERF_FLUSH_TASK		= BIT(0),
	/* This CPU is taking pages out of an address space. */
	PERF_FLUSH_UNMAP	= BIT(1),
	/* Another CPU is taking pages out of the current address space. */
	PERF_FLUSH_SHOOTDOWN	= BIT(2),
	/* User space is changing an event or its ring buffer. */
	PERF_FLUSH_CONTROL	= BIT(3),
	/* The current task is being switched out. */
	PERF_FLUSH_SWITCH	= BIT(4),
	/* The scheduler's tick has come. */
	PERF_FLUSH_TICK		= BIT(5),
	/* Something else is about to write to the samples' ring buffer. */
	PERF_FLUSH_WRITE	= BIT(6),
	/* The current task has just been switched in. */
	PERF_FLUSH_SWITCH_IN	= BIT(7),
	/* In place of one of those: no sample may wait until the PMU next interrupts. */
	PERF_FLUSH_FINAL	= BIT(8),
};

/**
 * struct perf_held_samples - the samples that a CPU's PMU is holding back
 * @pmu:	the PMU, if @until is not 0
 * @until:	the reasons for which pmu::flush_samples() is to be called
 * @ticks:	with PERF_FLUSH_TICK, the number of ticks until the one that flushes
 * @limit:	with PERF_FLUSH_WRITE, the most samples that can wait
 * @writes:	with PERF_FLUSH_WRITE, the other records since the batch began
 * @exited:	a process has exited on this CPU since the driver last cleared this
 * @cgroup:	the samples may have PERF_SAMPLE_CGROUP
 * @in_output:	the PMU is outputting samples from its buffer just now
 */
struct perf_held_samples {
	struct pmu	*pmu;
	unsigned int	until;
	int		ticks;
	unsigned int	limit;
	unsigned int	writes;
	bool		exited;
	bool		cgroup;
	bool		in_output;
};

#ifdef CONFIG_PERF_EVENTS

DECLARE_PER_CPU(struct perf_held_samples, perf_held);

void __perf_flush_samples(enum perf_flush_reason reason);

/* This can be called in any context, including NMI. */
static inline void perf_flush_samples(enum perf_flush_reason reason)
{
	/* Moving to another CPU here takes a context switch, which deals with them too. */
	if (unlikely(this_cpu_read(perf_held.until) & reason))
		__perf_flush_samples(reason);
}

/* A driver says what its samples may wait for. An @until of 0 ends that. */
static inline void perf_hold_samples(struct pmu *pmu, unsigned int until)
{
	__this_cpu_write(perf_held.pmu, pmu);
	barrier();
	__this_cpu_write(perf_held.until, until);
}

#else

static inline void perf_flush_samples(enum perf_flush_reason reason) { }

#endif /* CONFIG_PERF_EVENTS */
#endif /* _LINUX_PERF_FLUSH_H */
