// SPDX-License-Identifier: GPL-2.0
/*
 * What the user of a precise event is promised, however its samples are batched:
 * filters and signals see each one, wakeups are on time, and none is lost.
 */
#define _GNU_SOURCE

#include <poll.h>

#include "kselftest_harness.h"
#include "pebs_batch.h"

#define PERIOD		10000
/* More than the PEBS buffer holds. */
#define SAMPLES		2500

/* The event's own branches, and the samples' signal handlers, add a few. */
#define EXPECT_ALL(got)	EXPECT_LE(distance(got, SAMPLES), SAMPLES / 50)

FIXTURE(watched) {
	struct rate_limit saved;
	struct perf_event_attr attr;
	struct totals totals;
	struct event event;
	uint64_t first_record;
};

/* @early: how many samples are taken before the watcher comes. */
FIXTURE_VARIANT(watched) {
	uint64_t early;
	uint32_t wakeup_events;
};

FIXTURE_VARIANT_ADD(watched, disabled) {
};

FIXTURE_VARIANT_ADD(watched, running) {
	.early = 10,
};

FIXTURE_VARIANT_ADD(watched, wakeup_events) {
	.early = 10,
	.wakeup_events = 64,
};

FIXTURE_SETUP(watched)
{
	const char *missing = pebs_setup_unthrottled(&self->saved);

	if (missing)
		SKIP(return, "%s", missing);
	self->attr = period_attr(PERIOD);
	self->attr.wakeup_events = variant->wakeup_events;
}

FIXTURE_TEARDOWN_PARENT(watched)
{
	restore_rate_limit(&self->saved);
}

static void start_early(FIXTURE_DATA(watched) * self, uint64_t early)
{
	self->event = event_open(&self->attr, false);
	self->first_record = model_records();
	if (early) {
		event_enable(&self->event);
		branches(0, early * PERIOD + PERIOD / 4);
	}
}

static void work_and_collect(FIXTURE_DATA(watched) * self)
{
	branches(0, SAMPLES * PERIOD);
	event_disable(&self->event);
	event_collect(&self->event, &self->attr, &self->totals);
}

TEST_F(watched, bpf)
{
	struct filter filter;
	uint64_t runs;

	if (!filter_load(&filter))
		SKIP(return, "needs CONFIG_BPF_EVENTS and CAP_BPF");

	start_early(self, variant->early);
	ASSERT_EQ(ioctl(self->event.fd, PERF_EVENT_IOC_SET_BPF, filter.prog), 0);
	if (!variant->early)
		event_enable(&self->event);
	work_and_collect(self);

	runs = filter_runs(&filter);
	EXPECT_EQ(self->totals.samples, variant->early);
	EXPECT_ALL(runs) TH_LOG("%d runs", (int)runs);
	if (on_model())
		EXPECT_EQ(variant->early + runs, model_records() - self->first_record);
}

TEST_F(watched, refresh)
{
	start_early(self, variant->early);
	ASSERT_EQ(ioctl(self->event.fd, PERF_EVENT_IOC_REFRESH, 3), 0);
	work_and_collect(self);
	EXPECT_EQ(self->totals.samples, variant->early + 3);
}

static void expect_signals(struct __test_metadata *_metadata, uint64_t samples)
{
	EXPECT_ALL(samples);
	/* The last sample can come as the event is being disabled. */
	EXPECT_LE(distance(signals_seen(), samples), on_model() ? 1 : samples / 20)
		TH_LOG("%d signals for %d samples", (int)signals_seen(), (int)samples);
}

TEST_F(watched, async)
{
	start_early(self, variant->early);
	event_count_sigio(&self->event);
	/* On PREEMPT_RT, signals queue behind any work that waits for a tick. */
	usleep(ticks(2) / 1000);
	if (!variant->early)
		event_enable(&self->event);
	work_and_collect(self);
	expect_signals(_metadata, self->totals.samples - variant->early);
}

FIXTURE(reader) {
	struct rate_limit saved;
	struct perf_event_attr attr;
	struct totals totals;
};

FIXTURE_SETUP(reader)
{
	const char *missing = pebs_setup_unthrottled(&self->saved);

	if (missing)
		SKIP(return, "%s", missing);
	self->attr = period_attr(PERIOD);
}

