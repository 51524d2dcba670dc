// SPDX-License-Identifier: GPL-2.0-only
/*
 * differ FIRST LAST: run the random program of each seed, and print what it saw.
 *
 * A seed fixes the events, their rings, the reader, the work and the control
 * calls, and so gives the same program on any kernel. tests/perf/differ_rules.py
 * compares the lines from two kernels, and says what each figure has to show.
 */
#include <poll.h>
#include <sys/prctl.h>

#include "pebs_batch.h"

#define US		1000ULL
#define TICK		(4 * MS)
#define STEP		(20 * US)
#define STEPS		2000
#define MAX_EVENTS	3
/* The seeds from here on have one of enum extra. */
#define FIRST_EXTRA	1201
/* No seed's events write this many pages. */
#define ROOMY		256
#define FIELDS		(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | \
			 PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD)

#define PICK(...) ({							\
	static const long pick_from[] = { __VA_ARGS__ };		\
									\
	pick_from[rand() % ARRAY_SIZE(pick_from)];			\
})

enum habit { AT_END, PROMPT, ON_TIMER, ASLEEP_IN_POLL };
enum work { SPIN, BURSTS, SLEEPS, PIECES, SYSCALLS };
enum noise { QUIET, PLAIN_EVENT, CLOCK_EVENT, SWITCHES, MAPS, NAMES };
enum control { NO_CALLS, READS, TOGGLES, PERIODS, PAUSES, RDPMC };
enum extra { NO_EXTRA, OWN_CLOCK, CGROUPS, BRANCH_STACKS, PARTNER };

struct ring {
	struct event event;
	uint64_t tail, last_time, last_look;
	/* The furthest that time went back, and that a sample came behind a look. */
	uint64_t disorder, delay;
	/* The most bytes that one look found. */
	uint64_t fill;
	/* The page of a shared ring is its last writer's, so keep what its own offered. */
	bool rdpmc, shared;
};

struct probe {
	struct perf_event_attr attr;
	struct ring *ring;
	int fd;
	uint64_t id, samples, periods, max_period, reported_lost, throttles;
	uint64_t in_first, weight_first, weight_second, in_pause, wrong_task;
	bool batches;
};

static struct program {
	enum habit habit;
	enum work work;
	enum noise noise;
	enum control control;
	enum extra extra;
	/* The pipes to the partner, a thread that takes turns with the worker, and back. */
	int there[2], back[2];
	int nr, nr_rings, look_every, call_every;
	int phase, phases, next_phase;
	bool cpu_wide, read_only, grouped;
	long max_rate;
	struct probe probes[MAX_EVENTS];
	struct ring rings[MAX_EVENTS];
	pthread_barrier_t gate;
	pid_t worker;
	bool done;
	uint64_t first_ns, second_ns, bad_reads, wakeups, took, disarmed;
} p;

