// SPDX-License-Identifier: GPL-2.0
/* Report how many interrupts the samples of precise events took, from their fdinfo. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <api/fs/fs.h>
#include <internal/xyarray.h>
#include <linux/kernel.h>

#include "batching.h"
#include "debug.h"
#include "evlist.h"
#include "evsel.h"

struct batching {
	bool known;
	unsigned long samples, interrupts;
	char blocker[32];
};

/* The options of perf record that lead to a value of pebs_batch_blocker. */
static const struct {
	const char *blocker, *options;
} causes[] = {
	{ "aux",		"--aux-sample" },
	{ "branch-stack",	"-b, -j or --call-graph lbr" },
	{ "callchain",		"-g or --call-graph" },
	{ "cgroup",		"--all-cgroups" },
	{ "clockid",		"-k" },
	{ "overwrite",		"--overwrite" },
	{ "page-size",		"--data-page-size or --code-page-size" },
	{ "physical-address",	"--phys-data" },
	{ "raw",		"-R" },
	{ "read",		":S" },
	{ "registers",		"-I or --user-regs" },
	{ "user-stack",		"--call-graph dwarf" },
	{ "wakeup-events",	"--no-buffering" },
};

static void batching__add(struct batching *batching, int fd)
{
	char path[PATH_MAX], line[128], key[32], value[sizeof(batching->blocker)];
	FILE *fdinfo;

	snprintf(path, sizeof(path), "%s/self/fdinfo/%d", procfs__mountpoint(), fd);
	fdinfo = fopen(path, "r");
	if (!fdinfo)
		return;

	while (fgets(line, sizeof(line), fdinfo)) {
		if (sscanf(line, "pebs_%31[^:]: %31s", key, value) != 2)
			continue;

		batching->known = true;
		if (!strcmp(key, "samples"))
			batching->samples += strtoul(value, NULL, 10);
		else if (!strcmp(key, "interrupts"))
			batching->interrupts += strtoul(value, NULL, 10);
		else if (!strcmp(key, "batch_blocker"))
			memcpy(batching->blocker, value, sizeof(value));
	}
	fclose(fdinfo);
}

static void evsel__report_batching(struct evsel *evsel)
{
	struct xyarray *fds = evsel->core.fd;
	struct batching batching = {};

	for (int cpu = 0; cpu < xyarray__max_x(fds); cpu++) {
		for (int thread = 0; thread < xyarray__max_y(fds); thread++)
			batching__add(&batching, *(int *)xyarray__entry(fds, cpu, thread));
	}
	if (!batching.known)
		return;

	/* perf has unmapped the ring buffer if the event's tasks have exited. */
	if (!strcmp(batching.blocker, "ring"))
		strcpy(batching.blocker, evsel->core.attr.write_backward ? "overwrite" : "");

	pr_debug("%s: %lu samples, %lu interrupts", evsel__name(evsel), batching.samples,
		 batching.interrupts);
	if (batching.blocker[0])
		pr_debug("; not batched: %s", batching.blocker);
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		if (!strcmp(batching.blocker, causes[i].blocker))
			pr_debug(" (%s)", causes[i].options);
	}
	pr_debug("\n");
}

/* Call this when the recording has ended, before the events are closed. */
void evlist__report_batching(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel->core.attr.precise_ip && evsel->core.fd)
			evsel__report_batching(evsel);
	}
}
