// SPDX-License-Identifier: GPL-2.0
/* A group that cannot be scheduled says why in its leader's fdinfo. */
#define _GNU_SOURCE

#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <time.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <linux/perf_event.h>

#include "kselftest_harness.h"
#include "core_pmu.h"
#include "fdinfo.h"

#define MAX_EVENTS	40
#define WATCHDOG	"/proc/sys/kernel/nmi_watchdog"
#define CGROUP		"/sys/fs/cgroup"
#define CPU1_ONLINE	"/sys/devices/system/cpu/cpu1/online"

/* Raw events of Intel CPUs. */
#define CYCLES		0x003c
#define INSTRUCTIONS	0x00c0
#define REF_CYCLES	0x0300
#define SLOTS		0x0400

#define EXPECT_KEY(fd, key, value)	EXPECT_STREQ(key_of(fd, "group_" key), value)
#define EXPECT_NUMBER(fd, key, value)	EXPECT_EQ(number_of(fd, "group_" key), value)

/* The numbers are those of a group of events that can use any general counter. */
#define EXPECT_BLOCKED(leader, blocker, needed, available) do {			\
	int blocked = (leader), room = (available);				\
										\
	EXPECT_KEY(blocked, "blocker", blocker);				\
	EXPECT_NUMBER(blocked, "counters_needed", needed);			\
	EXPECT_NUMBER(blocked, "counters_available", room);			\
	EXPECT_NUMBER(blocked, "first_unfit", room);				\
} while (0)

struct target {
	pid_t pid;
	int cpu;
	unsigned long flags;
};

static const struct target this_task = { 0, -1 }, cpu1 = { -1, 1 };

/* An event for a general counter, on any CPU. */
static struct perf_event_attr branch_attr(void)
{
	return (struct perf_event_attr) {
		.size		= sizeof(struct perf_event_attr),
		.config		= PERF_COUNT_HW_BRANCH_MISSES,
		.read_format	= PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled	= 1,
	};
}

static int open_event(struct perf_event_attr attr, struct target on, int leader)
{
	if (leader >= 0) {
		attr.pinned = 0;
		attr.exclusive = 0;
	}
	attr = for_pmu_of(attr, on.cpu);
	return syscall(__NR_perf_event_open, &attr, on.pid, on.cpu, leader, on.flags);
}

/*
 * The members are the @nr descriptors from @leader on. The leader goes last, or
 * the group would run while it is still small.
 */
static void enable(int leader, int nr)
{
	while (nr--)
		ioctl(leader + nr, PERF_EVENT_IOC_ENABLE, 0);
}

/* Disabled members pass validation, however many there are. */
static int start_group(struct perf_event_attr attr, struct target on, int nr)
{
	int leader = open_event(attr, on, -1);

	for (int i = 1; i < nr; i++) {
		if (open_event(attr, on, leader) != leader + i)
			ksft_exit_fail_perror("a member did not open");
	}
	enable(leader, nr);
	return leader;
}

static int start_raw_group(const uint64_t *configs, int nr)
{
	struct perf_event_attr attr = branch_attr();
	int leader = -1;

	attr.type = PERF_TYPE_RAW;
	for (int i = 0, fd; i < nr; i++) {
		attr.config = configs[i];
		fd = open_event(attr, this_task, leader);
		if (fd < 0)
			ksft_exit_fail_perror("a member did not open");
		if (!i)
			leader = fd;
	}
	enable(leader, nr);
	return leader;
}

static bool has_run(int fd)
{
	uint64_t values[2];

	return read(fd, values, sizeof(values)) == sizeof(values) && values[1];
}

static void spin_ms(int ms)
{
	clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		;
}

static int first_char(const char *path)
{
	int fd = open(path, O_RDONLY);
	char c = 0;

	if (read(fd, &c, 1) < 0)
		c = 0;
	close(fd);
	return c;
}

static bool write_char(const char *path, char c)
{
	int fd = open(path, O_WRONLY);
	bool done = write(fd, &c, 1) == 1;

	close(fd);
	return done;
}

static bool set_watchdog(char on)
{
	return write_char(WATCHDOG, on);
}

static bool stay_on(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	return !sched_setaffinity(0, sizeof(cpus), &cpus);
}

static bool is_intel(void)
{
	return !access(pmu_path("format/ldlat"), F_OK);
}

