/* SPDX-License-Identifier: GPL-2.0 */
/* Precise events, their rings, and workloads with a known number of branches. */
#ifndef PEBS_HELPERS_H
#define PEBS_HELPERS_H

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <linux/perf_event.h>

#include "core_pmu.h"
#include "pmu_model.h"

#define MS		1000000ULL
#define RING_PAGES	512
#define REG_SI		4	/* PERF_REG_X86_SI */
#define REG_DI		5	/* PERF_REG_X86_DI */
#define REG_SP		7	/* PERF_REG_X86_SP */
#define REG_CS		10	/* PERF_REG_X86_CS */

/* For calls that only set the scene. */
#define MUST(call) ({								\
	long must_ret = (long)(call);						\
										\
	if (must_ret < 0) {							\
		ksft_print_msg("%s:%d: %s: %s\n", __FILE__, __LINE__, #call,	\
			       strerror(errno));				\
		exit(KSFT_FAIL);						\
	}									\
	must_ret;								\
})

struct event {
	int fd;
	struct perf_event_mmap_page *page;
};

struct sample {
	struct perf_event_header header;
	uint64_t ip;
	uint32_t pid, tid;
	uint64_t time, id, period;
	union {
		struct {
			uint64_t abi, reg;	/* the first in sample_regs_intr */
		};
		struct {
			uint64_t depth, context, caller;	/* the start of a call chain */
		};
		uint64_t group[3];		/* with PERF_FORMAT_GROUP */
		uint64_t phys_addr;
		uint64_t code_page_size;
	};
};

static inline int open_in_group(struct perf_event_attr *attr, pid_t pid, int cpu, int leader)
{
	struct perf_event_attr own = for_pmu_of(*attr, cpu);

	return syscall(__NR_perf_event_open, &own, pid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

static inline int sys_perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu)
{
	return open_in_group(attr, pid, cpu, -1);
}

/*
 * Before format 2, a record has only the address of the next instruction. The tests
 * do not ask for :pp there, which takes the LBRs and works for a PMI's record alone.
 */
static inline bool has_eventing_ip(void)
{
	static char name[32];

	if (!name[0]) {
		FILE *file = fopen(pmu_path("caps/pmu_name"), "r");

		if (!file || fscanf(file, "%31s", name) != 1)
			strcpy(name, "unknown");
		if (file)
			fclose(file);
	}
	return !strstr("core2 bonnell nehalem westmere sandybridge ivybridge", name);
}

/* Precise user-space branches, disabled. The caller sets the period. */
static inline struct perf_event_attr branch_attr(void)
{
	return (struct perf_event_attr) {
		.size		= sizeof(struct perf_event_attr),
		.type		= PERF_TYPE_HARDWARE,
		.config		= PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
		.sample_type	= PERF_SAMPLE_IP | PERF_SAMPLE_TID |
				  PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD,
		.precise_ip	= has_eventing_ip() ? 2 : 1,
		.disabled	= 1,
		.exclude_kernel	= 1,
	};
}

static inline struct perf_event_attr freq_attr(uint64_t freq)
{
	struct perf_event_attr attr = branch_attr();

	attr.freq = 1;
	attr.sample_freq = freq;
	return attr;
}

/* Without time stamps, which large PEBS has only from format 3 on. */
static inline struct perf_event_attr period_attr(uint64_t period)
{
	struct perf_event_attr attr = branch_attr();

	attr.sample_period = period;
	attr.sample_type &= ~PERF_SAMPLE_TIME;
	return attr;
}

/* No auto-reload, and a field that no record has. It comes after all that tests read. */
static inline void never_batch(struct perf_event_attr *attr)
{
	attr->wakeup_events = INT32_MAX;
	attr->sample_type |= PERF_SAMPLE_DATA_PAGE_SIZE;
}

/* Have each sample show the register in which branches() keeps its owner. */
static inline void sample_owner(struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_REGS_INTR;
	attr->sample_regs_intr = 1 << REG_DI;
}

static inline int move_to_cpu(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	return sched_setaffinity(0, sizeof(cpus), &cpus);
}

/* Keep ordinary tasks from preempting the task @pid, or with 0 the calling thread. */
static inline int make_realtime(pid_t pid)
{
	return sched_setscheduler(pid, SCHED_FIFO, &(struct sched_param) { .sched_priority = 1 });
}

/* Stay on this CPU. Returns why PEBS cannot be tested on it, or NULL. */
static inline const char *pebs_setup(void)
{
	struct perf_event_attr attr = period_attr(1000000);
	int fd;

	if (access(pmu_path("format/ldlat"), F_OK) || !cpuid_leaf(0xa, 0).eax)
		return "needs x86-64 and an Intel PMU";

	MUST(move_to_cpu(sched_getcpu()));
	fd = sys_perf_event_open(&attr, -1, sched_getcpu());
	if (fd < 0)
		return errno == EACCES || errno == EPERM ? "needs CAP_PERFMON" : "needs PEBS";
	close(fd);
	return NULL;
}

static inline struct event event_map(int fd, size_t pages)
{
	return (struct event) {
		.fd = fd,
		.page = (void *)MUST(mmap(NULL, (pages + 1) * getpagesize(),
					  PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)),
	};
}

/* Open an event on the calling task from another process, as perf record does. */
static inline int open_watched_on(struct perf_event_attr *attr, int cpu, int leader)
{
	pid_t target = gettid();
	int status;
	pid_t pid;

	pid = MUST(syscall(__NR_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));
	if (!pid)
		_exit(open_in_group(attr, target, cpu, leader));

	MUST(waitpid(pid, &status, 0));
	return MUST((int8_t)WEXITSTATUS(status));
}

static inline int open_watched(struct perf_event_attr *attr, int leader)
{
	return open_watched_on(attr, sched_getcpu(), leader);
}

static inline struct event event_open(struct perf_event_attr *attr, bool cpu_wide)
{
	return event_map(cpu_wide ? MUST(sys_perf_event_open(attr, -1, sched_getcpu()))
				  : open_watched(attr, -1), RING_PAGES);
}

static inline void event_close(struct event *event)
{
	MUST(munmap(event->page, event->page->data_size + getpagesize()));
	MUST(close(event->fd));
}

static inline void event_enable(struct event *event)
{
	MUST(ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0));
}

