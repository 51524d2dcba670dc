// SPDX-License-Identifier: GPL-2.0
/* Tell the user why a group does not run, and suggest a command that does. */
#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <internal/xyarray.h>
#include <linux/bitops.h>
#include <linux/time64.h>

#include "cgroup.h"
#include "evlist.h"
#include "evsel.h"
#include "group-explain.h"
#include "pmus.h"
#include "util.h"

#define WATCHDOG "/proc/sys/kernel/nmi_watchdog"

/* The longest default multiplexing interval, which is one tick at HZ=100. */
#define TURN_NS (10 * NSEC_PER_MSEC)

struct report {
	struct group_command *command;
	FILE *fp;
	bool sampling, writes_file;
	/* Accumulated over the groups that have been examined so far. */
	bool any_waiting, any_unsplit, any_pinned;
	int nr_blocked, nr_watchdog;
	__u64 least_enabled;
};

/*
 * A group that fails to open has no fdinfo to give a reason. Fill in @blocker
 * by testing which subsets pass the kernel's validation, which shows what fits
 * on an empty PMU.
 */
static void probe_validation(const struct group_probe *probe, struct group_blocker *blocker)
{
	__u64 fitting = 0;

	*blocker = (struct group_blocker) { "too-big", .first_unfit = -1, .conflicts_with = -1 };

	for (int i = 0; i < probe->nr; i++) {
		bool hardware = probe->members[i]->core.attr.type != PERF_TYPE_SOFTWARE;

		blocker->needed += hardware;
		if (group_probe__opens(probe, fitting | BIT_ULL(i))) {
			fitting |= BIT_ULL(i);
			blocker->available += hardware;
		} else if (blocker->first_unfit < 0) {
			blocker->first_unfit = i;
		}
	}

	for (int i = blocker->first_unfit - 1; i >= 0; i--) {
		if (group_probe__opens(probe, BIT_ULL(i)) &&
		    !group_probe__opens(probe, BIT_ULL(i) | BIT_ULL(blocker->first_unfit))) {
			strcpy(blocker->word, "conflict");
			blocker->conflicts_with = i;
		}
	}
}

/*
 * The group opens but does not run, and the kernel gives no reason in fdinfo.
 * Fill in the numbers in @blocker by testing how many of the members do run.
 */
static void probe_running(const struct group_probe *probe, struct group_blocker *blocker)
{
	__u64 running = 0;

	for (int i = 0; i < probe->nr; i++) {
		bool hardware = probe->members[i]->core.attr.type != PERF_TYPE_SOFTWARE;

		blocker->needed += hardware;
		if (group_probe__run(probe, running | BIT_ULL(i), NULL) == GROUP_RUNS) {
			running |= BIT_ULL(i);
			blocker->available += hardware;
		}
	}
}

static const char *member_name(const struct group_probe *probe, int position)
{
	return position >= 0 && position < probe->nr ? evsel__name(probe->members[position]) : "?";
}

static void print_cause(const struct group_probe *probe, const struct group_blocker *b, FILE *fp)
{
	const char *because = NULL;

	fprintf(fp, "The %s '%s' cannot run", probe->nr > 1 ? "group of" : "event",
		member_name(probe, 0));

	if (group_blocker__is(b, "conflict")) {
		fprintf(fp, ": '%s' and '%s' need the same counter.\n",
			member_name(probe, b->conflicts_with), member_name(probe, b->first_unfit));
		return;
	}
	if (!group_blocker__is(b, "too-big") && group_probe__cpu(probe) >= 0)
		fprintf(fp, " on CPU %d", group_probe__cpu(probe));

	if (group_blocker__is(b, "exclusive")) {
		if (!probe->members[0]->core.attr.exclusive)
			fputs(": an exclusive event has the PMU.\n", fp);
		else if (b->fits_without_watchdog)
			fputs(": it is exclusive, and the NMI watchdog uses the PMU.\n", fp);
		else
			fputs(": it is exclusive, and other events use the PMU.\n", fp);
		return;
	}
	if (group_blocker__is(b, "other")) {
		fputs(": other events hold something that it needs.\n", fp);
		return;
	}

	if (group_blocker__is(b, "too-big"))
		because = "the PMU has no more that suit it";
	else if (group_blocker__is(b, "ht-erratum"))
		because = "a Hyper-Threading erratum halves the general counters";
	else if (group_blocker__is(b, "watchdog"))
		because = "the NMI watchdog holds one";
	else if (group_blocker__is(b, "pinned"))
		because = "pinned events hold the rest";
	else if (group_blocker__is(b, "cpu-events"))
		because = "CPU-wide events hold the rest";

	fprintf(fp, ": it needs %d counter%s and gets %d", b->needed, b->needed == 1 ? "" : "s",
		b->available);
	if (!because) {
		fprintf(fp, ".\nThis kernel does not say why: %s%s\n",
			sysctl__nmi_watchdog_enabled() ? "the NMI watchdog, " : "",
			"other events or an erratum can take counters.");
		return;
	}

	fprintf(fp, ", as %s.\n", because);
	if (probe->nr > 1)
		fprintf(fp, "The group is full at '%s'.\n", member_name(probe, b->first_unfit));
}