static bool is_haswell_with_ht(void)
{
	return is_intel() && first_char(pmu_path("caps/pmu_name")) == 'h' &&
	       first_char("/sys/devices/system/cpu/smt/active") == '1';
}

FIXTURE(group) {
	struct target cpu;
	int general;	/* counters */
	char watchdog;
	bool unplugged;
};

FIXTURE_SETUP(group)
{
	struct perf_event_attr attr = branch_attr();
	int fds[MAX_EVENTS], nr;

	self->cpu = (struct target) { -1, sched_getcpu() };
	ASSERT_TRUE(stay_on(self->cpu.cpu));

	fds[0] = open_event(attr, self->cpu, -1);
	if (fds[0] < 0 || geteuid())
		SKIP(return, "needs root, and a PMU that counts branch misses");
	close(fds[0]);

	self->watchdog = first_char(WATCHDOG);
	set_watchdog('0');

	attr.pinned = 1;
	for (nr = 0; nr < MAX_EVENTS; nr++) {
		fds[nr] = start_group(attr, self->cpu, 1);
		self->general += has_run(fds[nr]);
	}
	while (nr--)
		close(fds[nr]);
	ASSERT_GE(self->general, 2);
}

FIXTURE_TEARDOWN_PARENT(group)
{
	if (self->watchdog)
		set_watchdog(self->watchdog);
	if (self->unplugged)
		write_char(CPU1_ONLINE, '1');
}

TEST_F(group, fits)
{
	int leader = start_group(branch_attr(), this_task, self->general);

	EXPECT_TRUE(has_run(leader));
	EXPECT_KEY(leader, "blocker", "none");
	EXPECT_KEY(leader + 1, "blocker", "-1");
}

TEST_F(group, too_big)
{
	int leader = start_group(branch_attr(), this_task, self->general + 2);

	spin_ms(10);
	EXPECT_FALSE(has_run(leader));
	EXPECT_BLOCKED(leader, "too-big", self->general + 2, self->general);

	/* Only members that are enabled count. */
	ioctl(leader + 1, PERF_EVENT_IOC_DISABLE, 0);
	spin_ms(30);
	EXPECT_NUMBER(leader, "counters_needed", self->general + 1);
	EXPECT_NUMBER(leader, "first_unfit", self->general + 1);

	ioctl(leader + 2, PERF_EVENT_IOC_DISABLE, 0);
	spin_ms(30);
	EXPECT_TRUE(has_run(leader));
	EXPECT_KEY(leader, "blocker", "none");
}

TEST_F(group, software_leader)
{
	struct perf_event_attr attr = branch_attr();
	int leader;

	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_TASK_CLOCK;
	leader = open_event(attr, this_task, -1);
	for (int i = 0; i <= self->general; i++)
		ASSERT_GE(open_event(branch_attr(), this_task, leader), 0);
	enable(leader, self->general + 2);

	EXPECT_KEY(leader, "blocker", "too-big");
	EXPECT_NUMBER(leader, "counters_needed", self->general + 1);
	EXPECT_NUMBER(leader, "first_unfit", self->general + 1);
}

TEST_F(group, conflict)
{
	/* Only one counter has reference cycles. */
	static const uint64_t configs[] = { 0xc4, 0x300, 0xc5, 0x300 };
	int leader;

	if (!is_intel())
		SKIP(return, "needs an Intel PMU");

	leader = start_raw_group(configs, ARRAY_SIZE(configs));
	EXPECT_BLOCKED(leader, "conflict", 4, 3);
	EXPECT_NUMBER(leader, "conflicts_with", 1);
}

TEST_F(group, pinned_holders)
{
	struct perf_event_attr pinned = branch_attr();
	int holder, leader;

	pinned.pinned = 1;
	holder = start_group(pinned, self->cpu, 1);
	leader = start_group(branch_attr(), this_task, self->general);
	EXPECT_BLOCKED(leader, "pinned", self->general, self->general - 1);
	EXPECT_KEY(leader, "fits_without_watchdog", "no");

	close(holder);
	spin_ms(30);
	EXPECT_TRUE(has_run(leader));
	EXPECT_KEY(leader, "blocker", "none");
}

