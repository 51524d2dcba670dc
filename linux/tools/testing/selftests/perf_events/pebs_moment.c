// SPDX-License-Identifier: GPL-2.0
/*
 * The task, the cgroup, the clock and the pages can all change while a sample
 * waits. Most tests change one, and check that the samples were right, and that
 * they did wait. The workload keeps the right answer in a sampled register.
 */
#define _GNU_SOURCE

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/timex.h>

#include "kselftest_harness.h"
#include "pebs_batch.h"

#define US		1000ULL
#define RATE		4000
#define RUN		(100 * MS)
#define CGROUPS		"/sys/fs/cgroup/"

/* A sample, with the optional fields that these tests use. */
struct moment {
	uint64_t ip, tid, time, period, nr_branches, owner, phys_addr, cgroup;
	struct perf_branch_entry *branches;
};

FIXTURE(moment) {
	struct rate_limit saved;
	struct perf_event_attr attr;
	struct event event;
	uint64_t pmis, samples, first_record, tail;
};

FIXTURE_SETUP(moment)
{
	const char *missing = pebs_setup_unthrottled(&self->saved);

	if (!missing && !pebs_status_is_exact())
		missing = "needs PEBS format 3 or later";
	if (missing)
		SKIP(return, "%s", missing);

	self->attr = freq_attr(RATE);
	self->attr.config = PERF_COUNT_HW_CPU_CYCLES;
	self->attr.exclude_kernel = 0;
	sample_owner(&self->attr);
}

FIXTURE_TEARDOWN_PARENT(moment)
{
	restore_rate_limit(&self->saved);
	rmdir(CGROUPS "moment0");
	rmdir(CGROUPS "moment1");
}

/* What counts begins once the period has settled. */
static void begin(FIXTURE_DATA(moment) * self)
{
	event_enable(&self->event);
	work_for(WARM_UP);
	self->pmis = pmis();
	event_disable(&self->event);
	self->tail = self->event.page->data_head;
	self->first_record = model_records();
	event_enable(&self->event);
}

static void start(FIXTURE_DATA(moment) * self, bool cpu_wide)
{
	self->event = event_open(&self->attr, cpu_wide);
	begin(self);
}

static void stop(FIXTURE_DATA(moment) * self)
{
	event_disable(&self->event);
	self->pmis = pmis() - self->pmis;
}

/* No test fills its ring, so that never wraps. */
static bool next(FIXTURE_DATA(moment) * self, struct moment *m)
{
	struct perf_event_mmap_page *page = self->event.page;
	uint64_t type = self->attr.sample_type, *word;
	struct perf_event_header *header;

	do {
		if (self->tail == page->data_head)
			return false;
		header = (void *)page + page->data_offset + self->tail;
		self->tail += header->size;
	} while (header->type != PERF_RECORD_SAMPLE);

	word = (void *)(header + 1);
	m->ip = *word++;
	m->tid = *word++ >> 32;
	m->time = *word++;
	m->period = *word++;
	m->nr_branches = type & PERF_SAMPLE_BRANCH_STACK ? *word++ : 0;
	m->branches = (void *)word;
	word += m->nr_branches * sizeof(*m->branches) / sizeof(*word);
	word += type & PERF_SAMPLE_REGS_INTR ? 2 : 0;
	m->owner = word[-1];
	m->phys_addr = type & PERF_SAMPLE_PHYS_ADDR ? *word++ : 0;
	m->cgroup = type & PERF_SAMPLE_CGROUP ? *word++ : 0;
	self->samples++;
	return true;
}

static bool next_in_loop(FIXTURE_DATA(moment) * self, struct moment *m)
{
	while (next(self, m)) {
		if (m->ip >= (uintptr_t)branches && m->ip < (uintptr_t)branches_end)
			return true;
	}
	return false;
}

static void expect_batched(struct __test_metadata *_metadata, FIXTURE_DATA(moment) * self)
{
	EXPECT_GE(self->samples, RATE * RUN / (1000 * MS) / 2);
	EXPECT_LE(10 * self->pmis / slowdown(), self->samples);
}

