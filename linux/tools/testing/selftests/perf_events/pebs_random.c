// SPDX-License-Identifier: GPL-2.0
/*
 * Play a random mix of precise events and operations, and compare the samples
 * and the counts with the ground truth of an emulated PMU.
 *
 * PEBS_SEED=n plays that one game. PEBS_GAMES=n plays seeds 1 to n.
 */
#define _GNU_SOURCE

#include "kselftest_harness.h"
#include "sample_rate.h"

#define MAX_EVENTS	6
#define MOVES		200
#define GAMES		12
/* The ring and the model's log have room for twice as many. */
#define MAX_RECORDS	25000
#define SAMPLE_TYPE	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ID |	\
			 PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_INTR)

/* Branches under two names, instructions, loads and stores. */
static const uint64_t configs[] = { 0x00c4, 0x04c4, 0x00c0, 0x81d0, 0x82d0 };
/* Equal periods collide, and so does every second 1009 with 2019. */
static const uint64_t periods[] = { 1009, 1009, 2019, 5003, 50021 };

struct player {
	struct perf_event_attr attr;
	int fd;
	uint64_t id, max_period, count;
	/* The model knows it by its selector, on whichever counter. */
	uint32_t selector;
	uint64_t slot, true_start;
	uint64_t caused, samples, lost;
};

struct game {
	struct player players[MAX_EVENTS];
	int nr;
	struct event ring;
	uint64_t first_record, in_doubt;
};

/* A slow kernel needs longer ones, or it would do nothing but sample itself. */
static uint64_t pick_period(void)
{
	return periods[rand() % ARRAY_SIZE(periods)] * slowdown();
}

static bool choose_event(struct game *g, struct player *p)
{
	int levels = 1 + rand() % 3;

	p->attr = period_attr(pick_period());
	p->attr.type = PERF_TYPE_RAW;
	p->attr.config = configs[rand() % ARRAY_SIZE(configs)];
	p->attr.exclude_user = !(levels & 1);
	p->attr.exclude_kernel = !(levels & 2);
	p->attr.sample_type = SAMPLE_TYPE;
	p->attr.sample_regs_intr = 1 << REG_SI;
	p->attr.sample_id_all = 1;
	p->selector = p->attr.config | levels << 16;
	p->max_period = p->attr.sample_period;

	switch (rand() % 7) {
	case 0:		/* auto-reload, with an interrupt for each record */
		p->attr.sample_regs_intr |= 1 << REG_CS;
		break;
	case 1:		/* no auto-reload */
		never_batch(&p->attr);
		break;
	case 2:
		p->attr.freq = 1;
		p->attr.sample_freq = 10000 / slowdown();
		break;
	case 3:		/* for its interrupts, and to take counters */
		p->attr.precise_ip = 0;
		break;
	}
	if (!p->attr.wakeup_events && rand() % 4 == 0)
		p->attr.wakeup_events = 2 + rand() % 63;

	for (struct player *other = g->players; other < p; other++) {
		if (other->selector == p->selector)
			return false;
	}
	return true;
}

static void deal(struct game *g)
{
	bool cpu_wide = rand() % 2;

	g->nr = 1 + rand() % MAX_EVENTS;
	g->first_record = model_records();

	for (int i = 0; i < g->nr; i++) {
		struct player *p = &g->players[i];
		int leader = i % 2 && rand() % 3 == 0 ? p[-1].fd : -1;

		while (!choose_event(g, p))
			;
		model_pair(MODEL_SELECTOR, p->selector, &p->slot, &p->true_start);
		MUST(p->slot ? 0 : -1);

		p->fd = cpu_wide ? MUST(open_in_group(&p->attr, -1, sched_getcpu(), leader))
				 : open_watched(&p->attr, leader);
		MUST(ioctl(p->fd, PERF_EVENT_IOC_ID, &p->id));
		if (i)
			MUST(ioctl(p->fd, PERF_EVENT_IOC_SET_OUTPUT, g->ring.fd));
		else
			g->ring = event_map(p->fd, 2 * RING_PAGES);
	}
}

static void read_count(struct __test_metadata *_metadata, struct player *p)
{
	uint64_t before = p->count;

	MUST(read(p->fd, &p->count, sizeof(p->count)));
	EXPECT_GE(p->count, before);
}

/* Loads, stores and branches, here and in the kernel. */
static void work(int rounds)
{
	for (int i = 0; i < rounds; i++) {
		branches(0, 1 + rand() % 64);
		if (rand() % 4 == 0)
			getppid();
	}
}

static void move(struct __test_metadata *_metadata, struct game *g)
{
	struct player *p = &g->players[rand() % g->nr];
	uint64_t period = pick_period();

	switch (rand() % 16) {
	case 0 ... 3:
		MUST(ioctl(p->fd, PERF_EVENT_IOC_ENABLE, 0));
		break;
	case 4:
		MUST(ioctl(p->fd, PERF_EVENT_IOC_DISABLE, 0));
		break;
	case 5 ... 7:
		read_count(_metadata, p);
		break;
	case 8:
		if (p->attr.freq)
			break;
		MUST(ioctl(p->fd, PERF_EVENT_IOC_PERIOD, &period));
		if (period > p->max_period)
			p->max_period = period;
		break;
	case 9:
		set_rate_limit(rand() % 3 ? HIGH_RATE : 1 + rand() % 5000, 0);
		break;
	case 10:
		usleep(rand() % 2000);
		break;
	case 11:
		work_in_threads(1, 0);
		break;
	default:
		work(rand() % 2000);
	}
}