TEST_F(group, pinned_on_full_pmu)
{
	struct perf_event_attr pinned = branch_attr();
	int leader;

	pinned.pinned = 1;
	start_group(pinned, self->cpu, self->general);
	leader = start_group(pinned, self->cpu, 1);
	EXPECT_BLOCKED(leader, "pinned", 1, 0);
}

TEST_F(group, cpu_events_go_first)
{
	int leader;

	start_group(branch_attr(), self->cpu, 1);
	leader = start_group(branch_attr(), this_task, self->general);
	spin_ms(30);
	EXPECT_FALSE(has_run(leader));
	EXPECT_BLOCKED(leader, "cpu-events", self->general, self->general - 1);
}

/* Add an event to a group of @nr, and start that again. */
static void add_raw_member(int leader, int nr, uint64_t config)
{
	struct perf_event_attr attr = branch_attr();

	attr.type = PERF_TYPE_RAW;
	attr.config = config;
	if (open_event(attr, this_task, leader) != leader + nr)
		ksft_exit_fail_perror("a member did not open");
	ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);
	enable(leader, nr + 1);
}

/* Does the group run for all of the time that this thread does? */
static bool runs_throughout(int leader)
{
	uint64_t before[2], after[2];
	clock_t start;

	if (read(leader, before, sizeof(before)) != sizeof(before))
		return false;
	start = clock();
	spin_ms(30);

	return read(leader, after, sizeof(after)) == sizeof(after) &&
	       (after[1] - before[1]) / 1e9 >= 0.99 * (clock() - start) / CLOCKS_PER_SEC;
}

TEST_F(group, watchdog_makes_way)
{
	static const uint64_t wanted[] = { CYCLES, REF_CYCLES, CYCLES };
	int leader;

	if (!is_intel() || !set_watchdog('1'))
		SKIP(return, "needs an Intel PMU and the NMI watchdog");

	for (int i = 0; i < ARRAY_SIZE(wanted); i++) {
		leader = start_group(branch_attr(), this_task, self->general);
		add_raw_member(leader, self->general, INSTRUCTIONS);
		add_raw_member(leader, self->general + 1, wanted[i]);
		EXPECT_TRUE(runs_throughout(leader));
		ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);
	}
}

/* Moving costs time at each context switch. */
TEST_F(group, watchdog_stays_if_it_can)
{
	struct perf_event_mmap_page *page;

	if (!is_intel() || !set_watchdog('1'))
		SKIP(return, "needs an Intel PMU and the NMI watchdog");

	page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED,
		    start_raw_group((uint64_t []) { CYCLES }, 1), 0);
	ASSERT_TRUE(page != MAP_FAILED);
	if (!page->cap_user_rdpmc)
		SKIP(return, "needs RDPMC");

	/* This is the number of a general counter, plus one. */
	EXPECT_GE(page->index, 1);
	EXPECT_LE(page->index, self->general);
}

/* The watchdog is not blamed for a counter that it would give up. */
TEST_F(group, watchdog_is_no_excuse)
{
	uint64_t configs[MAX_EVENTS] = { CYCLES };
	struct perf_event_attr pinned = branch_attr();
	int leader;

	if (!is_intel() || !set_watchdog('1'))
		SKIP(return, "needs an Intel PMU and the NMI watchdog");

	pinned.pinned = 1;
	start_group(pinned, self->cpu, 1);
	for (int i = 1; i <= self->general; i++)
		configs[i] = 0xc5;
	leader = start_raw_group(configs, self->general + 1);
	EXPECT_BLOCKED(leader, "pinned", self->general + 1, self->general);
}

/* With cycles and reference cycles, the group leaves the watchdog no counter. */
TEST_F(group, watchdog)
{
	int leader;

	if (!is_intel() || !set_watchdog('1'))
		SKIP(return, "needs an Intel PMU and the NMI watchdog");

	leader = start_group(branch_attr(), this_task, self->general);
	EXPECT_KEY(leader, "blocker", "none");

	add_raw_member(leader, self->general, REF_CYCLES);
	add_raw_member(leader, self->general + 1, CYCLES);
	EXPECT_BLOCKED(leader, "watchdog", self->general + 2, self->general + 1);
	EXPECT_KEY(leader, "fits_without_watchdog", "yes");

	set_watchdog('0');
	spin_ms(30);
	EXPECT_KEY(leader, "blocker", "none");
}