static void run_as(long owner, uint64_t ns)
{
	for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + ns; clock_ns(CLOCK_MONOTONIC) < end;)
		branches(owner, 2000);
}

/* Only the model's clock is ours to bend. */
static void slew(int ppm)
{
	struct timex rate = { .modes = ADJ_FREQUENCY, .freq = ppm * 65536L };

	if (on_model())
		MUST(adjtimex(&rate));
}

/* Each short loop has its number in the register, and a reading of the clock on both sides. */
static void check_clock(struct __test_metadata *_metadata, FIXTURE_DATA(moment) * self,
			clockid_t clock)
{
	static uint64_t readings[1 << 18];
	uint64_t last = 0, wrong = 0, back = 0, checked = 0;
	struct moment m;
	long step = 0;

	self->attr.use_clockid = 1;
	self->attr.clockid = clock;
	start(self, false);
	for (readings[0] = clock_ns(clock); readings[step] < readings[0] + RUN &&
	     step < ARRAY_SIZE(readings) - 1; readings[++step] = clock_ns(clock)) {
		if (step % 1500 == 0)
			slew(step % 3000 ? 500 : -500);
		branches(step, 1000);
	}
	slew(0);
	stop(self);

	for (; next_in_loop(self, &m); last = m.time, checked++) {
		wrong += m.time + 2 * US < readings[m.owner] ||
			 m.time > readings[m.owner + 1] + 2 * US;
		back += m.time < last;
	}
	EXPECT_GT(checked, 50);
	EXPECT_EQ(wrong, 0);
	EXPECT_EQ(back, 0);
	expect_batched(_metadata, self);
}

TEST_F(moment, monotonic_clock)
{
	check_clock(_metadata, self, CLOCK_MONOTONIC);
}

TEST_F(moment, raw_clock)
{
	check_clock(_metadata, self, CLOCK_MONOTONIC_RAW);
}

/* An idle CPU can be without a tick for longer than a clock keeps one rate. */
TEST_F(moment, clock_while_idle)
{
	uint64_t idle = 0;
	struct moment m;

	self->attr.freq = 0;
	self->attr.sample_period = 5003 * slowdown();
	self->event = event_open(&self->attr, true);

	/* The default clock is such a one only if the TSC is unstable. */
	if (self->event.page->cap_user_time) {
		event_close(&self->event);
		self->attr.use_clockid = 1;
		self->attr.clockid = CLOCK_MONOTONIC;
		self->event = event_open(&self->attr, true);
	}
	self->pmis = pmis();
	event_enable(&self->event);
	for (int i = 0; i < 200; i++)
		usleep(100);
	event_disable(&self->event);

	while (next(self, &m))
		idle += !m.tid;
	EXPECT_GT(idle, 20);
	EXPECT_GE(pmis() - self->pmis, idle * 3 / 4);
}

/* With so short a period, an interrupt for each record would get the event throttled. */
TEST_F(moment, short_period_while_idle)
{
	struct totals totals = {};

	self->attr = period_attr(128);
	self->attr.config = PERF_COUNT_HW_INSTRUCTIONS;
	self->attr.exclude_kernel = 0;
	self->attr.sample_type |= PERF_SAMPLE_TIME;
	set_rate_limit(25000, 0);
	self->event = event_open(&self->attr, true);
	event_enable(&self->event);
	for (int i = 0; i < 4; i++)
		usleep(1000);
	event_disable(&self->event);
	event_collect(&self->event, &self->attr, &totals);

	EXPECT_GT(totals.samples, 100);
	EXPECT_EQ(totals.lost, 0);
}

