// SPDX-License-Identifier: GPL-2.0-only
/*
 * What an ARM PMU's samples and timer cost, as "name value" lines. An instruction
 * is a nanosecond, so the kernel has whatever time a known loop does not explain.
 */
#include <time.h>

#include "arm_helpers.h"

#define LOOP	2000000000ULL

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static double kernel_instructions(void)
{
	uint64_t before = now(), instructions = spin(LOOP);

	return now() - before - instructions;
}

/* With the fields that perf record asks for. */
static void sample(const char *name, struct perf_event_attr attr, double background)
{
	struct perf_event_mmap_page *ring;
	double instructions;
	int fd;

	attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	fd = open_on_task(attr);
	ring = map_ring(fd);
	start(fd);
	instructions = kernel_instructions() - background;
	stop(fd);
	printf("%s %f\n", name, instructions / finish_ring(ring).samples);
	close(fd);
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	double background;

	/* Two seconds of work for perf record. */
	if (!strcmp(what, "spin")) {
		for (uint64_t end = now() + LOOP; now() < end;)
			spin(1000000);
		return 0;
	}

	/* Let the boot's work end. */
	sleep(2);
	background = kernel_instructions();

	if (strcmp(what, "samples")) {
		start(open_on_cpu(cycles_attr()));
		printf("%s %f\n", what, (kernel_instructions() - background) * 1000000 / LOOP);
	} else {
		sample("frequency", freq_attr(10000), background);
		sample("period", period_attr(100000), background);
	}
	return 0;
}