static struct player *player_of(struct game *g, uint64_t id)
{
	struct player *p = g->players;

	while (p->id != id)
		MUST(++p < g->players + g->nr ? 0 : -1);
	return p;
}

/*
 * The samples must be records that their events caused, in the order of the
 * records. Events that fire at once share one.
 */
static void check_samples(struct __test_metadata *_metadata, struct game *g)
{
	uint64_t n = g->first_record, end = model_records(), strays = 0;
	struct model_record left = model_record(n);
	bool eventing_ip = has_eventing_ip();
	struct sample s;

	while (event_next(&g->ring, SAMPLE_TYPE, &s)) {
		struct model_record r = left;
		struct player *p;
		uint64_t at = n;

		EXPECT_NE(s.header.type, PERF_RECORD_LOST);
		if (s.header.type == PERF_RECORD_LOST_SAMPLES)
			player_of(g, s.id)->lost += s.ip;
		if (s.header.type != PERF_RECORD_SAMPLE)
			continue;

		p = player_of(g, s.id);
		if (!p->attr.precise_ip)
			continue;
		p->samples++;
		if (p->attr.freq && s.period > p->max_period)
			p->max_period = s.period;

		/* One stray says it all, and each costs a search to the end. */
		if (strays)
			continue;

		while (at < end && !(r.slots >> p->slot & 1 && (r.si == s.reg || !s.abi) &&
				     (r.ip == s.ip || !eventing_ip)))
			r = model_record(++at);
		if (at == end) {
			strays++;
			continue;
		}
		n = at;
		left = r;
		left.slots &= ~(1ULL << p->slot);
	}
	EXPECT_EQ(strays, 0);

	for (n = g->first_record; n < end; n++) {
		struct model_record r = model_record(n);

		g->in_doubt += model_record_in_doubt(&r);
		for (int i = 0; i < g->nr; i++)
			g->players[i].caused += r.slots >> g->players[i].slot & 1;
	}
}

static void check_totals(struct __test_metadata *_metadata, struct game *g, struct player *p)
{
	uint64_t slot, true_count;

	model_pair(MODEL_SELECTOR, p->selector, &slot, &true_count);
	true_count -= p->true_start;
	read_count(_metadata, p);
	EXPECT_LE(distance(p->count, true_count), g->in_doubt * p->max_period);

	/* Each record is delivered or reported, and lost only with cause. */
	EXPECT_LE(p->samples, p->caused);
	EXPECT_GE(p->samples + p->lost, p->caused);
	EXPECT_LE(p->lost, g->in_doubt);

	/* It has not stalled. A stop or a new period can cut one period short. */
	if (p->attr.precise_ip && !p->attr.freq)
		EXPECT_GE((p->samples + p->lost + MOVES / 8) * p->max_period, p->count * 9 / 10);

	if (!__test_passed(_metadata)) {
		TH_LOG("event %#x: %d records, %d samples, %d lost, count %llu of %llu",
		       p->selector, (int)p->caused, (int)p->samples, (int)p->lost,
		       (unsigned long long)p->count, (unsigned long long)true_count);
	}
}

/* Returns the number of records. */
static uint64_t play(struct __test_metadata *_metadata, int seed)
{
	struct game g = {};

	srand(seed);
	set_rate_limit(HIGH_RATE, 0);
	deal(&g);
	for (int i = 0; i < MOVES && model_records() - g.first_record < MAX_RECORDS; i++)
		move(_metadata, &g);
	for (int i = 0; i < g.nr; i++)
		MUST(ioctl(g.players[i].fd, PERF_EVENT_IOC_DISABLE, 0));

	check_samples(_metadata, &g);
	for (int i = 0; i < g.nr; i++)
		check_totals(_metadata, &g, &g.players[i]);

	for (int i = 1; i < g.nr; i++)
		close(g.players[i].fd);
	event_close(&g.ring);
	return model_records() - g.first_record;
}

FIXTURE(pebs_random) {
	struct rate_limit saved;
};

FIXTURE_SETUP(pebs_random)
{
	const char *missing = on_model() ? pebs_setup_rate(&self->saved)
					 : "needs the ground truth of an emulated PMU";

	if (missing)
		SKIP(return, "%s", missing);
}

FIXTURE_TEARDOWN_PARENT(pebs_random)
{
	restore_rate_limit(&self->saved);
}

TEST_F_TIMEOUT(pebs_random, games, 3600)
{
	int first = 1, last = getenv("PEBS_GAMES") ? atoi(getenv("PEBS_GAMES")) : GAMES;
	uint64_t records = 0;

	if (getenv("PEBS_SEED")) {
		first = atoi(getenv("PEBS_SEED"));
		last = first;
	}

	for (int seed = first; seed <= last; seed++) {
		records += play(_metadata, seed);
		if (!__test_passed(_metadata)) {
			TH_LOG("replay with PEBS_SEED=%d", seed);
			return;
		}
	}
	TH_LOG("%llu records", (unsigned long long)records);
	EXPECT_GT(records, 0);
}

TEST_HARNESS_MAIN
