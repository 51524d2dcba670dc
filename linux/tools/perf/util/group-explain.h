/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_GROUP_EXPLAIN_H
#define __PERF_GROUP_EXPLAIN_H

#include "group-command.h"

struct evlist;

void evlist__explain_uncounted(struct evlist *evlist, struct group_command *command,
			       bool writes_file, FILE *fp);
void evlist__explain_full(struct evlist *evlist, struct group_command *command, FILE *fp);
void evlist__explain_unsampled(struct evlist *evlist, struct group_command *command, FILE *fp);

#endif /* __PERF_GROUP_EXPLAIN_H */
