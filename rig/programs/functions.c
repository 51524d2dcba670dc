// SPDX-License-Identifier: GPL-2.0-only
/*
 * functions RATE [fixed|chain]...: the kernel instructions for each sample of
 * cycles:pp, by function, as "name value" lines. It needs the PMU model with
 * pmu-profile=on.
 */
#include "sample_rate.h"

#define MODEL_PROFILE	0x40007f0c
#define RUN		(200 * MS)
#define MAX_FUNCTIONS	65536

static struct function {
	char name[64];
	uint64_t address;
	int64_t insns;
} functions[MAX_FUNCTIONS];
static int nr;

static void find_functions(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "r");
	struct function *f = functions;
	char type;

	MUST(symbols ? 0 : -1);
	while (nr < MAX_FUNCTIONS &&
	       fscanf(symbols, "%lx %c %63s%*[^\n]", &f->address, &type, f->name) == 3) {
		if (!strcmp(f->name, "_etext"))
			break;
		/* The padding in front of a function has a symbol of its own. */
		if ((type == 't' || type == 'T') && strncmp(f->name, "__pfx_", 6))
			f = &functions[++nr];
	}
	fclose(symbols);
}

/* Add @times the model's running totals to the figures. */
static void add_totals(int times)
{
	for (struct function *f = functions; f < functions + nr; f++) {
		for (uint64_t at = f->address / 16; at < f[1].address / 16; at++) {
			uint64_t insns, unused;

			model_pair(MODEL_PROFILE, at, &insns, &unused);
			f->insns += times * insns;
		}
	}
}

int main(int argc, char **argv)
{
	struct rate_limit saved;
	const char *missing = pebs_setup_rate(&saved);
	struct perf_event_attr attr;
	struct totals totals = {};
	struct event event;

	if (missing || argc < 2) {
		fprintf(stderr, "functions: %s\n", missing ?: "needs a rate");
		return 1;
	}

	attr = freq_attr(atol(argv[1]));
	attr.config = PERF_COUNT_HW_CPU_CYCLES;
	attr.exclude_kernel = 0;
	for (char **word = argv + 2; *word; word++) {
		if (!strcmp(*word, "chain"))
			attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
		if (!strcmp(*word, "fixed")) {
			attr.freq = 0;
			attr.sample_period = 1000 * MS / atol(argv[1]);
		}
	}

	/* A tick costs more once the kernel has changed to high-resolution timers. */
	sleep(2);
	find_functions();
	event = event_open(&attr, false);
	/* This first touch of the figures takes page faults. */
	add_totals(0);

	/* The same spin without the event is subtracted. */
	add_totals(1);
	work_for(RUN);
	add_totals(-2);
	event_enable(&event);
	work_for(RUN);
	event_disable(&event);
	add_totals(1);

	event_collect(&event, &attr, &totals);
	for (struct function *f = functions; f < functions + nr; f++) {
		if (f->insns > 0)
			printf("%s %f\n", f->name, (double)f->insns / totals.samples);
	}
	restore_rate_limit(&saved);
	return 0;
}
