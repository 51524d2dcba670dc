// SPDX-License-Identifier: GPL-2.0
/* Precise events go on batching, and stay right, as they move on and off the PMU. */
#define _GNU_SOURCE

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <linux/magic.h>

#include "kselftest_harness.h"
#include "pebs_batch.h"

#define CGROUPS		"/sys/fs/cgroup"
#define PERIOD		10000
/* The model's name for user-space branches. */
#define SELECTOR	(0x00c4 | 1 << 16)

FIXTURE(pebs_sched) {
	struct rate_limit saved;
	char cgroup[64], online[64];
	int removed_cpu;
	struct perf_event_attr attr;
	struct totals totals;
	struct event event;
	uint64_t first_record, true_start, disarmed;
	uint64_t pmis_before, samples_before;
};

FIXTURE_VARIANT(pebs_sched) {
	uint64_t freq;
	uint32_t wakeup_events;
	uint64_t samples_per_pmi;
};

FIXTURE_VARIANT_ADD(pebs_sched, fixed) {
	.samples_per_pmi = 50,
};

FIXTURE_VARIANT_ADD(pebs_sched, wakeup_events) {
	.wakeup_events = 64,
	.samples_per_pmi = 25,
};

/* It may have to settle each time that it comes back. */
FIXTURE_VARIANT_ADD(pebs_sched, frequency) {
	.freq = 20000,
	.samples_per_pmi = 3,
};

FIXTURE_SETUP(pebs_sched)
{
	const char *missing = pebs_setup_unthrottled(&self->saved);

	if (missing)
		SKIP(return, "%s", missing);
	self->attr = variant->freq ? untimed_freq_attr(variant->freq) : period_attr(PERIOD);
	self->attr.wakeup_events = variant->wakeup_events;
	sample_owner(&self->attr);
}

/*
 * A kernel that fails the hotplug tests can be left with a wrong idea of the CPU's
 * PEBS configuration. An event with other fields sets that right for later tests.
 */
static void reconfigure_pebs(int cpu)
{
	struct perf_event_attr attr = period_attr(INT32_MAX);

	attr.sample_type |= PERF_SAMPLE_ADDR;
	attr.disabled = 0;
	close(MUST(sys_perf_event_open(&attr, -1, cpu)));
}

FIXTURE_TEARDOWN_PARENT(pebs_sched)
{
	if (self->cgroup[0])
		EXPECT_EQ(rmdir(self->cgroup), 0);
	if (self->online[0]) {
		write_number(self->online, 1);
		reconfigure_pebs(self->removed_cpu);
	}
	restore_rate_limit(&self->saved);
}

/* Long enough for many batches. */
static uint64_t stint(FIXTURE_DATA(pebs_sched) * self)
{
	return self->attr.freq ? ticks(10) : 15 * MS;
}

static uint64_t true_count(void)
{
	uint64_t slot, count;

	model_pair(MODEL_SELECTOR, SELECTOR, &slot, &count);
	MUST(slot ? 0 : -1);
	return count;
}

/* Count PMIs from here on. */
static void mark(FIXTURE_DATA(pebs_sched) * self)
{
	event_count(&self->event);
	event_collect(&self->event, &self->attr, &self->totals);
	self->samples_before = self->totals.samples;
	self->pmis_before = pmis();
}

static void start(FIXTURE_DATA(pebs_sched) * self, int fd)
{
	self->totals = (struct totals) {};
	self->event = event_map(fd, RING_PAGES);
	if (on_model()) {
		self->first_record = model_records();
		self->true_start = true_count();
		self->disarmed = model_disarmed();
	}
	mark(self);
	event_enable(&self->event);
}

/* @unsampled: how many periods have no sample, apart from the current one. */
static void expect_consistent(struct __test_metadata *_metadata, FIXTURE_DATA(pebs_sched) * self,
			      uint64_t unsampled)
{
	uint64_t count = event_count(&self->event);
	struct totals *t = &self->totals;

	event_collect(&self->event, &self->attr, t);
	EXPECT_GT(t->owned, 200);
	EXPECT_EQ(t->wrong_task, 0);
	EXPECT_EQ(t->lost, 0);
	EXPECT_LE(distance(count, t->periods),
		  (1 + unsampled) * t->max_period + (on_model() ? 0 : count / 100));
}