FIXTURE_TEARDOWN_PARENT(reader)
{
	restore_rate_limit(&self->saved);
}

static void sample_for(struct perf_event_attr *attr, uint64_t n, struct totals *totals)
{
	struct event event = event_open(attr, false);

	event_enable(&event);
	branches(0, n);
	event_disable(&event);
	event_collect(&event, attr, totals);
	event_close(&event);
}

/* With so short a period, further records can come before the interrupt. */
TEST_F(reader, bpf_with_late_interrupt)
{
	uint64_t first_record = model_records();
	struct filter filter;
	struct event event;

	if (!filter_load(&filter))
		SKIP(return, "needs CONFIG_BPF_EVENTS and CAP_BPF");

	self->attr.sample_period = 50;
	event = event_open(&self->attr, false);
	ASSERT_EQ(ioctl(event.fd, PERF_EVENT_IOC_SET_BPF, filter.prog), 0);
	event_enable(&event);
	branches(0, 100 * self->attr.sample_period);
	event_disable(&event);
	event_collect(&event, &self->attr, &self->totals);

	EXPECT_EQ(self->totals.samples, 0);
	EXPECT_GE(filter_runs(&filter), 10);
	if (on_model()) {
		EXPECT_EQ(filter_runs(&filter) + self->totals.lost_samples,
			  model_records() - first_record);
	}
}

TEST_F(reader, sigtrap)
{
	count_sigtrap(&self->attr);
	sample_for(&self->attr, SAMPLES * PERIOD, &self->totals);
	expect_signals(_metadata, self->totals.samples);
}

/* An exec has taken the event out of its context, and the task runs on. */
TEST_F(reader, watcher_of_removed_event)
{
	struct event event;
	pid_t child;

	child = MUST(fork());
	if (!child) {
		raise(SIGSTOP);
		execlp("sh", "sh", "-c", "kill -STOP $$; while :; do :; done", NULL);
		_exit(1);
	}
	MUST(waitpid(child, NULL, WUNTRACED));
	self->attr.remove_on_exec = 1;
	event.fd = MUST(sys_perf_event_open(&self->attr, child, -1));
	MUST(kill(child, SIGCONT));
	MUST(waitpid(child, NULL, WUNTRACED));

	/* A mistake shows as a warning, if the task is running on another CPU. */
	if (other_cpu() >= 0)
		MUST(move_to_cpu(other_cpu()));
	MUST(kill(child, SIGCONT));
	work_for(ticks(2));
	EXPECT_EQ(fcntl(event.fd, F_SETFL, O_ASYNC), 0);
	EXPECT_EQ(ioctl(event.fd, PERF_EVENT_IOC_SET_OUTPUT, -1L), 0);
	MUST(kill(child, SIGKILL));
	MUST(wait(NULL));
}

/* How often the reader is due to be woken in the first @n samples. */
static uint64_t wakeups_due(const struct perf_event_attr *attr, uint64_t n)
{
	/* The header, and a word for each field. */
	uint64_t size = 8 * (1 + __builtin_popcountll(attr->sample_type));

	if (!attr->watermark)
		return n / attr->wakeup_events;
	if (!n || attr->wakeup_watermark < size)
		return n;
	return (n * size - 1) / attr->wakeup_watermark;
}

static bool woken(struct event *event)
{
	return MUST(poll(&(struct pollfd) { .fd = event->fd, .events = POLLIN }, 1, 0));
}

/*
 * Poll several times in each period, without sleeping. At a wakeup, the last
 * sample in the ring must be one that was due to cause it.
 *
 * Returns the number of samples.
 */
static uint64_t expect_wakeups(struct __test_metadata *_metadata, struct perf_event_attr *attr,
			       struct event *event)
{
	uint64_t first, on_time = 0, astray = 0;
	int steps = 4 * SAMPLES / 2;
	struct totals t = {};

	do {
		first = t.samples;
		woken(event);
		event_collect(event, attr, &t);
	} while (t.samples != first);

	for (int i = 0; i <= steps; i++) {
		if (i < steps)
			branches(0, PERIOD / 4);
		else
			event_disable(event);
		if (!woken(event))
			continue;

		event_collect(event, attr, &t);
		if (t.samples && wakeups_due(attr, t.samples) > wakeups_due(attr, t.samples - 1))
			on_time++;
		else
			astray++;
	}