/* Try this with tsc=unstable. The model's TSC counts nanoseconds. */
TEST_F(moment, scheduler_clock)
{
	int64_t least = INT64_MAX, most = INT64_MIN;
	struct moment m;

	if (!on_model())
		SKIP(return, "needs the model's ground truth");

	start(self, false);
	work_for(RUN);
	stop(self);

	while (next(self, &m)) {
		int64_t offset = m.time - model_record(self->first_record + self->samples - 1).tsc;

		least = offset < least ? offset : least;
		most = offset > most ? offset : most;
	}
	EXPECT_LE(most - least, 5 * US);
	expect_batched(_metadata, self);
}

static bool make_cgroups(struct stat dirs[2], int procs[2])
{
	if (access(CGROUPS "cgroup.controllers", F_OK) || mkdir(CGROUPS "moment0", 0755))
		return false;

	MUST(mkdir(CGROUPS "moment1", 0755));
	MUST(stat(CGROUPS "moment0", &dirs[0]));
	MUST(stat(CGROUPS "moment1", &dirs[1]));
	procs[0] = MUST(open(CGROUPS "moment0/cgroup.procs", O_WRONLY));
	procs[1] = MUST(open(CGROUPS "moment1/cgroup.procs", O_WRONLY));
	return true;
}

TEST_F(moment, cgroup)
{
	uint64_t wrong = 0, seen[2] = {};
	struct stat dirs[2];
	struct moment m;
	int procs[2];

	if (!make_cgroups(dirs, procs))
		SKIP(return, "needs to make cgroups in " CGROUPS);

	self->attr.sample_type |= PERF_SAMPLE_CGROUP;
	start(self, true);
	for (int i = 0; i < 10; i++) {
		MUST(write(procs[i % 2], "0", 1));
		run_as(i % 2, RUN / 3);
	}
	stop(self);

	while (next_in_loop(self, &m)) {
		wrong += m.cgroup != dirs[m.owner].st_ino;
		seen[m.owner]++;
	}
	EXPECT_GT(seen[0], 50);
	EXPECT_GT(seen[1], 50);
	EXPECT_EQ(wrong, 0);
	expect_batched(_metadata, self);
}

/* The reader pauses the ring and looks, while the event runs on. */
TEST_F(moment, snapshot)
{
	uint64_t size = sizeof(struct perf_event_header) + 6 * sizeof(uint64_t), head, before;
	struct event *event = &self->event;

	self->attr.write_backward = 1;
	self->attr.exclude_kernel = 1;
	event->fd = open_watched(&self->attr, -1);
	event->page = (void *)MUST(mmap(NULL, 5 * getpagesize(), PROT_READ, MAP_SHARED,
					event->fd, 0));
	begin(self);
	work_for(RUN + MS);
	before = model_records() - self->first_record;
	MUST(ioctl(event->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1));
	head = event->page->data_head;
	MUST(ioctl(event->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0));
	stop(self);

	self->samples = (self->tail - head) / size;
	EXPECT_GE(self->samples, before);
	EXPECT_LE((head - event->page->data_head) / size, 1);
	expect_batched(_metadata, self);
}

/* Its first instruction loads from @where, @n times. */
extern void load_loop(const long *where, uint64_t n);

asm(".pushsection .text\n"
"load_loop:\n"
#ifdef __x86_64__
"	mov (%rdi), %rax\n"
"	sub $1, %rsi\n"
"	jnz load_loop\n"
"	ret\n"
#endif
".popsection");

static void load_for(const long *where, uint64_t ns)
{
	for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + ns; clock_ns(CLOCK_MONOTONIC) < end;)
		load_loop(where, 5000);
}

