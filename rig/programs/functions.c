// SPDX-License-Identifier: GPL-2.0-only
/*
 * functions RATE [fixed|chain]: the kernel instructions for each sample of
 * cycles:pp, by function, as "name value" lines. It needs the PMU model with
 * pmu-profile=on.
 */
#include "costs.h"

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
	struct perf_event_attr attr;
	struct rate_limit saved;
	struct event event;
	double samples;

	if (argc < 2) {
		fprintf(stderr, "functions: needs a rate\n");
		return 1;
	}

	attr = argc > 2 && !strcmp(argv[2], "fixed") ? fixed_attr(atol(argv[1])) :
						       cycles_attr(atol(argv[1]));
	if (argc > 2 && !strcmp(argv[2], "chain"))
		attr.sample_type |= PERF_SAMPLE_CALLCHAIN;

	costs_setup(&saved);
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

	samples = samples_in(&event, &attr);
	for (struct function *f = functions; f < functions + nr; f++) {
		if (f->insns > 0)
			printf("%s %f\n", f->name, f->insns / samples);
	}
	restore_rate_limit(&saved);
	return 0;
}