static void expect_batched(struct __test_metadata *_metadata, FIXTURE_DATA(pebs_sched) * self,
			   uint64_t samples_per_pmi)
{
	uint64_t samples = self->totals.samples - self->samples_before;
	uint64_t taken = pmis() - self->pmis_before;

	TH_LOG("%d PMIs for %d samples", (int)taken, (int)samples);
	if (can_batch(&self->attr))
		EXPECT_LE(samples_per_pmi * taken / slowdown(), samples);
}

/*
 * For an event that has run on this CPU alone. @heirs is how many inherited
 * events ended in the middle of a period.
 */
static void finish(struct __test_metadata *_metadata, FIXTURE_DATA(pebs_sched) * self,
		   uint64_t samples_per_pmi, int heirs)
{
	event_disable(&self->event);
	/* An event that is stopped between a wrap and its record has no sample for that period. */
	expect_consistent(_metadata, self, heirs + model_disarmed() - self->disarmed);
	expect_batched(_metadata, self, samples_per_pmi);
	if (on_model()) {
		EXPECT_EQ(self->totals.samples, model_records() - self->first_record);
		EXPECT_EQ(event_count(&self->event), true_count() - self->true_start);
	}
}

TEST_F(pebs_sched, inheritance)
{
	self->attr.inherit = 1;
	start(self, open_watched(&self->attr, -1));
	work_in_threads(1, stint(self));
	if (!MUST(fork())) {
		work_in_threads(1, stint(self));
		_exit(0);
	}
	MUST(wait(NULL));
	work_for(stint(self));
	finish(_metadata, self, variant->samples_per_pmi, 3);
}

/* CPUID does not show all of those that a hybrid CPU's P-core has. */
static int general_counters(void)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .exclude_kernel = 1 };
	int fds[64], nr = 0;

	attr.config = PERF_COUNT_HW_BRANCH_MISSES;
	while ((fds[nr] = open_in_group(&attr, 0, -1, nr ? fds[0] : -1)) >= 0)
		nr++;
	for (int i = 0; i < nr; i++)
		close(fds[i]);
	return nr;
}

/* There is one event too many for the general counters. */
TEST_F(pebs_sched, multiplexing)
{
	int counters = general_counters();
	struct perf_event_attr filler = period_attr(0);

	filler.config = PERF_COUNT_HW_BRANCH_MISSES;
	filler.precise_ip = 0;
	filler.disabled = 0;
	for (int i = 0; i < counters; i++)
		open_watched(&filler, -1);

	start(self, open_watched(&self->attr, -1));
	/* A new event has little credit, and an early rotation can make it back off. */
	work_for(ticks(3));
	mark(self);
	work_for(ticks(2 * (counters + 1)));
	finish(_metadata, self, variant->samples_per_pmi, 0);
	EXPECT_LT(self->event.page->time_running, self->event.page->time_enabled / 100 * 98);
}

/* A task outside the cgroup cuts in. Any sample of it would have the wrong owner. */
TEST_F(pebs_sched, cgroup)
{
	char path[sizeof(self->cgroup)], procs[2 * sizeof(path)];
	struct statfs fs;
	pid_t outsider;

	snprintf(path, sizeof(path), CGROUPS "/pebs_sched.%d", getpid());
	if (statfs(CGROUPS, &fs) || fs.f_type != CGROUP2_SUPER_MAGIC || mkdir(path, 0755))
		SKIP(return, "needs to make a version 2 cgroup in " CGROUPS);
	memcpy(self->cgroup, path, sizeof(path));

	outsider = MUST(fork());
	if (!outsider) {
		MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
		for (;;) {
			usleep(5000);
			branches(0, 10 * PERIOD);
		}
	}
	snprintf(procs, sizeof(procs), "%s/cgroup.procs", path);
	write_number(procs, getpid());

	start(self, MUST(syscall(__NR_perf_event_open, &self->attr, MUST(open(path, O_RDONLY)),
				 sched_getcpu(), -1, PERF_FLAG_PID_CGROUP)));
	work_for(2 * stint(self));
	finish(_metadata, self, variant->samples_per_pmi, 0);
	MUST(kill(outsider, SIGKILL));
	MUST(wait(NULL));
}

struct runner {
	void (*code)(long owner, uint64_t n);
	bool done, stop;
};

/* Run the code, and then stay on the CPU without many more branches. */
static void *run_code(void *arg)
{
	struct runner *runner = arg;

	runner->code(0, 50 * PERIOD);
	__atomic_store_n(&runner->done, true, __ATOMIC_RELEASE);
	while (!__atomic_load_n(&runner->stop, __ATOMIC_ACQUIRE))
		sparse_branches(0, 10);
	return NULL;
}

