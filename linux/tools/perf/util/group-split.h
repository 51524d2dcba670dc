/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_GROUP_SPLIT_H
#define __PERF_GROUP_SPLIT_H

#include "group-probe.h"

int group_probe__split(const struct group_probe *probe, __u64 members, bool leader_samples,
		       __u64 parts[GROUP_MAX_MEMBERS]);

#endif /* __PERF_GROUP_SPLIT_H */
