// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel outputs a batch of samples with simple fields as one run. Play the
 * same seeded games that way and sample by sample, and compare the results.
 */
#define _GNU_SOURCE

#include "kselftest_harness.h"
#include "pebs_batch.h"

#define GAMES		12
#define PAGES		64
#define USER_EVENTS	3
#define MAX_SAMPLES	2000

/* The fields of a sample, in their order. */
static const uint64_t fields[] = {
	PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP, PERF_SAMPLE_TID, PERF_SAMPLE_TIME,
	PERF_SAMPLE_ADDR, PERF_SAMPLE_ID, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_CPU,
	PERF_SAMPLE_PERIOD, PERF_SAMPLE_WEIGHT, PERF_SAMPLE_WEIGHT_STRUCT, PERF_SAMPLE_DATA_SRC,
};

enum { IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID };

/* With the index of its event in place of ids, and no time. */
struct parsed {
	uint64_t misc, value[ARRAY_SIZE(fields)];
};

struct result {
	struct parsed user[MAX_SAMPLES];
	int nr_user, nr_kernel;
};

FIXTURE(pebs_run) {
	struct rate_limit saved;
	/* The first samples the kernel, and the others user space. */
	struct perf_event_attr attrs[1 + USER_EVENTS];
	uint64_t ids[1 + USER_EVENTS];
	int nr;
	struct event ring, clock;
};

FIXTURE_VARIANT(pebs_run) {
	uint32_t wakeup_events;
};

FIXTURE_VARIANT_ADD(pebs_run, large) {
};

FIXTURE_VARIANT_ADD(pebs_run, wakeup_events) {
	.wakeup_events = 64,
};

FIXTURE_SETUP(pebs_run)
{
	const char *missing = pebs_setup_unthrottled(&self->saved);

	if (missing)
		SKIP(return, "%s", missing);
	if (!on_model() || !pebs_has_time())
		SKIP(return, "needs a PMU that repeats itself exactly, and PEBS format 3 or later");

	/* A context switch could cut a period short. */
	MUST(make_realtime(0));
}

FIXTURE_TEARDOWN_PARENT(pebs_run)
{
	restore_rate_limit(&self->saved);
}

static void choose_events(FIXTURE_DATA(pebs_run) * self, uint32_t wakeup_events)
{
	/* Instructions, then branches, loads and stores. */
	static const uint64_t configs[] = { 0x00c0, 0x00c4, 0x81d0, 0x82d0 };

	self->nr = 2 + rand() % USER_EVENTS;
	for (int i = 0; i < self->nr; i++) {
		struct perf_event_attr *attr = &self->attrs[i];
		bool memory = i > 1 && rand() % 2;

		*attr = period_attr(i ? 3001 + rand() % 3000 : 5003 * slowdown());
		attr->type = PERF_TYPE_RAW;
		attr->config = configs[i];
		attr->exclude_kernel = !!i;
		attr->exclude_user = !i;
		attr->disabled = !i;
		attr->precise_ip = i && rand() % 4 == 0 ? 1 : 2;
		attr->wakeup_events = wakeup_events;
		attr->sample_type = PERF_SAMPLE_IDENTIFIER | (i ? 0 : PERF_SAMPLE_IP);
		for (int f = 0; f < ARRAY_SIZE(fields); f++)
			attr->sample_type |= rand() % 3 ? fields[f] : 0;
		attr->sample_type &= ~(rand() % 2 ? PERF_SAMPLE_WEIGHT : PERF_SAMPLE_WEIGHT_STRUCT);
		if (!memory)
			attr->sample_type &= ~(PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT_TYPE |
					       PERF_SAMPLE_DATA_SRC);
	}
}

static void work(void)
{
	static long cells[64];

	for (int i = 0; i < 100; i++) {
		for (int n = 0; n < 4000; n++)
			__atomic_store_n(&cells[n % 64],
					 __atomic_load_n(&cells[n % 61], __ATOMIC_RELAXED),
					 __ATOMIC_RELAXED);
		for (int calls = 0; calls < 20; calls++)
			getppid();
	}
}

static uint64_t next_word(struct perf_event_mmap_page *page)
{
	uint64_t *data = (void *)page + page->data_offset;

	page->data_tail += sizeof(*data);
	return data[(page->data_tail - sizeof(*data)) % page->data_size / sizeof(*data)];
}

static uint64_t time_of(struct perf_event_mmap_page *page, uint64_t tsc)
{
	uint64_t high = tsc >> page->time_shift, low = tsc - (high << page->time_shift);

	return page->time_zero + high * page->time_mult +
	       (low * page->time_mult >> page->time_shift);
}

