/* SPDX-License-Identifier: GPL-2.0-only */
/* What the rig's ARM guests have and hardware lacks: a cycle is a nanosecond. */
#ifndef QEMU_H
#define QEMU_H

#include <fcntl.h>
#include <time.h>

#include "arm_helpers.h"

#define MS	1000000ULL

static inline void sleep_ns(uint64_t ns)
{
	MUST(nanosleep(&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL));
}

/* The rig puts this on the kernel's command line. */
static inline bool irq_is(const char *kind)
{
	return !strcmp(getenv("PMU_IRQ"), kind);
}

static inline void write_file(const char *path, const char *text)
{
	int fd = MUST(open(path, O_WRONLY));

	MUST(write(fd, text, strlen(text)));
	close(fd);
}

/* The number that a shell command prints. */
static inline long number_from(const char *command)
{
	FILE *output = popen(command, "r");
	long number;

	MUST(output && fscanf(output, "%ld", &number) == 1 ? 0 : -1);
	pclose(output);
	return number;
}

static inline long timers(void)
{
	return number_from("grep -c armpmu_poll /proc/timer_list");
}

#endif /* QEMU_H */