/* Top-down metrics come from the slots counter, and take no other. */
TEST_F(group, topdown)
{
	uint64_t configs[MAX_EVENTS] = { SLOTS, 0x8000, 0x8100, 0x8200, 0x8300 };
	int leader, nr = 5 + self->general;

	if (access(pmu_path("events/topdown-retiring"), F_OK) ||
	    access(pmu_path("events/slots"), F_OK))
		SKIP(return, "needs PERF_METRICS");

	for (int i = 5; i <= nr; i++)
		configs[i] = 0xc5;
	leader = start_raw_group(configs, nr);
	EXPECT_TRUE(has_run(leader));
	EXPECT_KEY(leader, "blocker", "none");

	ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);
	leader = start_raw_group(configs, nr + 1);
	EXPECT_BLOCKED(leader, "too-big", nr + 1, nr);
}

/* A task's group for one kind of core is not blocked while it runs on another. */
TEST_F(group, other_kind_of_core)
{
	int here = self->cpu.cpu, there = sysconf(_SC_NPROCESSORS_CONF), fits, too_big;

	while (--there >= 0 && (pmu_of(there) == pmu_of(here) || !stay_on(there)))
		;
	if (there < 0)
		SKIP(return, "needs two kinds of core");

	ASSERT_TRUE(stay_on(here));
	fits = start_group(branch_attr(), this_task, self->general);
	too_big = start_group(branch_attr(), this_task, self->general + 1);
	spin_ms(30);

	ASSERT_TRUE(stay_on(there));
	spin_ms(30);
	EXPECT_TRUE(!!strstr("none waiting", key_of(fits, "group_blocker")));
	EXPECT_BLOCKED(too_big, "too-big", self->general + 1, self->general);
}

TEST_F(group, exclusive)
{
	struct perf_event_attr attr = branch_attr();
	int holder, leader;

	attr.pinned = 1;
	holder = start_group(attr, self->cpu, 1);
	attr.exclusive = 1;
	leader = start_group(attr, self->cpu, 1);
	EXPECT_BLOCKED(leader, "exclusive", 1, 0);
	EXPECT_KEY(leader, "fits_without_watchdog", "no");

	/* Now it has the PMU, and keeps others off. */
	close(holder);
	enable(leader, 1);
	EXPECT_KEY(leader, "blocker", "none");
	leader = start_group(branch_attr(), this_task, 1);
	EXPECT_BLOCKED(leader, "exclusive", 1, 0);
}

TEST_F(group, waiting)
{
	int a = start_group(branch_attr(), this_task, self->general);
	int b = start_group(branch_attr(), this_task, self->general);
	int big = start_group(branch_attr(), this_task, self->general + 1);
	int waits = 0;

	for (int i = 0; i < 40; i++) {
		spin_ms(1);
		for (int fd = a; fd <= b; fd += b - a) {
			const char *blocker = key_of(fd, "group_blocker");

			if (!strcmp(blocker, "waiting"))
				waits++;
			else
				ASSERT_STREQ(blocker, "none");
		}
		EXPECT_KEY(big, "blocker", "too-big");
	}
	EXPECT_GT(waits, 0);
}

/* Being left untried, or crowded out by a peer, hides no real refusal. */
TEST_F(group, refusal_outlasts_rotation)
{
	struct perf_event_attr pinned = branch_attr();
	int leader;

	pinned.pinned = 1;
	start_group(pinned, self->cpu, 1);
	leader = start_group(branch_attr(), this_task, self->general);
	start_group(branch_attr(), this_task, self->general - 1);
	start_group(branch_attr(), this_task, self->general - 1);

	for (int i = 0; i < 40; i++) {
		spin_ms(1);
		ASSERT_STREQ(key_of(leader, "group_blocker"), "pinned");
	}
}

TEST_F(group, cgroup)
{
	struct target on = { open(CGROUP, O_RDONLY), self->cpu.cpu, PERF_FLAG_PID_CGROUP };
	int leader = open_event(branch_attr(), on, -1);

	if (leader < 0)
		SKIP(return, "needs cgroup events");

	leader = start_group(branch_attr(), on, self->general + 1);
	spin_ms(10);
	EXPECT_BLOCKED(leader, "too-big", self->general + 1, self->general);
}