/* Empty the ring, and return how many of its samples lie in @page. */
static uint64_t samples_in(FIXTURE_DATA(pebs_sched) * self, void *page)
{
	uint64_t samples = 0;
	struct sample s;

	while (event_next(&self->event, self->attr.sample_type, &s))
		samples += s.header.type == PERF_RECORD_SAMPLE &&
			   s.ip - (uintptr_t)page < getpagesize();
	return samples;
}

/* Code is replaced. The samples that another CPU took in it must be out by then. */
TEST_F(pebs_sched, code_replaced)
{
	int prot = PROT_READ | PROT_WRITE | PROT_EXEC, flags = MAP_PRIVATE | MAP_ANONYMOUS;
	void *page = (void *)MUST(mmap(NULL, getpagesize(), prot, flags, -1, 0));
	int here = sched_getcpu(), there = other_cpu();
	struct runner runner = { .code = page };
	pthread_t thread;
	uint64_t in_time;

	if (there < 0)
		SKIP(return, "needs two CPUs");

	memcpy(page, branches, (uintptr_t)branches_end + 1 - (uintptr_t)branches);
	self->event = event_map(MUST(sys_perf_event_open(&self->attr, -1, there)), RING_PAGES);
	event_enable(&self->event);
	MUST(move_to_cpu(there));
	work_for(WARM_UP);
	/* A context switch after the code has run would flush its samples. */
	make_realtime(0);
	MUST(-pthread_create(&thread, NULL, run_code, &runner));
	MUST(move_to_cpu(here));
	while (!__atomic_load_n(&runner.done, __ATOMIC_ACQUIRE))
		usleep(100);

	MUST(mmap(page, getpagesize(), prot, flags | MAP_FIXED, -1, 0));
	in_time = samples_in(self, page);
	event_disable(&self->event);
	__atomic_store_n(&runner.stop, true, __ATOMIC_RELEASE);
	pthread_join(thread, NULL);

	EXPECT_GT(in_time, 0);
	EXPECT_EQ(samples_in(self, page), 0);
}

/* Move to a CPU that can be taken offline, and return it, or -1. */
static int move_to_removable_cpu(FIXTURE_DATA(pebs_sched) * self)
{
	int other = other_cpu(), cpu = sched_getcpu() ?: other;
	char path[sizeof(self->online)];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/online", cpu);
	if (other < 0 || access(path, W_OK))
		return -1;

	memcpy(self->online, path, sizeof(path));
	self->removed_cpu = cpu;
	MUST(move_to_cpu(cpu));
	return cpu;
}

/* The model keeps this figure for each CPU. */
static uint64_t disarmed_anywhere(void)
{
	int here = sched_getcpu();
	uint64_t sum = 0;

	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
		if (!move_to_cpu(cpu))
			sum += model_disarmed();
	}
	MUST(move_to_cpu(here));
	return sum;
}

/* The event follows its task off the CPU, and back. */
TEST_F(pebs_sched, hotplug_task)
{
	int cpu = move_to_removable_cpu(self);
	uint64_t disarmed = disarmed_anywhere();

	if (cpu < 0)
		SKIP(return, "needs two CPUs and CPU hotplug");

	start(self, open_watched_on(&self->attr, -1, -1));
	work_for(stint(self));
	write_number(self->online, 0);
	work_for(stint(self));
	write_number(self->online, 1);
	MUST(move_to_cpu(cpu));
	mark(self);
	work_for(stint(self));

	event_disable(&self->event);
	expect_consistent(_metadata, self, disarmed_anywhere() - disarmed);
	EXPECT_GT(self->totals.samples, self->samples_before + 200);
	expect_batched(_metadata, self, variant->samples_per_pmi);
}

/* The event ends with its CPU, and a new one works when the CPU is back. */
TEST_F(pebs_sched, hotplug_cpu)
{
	int cpu = move_to_removable_cpu(self);
	uint64_t disarmed;

	if (cpu < 0)
		SKIP(return, "needs two CPUs and CPU hotplug");

	start(self, MUST(sys_perf_event_open(&self->attr, -1, cpu)));
	work_for(stint(self));
	disarmed = model_disarmed() - self->disarmed;
	write_number(self->online, 0);
	expect_consistent(_metadata, self, disarmed);

	write_number(self->online, 1);
	MUST(move_to_cpu(cpu));
	start(self, MUST(sys_perf_event_open(&self->attr, -1, cpu)));
	work_for(stint(self));
	finish(_metadata, self, variant->samples_per_pmi, 0);
}

TEST_HARNESS_MAIN
