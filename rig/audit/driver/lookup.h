/* SPDX-License-Identifier: GPL-2.0-only */
/* Between main.c, which has the C library's headers, and kernel.c. */
#ifndef LOOKUP_H
#define LOOKUP_H

/* The columns of cores.txt */
struct core {
	unsigned int family, model, type, native_id;
	unsigned int version, general, fixed, pebs_format;
};

struct answer {
	unsigned long long counters;	/* none if the event is refused */
	unsigned int tags;
	int latency;			/* is one of the tags for a latency? */
};

/* Returns 0 if the kernel has a PMU for the core. */
int boot(const struct core *core);

/* With @busy, other events hold each extra MSR that this one could use. */
struct answer ask(unsigned long long config, int precise, int busy);

/* init_hw_perf_events() is static. The link gives its initcall this name. */
extern int __start_early_initcalls[];

/* These stand in for the functions that lookup.py names. */
long answer_no(void);
long answer_yes(void);

void *zeroed(unsigned long size);
void release(const void *memory);

#endif
