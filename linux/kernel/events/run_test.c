// SPDX-License-Identifier: GPL-2.0
/*
 * KUnit test: a run leaves a ring buffer as its samples do one by one.
 */

#include <kunit/test.h>
#include <linux/perf_run.h>
#include <linux/pid_namespace.h>
#include <linux/prandom.h>

#include "internal.h"

#define PAGES		2
#define EVENTS		3
#define GAMES		16
#define ROUNDS		16
#define MAX_SAMPLES	48

/* A ring buffer and its events, which have only what the output looks at. */
struct side {
	struct perf_event	events[EVENTS];
	struct perf_buffer	*rb;
};

struct game {
	struct side		single, run;
	struct rnd_state	rnd;
	struct pt_regs		regs;
	struct perf_sample_data	data;
	struct perf_run_sample	samples[MAX_SAMPLES];
	u8			owners[MAX_SAMPLES];
	/* What the games have come to. */
	int			runs, refusals, wraps;
};

static u32 below(struct game *game, u32 limit)
{
	return prandom_u32_state(&game->rnd) % limit;
}

static void no_wakeup(struct irq_work *work)
{
}

static void open_side(struct kunit *test, struct side *side, const u64 *types, long watermark,
		      int wakeup_events)
{
	memset(side, 0, sizeof(*side));
	side->rb = rb_alloc(PAGES, watermark, -1, RING_BUFFER_WRITABLE);
	KUNIT_ASSERT_NOT_NULL(test, side->rb);

	for (int i = 0; i < EVENTS; i++) {
		struct perf_event *event = &side->events[i];

		event->attr.sample_type = types[i];
		event->attr.wakeup_events = wakeup_events;
		/* Only the sum of these two matters. */
		event->header_size = hweight64(types[i] & ~PERF_SAMPLE_TID) * sizeof(u64);
		event->id_header_size = hweight64(types[i] & PERF_SAMPLE_TID) * sizeof(u64);
		event->id = 100 + i;
		event->ns = &init_pid_ns;
		init_irq_work(&event->pending_irq, no_wakeup);

		/* The last is inherited from the first. */
		if (i == EVENTS - 1)
			event->parent = side->events;
		else
			event->rb = side->rb;
	}
}

static void close_side(struct side *side)
{
	for (int i = 0; i < EVENTS; i++)
		irq_work_sync(&side->events[i].pending_irq);
	rb_free_rcu(&side->rb->rcu_head);
}

static void output_singly(struct game *game, struct side *side, int count)
{
	struct perf_sample_data *data = &game->data;

	for (int i = 0; i < count; i++) {
		struct perf_event *event = &side->events[game->owners[i]];
		struct perf_run_sample *sample = &game->samples[i];

		perf_sample_data_init(data, sample->addr, sample->period);
		data->type = event->attr.sample_type;
		data->ip = sample->ip;
		data->time = sample->time;
		data->weight.full = sample->weight;
		data->data_src.val = sample->data_src;
		data->sample_flags |= PERF_SAMPLE_IP | PERF_SAMPLE_TIME |
				      PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC;
		perf_event_output(event, data, &game->regs);
	}
}

static bool output_run(struct game *game, struct side *side, int count)
{
	struct perf_run run;

	perf_run_init(&run);
	for (int i = 0; i < count; i++) {
		if (!perf_run_add(&run, &side->events[game->owners[i]], 1))
			return false;
	}
	if (!perf_run_begin(&run))
		return false;

	for (int i = 0; i < count; i++)
		perf_run_output(&run, &side->events[game->owners[i]], &game->samples[i]);
	perf_run_end(&run);
	return true;
}

static void expect_same(struct kunit *test, struct perf_buffer *a, struct perf_buffer *b)
{
	KUNIT_EXPECT_EQ(test, a->user_page->data_head, b->user_page->data_head);
	KUNIT_EXPECT_EQ(test, local_read(&a->lost), local_read(&b->lost));
	KUNIT_EXPECT_EQ(test, local_read(&a->events), local_read(&b->events));
	KUNIT_EXPECT_EQ(test, local_read(&a->wakeup), local_read(&b->wakeup));
	KUNIT_EXPECT_EQ(test, atomic_xchg(&a->poll, 0), atomic_xchg(&b->poll, 0));

	for (int i = 0; i < a->nr_pages; i++) {
		KUNIT_EXPECT_EQ(test, memcmp(a->data_pages[i], b->data_pages[i],
					     PAGE_SIZE << page_order(a)), 0);
	}
}

