/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_EVENTS_BLOCKER_H
#define _KERNEL_EVENTS_BLOCKER_H

#include <linux/perf_event.h>

int perf_group_alloc_refusal(struct perf_event *event);
void perf_group_refused(struct perf_event *leader, enum perf_refusal_cause cause);
void perf_group_sync_refusal(struct perf_event *child);
void perf_group_show_blocker(struct perf_event *leader, struct seq_file *m);

#endif /* _KERNEL_EVENTS_BLOCKER_H */
