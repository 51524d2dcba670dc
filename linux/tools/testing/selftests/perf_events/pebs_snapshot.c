// SPDX-License-Identifier: GPL-2.0
/* The counts of a group whose samples get them from counter snapshots. */
#define _GNU_SOURCE

#include "kselftest_harness.h"
#include "sample_rate.h"

#define LOOPS		5000000
#define MEMBERS		3
/* The branches in user space around the loop */
#define OVERHEAD	100

FIXTURE(pebs_snapshot) {
	struct rate_limit saved;
	struct event leader;
};

/* All members count branches. The first two take precise samples. */
FIXTURE_VARIANT(pebs_snapshot) {
	uint64_t first, second, third_freq;
	bool freq;
	int wakeup_events;
};

FIXTURE_VARIANT_ADD(pebs_snapshot, apart) { 100003, 70001 };
FIXTURE_VARIANT_ADD(pebs_snapshot, together) { 100003, 100003 };
FIXTURE_VARIANT_ADD(pebs_snapshot, together_wakeup) { 100003, 100003, .wakeup_events = 1 };
FIXTURE_VARIANT_ADD(pebs_snapshot, passing_wakeup) { 10007, 10008, .wakeup_events = 1 };
FIXTURE_VARIANT_ADD(pebs_snapshot, frequency) { 4000, 4000, .freq = true };
FIXTURE_VARIANT_ADD(pebs_snapshot, restarted_member) { 100003, 70001, .third_freq = 100 };

FIXTURE_SETUP(pebs_snapshot)
{
	const char *missing = pebs_setup_rate(&self->saved);
	struct perf_event_attr attr;

	if (missing)
		SKIP(return, "%s", missing);
	if ((cpuid_leaf(0xa, 0).eax & 0xff) < 6)
		SKIP(return, "needs counter snapshots");

	attr = period_attr(variant->first);
	attr.freq = variant->freq;
	attr.wakeup_events = variant->wakeup_events;
	attr.sample_type = PERF_SAMPLE_READ;
	attr.read_format = PERF_FORMAT_GROUP;
	self->leader = event_map(MUST(sys_perf_event_open(&attr, 0, -1)), RING_PAGES);

	attr.disabled = 0;
	attr.sample_period = variant->second;
	MUST(open_in_group(&attr, 0, -1, self->leader.fd));

	attr.precise_ip = 0;
	attr.sample_type = 0;
	attr.freq = !!variant->third_freq;
	attr.sample_freq = variant->third_freq;
	MUST(open_in_group(&attr, 0, -1, self->leader.fd));
}

FIXTURE_TEARDOWN_PARENT(pebs_snapshot)
{
	restore_rate_limit(&self->saved);
}

static void expect_counts(struct __test_metadata *_metadata, int fd, uint64_t loops)
{
	uint64_t values[1 + MEMBERS];

	MUST(read(fd, values, sizeof(values)));
	for (int i = 1; i <= MEMBERS; i++) {
		EXPECT_GE(values[i], loops);
		EXPECT_LE(values[i], loops + OVERHEAD + (on_model() ? 0 : loops / 100));
	}
}

TEST_F(pebs_snapshot, counts)
{
	struct perf_event_mmap_page *page = self->leader.page;
	uint64_t last[MEMBERS] = {};
	int samples = 0;

	event_enable(&self->leader);
	branches(0, LOOPS);
	event_disable(&self->leader);
	expect_counts(_metadata, self->leader.fd, LOOPS);

	for (uint64_t at = 0; at < page->data_head;) {
		struct perf_event_header *header = (void *)page + page->data_offset + at;
		uint64_t *values = (uint64_t *)(header + 1) + 1;

		for (int i = 0; i < MEMBERS && header->type == PERF_RECORD_SAMPLE; i++) {
			ASSERT_GE(values[i], last[i]);
			ASSERT_LE(values[i], LOOPS + LOOPS / 50);
			last[i] = values[i];
		}
		samples += header->type == PERF_RECORD_SAMPLE;
		at += header->size;
	}
	EXPECT_GT(samples, 0);
	/* The last sample comes near the end of the loop. */
	for (int i = 0; i < MEMBERS; i++)
		EXPECT_GE(last[i], variant->freq ? LOOPS / 2 : LOOPS - 2 * variant->first);
}

TEST_F(pebs_snapshot, read_while_running)
{
	event_enable(&self->leader);
	branches(0, LOOPS);
	expect_counts(_metadata, self->leader.fd, LOOPS);
}

TEST_HARNESS_MAIN