static void explain(struct report *r, const struct group_probe *probe,
		    const struct group_blocker *blocker)
{
	struct evsel *leader = probe->members[0];

	print_cause(probe, blocker, r->fp);
	r->nr_blocked++;
	r->nr_watchdog += blocker->fits_without_watchdog;
	r->any_pinned |= leader->core.attr.pinned;

	/*
	 * Do not suggest a split if other users hold the counters, as their use
	 * can change at any time. Do not suggest one with several cgroups
	 * either, as -G assigns cgroups to events by position.
	 */
	if (probe->nr == 1 || nr_cgroups > 1 || group_blocker__is(blocker, "pinned") ||
	    group_blocker__is(blocker, "cpu-events") || group_blocker__is(blocker, "exclusive") ||
	    group_command__split(r->command, probe, r->sampling && leader->sample_read) <= 0)
		r->any_unsplit = true;
}

static void print_remedies(struct report *r)
{
	int parts = r->any_unsplit ? 0 : group_command__most_parts(r->command);

	/*
	 * Pinned groups are not multiplexed, and a short run ends before each
	 * group has had its turn. Suggest a separate run for each part in these
	 * cases.
	 */
	if (parts && (r->any_pinned || r->least_enabled < 2ULL * parts * TURN_NS)) {
		fprintf(r->fp, "Split into %d groups, it runs. %s, so run each:\n", parts,
			r->any_pinned ? "Pinned groups do not take turns" :
					"The run is too short for them to take turns");
		for (int part = 0; part < parts; part++)
			group_command__print(r->command, part, r->fp);
		if (r->writes_file)
			fputs("Each writes the same file, so move it away in between.\n", r->fp);
	} else if (parts) {
		fprintf(r->fp, "Split into %d groups, which take turns, it runs:\n", parts);
		group_command__print(r->command, GROUP_ALL_PARTS, r->fp);
	}

	if (r->nr_blocked && r->nr_watchdog == r->nr_blocked) {
		fprintf(r->fp, "It runs as it is without the NMI watchdog (as root):\n");
		fputs("\techo 0 > " WATCHDOG "\n", r->fp);
		group_command__print(r->command, GROUP_AS_TYPED, r->fp);
		fputs("\techo 1 > " WATCHDOG "\n", r->fp);
	}

	if (r->any_waiting) {
		fputs("Some events never had their turn on the PMU.\n", r->fp);
		fputs("Count fewer at once, or for longer.\n", r->fp);
	}
}

static bool any_refused_as_full(const struct group_probe *probe)
{
	for (int i = 0; i < probe->nr; i++) {
		if (probe->members[i]->group_full)
			return true;
	}
	return false;
}

/* Explain the group if a copy of it does not run now. */
static bool explain_by_probing(struct report *r, const struct group_probe *probe)
{
	struct group_blocker blocker;

	switch (group_probe__run(probe, probe->all, &blocker)) {
	case GROUP_REFUSED:
		if (!any_refused_as_full(probe))
			return false;
		/*
		 * A member that does not even open alone is unsupported, which
		 * is reported elsewhere.
		 */
		for (int i = 0; i < probe->nr; i++) {
			if (!probe->members[i]->supported && !probe->members[i]->group_full)
				return false;
		}
		probe_validation(probe, &blocker);
		break;
	case GROUP_BLOCKED:
		if (!blocker.word[0])
			probe_running(probe, &blocker);
		break;
	case GROUP_RUNS:
	case GROUP_UNKNOWN:
	default:
		return false;
	}

	explain(r, probe, &blocker);
	return true;
}

