/* SPDX-License-Identifier: GPL-2.0-only */
/* The form of a probe's report, and the cost of a sample. */
#ifndef PROBE_H
#define PROBE_H

#include <ctype.h>
#include <time.h>
#include <sys/wait.h>

#define TRIES	3

/* On the model, measure() gives a value from @least to @most. */
struct assumption {
	const char *text;
	double (*measure)(void);
	double least, most;
};

/* Returned by a measurement that has no meaning on this CPU */
#define NOT_HERE	-1e18

/* Each is in a process of its own, as the helpers exit when a call fails. */
static bool in_child(const char *text)
{
	int status;

	fflush(stdout);
	if (!MUST(fork()))
		return true;
	MUST(wait(&status));
	if (status)
		printf("not run  %s\n", text);
	return false;
}

static void check(const struct assumption *a)
{
	double value;

	if (!in_child(a->text))
		return;

	value = a->measure();
	if (value != NOT_HERE) {
		printf("%-8s %s: %.4g (model: %g to %g)\n",
		       value >= a->least && value <= a->most ? "agrees" : "differs",
		       a->text, value, a->least, a->most);
	}
	exit(0);
}

static uint64_t pmu_irqs(void)
{
	FILE *file = fopen("/proc/interrupts", "r");
	uint64_t total = 0;
	char *line = NULL;
	size_t size;

	while (file && getline(&line, &size, file) > 0) {
		char *at = strchr(line, ':');

		if (!strstr(line, "PMI:") && !strstr(line, "arm-pmu"))
			continue;
		for (at++; isdigit(at[strspn(at, " ")]);)
			total += strtoull(at, &at, 10);
	}
	if (file)
		fclose(file);
	free(line);
	return total;
}

/* The least of a few, in nanoseconds */
static double duration(void (*work)(void))
{
	double least = 1e18;

	for (int i = 0; i < TRIES; i++) {
		struct timespec start, end;
		double ns;

		clock_gettime(CLOCK_MONOTONIC, &start);
		work();
		clock_gettime(CLOCK_MONOTONIC, &end);
		ns = (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
		if (ns < least)
			least = ns;
	}
	return least;
}

/* @fd is disabled. @finish disables it again, and returns the samples. */
static void print_cost(const char *text, int fd, void (*work)(void), uint64_t (*finish)(void))
{
	double without = duration(work), with, samples;
	uint64_t before = pmu_irqs();

	MUST(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0));
	with = duration(work);
	samples = finish();
	if (samples) {
		printf("cost     %s: %.3f interrupts and %.0f ns a sample\n", text,
		       (pmu_irqs() - before) / samples, (with - without) * TRIES / samples);
	} else {
		printf("cost     %s: no samples\n", text);
	}
	exit(0);
}

#endif /* PROBE_H */
