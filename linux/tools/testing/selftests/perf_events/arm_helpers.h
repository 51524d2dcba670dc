/* SPDX-License-Identifier: GPL-2.0 */
/* Events of an ARM PMU, their samples, and a loop of known length. */
#ifndef ARM_HELPERS_H
#define ARM_HELPERS_H

#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <linux/perf_event.h>

#include "kselftest.h"

#define WRAP		0x100000000ULL
#define RING_PAGES	512
/* Architected numbers. ARMv7 puts this cycles event on a general counter. */
#define INST_RETIRED	0x08
#define CPU_CYCLES	0x11

/* For calls that only set the scene. */
#define MUST(call) ({					\
	long must_ret = (long)(call);			\
							\
	if (must_ret == -1)				\
		ksft_exit_fail_perror(#call);		\
	must_ret;					\
})

struct reading {
	uint64_t count, running;
};

struct totals {
	uint64_t samples, periods, lost;
};

static inline uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

/* A thousand instructions, @loops times, within one page. */
#if defined(__arm__) || defined(__aarch64__)
void thousands(unsigned long loops);

asm(".pushsection .text\n"
"	.balign	4096\n"
"	.type	thousands, %function\n"
"thousands:\n"
"	.rept	998\n"
"	nop\n"
"	.endr\n"
#ifdef __arm__
"	subs	r0, r0, #1\n"
"	bne	thousands\n"
"	bx	lr\n"
#else
"	subs	x0, x0, #1\n"
"	b.ne	thousands\n"
"	ret\n"
#endif
"	.popsection");
#else
static inline void thousands(unsigned long loops)
{
}
#endif

/* Run at least @wanted instructions, and return how many. */
static inline uint64_t spin(uint64_t wanted)
{
	thousands(wanted / 1000 + 1);
	return (wanted / 1000 + 1) * 1000;
}

static inline struct perf_event_attr cycles_attr(void)
{
	return (struct perf_event_attr) {
		.size		= sizeof(struct perf_event_attr),
		.config		= PERF_COUNT_HW_CPU_CYCLES,
		.read_format	= PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled	= 1,
	};
}

static inline struct perf_event_attr raw_attr(uint64_t config)
{
	struct perf_event_attr attr = cycles_attr();

	attr.type = PERF_TYPE_RAW;
	attr.config = config;
	return attr;
}

static inline struct perf_event_attr user_instructions_attr(void)
{
	struct perf_event_attr attr = raw_attr(INST_RETIRED);

	attr.exclude_kernel = 1;
	return attr;
}

static inline struct perf_event_attr period_attr(uint64_t period)
{
	struct perf_event_attr attr = cycles_attr();

	attr.sample_period = period;
	attr.sample_type = PERF_SAMPLE_PERIOD;
	return attr;
}

static inline struct perf_event_attr freq_attr(uint64_t freq)
{
	struct perf_event_attr attr = period_attr(freq);

	attr.freq = 1;
	return attr;
}

static inline int open_event(struct perf_event_attr attr, pid_t pid, int cpu, int leader)
{
	return syscall(__NR_perf_event_open, &attr, pid, cpu, leader, 0);
}

static inline int open_on_task(struct perf_event_attr attr)
{
	return MUST(open_event(attr, 0, -1, -1));
}

static inline int open_on_cpu(struct perf_event_attr attr)
{
	return MUST(open_event(attr, -1, sched_getcpu(), -1));
}

static inline int start(int fd)
{
	MUST(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0));
	return fd;
}

static inline struct reading read_event(int fd)
{
	struct reading reading;

	MUST(read(fd, &reading, sizeof(reading)));
	return reading;
}

static inline struct reading stop(int fd)
{
	MUST(ioctl(fd, PERF_EVENT_IOC_DISABLE, 0));
	return read_event(fd);
}

static inline struct perf_event_mmap_page *map_ring(int fd)
{
	return (void *)MUST(mmap(NULL, (RING_PAGES + 1) * getpagesize(), PROT_READ | PROT_WRITE,
				 MAP_SHARED, fd, 0));
}

/* Add up a ring that has not filled, and unmap it. A period must come first. */
static inline struct totals finish_ring(struct perf_event_mmap_page *page)
{
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	struct totals totals = {};

	for (uint64_t at = 0; at < head;) {
		struct perf_event_header *header = (void *)page + page->data_offset + at;
		uint64_t *body = (void *)(header + 1);

		if (header->type == PERF_RECORD_SAMPLE) {
			totals.samples++;
			totals.periods += header->size > sizeof(*header) ? body[0] : 0;
		} else if (header->type == PERF_RECORD_LOST_SAMPLES) {
			totals.lost += body[0];
		}
		at += header->size;
	}
	MUST(munmap(page, (RING_PAGES + 1) * getpagesize()));
	return totals;
}

static inline void stay_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	MUST(sched_setaffinity(0, sizeof(set), &set));
}

#endif /* ARM_HELPERS_H */