/* With or without PERF_FORMAT_GROUP, the times are the second and third word. */
static void read_times(int fd, __u64 *enabled, __u64 *running)
{
	__u64 values[3 + 3 * GROUP_MAX_MEMBERS] = {};

	if (read(fd, values, sizeof(values)) <= 0)
		memset(values, 0, sizeof(values));
	*enabled = values[1];
	*running = values[2];
}

/*
 * Convert a position from fdinfo to an index into probe->members. The kernel
 * numbers only the members that were opened successfully.
 */
static int member_at(const struct group_probe *probe, int position)
{
	for (int i = 0; i < probe->nr; i++) {
		if (probe->members[i]->supported && !position--)
			return i;
	}
	return -1;
}

static void explain_uncounted(struct report *r, struct evsel *leader)
{
	struct xyarray *fds = leader->core.fd;
	struct group_blocker blocker = {};
	bool ran = false, starved = false, waiting = false;
	__u64 enabled, running, longest = 0;
	struct group_probe probe;

	if (!fds || !group_probe__init(&probe, leader, 0))
		return;

	/*
	 * Find a CPU or thread on which the group never ran, preferably one for
	 * which fdinfo gives a reason.
	 */
	for (int cpu = 0; cpu < xyarray__max_x(fds); cpu++) {
		for (int thread = 0; thread < xyarray__max_y(fds); thread++) {
			int fd = *(int *)xyarray__entry(fds, cpu, thread);
			struct group_blocker here;

			if (fd < 0)
				continue;

			read_times(fd, &enabled, &running);
			longest = max(longest, enabled);
			ran |= running > 0;
			if (running || blocker.word[0])
				continue;

			group_blocker__read(&here, fd);
			if (group_blocker__is(&here, "none"))
				continue;

			/*
			 * On a hybrid system, a group that was enabled but
			 * never ran need not have been waiting: the task may
			 * never have run on this type of core.
			 */
			waiting |= here.word[0] || (enabled && perf_pmus__num_core_pmus() == 1);
			if (group_blocker__is(&here, "waiting"))
				continue;

			if (here.word[0] || enabled || leader->core.attr.pinned) {
				blocker = here;
				probe.cpu_map_idx = cpu;
				starved = true;
			}
		}
	}

	if (any_refused_as_full(&probe)) {
		explain_by_probing(r, &probe);
	} else if (blocker.word[0]) {
		blocker.first_unfit = member_at(&probe, blocker.first_unfit);
		blocker.conflicts_with = member_at(&probe, blocker.conflicts_with);
		explain(r, &probe, &blocker);
	} else if (!starved || !explain_by_probing(r, &probe)) {
		r->any_waiting |= waiting && !ran;
		return;
	}
	r->least_enabled = min(r->least_enabled, longest);
}

/*
 * Explain each group of counting events that was not counted. Call this after
 * the events have been disabled, or their task has exited.
 */
void evlist__explain_uncounted(struct evlist *evlist, struct group_command *command,
			       bool writes_file, FILE *fp)
{
	struct report r = {
		.command = command,
		.fp = fp,
		.writes_file = writes_file,
		.least_enabled = ULLONG_MAX,
	};
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel__is_group_leader(evsel) && evsel->supported)
			explain_uncounted(&r, evsel);
	}
	print_remedies(&r);
}

/*
 * Explain each group of sampling events that will not be able to run. Call this
 * after the events have been opened, and before they are enabled.
 */
void evlist__explain_unrunnable(struct evlist *evlist, struct group_command *command, FILE *fp)
{
	struct report r = {
		.command = command,
		.fp = fp,
		.sampling = true,
		.writes_file = true,
		.least_enabled = ULLONG_MAX,
	};
	struct group_probe probe;
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		struct perf_event_attr *attr = &evsel->core.attr;

		if (evsel__is_group_leader(evsel) && evsel->supported &&
		    (evsel->core.nr_members > 1 || attr->pinned || attr->exclusive) &&
		    group_probe__init(&probe, evsel, 0))
			explain_by_probing(&r, &probe);
	}
	print_remedies(&r);
}