static inline void event_disable(struct event *event)
{
	MUST(ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0));
}

static inline uint64_t event_count(struct event *event)
{
	uint64_t count;

	MUST(read(event->fd, &count, sizeof(count)));
	return count;
}

/* Take the next record from the ring; of a long one, the start. */
static inline bool event_next(struct event *event, uint64_t sample_type, struct sample *s)
{
	struct perf_event_mmap_page *page = event->page;
	uint64_t *data = (void *)page + page->data_offset;
	uint64_t words[sizeof(*s) / 8] = {};
	uint64_t tail = page->data_tail;

	if (tail == __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE))
		return false;

	memcpy(&s->header, &data[tail % page->data_size / 8], sizeof(s->header));
	for (size_t from = 0, to = 0; from < s->header.size / 8 && to < ARRAY_SIZE(words);
	     from++, to++) {
		if (to == offsetof(struct sample, time) / 8 && !(sample_type & PERF_SAMPLE_TIME))
			to++;
		if (to == offsetof(struct sample, id) / 8 && !(sample_type & PERF_SAMPLE_ID))
			to++;
		words[to] = data[(tail + from * 8) % page->data_size / 8];
	}
	memcpy(s, words, sizeof(*s));
	__atomic_store_n(&page->data_tail, tail + s->header.size, __ATOMIC_RELEASE);
	return true;
}

/*
 * branches(@owner, @n) takes @n branches at one in two instructions, with
 * @owner in a register. sparse_branches() takes one in two hundred.
 */
void branches(long owner, uint64_t n);
void sparse_branches(long owner, uint64_t n);
extern const char branches_end[];

asm(".pushsection .text\n"
"branches:\n"
#ifdef __x86_64__
"	sub $1, %rsi\n"
"	jnz branches\n"
"branches_end:\n"
"	ret\n"
"sparse_branches:\n"
"	.skip 198, 0x90\n"
"	dec %rsi\n"
"	jnz sparse_branches\n"
"	ret\n"
#else
"branches_end:\n"
"sparse_branches:\n"
#endif
".popsection");

struct totals {
	uint64_t samples, periods, max_period;
	uint64_t lost;		/* records about losses or throttling */
	uint64_t lost_samples;	/* what the PMU could not attribute */
	uint64_t owned;		/* samples in branches(), with sample_owner() */
	uint64_t wrong_task;	/* those of them with another task's id */
	uint64_t after_exec;	/* those that follow the record of their exec */
	uint64_t execs;
};

/* Empty the ring into @t. */
static inline void event_collect(struct event *event, struct perf_event_attr *attr,
				 struct totals *t)
{
	uint32_t exec_pid = 0;
	struct sample s;

	while (event_next(event, attr->sample_type, &s)) {
		switch (s.header.type) {
		case PERF_RECORD_SAMPLE:
			break;
		case PERF_RECORD_COMM:
			if (s.header.misc & PERF_RECORD_MISC_COMM_EXEC) {
				exec_pid = s.ip;
				t->execs++;
			}
			continue;
		case PERF_RECORD_LOST_SAMPLES:
			t->lost_samples += s.ip;
			t->lost++;
			continue;
		case PERF_RECORD_LOST:
		case PERF_RECORD_THROTTLE:
			t->lost++;
			continue;
		default:
			continue;
		}

		t->samples++;
		t->periods += s.period;
		if (s.period > t->max_period)
			t->max_period = s.period;

		if (attr->sample_regs_intr && s.ip >= (uintptr_t)branches &&
		    s.ip < (uintptr_t)branches_end) {
			t->owned++;
			t->wrong_task += s.tid != s.reg;
			t->after_exec += s.pid == exec_pid;
		}
	}
}

static inline uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec ts;

	clock_gettime(clock, &ts);
	return ts.tv_sec * 1000 * MS + ts.tv_nsec;
}

static inline void work_for(uint64_t ns)
{
	uint64_t end = clock_ns(CLOCK_MONOTONIC) + ns;
	long tid = gettid();

	while (clock_ns(CLOCK_MONOTONIC) < end)
		branches(tid, 10000);
}

static inline void *work_thread(void *ns)
{
	work_for((uintptr_t)ns);
	return NULL;
}

/* Run @threads one after the other, each for @ns. */
static inline void work_in_threads(int threads, uint64_t ns)
{
	pthread_t thread;

	while (threads--) {
		MUST(-pthread_create(&thread, NULL, work_thread, (void *)(uintptr_t)ns));
		pthread_join(thread, NULL);
	}
}

static inline void *exec_thread(void *ns)
{
	work_thread(ns);
	execlp("true", "true", NULL);
	_exit(1);
}

/*
 * Work for @ns in a thread that then execs, which gives it the id of its
 * process. The first thread is gone by then, so the exec need not sleep.
 */
static inline void work_and_exec(uint64_t ns)
{
	pthread_t thread;
	int status;

	if (!MUST(fork())) {
		MUST(-pthread_create(&thread, NULL, exec_thread, (void *)(uintptr_t)ns));
		syscall(__NR_exit, 0);
	}
	MUST(wait(&status));
	MUST(status ? -1 : 0);
}

#endif /* PEBS_HELPERS_H */