/* The group is enabled only in a child, by its exec. */
TEST_F(group, inherited)
{
	struct perf_event_attr attr = branch_attr();
	int input[2], output[2], leader;
	char c = 0;

	attr.inherit = 1;
	attr.enable_on_exec = 1;
	leader = open_event(attr, this_task, -1);
	for (int i = 1; i < self->general; i++)
		ASSERT_GE(open_event(attr, this_task, leader), 0);

	attr = branch_attr();
	attr.pinned = 1;
	start_group(attr, self->cpu, 1);

	ASSERT_EQ(pipe2(input, O_CLOEXEC) | pipe2(output, O_CLOEXEC), 0);
	if (!fork()) {
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		execlp("cat", "cat", NULL);
		_exit(1);
	}
	close(output[1]);
	ASSERT_EQ(write(input[1], &c, 1), 1);
	ASSERT_EQ(read(output[0], &c, 1), 1);
	EXPECT_BLOCKED(leader, "pinned", self->general, self->general - 1);

	close(input[1]);
	ASSERT_GT(wait(NULL), 0);
	EXPECT_BLOCKED(leader, "pinned", self->general, self->general - 1);
}

TEST_F(group, exited)
{
	struct target child = { .cpu = -1 };
	int go[2], leader;
	char c = 0;

	ASSERT_EQ(pipe(go), 0);
	child.pid = fork();
	if (!child.pid)
		_exit(read(go[0], &c, 1));

	leader = start_group(branch_attr(), child, self->general + 1);
	ASSERT_EQ(write(go[1], &c, 1), 1);
	ASSERT_GT(wait(NULL), 0);
	EXPECT_BLOCKED(leader, "too-big", self->general + 1, self->general);
}

TEST_F(group, ht_erratum)
{
	static const uint64_t configs[] = { 0x1d1, 0xc4, 0xc5 };
	int leader;

	if (!is_haswell_with_ht())
		SKIP(return, "needs a Haswell with HT");

	leader = start_raw_group(configs, ARRAY_SIZE(configs));
	EXPECT_BLOCKED(leader, "ht-erratum", 3, 2);
}

/* Eight events for seven counters: the watchdog makes no difference. */
TEST_F(group, haswell_eight)
{
	static const uint64_t configs[] = { 0xc4, 0xc5, 0xc0, 0x3c, 0x300, 0x13c, 0x4f2e, 0x412e };
	int leader;

	if (!is_haswell_with_ht())
		SKIP(return, "needs a Haswell with HT");

	for (const char *on = "01"; *on; on++) {
		ASSERT_TRUE(set_watchdog(*on));
		leader = start_raw_group(configs, ARRAY_SIZE(configs));
		EXPECT_BLOCKED(leader, "too-big", 8, 7);
		EXPECT_KEY(leader, "fits_without_watchdog", "no");
		ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);
	}
}

/* Open a group of two on CPU 1, and take that CPU offline and back. */
static int unplugged_pair(struct __test_metadata *_metadata, FIXTURE_DATA(group) * self)
{
	int leader = open_event(branch_attr(), cpu1, -1);

	if (leader < 0 || first_char(CPU1_ONLINE) != '1')
		SKIP(return -1, "needs a CPU 1 that has this PMU and can go offline");

	ASSERT_EQ(open_event(branch_attr(), cpu1, leader), leader + 1);
	self->unplugged = true;
	ASSERT_TRUE(write_char(CPU1_ONLINE, '0'));
	ASSERT_TRUE(write_char(CPU1_ONLINE, '1'));
	return leader;
}

TEST_F(group, unplugged)
{
	int leader = unplugged_pair(_metadata, self);

	if (leader < 0)
		return;
	EXPECT_KEY(leader, "blocker", "offline");
	EXPECT_KEY(leader + 1, "blocker", "offline");
}

/* Going offline breaks up a CPU's groups for good. None of the events can lead. */
TEST_F(group, unplugged_leader)
{
	int leader = unplugged_pair(_metadata, self);

	if (leader < 0)
		return;
	for (int old = leader; old <= leader + 1; old++) {
		int sibling = open_event(branch_attr(), cpu1, old);
		int error = sibling < 0 ? errno : 0;

		/* Should it open, it must not outlive its leader. */
		close(sibling);
		EXPECT_EQ(error, ENODEV);
	}
	EXPECT_TRUE(has_run(start_group(branch_attr(), cpu1, 2)));
}

TEST_HARNESS_MAIN