/* Two pages take turns at one address. The offset that is loaded tells which it was. */
TEST_F(moment, physical_address)
{
	uint64_t size = getpagesize(), pages[2] = {}, wrong = 0, checked = 0;
	int fd = MUST(memfd_create("pages", 0));
	long *page = NULL;
	struct moment m;

	MUST(ftruncate(fd, 2 * size));
	self->attr.sample_type |= PERF_SAMPLE_PHYS_ADDR;
	self->attr.type = PERF_TYPE_RAW;
	self->attr.config = 0x81d0;	/* loads */
	self->attr.exclude_kernel = 1;
	self->event = event_open(&self->attr, false);
	event_enable(&self->event);

	for (int i = 0; i < 45; i++) {
		if (i == 15) {
			self->pmis = pmis();
			self->tail = self->event.page->data_head;
		}
		page = (void *)MUST(mmap(page, size, PROT_READ, MAP_SHARED | MAP_POPULATE |
					 (page ? MAP_FIXED : 0), fd, i % 2 * size));
		load_for(page + 333 + i % 2, RUN / 30);
	}
	stop(self);

	while (next(self, &m)) {
		uint64_t which = m.phys_addr % size / sizeof(*page) - 333;

		/* A load from the stack can have the same offset. */
		if (which > 1 || m.ip != (uintptr_t)load_loop)
			continue;
		pages[which] = pages[which] ?: m.phys_addr / size;
		wrong += m.phys_addr / size != pages[which];
		checked++;
	}
	EXPECT_GT(checked, self->samples * 9 / 10);
	EXPECT_NE(pages[0], pages[1]);
	EXPECT_EQ(wrong, 0);
	expect_batched(_metadata, self);
}

/* nest(0, @n) makes two calls of five bytes, and then takes @n branches. */
extern const char nest[], nest_loop[], nest_branch[], nest_end[];

asm(".pushsection .text\n"
"nest:\n"
#ifdef __x86_64__
"	call 1f\n"
"	ret\n"
"1:	call nest_loop\n"
"	ret\n"
"nest_loop:\n"
"	sub $1, %rsi\n"
"nest_branch:\n"
"	jnz nest_loop\n"
"	ret\n"
#else
"nest_loop:\n"
"nest_branch:\n"
#endif
"nest_end:\n"
".popsection");

struct unmapper {
	void (*code)(long owner, uint64_t n);
	int turn;
};

static void *unmap_on_request(void *arg)
{
	struct unmapper *unmapper = arg;

	for (;;) {
		while (!__atomic_load_n(&unmapper->turn, __ATOMIC_ACQUIRE))
			usleep(100);
		MUST(mprotect(unmapper->code, getpagesize(), PROT_NONE));
		__atomic_store_n(&unmapper->turn, 0, __ATOMIC_RELEASE);
	}
}

/* The code becomes unreadable after each run. With a second CPU, that one does it. */
static void check_branches(struct __test_metadata *_metadata, FIXTURE_DATA(moment) * self,
			   uint64_t filter)
{
	struct unmapper unmapper = {
		.code = (void *)MUST(mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
	};
	uint64_t code = (uintptr_t)unmapper.code, wrong = 0, checked = 0;
	uint64_t loop = code + (nest_loop - nest), branch = code + (nest_branch - nest);
	int here = sched_getcpu(), other = other_cpu();
	pthread_t thread;
	struct moment m;

	if (!pebs_has_branches())
		SKIP(return, "needs PEBS format 4 or later");

	if (other >= 0) {
		MUST(move_to_cpu(other));
		MUST(-pthread_create(&thread, NULL, unmap_on_request, &unmapper));
		MUST(move_to_cpu(here));
	}

	memcpy(unmapper.code, nest, nest_end - nest);
	self->attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
	self->attr.branch_sample_type = filter | PERF_SAMPLE_BRANCH_USER;
	start(self, false);
	for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + RUN; clock_ns(CLOCK_MONOTONIC) < end;) {
		MUST(mprotect(unmapper.code, getpagesize(), PROT_READ | PROT_EXEC));
		unmapper.code(0, 1500000);
		__atomic_store_n(&unmapper.turn, other >= 0, __ATOMIC_RELEASE);
		while (__atomic_load_n(&unmapper.turn, __ATOMIC_ACQUIRE))
			;
		MUST(mprotect(unmapper.code, getpagesize(), PROT_NONE));
	}
	stop(self);

	while (next(self, &m)) {
		if (m.ip != loop && m.ip != branch)
			continue;
		checked++;
		if (filter == PERF_SAMPLE_BRANCH_ANY)
			wrong += !m.nr_branches || m.branches[0].to != loop;
		else
			wrong += m.nr_branches < 3 || m.branches[0].to != loop ||
				 m.branches[1].from != code || m.branches[2].to != code;
	}
	EXPECT_GT(checked, 50);
	/* The LBRs start empty after a context switch, unless they hold a call stack. */
	EXPECT_LE(wrong, filter == PERF_SAMPLE_BRANCH_ANY ? 1 : 0);
	expect_batched(_metadata, self);
}

