/* SPDX-License-Identifier: GPL-2.0-only */
/* What bench.c and functions.c share: their events, and a machine that is fit to measure. */
#ifndef COSTS_H
#define COSTS_H

#include "sample_rate.h"

#define MODEL_READS	0x40007f0b
#define MODEL_PROFILE	0x40007f0c

/* What perf record -e cycles:pp asks for. */
static inline struct perf_event_attr cycles_attr(uint64_t freq)
{
	struct perf_event_attr attr = freq_attr(freq);

	attr.config = PERF_COUNT_HW_CPU_CYCLES;
	attr.exclude_kernel = 0;
	return attr;
}

/* The same with a fixed period: on the model, a cycle is a nanosecond. */
static inline struct perf_event_attr fixed_attr(uint64_t rate)
{
	struct perf_event_attr attr = cycles_attr(0);

	attr.freq = 0;
	attr.sample_period = 1000 * MS / rate;
	return attr;
}

static inline uint64_t samples_in(struct event *event, struct perf_event_attr *attr)
{
	struct totals totals = {};

	event_collect(event, attr, &totals);
	return totals.samples;
}

/* Exits if the machine cannot be measured. */
static inline void costs_setup(struct rate_limit *saved)
{
	const char *missing = pebs_setup_rate(saved);

	if (missing || !model_read().user_insns) {
		fprintf(stderr, "%s: %s\n", program_invocation_short_name,
			missing ?: "needs the PMU model with pmu-meter=on");
		exit(1);
	}

	/* A tick costs more once the kernel has changed to high-resolution timers. */
	sleep(2);
}

#endif /* COSTS_H */