static void play_round(struct kunit *test, struct game *game)
{
	struct perf_buffer *single = game->single.rb, *run = game->run.rb;
	unsigned long size = perf_data_size(run), before = local_read(&run->head);
	int count = 1 + below(game, MAX_SAMPLES);

	single->paused = !below(game, 16);
	run->paused = single->paused;

	scoped_guard(irqsave) {
		for (int i = 0; i < count; i++) {
			game->owners[i] = below(game, EVENTS);
			prandom_bytes_state(&game->rnd, &game->samples[i], sizeof(*game->samples));
			game->samples[i].misc = perf_misc_flags(game->run.events, &game->regs);
		}

		output_singly(game, &game->single, count);
		if (output_run(game, &game->run, count)) {
			game->runs++;
			game->wraps += before / size != local_read(&run->head) / size;
		} else {
			game->refusals++;
			output_singly(game, &game->run, count);
		}
	}
	expect_same(test, single, run);

	/* A reader that is not always in time. */
	if (below(game, 3)) {
		single->user_page->data_tail = single->user_page->data_head;
		run->user_page->data_tail = run->user_page->data_head;
	}
}

static void test_same_as_single_samples(struct kunit *test)
{
	struct game *game = kunit_kzalloc(test, sizeof(*game), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, game);
	prandom_seed_state(&game->rnd, 1);

	for (int i = 0; i < GAMES; i++) {
		long watermark = i % 2 ? 500 + below(game, 4000) : 0;
		int wakeup_events = i % 4 >= 2 ? 1 + below(game, 200) : 0;
		u64 types[EVENTS];

		/* An event cannot have both kinds of weight. */
		for (int e = 0; e < EVENTS; e++) {
			types[e] = prandom_u32_state(&game->rnd) & PERF_RUN_FIELDS;
			types[e] &= ~(e % 2 ? PERF_SAMPLE_WEIGHT : PERF_SAMPLE_WEIGHT_STRUCT);
		}

		open_side(test, &game->single, types, watermark, wakeup_events);
		open_side(test, &game->run, types, watermark, wakeup_events);
		for (int round = 0; round < ROUNDS; round++)
			play_round(test, game);
		close_side(&game->single);
		close_side(&game->run);
	}

	KUNIT_EXPECT_GT(test, game->runs, GAMES * ROUNDS / 3);
	KUNIT_EXPECT_GT(test, game->refusals, GAMES / 2);
	if (PAGE_SIZE == SZ_4K)
		KUNIT_EXPECT_GT(test, game->wraps, GAMES / 2);
}

static void test_refusals(struct kunit *test)
{
	struct game *game = kunit_kzalloc(test, sizeof(*game), GFP_KERNEL);
	static const u64 types[EVENTS] = { PERF_SAMPLE_IP, PERF_SAMPLE_IP };

	KUNIT_ASSERT_NOT_NULL(test, game);
	game->owners[1] = 1;
	open_side(test, &game->single, types, 0, 0);

	for (int flaw = 0; flaw <= 6; flaw++) {
		struct perf_event *second = &game->run.events[1];
		bool done;

		open_side(test, &game->run, types, 0, 0);
		game->run.rb->overwrite = flaw == 1;
		second->attr.write_backward = flaw == 2;
		second->attr.wakeup_events = flaw == 3 ? 100 : 0;
		second->attr.sample_type |= flaw == 4 ? PERF_SAMPLE_CALLCHAIN : 0;
		second->ns = flaw == 5 ? NULL : &init_pid_ns;
		second->rb = flaw == 6 ? game->single.rb : game->run.rb;

		scoped_guard(irqsave)
			done = output_run(game, &game->run, 2);
		KUNIT_EXPECT_EQ_MSG(test, done, !flaw, "flaw %d", flaw);
		KUNIT_EXPECT_EQ(test, local_read(&game->run.rb->head), flaw ? 0 : 32);
		KUNIT_EXPECT_EQ(test, local_read(&game->run.rb->lost), 0);
		close_side(&game->run);
	}
	close_side(&game->single);
}

static struct kunit_case perf_run_cases[] = {
	KUNIT_CASE(test_same_as_single_samples),
	KUNIT_CASE(test_refusals),
	{}
};

static struct kunit_suite perf_run_suite = {
	.name		= "perf_run",
	.test_cases	= perf_run_cases,
};

kunit_test_suite(perf_run_suite);