	event_collect(event, attr, &t);
	EXPECT_GE(t.samples - first, 200);
	EXPECT_EQ(on_time, wakeups_due(attr, t.samples) - wakeups_due(attr, first));
	EXPECT_EQ(astray, 0);
	return t.samples - first;
}

/* Returns the number of samples for each PMI. */
static uint64_t check_wakeups(struct __test_metadata *_metadata, struct perf_event_attr *attr)
{
	struct event event = event_open(attr, false);
	uint64_t before = pmis(), samples, taken;

	event_enable(&event);
	if (attr->freq) {
		work_for(WARM_UP);
		before = pmis();
	}
	samples = expect_wakeups(_metadata, attr, &event);
	taken = pmis() - before;
	event_close(&event);
	return samples / (taken ?: 1);
}

/* The sums that the next tests rely on are those of an event that does not batch. */
TEST_F(reader, unbatched_wakeups)
{
	never_batch(&self->attr);
	self->attr.wakeup_events = 64;
	check_wakeups(_metadata, &self->attr);

	self->attr.watermark = 1;
	self->attr.wakeup_watermark = 1000;
	check_wakeups(_metadata, &self->attr);
}

TEST_F(reader, wakeup_events)
{
	self->attr.wakeup_events = 64;
	EXPECT_GE(check_wakeups(_metadata, &self->attr),
		  can_batch(&self->attr) ? 50 / slowdown() : 0);
}

TEST_F(reader, wakeup_events_frequency)
{
	if (!pebs_status_is_exact())
		SKIP(return, "needs PEBS format 3 or later");

	self->attr = untimed_freq_attr(20000);
	self->attr.wakeup_events = 64;
	EXPECT_GE(check_wakeups(_metadata, &self->attr), 10 / slowdown());
}

TEST_F(reader, watermark)
{
	self->attr.watermark = 1;
	self->attr.wakeup_watermark = 1000;
	EXPECT_GE(check_wakeups(_metadata, &self->attr), 25);
}

TEST_F(reader, watermark_of_one_byte)
{
	self->attr.watermark = 1;
	self->attr.wakeup_watermark = 1;
	check_wakeups(_metadata, &self->attr);
}

/* Three events share the buffer. It serves the most demanding, and still batches. */
TEST_F(reader, mix)
{
	struct perf_event_attr attrs[] = {
		period_attr(5 * PERIOD + 21), untimed_freq_attr(4000), period_attr(PERIOD),
	};
	uint64_t before, samples, counts = 0, true_count, records;
	struct model_truth start = model_read();
	struct totals totals[3] = {};
	struct event events[3];

	if (!pebs_status_is_exact())
		SKIP(return, "needs PEBS format 3 or later");

	attrs[2].wakeup_events = 64;
	for (int i = 0; i < 3; i++)
		events[i] = event_open(&attrs[i], false);
	for (int i = 0; i < 3; i++)
		event_enable(&events[i]);
	work_for(WARM_UP);
	before = pmis();
	samples = expect_wakeups(_metadata, &attrs[2], &events[2]);
	/* At HZ=1000, the frequency event allows only seven records. */
	if (can_batch(&attrs[2]))
		EXPECT_LE(3 * (pmis() - before) / slowdown(), samples);

	samples = 0;
	for (int i = 0; i < 3; i++) {
		uint64_t count;

		event_disable(&events[i]);
		count = event_count(&events[i]);
		events[i].page->data_tail = 0;
		event_collect(&events[i], &attrs[i], &totals[i]);
		EXPECT_LE(distance(totals[i].periods, count), count / 100);
		samples += totals[i].samples;
		counts += count;
	}
	if (on_model()) {
		model_pebs_since(&start, &true_count, &records);
		EXPECT_EQ(samples, records);
		EXPECT_EQ(counts, true_count);
	}
}

/* A batch takes long, but each of its samples does not. */
TEST_F(reader, max_rate_stays)
{
	set_rate_limit(HIGH_RATE, 90);
	sample_for(&self->attr, 3 * SAMPLES * PERIOD, &self->totals);
	EXPECT_GE(self->totals.samples, on_model() ? 3 * SAMPLES * 99 / 100 : SAMPLES / 2);
	EXPECT_EQ(read_number(MAX_RATE), HIGH_RATE);
}