TEST_F(moment, branches)
{
	check_branches(_metadata, self, PERF_SAMPLE_BRANCH_ANY);
}

TEST_F(moment, call_stack)
{
	check_branches(_metadata, self, PERF_SAMPLE_BRANCH_CALL_STACK);
}

/* Only a chain that reads no stack can wait. It says where the LBRs go. */
TEST_F(moment, excluded_call_chain)
{
	uint64_t wrong = 0;
	struct sample s;

	if (!pebs_has_branches())
		SKIP(return, "needs PEBS format 4 or later");

	self->attr.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_BRANCH_STACK;
	self->attr.branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_USER;
	self->attr.exclude_callchain_kernel = 1;
	self->attr.exclude_callchain_user = 1;
	start(self, false);
	work_for(RUN);
	stop(self);

	self->event.page->data_tail = self->tail;
	for (; event_next(&self->event, self->attr.sample_type, &s); self->samples++)
		wrong += s.depth != 1 || s.context != PERF_CONTEXT_USER;
	expect_batched(_metadata, self);
	EXPECT_EQ(wrong, 0);
}

/*
 * The test runs branches(), and its children run nest(). A register cannot say
 * whose a sample is here, as one with registers does not wait through a switch.
 */
static void run_child(uint64_t ns)
{
	for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + ns; clock_ns(CLOCK_MONOTONIC) < end;)
		((void (*)(long, uint64_t))nest)(0, 2000);
}

static void expect_own_tasks(struct __test_metadata *_metadata, FIXTURE_DATA(moment) * self,
			     const struct stat *dirs)
{
	uint64_t wrong_task = 0, wrong_cgroup = 0, seen[2] = {};
	struct moment m;

	while (next(self, &m)) {
		bool child = m.ip >= (uintptr_t)nest && m.ip < (uintptr_t)nest_end;

		if (!child && (m.ip < (uintptr_t)branches || m.ip >= (uintptr_t)branches_end))
			continue;
		wrong_task += child == (m.tid == gettid());
		wrong_cgroup += dirs && m.cgroup != dirs[child].st_ino;
		seen[child]++;
	}
	EXPECT_GT(seen[0], 20);
	EXPECT_GT(seen[1], 20);
	EXPECT_EQ(wrong_task, 0);
	EXPECT_EQ(wrong_cgroup, 0);
	if (!pebs_is_architectural())
		expect_batched(_metadata, self);
}

/*
 * A CPU-wide event has hooks of its own in a context switch. They are used only
 * once those for the events of tasks have gone off, a second after the last closed.
 */
static void wait_for_task_hooks(void)
{
	sleep(2);
}

/* Two processes in two cgroups take turns of about 20 us. */
static void check_switches(struct __test_metadata *_metadata, FIXTURE_DATA(moment) * self,
			   bool cpu_wide)
{
	int there[2], back[2], procs[2];
	struct stat dirs[2];
	char byte = 0;

	if (!make_cgroups(dirs, procs))
		SKIP(return, "needs to make cgroups in " CGROUPS);

	MUST(write(procs[0], "0", 1));
	MUST(pipe(there));
	MUST(pipe(back));
	self->attr.inherit = !cpu_wide;
	self->attr.sample_type ^= PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_CGROUP;
	start(self, cpu_wide);
	if (!MUST(fork())) {
		MUST(write(procs[1], "0", 1));
		close(there[1]);
		while (MUST(read(there[0], &byte, 1))) {
			run_child(12 * US);
			MUST(write(back[1], &byte, 1));
		}
		_exit(0);
	}
	for (int i = 0; i < RUN / (30 * US); i++) {
		/* With equal turns, each sample could fall in the same task. */
		run_as(0, 8 * US + random() % (8 * US));
		MUST(write(there[1], &byte, 1));
		MUST(read(back[0], &byte, 1));
	}
	close(there[1]);
	MUST(wait(NULL));
	stop(self);

	expect_own_tasks(_metadata, self, dirs);
}

