// SPDX-License-Identifier: GPL-2.0
/*
 * Tell user space whether a precise event batches its samples, or why not.
 *
 * The words are ABI: see Documentation/admin-guide/perf/intel-pebs-batching.rst.
 */

#include <linux/perf_batch.h>
#include <linux/seq_file.h>

#include "../perf_event.h"

static const struct {
	u64		fields;
	const char	*word;
} pebs_field_words[] = {
	{ PERF_SAMPLE_CALLCHAIN,				"callchain" },
	{ PERF_SAMPLE_STACK_USER,				"user-stack" },
	{ PERF_SAMPLE_BRANCH_STACK,				"branch-stack" },
	{ PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_REGS_USER,	"registers" },
	{ PERF_SAMPLE_PHYS_ADDR,				"physical-address" },
	{ PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE, "page-size" },
	{ PERF_SAMPLE_CGROUP,					"cgroup" },
	{ PERF_SAMPLE_READ,					"read" },
	{ PERF_SAMPLE_RAW,					"raw" },
	{ PERF_SAMPLE_AUX,					"aux" },
	{ ~(u64)PERF_SAMPLE_TIME,				"sample-type" },
};

/* What the event's samples need, and its records cannot give. */
static const char *pebs_field_blocker(struct perf_event *event, bool large)
{
	u64 missing = ~(u64)intel_pmu_large_pebs_flags(event);
	int i;

	if (!large)
		missing |= PEBS_STEADY_EXCLUDED;
	missing &= event->attr.sample_type;

	for (i = 0; i < ARRAY_SIZE(pebs_field_words); i++) {
		if (missing & pebs_field_words[i].fields)
			return pebs_field_words[i].word;
	}

	if (missing || !intel_pmu_pebs_has_time(event))
		return event->attr.use_clockid ? "clockid" : "time";

	return has_aux_action(event) || (event->attr.aux_output && !large) ? "aux" : NULL;
}

static const char *pebs_own_blocker(struct perf_event *event)
{
	bool large = event->hw.flags & PERF_X86_EVENT_AUTO_RELOAD;
	struct perf_reader reader;
	const char *word;

	if (!large && !pebs_status_is_exact())
		return "record-format";

	word = pebs_field_blocker(event, large) ?: perf_event_watcher(event);
	if (word)
		return word;

	if (large) {
		perf_event_reader(event, &reader);
		return perf_reader_blocker(&reader);
	}

	if (is_acr_event_group(event))
		return "counter-reload";

	return perf_batch_blocker(event) ?:
	       (event->event_caps & PERF_EV_CAP_BATCH ? NULL : "rdpmc");
}

static void pebs_find_blocked(void *found)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);
	int i;

	for (i = 0; i < cpuc->n_events; i++) {
		struct perf_event *event = cpuc->event_list[i];

		if (event->attr.precise_ip && !event->attr.exclude_host && pebs_own_blocker(event))
			*(bool *)found = true;
	}
}

/* Does an event that cannot batch have the buffer that this one would use? */
static bool pebs_has_blocked_neighbour(struct perf_event *event)
{
	int cpu = READ_ONCE(event->oncpu);
	bool found = false;

	if (cpu < 0)
		cpu = event->cpu;
	if (cpu >= 0)
		smp_call_function_single(cpu, pebs_find_blocked, &found, 1);

	return found;
}

void intel_pmu_pebs_show_fdinfo(struct perf_event *event, struct seq_file *m)
{
	const char *word;

	if (!event->attr.precise_ip)
		return;

	word = pebs_own_blocker(event);
	if (!word && intel_pmu_pebs_max_batch(event->pmu) == 1)
		word = "max-batch";
	if (!word && pebs_has_blocked_neighbour(event))
		word = "neighbour";

	seq_printf(m, "pebs_batch:\t%s\n", word ? "no" : "yes");
	if (word)
		seq_printf(m, "pebs_batch_blocker:\t%s\n", word);
}