/* With 100 ns allowed for a sample, any handler is slow. */
TEST_F(reader, slow_handler_lowers_max_rate)
{
	self->attr.wakeup_events = 2;
	for (int unbatched = 0; unbatched < 2; unbatched++) {
		if (unbatched)
			never_batch(&self->attr);
		set_rate_limit(HIGH_RATE, 1);
		sample_for(&self->attr, SAMPLES / 2 * PERIOD, &self->totals);
		EXPECT_LT(read_number(MAX_RATE), HIGH_RATE);
	}
}

static uint64_t work_done_in(uint64_t ns)
{
	uint64_t end = clock_ns(CLOCK_MONOTONIC) + ns, rounds;

	for (rounds = 0; clock_ns(CLOCK_MONOTONIC) < end; rounds++)
		branches(0, 1000);
	return rounds;
}

/* With so short a period, an interrupt that is late finds many records that are no batch. */
TEST_F(reader, short_period_leaves_cpu)
{
	uint64_t alone = work_done_in(ticks(10));

	/* Haswell refuses a period below 32. */
	self->attr.sample_period = pebs_status_is_exact() ? 4 : 32;
	for (int wakeups = 0; wakeups < 2; wakeups++) {
		struct perf_event_attr attr = self->attr;
		struct event event;

		/* Unlike never_batch(), the page size alone leaves auto-reload on. */
		if (wakeups)
			attr.wakeup_events = 64;
		else
			attr.sample_type |= PERF_SAMPLE_DATA_PAGE_SIZE;
		set_rate_limit(HIGH_RATE, 25);
		event = event_open(&attr, false);
		event_enable(&event);
		work_done_in(ticks(10));
		EXPECT_GT(work_done_in(ticks(10)), alone / 2);
		event_close(&event);
	}
}

/* If the return from each interrupt makes the next record, only a throttle ends that. */
TEST_F(reader, back_to_back_interrupts)
{
	uint64_t alone = work_done_in(ticks(4));
	struct event event;

	self->attr.config = PERF_COUNT_HW_INSTRUCTIONS;
	self->attr.sample_period = 128;
	self->attr.exclude_kernel = 0;
	self->attr.watermark = 1;
	self->attr.wakeup_watermark = 1;
	set_rate_limit(10000, 0);
	event = event_open(&self->attr, false);
	event_enable(&event);
	EXPECT_GT(work_done_in(ticks(4)), alone / 200);
}

/* A batch can shorten the period so much that the interrupt stops and restarts the event. */
TEST_F(reader, restart_in_interrupt)
{
	struct perf_event_attr attr = freq_attr(2 * HIGH_RATE / slowdown());
	struct event event;

	/* The batch must end with an interrupt, and not at the tick. */
	attr.wakeup_events = 48;
	event = event_open(&attr, false);
	for (int round = 0; round < 12; round++) {
		uint64_t count = event_count(&event), end;
		struct totals t = {};

		event_enable(&event);
		work_for(ticks(1) + round * MS / 3);

		/* The rate of branches falls to a sixteenth. */
		end = clock_ns(CLOCK_MONOTONIC) + ticks(3) / 2;
		while (clock_ns(CLOCK_MONOTONIC) < end) {
			sparse_branches(0, 100);
			branches(0, 500);
		}
		event_disable(&event);
		count = event_count(&event) - count;
		event_collect(&event, &attr, &t);

		/* A restart cuts one period short, but sampling must go on. */
		EXPECT_LE(distance(count, t.periods),
			  3 * t.max_period + (on_model() ? 0 : count / 100));
	}
}