static void read_ring(struct __test_metadata *_metadata, FIXTURE_DATA(pebs_run) * self,
		      uint64_t record, struct result *result)
{
	struct perf_event_mmap_page *page = self->ring.page;
	uint64_t left = 0, tsc = 0;

	while (page->data_tail < page->data_head) {
		uint64_t start = page->data_tail, word = next_word(page), id = next_word(page);
		struct perf_event_header header;
		struct parsed s = {};
		int e = 0, wrong = 0;

		memcpy(&header, &word, sizeof(header));
		ASSERT_EQ(header.type, PERF_RECORD_SAMPLE);
		while (e < self->nr && self->ids[e] != id)
			e++;
		ASSERT_LT(e, self->nr);

		/* A record has a sample for each counter that caused it. */
		if (!left) {
			struct model_record truth = model_record(record++);

			left = __builtin_popcountll(truth.cause);
			tsc = truth.tsc;
		}
		left--;

		s.misc = header.misc;
		s.value[IDENTIFIER] = e;
		for (int f = IP; f < ARRAY_SIZE(fields); f++) {
			if (!(self->attrs[e].sample_type & fields[f]))
				continue;
			word = next_word(page);
			if (f == ID || f == STREAM_ID)
				wrong += word != id;
			else if (f == TIME)
				wrong += word != time_of(self->clock.page, tsc);
			else
				s.value[f] = word;
		}
		ASSERT_EQ(wrong, 0);
		if (self->attrs[e].sample_type & PERF_SAMPLE_TRANSACTION)
			next_word(page);
		ASSERT_EQ(header.size, page->data_tail - start);

		if (e) {
			ASSERT_LT(result->nr_user, MAX_SAMPLES);
			result->user[result->nr_user++] = s;
		} else {
			ASSERT_EQ(s.misc, PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_EXACT_IP);
			ASSERT_GT(s.value[IP], INT64_MAX);
			result->nr_kernel++;
		}
	}
	ASSERT_EQ(record, model_records());
	ASSERT_EQ(left, 0);
}

static void play(struct __test_metadata *_metadata, FIXTURE_DATA(pebs_run) * self,
		 struct result *result)
{
	uint64_t first_record = model_records();
	int fds[ARRAY_SIZE(self->ids)];

	for (int i = 0; i < self->nr; i++) {
		fds[i] = MUST(open_in_group(&self->attrs[i], 0, sched_getcpu(), i ? fds[0] : -1));
		MUST(ioctl(fds[i], PERF_EVENT_IOC_SET_OUTPUT, self->ring.fd));
		MUST(ioctl(fds[i], PERF_EVENT_IOC_ID, &self->ids[i]));
	}
	MUST(ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0));
	work();
	MUST(ioctl(fds[0], PERF_EVENT_IOC_DISABLE, 0));
	for (int i = 0; i < self->nr; i++)
		close(fds[i]);

	result->nr_user = 0;
	result->nr_kernel = 0;
	read_ring(_metadata, self, first_record, result);
	ASSERT_GE(result->nr_user, 50);
	ASSERT_GE(result->nr_kernel, 10);
}

TEST_F(pebs_run, same_as_single_samples)
{
	struct perf_event_attr dummy = {
		.size	= sizeof(dummy),
		.type	= PERF_TYPE_SOFTWARE,
		.config	= PERF_COUNT_SW_DUMMY,
	};
	struct perf_event_attr plain = { .size = sizeof(plain) };
	static struct result run, single;

	self->ring = event_map(MUST(sys_perf_event_open(&dummy, 0, sched_getcpu())), PAGES);
	self->clock = event_map(MUST(sys_perf_event_open(&plain, 0, -1)), 0);
	MUST(ioctl(self->clock.fd, PERF_EVENT_IOC_DISABLE, 0));
	/* The first call of a library function takes other instructions. */
	work();

	for (int seed = 1; seed <= GAMES; seed++) {
		srand(seed);
		choose_events(self, variant->wakeup_events);
		play(_metadata, self, &run);

		/* No run can have this field, which comes after the others. */
		for (int i = 0; i < self->nr; i++)
			self->attrs[i].sample_type |= PERF_SAMPLE_TRANSACTION;
		play(_metadata, self, &single);

		ASSERT_EQ(run.nr_user, single.nr_user)
			TH_LOG("seed %d", seed);
		for (int i = 0; i < run.nr_user; i++) {
			ASSERT_EQ(memcmp(&run.user[i], &single.user[i], sizeof(*run.user)), 0)
				TH_LOG("seed %d, sample %d", seed, i);
		}
	}

	/* The samples have crossed the end of the ring. */
	EXPECT_GT(self->ring.page->data_head, PAGES * getpagesize());
}

/* The record of a system call has a kernel address, which is not for this event to see. */
TEST_F(pebs_run, kernel_stays_hidden)
{
	struct perf_event_attr attr = period_attr(101);
	uint64_t hidden = 0, shown = 0;
	struct event event;
	struct sample s;

	attr.precise_ip = 1;
	attr.wakeup_events = variant->wakeup_events;
	event = event_open(&attr, false);
	event_enable(&event);
	for (int i = 0; i < 20000; i++) {
		branches(0, 1 + i % 5);
		getppid();
	}
	event_disable(&event);

	while (event_next(&event, attr.sample_type, &s)) {
		hidden += !s.ip;
		shown += s.ip > INT64_MAX;
	}
	EXPECT_GT(hidden, 10);
	EXPECT_EQ(shown, 0);
}

TEST_HARNESS_MAIN
