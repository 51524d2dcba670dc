/* SPDX-License-Identifier: GPL-2.0 */
/* Taking control of the system's limit on sampling, and giving it back. */
#ifndef SAMPLE_RATE_H
#define SAMPLE_RATE_H

#include <fcntl.h>

#include "pebs_helpers.h"

#define MAX_RATE	"/proc/sys/kernel/perf_event_max_sample_rate"
#define MAX_PERCENT	"/proc/sys/kernel/perf_cpu_time_max_percent"
#define HIGH_RATE	100000

struct rate_limit {
	long rate, percent;
};

/*
 * Set PEBS_SLOWDOWN to about 20 for a kernel with KASAN and lockdep. Samples take
 * so much of its time that no event's rate is stable.
 */
static inline int slowdown(void)
{
	return atoi(getenv("PEBS_SLOWDOWN") ?: "") ?: 1;
}

static inline long read_number(const char *path)
{
	int fd = MUST(open(path, O_RDONLY));
	char text[32] = {};

	MUST(read(fd, text, sizeof(text) - 1));
	close(fd);
	return atol(text);
}

static inline void write_number(const char *path, long value)
{
	int fd = MUST(open(path, O_WRONLY));

	MUST(dprintf(fd, "%ld\n", value));
	close(fd);
}

/* With a @percent of 0, slow interrupts do not lower the rate. */
static inline void set_rate_limit(long rate, long percent)
{
	write_number(MAX_PERCENT, 25);
	write_number(MAX_RATE, rate);
	write_number(MAX_PERCENT, percent);
}

/* Like pebs_setup(), and hold the limit at HIGH_RATE. */
static inline const char *pebs_setup_rate(struct rate_limit *saved)
{
	const char *missing = pebs_setup();

	if (missing)
		return missing;
	if (access(MAX_RATE, W_OK))
		return "needs to change perf_event_max_sample_rate";

	saved->rate = read_number(MAX_RATE);
	saved->percent = read_number(MAX_PERCENT);
	set_rate_limit(HIGH_RATE, 0);
	return NULL;
}

static inline void restore_rate_limit(const struct rate_limit *saved)
{
	if (saved->rate)
		set_rate_limit(saved->rate, saved->percent);
}

#endif /* SAMPLE_RATE_H */