/* A sibling's timer throttles the group, and so stops it with the PMU running. */
TEST_F(reader, throttled_by_timer)
{
	struct perf_event_attr kernel = period_attr(1009), member = period_attr(100003);
	struct perf_event_attr timer = {
		.size		= sizeof(timer),
		.type		= PERF_TYPE_SOFTWARE,
		.config		= PERF_COUNT_SW_CPU_CLOCK,
		.sample_period	= 20000,
	};
	struct model_truth start = model_read();
	uint64_t true_count, records;
	struct event leader, other;
	struct timespec step;

	if (!pebs_status_is_exact())
		SKIP(return, "needs PEBS format 3 or later");

	/* Soon after boot, timers can still go by the tick. */
	for (int i = 0; !clock_getres(CLOCK_MONOTONIC, &step) && step.tv_nsec > 1; i++) {
		if (i == 30)
			SKIP(return, "needs high-resolution timers");
		usleep(100000);
	}

	set_rate_limit(20000, 0);
	member.wakeup_events = 64;
	kernel.exclude_kernel = 0;
	kernel.exclude_user = 1;
	leader = event_open(&member, false);
	open_watched(&timer, leader.fd);
	other = event_open(&kernel, false);

	event_enable(&leader);
	event_enable(&other);
	for (int i = 0; i < 20; i++) {
		work_for(ticks(10));
		event_collect(&other, &kernel, &self->totals);
		event_collect(&leader, &member, &self->totals);
	}
	event_disable(&other);
	event_disable(&leader);
	event_collect(&other, &kernel, &self->totals);
	event_collect(&leader, &member, &self->totals);

	EXPECT_GT(self->totals.samples, 100);
	/* A slow kernel may not get through enough of the timer's samples to throttle. */
	if (slowdown() == 1)
		EXPECT_GT(self->totals.lost, 0);
	if (on_model()) {
		model_pebs_since(&start, &true_count, &records);
		EXPECT_EQ(self->totals.samples + self->totals.lost_samples, records);
	}
}

/* These are few interrupts, but they would take most of the CPU, after a first burst. */
TEST_F(reader, batches_are_throttled)
{
	struct event event;

	set_rate_limit(HIGH_RATE, 25);
	self->attr.sample_period = 33;
	event = event_open(&self->attr, true);
	event_enable(&event);
	for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + ticks(150);
	     !self->totals.lost && clock_ns(CLOCK_MONOTONIC) < end;) {
		branches(0, 100000);
		event_collect(&event, &self->attr, &self->totals);
	}
	event_disable(&event);
	EXPECT_GT(self->totals.lost, 0);
}

/* The interrupts that a watermark asks for do not count against the limit. */
TEST_F(reader, watermark_is_not_throttled)
{
	if (tick_can_stop())
		SKIP(return, "without a tick, the interrupts add up to a throttle at any rate");

	set_rate_limit(2000, 0);
	self->attr.watermark = 1;
	self->attr.wakeup_watermark = 200;
	sample_for(&self->attr, SAMPLES * PERIOD, &self->totals);
	EXPECT_ALL(self->totals.samples);
}

/* An interrupt for each sample would be throttled, but batches are not. */
TEST_F(reader, watermark_gives_way)
{
	uint64_t before = pmis(), first_record = model_records();
	struct event event;

	if (tick_can_stop())
		SKIP(return, "without a tick, the interrupts add up to a throttle at any rate");

	set_rate_limit(HIGH_RATE, 25);
	self->attr.sample_period = 1000 * slowdown();
	self->attr.watermark = 1;
	self->attr.wakeup_watermark = 1;
	event = event_open(&self->attr, false);
	event_enable(&event);

	/* At first the watermark holds. */
	branches(0, 3 * self->attr.sample_period);
	EXPECT_GT(__atomic_load_n(&event.page->data_head, __ATOMIC_ACQUIRE), 0);

	branches(0, 60000 * 1000);
	event_disable(&event);
	event_collect(&event, &self->attr, &self->totals);
	EXPECT_EQ(self->totals.lost, 0);
	TH_LOG("%d PMIs for %d samples", (int)(pmis() - before), (int)self->totals.samples);
	/* It gives way after a burst, which with longer ticks can last the whole run. */
	if (on_model() && slowdown() == 1 && ticks(1) == 4 * MS)
		EXPECT_LT(pmis() - before, self->totals.samples * 3 / 4);
	if (on_model())
		EXPECT_EQ(self->totals.samples, model_records() - first_record);
}

/* The wakeup that a full ring never reaches must not bring an interrupt for each record. */
TEST_F(reader, full_ring_still_batches)
{
	struct event event = event_map(open_watched(&self->attr, -1), 4);
	uint64_t before = pmis();

	event_enable(&event);
	branches(0, SAMPLES * PERIOD);
	event_disable(&event);
	EXPECT_LT(pmis() - before, SAMPLES / 50);
	EXPECT_GT(event.page->data_head + sizeof(struct sample), event.page->data_size);
}