/* Each loop has a load, a store and a branch in @gap + 4 instructions. */
#define LOOP(name, gap)								\
	static __attribute__((noipa, section(#name "_text"))) void name(long ns)	\
	{									\
		long n = ns / ((gap) + 4), cell = 0;				\
										\
		asm volatile("1: mov %1, %%rax; mov %0, %1; .skip " #gap ", 0x90\n"	\
			     "sub $1, %0; jnz 1b" : "+r" (n), "+m" (cell) : : "rax");	\
	}									\
	extern char __start_##name##_text[], __stop_##name##_text[]
#define IN(name, ip)	within(ip, __start_##name##_text, __stop_##name##_text)

static bool within(uint64_t ip, const char *start, const char *stop)
{
	return ip >= (uintptr_t)start && ip < (uintptr_t)stop;
}

LOOP(first, 13);
LOOP(second, 13);
LOOP(paused, 13);
LOOP(foreign, 13);
LOOP(sparse, 400);

static void raise_to(uint64_t *most, int64_t value)
{
	if (value > (int64_t)*most)
		*most = value;
}

/* The clock of the samples, whichever kernel this is. */
static uint64_t perf_now(struct perf_event_mmap_page *page)
{
	if (p.extra == OWN_CLOCK)
		return clock_ns(CLOCK_MONOTONIC);

	return page->time_zero +
	       (uint64_t)((__uint128_t)__builtin_ia32_rdtsc() * page->time_mult >>
			  page->time_shift);
}

static void take_sample(struct probe *probe, const uint64_t *word)
{
	uint64_t ip = word[2], period = word[probe->attr.sample_type & PERF_SAMPLE_ADDR ? 6 : 5];

	probe->samples++;
	probe->periods += period;
	raise_to(&probe->max_period, period);
	probe->in_first += IN(first, ip);
	probe->weight_first += IN(first, ip) * period;
	probe->weight_second += IN(second, ip) * period;
	probe->in_pause += IN(paused, ip) && probe->ring == p.rings;
	probe->wrong_task += (IN(first, ip) || IN(second, ip)) && word[3] >> 32 != p.worker;
	probe->wrong_task += IN(foreign, ip) && word[3] >> 32 == p.worker;
}

static void look(struct ring *ring)
{
	struct perf_event_mmap_page *page = ring->event.page;
	uint64_t now = perf_now(page), head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	uint64_t *data = (void *)page + page->data_offset, mask = page->data_size / 8 - 1;

	raise_to(&ring->fill, head - ring->tail);
	while (ring->tail < head) {
		struct perf_event_header header = *(struct perf_event_header *)
						  &data[ring->tail / 8 & mask];
		bool sample = header.type == PERF_RECORD_SAMPLE;
		uint64_t word[7], last = ring->tail / 8 + header.size / 8 - 1, id, time;

		for (int i = 0; i < ARRAY_SIZE(word); i++)
			word[i] = data[(ring->tail / 8 + i) & mask];
		id = sample ? word[1] : data[last & mask];
		time = sample ? word[4] : data[(last - 1) & mask];
		ring->tail += header.size;

		raise_to(&ring->disorder, ring->last_time - time);
		raise_to(&ring->delay, ring->last_look - time);
		raise_to(&ring->last_time, time);

		for (struct probe *probe = p.probes; probe < p.probes + p.nr; probe++) {
			if (probe->id != id)
				continue;
			if (sample)
				take_sample(probe, word);
			probe->throttles += header.type == PERF_RECORD_THROTTLE;
			if (header.type == PERF_RECORD_LOST_SAMPLES)
				probe->reported_lost += word[1];
		}
	}
	ring->last_look = now;
	if (!p.read_only)
		__atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
}

static void look_if_woken(int timeout)
{
	struct pollfd fds[MAX_EVENTS];

	for (int i = 0; i < p.nr_rings; i++)
		fds[i] = (struct pollfd) { .fd = p.rings[i].event.fd, .events = POLLIN };
	MUST(poll(fds, p.nr_rings, timeout));
	for (int i = 0; i < p.nr_rings; i++) {
		if (fds[i].revents & POLLIN) {
			p.wakeups++;
			look(&p.rings[i]);
		}
	}
}

static uint64_t count_of(struct probe *probe, uint64_t *lost)
{
	uint64_t values[2];

	MUST(read(probe->fd, values, sizeof(values)));
	if (lost)
		*lost = values[1];
	return values[0];
}

static void make_call(int turn)
{
	struct probe *probe = &p.probes[turn % p.nr];
	uint64_t period = probe->attr.sample_period * (turn / p.nr % 2 ? 2 : 3) / 2, count;

	switch (p.control) {
	case READS:
		count_of(probe, NULL);
		break;
	case TOGGLES:
		MUST(ioctl(probe->fd, PERF_EVENT_IOC_DISABLE, 0));
		MUST(ioctl(probe->fd, PERF_EVENT_IOC_ENABLE, 0));
		break;
	case PERIODS:
		MUST(ioctl(probe->fd, PERF_EVENT_IOC_PERIOD, &period));
		break;
	case PAUSES:
		MUST(ioctl(p.rings->event.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1));
		paused(p.call_every * STEP / 8);
		/* On any kernel, a PMI that is still on its way would land after the pause. */
		sparse(2 * US);
		MUST(ioctl(p.rings->event.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0));
		break;
	case RDPMC:
		/* The page of a shared ring is written by each of its events. */
		if (p.nr > p.nr_rings || p.noise)
			break;
		count = user_count(p.rings->event.page);
		p.bad_reads += count && distance(count, count_of(p.probes, NULL)) > 20 * US;
		break;
	default:
	}
}

static void *partner(void *unused)
{
	long ns;

	while (MUST(read(p.there[0], &ns, sizeof(ns)))) {
		foreign(ns);
		MUST(write(p.back[1], &ns, sizeof(ns)));
	}
	return NULL;
}

static void step(int n)
{
	/* Steps or phases of one length could fall in step with the samples. */
	long ns = STEP / 2 + rand() % STEP;
	bool early, begins = n == p.next_phase;

	if (begins) {
		p.phases++;
		p.next_phase += p.phase / 2 + rand() % p.phase;
	}
	early = p.phases % 2;

	if (p.work == BURSTS && p.phases % 3 == 0) {
		sparse(ns);
	} else if (early) {
		first(ns);
		p.first_ns += ns;
	} else {
		second(ns);
		p.second_ns += ns;
	}

	if (p.work == SLEEPS && begins)
		usleep(300 + n % 7 * 700);
	if (p.work == PIECES && early && n % 25 == 0)
		usleep(1500);
	for (int i = 0; p.work == SYSCALLS && early && i < 40; i++)
		getppid();

	if (p.extra == PARTNER && n % (p.phase / 30) == 0) {
		MUST(write(p.there[1], &ns, sizeof(ns)));
		MUST(read(p.back[0], &ns, sizeof(ns)));
	}

	if (p.noise == MAPS && n % 37 == 0)
		munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
	if (p.noise == NAMES && n % 61 == 0)
		prctl(PR_SET_NAME, "differ");
}

static void *work(void *unused)
{
	p.worker = gettid();
	pthread_barrier_wait(&p.gate);
	pthread_barrier_wait(&p.gate);

	for (int n = 0; n < STEPS; n++) {
		step(n);
		if (n % p.call_every == p.call_every - 1)
			make_call(n / p.call_every);
		if (p.habit == PROMPT)
			look_if_woken(0);
		for (int i = 0; p.habit == ON_TIMER && n % p.look_every == 0 && i < p.nr_rings; i++)
			look(&p.rings[i]);
	}

	/* The reader polls no more, so it cannot answer a wakeup for what follows. */
	for (int i = 0; p.habit == PROMPT && i < p.nr_rings; i++)
		look(&p.rings[i]);

	/* No call of this program takes a blocker away again. */
	for (int i = 0; i < p.nr; i++)
		p.probes[i].batches = !strcmp(batch_verdict(p.probes[i].fd), "yes");
	for (int i = 0; i < p.nr; i++)
		MUST(ioctl(p.probes[i].fd, PERF_EVENT_IOC_DISABLE, 0));
	p.took = clock_ns(CLOCK_MONOTONIC) - p.took;
	__atomic_store_n(&p.done, true, __ATOMIC_RELEASE);
	return NULL;
}

static int open_event(struct perf_event_attr *attr, int leader)
{
	attr->size = sizeof(*attr);
	attr->sample_id_all = 1;
	attr->read_format = PERF_FORMAT_LOST;
	attr->use_clockid = p.extra == OWN_CLOCK;
	attr->clockid = attr->use_clockid ? CLOCK_MONOTONIC : 0;
	return MUST(open_in_group(attr, p.cpu_wide ? -1 : p.worker, sched_getcpu(), leader));
}

static struct perf_event_attr choose_attr(int index)
{
	/* Cycles and instructions, then events that come once in each loop. */
	static const uint64_t configs[] = { 0x003c, 0x00c0, 0x00c4, 0x81d0, 0x82d0 };
	struct perf_event_attr attr = { .type = PERF_TYPE_RAW, .precise_ip = 2, .disabled = 1 };
	int kind = rand() % ARRAY_SIZE(configs);

	attr.config = configs[kind];
	attr.exclude_kernel = rand() % 3 > 0;
	attr.sample_type = FIELDS | PICK(0, 0, 0, 0, 0, 0, 0, PERF_SAMPLE_ADDR, PERF_SAMPLE_ADDR,
					 PERF_SAMPLE_PHYS_ADDR, PERF_SAMPLE_CALLCHAIN);
	attr.sample_max_stack = 1;
	if (p.extra == CGROUPS)
		attr.sample_type |= PERF_SAMPLE_CGROUP;
	/* With a filter, stock would take so much longer that no rate could be compared. */
	if (p.extra == BRANCH_STACKS && pebs_has_branches()) {
		attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
		attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER |
					  PERF_SAMPLE_BRANCH_KERNEL;
	}
	attr.freq = rand() % 2;
	if (attr.freq)
		attr.sample_freq = PICK(99, 499, 997, 4000, 4000, 9973, 20000);
	else
		attr.sample_period = PICK(30011, 50021, 250007, 1000003) / (kind < 2 ? 1 : 17) +
				     index;

	if (rand() % (attr.freq ? 4 : 3) == 0) {
		attr.watermark = rand() % 2;
		attr.wakeup_events = attr.watermark ? PICK(500, 3000, 6000) : PICK(1, 2, 7, 64);
	} else if (!attr.freq && rand() % 2) {
		attr.wakeup_events = PICK(16, 64, 1000);
	}
	return attr;
}

/* Returns the number of file descriptors that it has put into @fds. */
static int open_all(int *fds)
{
	struct perf_event_attr noise = {
		.type		= PERF_TYPE_SOFTWARE,
		.config		= PERF_COUNT_SW_DUMMY,
		.sample_type	= FIELDS,
		.sample_period	= PICK(40009, 300007, 3000017),
		.exclude_kernel	= 1,
		.context_switch	= p.noise == SWITCHES,
		.mmap_data	= p.noise == MAPS,
		.comm		= p.noise == NAMES,
	};
	struct perf_event_attr counter = { .config = PERF_COUNT_HW_INSTRUCTIONS };
	int nr = 0, leader = -1, grouping = rand() % 4;

	/* The first event leads the others. */
	p.grouped = grouping == 1 && p.control != TOGGLES;
	if (grouping == 0) {
		leader = open_event(&counter, -1);
		fds[nr++] = leader;
	}

	for (int i = 0; i < p.nr; i++) {
		struct probe *probe = &p.probes[i];
		long pages = p.read_only ? ROOMY : PICK(1, 2, 4, 16, ROOMY, ROOMY);

		probe->attr = choose_attr(i);
		probe->fd = open_event(&probe->attr, leader);
		fds[nr++] = probe->fd;
		MUST(ioctl(probe->fd, PERF_EVENT_IOC_ID, &probe->id));
		if (p.grouped && !i)
			leader = probe->fd;

		if (i && rand() % 2) {
			probe->ring = p.rings;
			p.rings->shared = true;
			MUST(ioctl(probe->fd, PERF_EVENT_IOC_SET_OUTPUT, p.rings->event.fd));
			continue;
		}
		probe->ring = &p.rings[p.nr_rings++];
		probe->ring->event.fd = probe->fd;
		probe->ring->event.page = (void *)MUST(mmap(NULL, (pages + 1) * getpagesize(),
							    PROT_READ | PROT_WRITE * !p.read_only,
							    MAP_SHARED, probe->fd, 0));
		probe->ring->rdpmc = probe->ring->event.page->cap_user_rdpmc;
	}

	if (p.noise == PLAIN_EVENT) {
		noise.type = PERF_TYPE_HARDWARE;
		noise.config = PERF_COUNT_HW_REF_CPU_CYCLES;
	} else if (p.noise == CLOCK_EVENT) {
		noise.config = PERF_COUNT_SW_CPU_CLOCK;
	}
	if (p.noise) {
		noise.watermark = p.probes->attr.watermark;
		noise.wakeup_events = p.probes->attr.wakeup_events;
		p.rings->shared = true;
		fds[nr] = open_event(&noise, -1);
		MUST(ioctl(fds[nr++], PERF_EVENT_IOC_SET_OUTPUT, p.rings->event.fd));
	}
	return nr;
}

static void report(int seed, uint64_t pmis, uint64_t insns, uint64_t user_insns)
{
	printf("seed=%d habit=%d work=%d noise=%d control=%d cpu_wide=%d max_rate=%ld took=%lu",
	       seed, p.habit, p.work, p.noise, p.control, p.cpu_wide, p.max_rate, p.took);
	printf(" grouped=%d extra=%d user_insns=%lu", p.grouped, p.extra, user_insns);
	printf(" disarmed=%lu", model_disarmed() - p.disarmed);
	printf(" phases=%d first=%lu second=%lu pmis=%lu insns=%lu bad_reads=%lu wakeups=%lu\n",
	       p.phases, p.first_ns, p.second_ns, pmis, insns, p.bad_reads, p.wakeups);

	for (struct probe *probe = p.probes; probe < p.probes + p.nr; probe++) {
		struct perf_event_attr *attr = &probe->attr;
		struct perf_event_mmap_page *page = probe->ring->event.page;
		uint64_t lost, count = count_of(probe, &lost);

		printf(" config=%lu user_only=%d fields=%lu freq=%d",
		       (uint64_t)attr->config, attr->exclude_kernel,
		       (uint64_t)attr->sample_type & ~FIELDS, attr->freq);
		printf(" period=%lu watermark=%d wakeup=%u",
		       (uint64_t)attr->sample_period, attr->watermark, attr->wakeup_events);
		printf(" ring=%td size=%lu rdpmc=%d disorder=%lu delay=%lu fill=%lu",
		       probe->ring - p.rings, (uint64_t)page->data_size,
		       probe->ring->shared ? probe->ring->rdpmc : page->cap_user_rdpmc,
		       probe->ring->disorder, probe->ring->delay, probe->ring->fill);
		printf(" count=%lu samples=%lu periods=%lu max_period=%lu lost=%lu pmu_lost=%lu",
		       count, probe->samples, probe->periods, probe->max_period, lost,
		       probe->reported_lost);
		printf(" throttles=%lu in_first=%lu weight_first=%lu weight_second=%lu",
		       probe->throttles, probe->in_first, probe->weight_first,
		       probe->weight_second);
		printf(" in_pause=%lu wrong_task=%lu batches=%d\n", probe->in_pause,
		       probe->wrong_task, probe->batches);
	}
}

static void play(int seed)
{
	struct model_truth before, after;
	int fds[MAX_EVENTS + 2], nr;
	struct timespec start;
	pthread_t thread;

	srand(seed);
	p.nr = PICK(1, 1, 1, 2, 2, 3);
	p.cpu_wide = rand() % 2;
	p.habit = PICK(AT_END, PROMPT, PROMPT, ON_TIMER, ON_TIMER, ASLEEP_IN_POLL);
	p.work = PICK(SPIN, SPIN, SPIN, BURSTS, SLEEPS, PIECES, SYSCALLS);
	p.noise = rand() % 2 ? QUIET : 1 + rand() % NAMES;
	p.control = rand() % 2 ? NO_CALLS : 1 + rand() % RDPMC;
	p.phase = PICK(31, 110, 270, 500);
	p.look_every = PICK(5, 50, 170, 370);
	p.call_every = PICK(23, 130, 410);
	p.max_rate = PICK(HIGH_RATE, HIGH_RATE, HIGH_RATE, HIGH_RATE, HIGH_RATE, 2000, 8000);
	p.read_only = rand() % 16 == 0;
	if (seed >= FIRST_EXTRA)
		p.extra = PICK(OWN_CLOCK, CGROUPS, BRANCH_STACKS, PARTNER, PARTNER);

	if (p.extra == PARTNER) {
		MUST(pipe(p.there));
		MUST(pipe(p.back));
		MUST(-pthread_create(&thread, NULL, partner, NULL));
	}

	set_rate_limit(HIGH_RATE, 0);
	pthread_barrier_init(&p.gate, NULL, 2);
	MUST(-pthread_create(&thread, NULL, work, NULL));
	pthread_barrier_wait(&p.gate);
	MUST(make_realtime(0));
	nr = open_all(fds);
	if (p.control != PERIODS)
		set_rate_limit(p.max_rate, 0);
	else
		p.max_rate = HIGH_RATE;

	p.disarmed = model_disarmed();

	/* Start at the same point of a tick on both kernels. */
	p.took = (clock_ns(CLOCK_MONOTONIC) / TICK + 2) * TICK + rand() % TICK;
	start = (struct timespec) { p.took / (1000 * MS), p.took % (1000 * MS) };
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &start, NULL);

	before = model_read();
	for (int i = 0; i < p.nr; i++)
		MUST(ioctl(p.probes[i].fd, PERF_EVENT_IOC_ENABLE, 0));
	pthread_barrier_wait(&p.gate);
	while (p.habit == ASLEEP_IN_POLL && !__atomic_load_n(&p.done, __ATOMIC_ACQUIRE))
		look_if_woken(10);
	pthread_join(thread, NULL);
	after = model_read();

	for (int i = 0; i < p.nr_rings; i++) {
		uint64_t fill = p.rings[i].fill;

		look(&p.rings[i]);
		/* What has come since a prompt reader stopped says nothing of its wakeups. */
		if (p.habit == PROMPT)
			p.rings[i].fill = fill;
	}
	report(seed, after.pmis - before.pmis, after.kernel_insns - before.kernel_insns,
	       after.user_insns - before.user_insns);
	while (nr--)
		close(fds[nr]);
}

int main(int argc, char **argv)
{
	struct rate_limit saved;
	const char *missing = pebs_setup_rate(&saved);
	int status;

	if (argc != 3 || missing || !model_read().user_insns) {
		fprintf(stderr, "differ: %s\n",
			missing ?: "needs two seeds, and the PMU model with pmu-meter=on");
		return 1;
	}

	/* A process that has used RDPMC does not batch again, so each seed has its own. */
	for (int seed = atoi(argv[1]); seed <= atoi(argv[2]); seed++) {
		if (!MUST(fork())) {
			play(seed);
			exit(0);
		}
		MUST(wait(&status));
		MUST(status ? -1 : 0);
	}
	restore_rate_limit(&saved);
	return 0;
}