TEST_F(moment, switches_cpu_wide)
{
	wait_for_task_hooks();
	check_switches(_metadata, self, true);
}

TEST_F(moment, switches_inherited)
{
	check_switches(_metadata, self, false);
}

TEST_F(moment, forks)
{
	self->attr.task = 1;
	self->attr.comm = 1;
	self->attr.mmap = 1;
	self->attr.sample_type &= ~PERF_SAMPLE_REGS_INTR;
	wait_for_task_hooks();
	start(self, true);
	for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + RUN; clock_ns(CLOCK_MONOTONIC) < end;) {
		run_as(0, 200 * US * slowdown());
		if (!MUST(fork())) {
			run_child(200 * US * slowdown());
			execlp("true", "true", NULL);
			_exit(1);
		}
		MUST(wait(NULL));
	}
	stop(self);

	expect_own_tasks(_metadata, self, NULL);
}

/* Each sample is followed by another record, which ends its batch. */
static void lone_samples(int samples)
{
	for (int i = 0; i < samples; i++) {
		run_as(0, 1000 * MS / RATE);
		MUST(prctl(PR_SET_NAME, "moment"));
	}
}

static uint64_t samples_so_far(FIXTURE_DATA(moment) * self)
{
	struct moment m;

	while (next(self, &m))
		;
	return self->samples;
}

/* However far the next exit is when a backoff ends, the last one has to pay for the batches. */
TEST_F(moment, forks_after_backoff)
{
	uint64_t interrupts = 0, samples = 0;

	if (pebs_is_architectural())
		SKIP(return, "an exit ends each batch of architectural PEBS");

	self->attr.comm = 1;
	start(self, true);
	for (int phase = 0; phase < 6; phase++) {
		lone_samples(50 + 2 * phase);
		for (int i = 0; i < 12; i++) {
			/* The backoff is over by now. */
			if (i == 8) {
				interrupts -= pmis();
				samples -= samples_so_far(self);
			}
			if (!MUST(fork()))
				_exit(0);
			MUST(wait(NULL));
			lone_samples(10);
		}
		interrupts += pmis();
		samples += samples_so_far(self);
	}
	stop(self);

	/* Each phase did back off, for half as many samples as it should at least. */
	EXPECT_GE(self->pmis - interrupts, 6 * 32);
	EXPECT_GE(samples, 6 * 32);
	EXPECT_LE(10 * interrupts / slowdown(), samples);
}

/* Each stay has two parts, of one and three quarters, which the periods have to show. */
TEST_F(moment, sleeps)
{
	uint64_t weights[2] = {};
	struct moment m;

	start(self, false);
	for (int i = 0; i < 3 * RUN / MS; i++) {
		uint64_t quarter = (75 + rand() % 100) * US;

		run_as(0, quarter);
		run_as(1, 3 * quarter);
		usleep(450);
	}
	stop(self);

	while (next_in_loop(self, &m))
		weights[m.owner] += m.period;
	EXPECT_LE(distance(weights[0], weights[1] / 3), weights[0] / 3);
	expect_batched(_metadata, self);
}

/* It maps the event, and so could use RDPMC, but does not. */
TEST_F(moment, self_sampling)
{
	struct moment m;

	self->event = event_map(MUST(sys_perf_event_open(&self->attr, 0, -1)), RING_PAGES);
	begin(self);
	work_for(RUN);
	stop(self);

	while (next(self, &m))
		;
	expect_batched(_metadata, self);
}

TEST_HARNESS_MAIN