TEST_F(reader, throttled_above_max_rate)
{
	uint64_t before = pmis(), ns = clock_ns(CLOCK_MONOTONIC), rate = 2000;
	struct event event;

	set_rate_limit(rate, 0);
	self->attr.wakeup_events = 2;
	/* A context switch would unthrottle a task's event. */
	event = event_open(&self->attr, true);
	event_enable(&event);
	branches(0, SAMPLES * PERIOD);
	event_disable(&event);
	event_collect(&event, &self->attr, &self->totals);
	ns = clock_ns(CLOCK_MONOTONIC) - ns;

	EXPECT_GT(self->totals.samples, 0);
	EXPECT_GT(self->totals.lost, 0);
	EXPECT_LE(pmis() - before, rate * (ns + ticks(2)) / (1000 * MS));
}

FIXTURE(prompt) {
	struct rate_limit saved;
};

FIXTURE_VARIANT(prompt) {
	size_t pages;
	uint32_t wakeup_events, watermark;
	uint64_t fields, samples_per_pmi;
};

FIXTURE_VARIANT_ADD(prompt, 1_page) {
	.pages = 1,
	.samples_per_pmi = 5,
};

FIXTURE_VARIANT_ADD(prompt, 2_pages) {
	.pages = 2,
	.samples_per_pmi = 10,
};

/* With one more field, the samples of a full PEBS buffer do not fit on any CPU. */
FIXTURE_VARIANT_ADD(prompt, 4_pages) {
	.pages = 4,
	.fields = PERF_SAMPLE_ID,
	.samples_per_pmi = 20,
};

FIXTURE_VARIANT_ADD(prompt, 8_pages) {
	.pages = 8,
	.samples_per_pmi = 40,
};

FIXTURE_VARIANT_ADD(prompt, high_watermark) {
	.pages = 2,
	.watermark = 7000,
	.samples_per_pmi = 5,
};

FIXTURE_VARIANT_ADD(prompt, wakeup_events) {
	.pages = RING_PAGES,
	.wakeup_events = 64,
	.samples_per_pmi = 50,
};

FIXTURE_SETUP(prompt)
{
	const char *missing = pebs_setup_unthrottled(&self->saved);
	struct sched_param param = { .sched_priority = 1 };

	if (missing)
		SKIP(return, "%s", missing);
	if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &param))
		SKIP(return, "needs SCHED_FIFO");
}

FIXTURE_TEARDOWN_PARENT(prompt)
{
	restore_rate_limit(&self->saved);
}

/* The reader sleeps in poll(), and preempts the task that it watches. */
TEST_F(prompt, reader)
{
	uint64_t before, early = 0, first_record = model_records();
	struct perf_event_attr attr = period_attr(PERIOD);
	struct pollfd pollfd = { .events = POLLIN };
	struct totals t = {};
	struct event event;
	pid_t child;

	child = MUST(fork());
	if (!child) {
		raise(SIGSTOP);
		branches(gettid(), SAMPLES * PERIOD);
		_exit(0);
	}
	MUST(waitpid(child, NULL, WUNTRACED));

	sample_owner(&attr);
	attr.sample_type |= variant->fields;
	attr.watermark = !!variant->watermark;
	attr.wakeup_events = variant->watermark ?: variant->wakeup_events;
	event = event_map(MUST(sys_perf_event_open(&attr, child, -1)), variant->pages);
	pollfd.fd = event.fd;
	before = pmis();
	event_enable(&event);
	MUST(kill(child, SIGCONT));
	while (!(pollfd.revents & POLLHUP)) {
		MUST(poll(&pollfd, 1, -1));
		event_collect(&event, &attr, &t);
		/* After two empty batches at its start, an event backs off for 64 samples. */
		if (!early && t.samples >= SAMPLES / 20) {
			early = t.samples;
			before = pmis();
		}
	}
	MUST(wait(NULL));

	if (can_batch(&attr))
		EXPECT_LE(variant->samples_per_pmi * (pmis() - before), t.samples - early);
	EXPECT_ALL(t.owned);
	EXPECT_EQ(t.wrong_task, 0);
	EXPECT_EQ(t.lost, 0);
	if (on_model())
		EXPECT_EQ(t.samples, model_records() - first_record);
}

TEST_HARNESS_MAIN
