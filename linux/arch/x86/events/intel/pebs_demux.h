/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where a PEBS record ends, and whose it is.
 *
 * These functions depend on their arguments alone, so that they can be tested
 * without a PMU. They are inline because a drain runs them for each record.
 */
#ifndef _X86_EVENTS_INTEL_PEBS_DEMUX_H
#define _X86_EVENTS_INTEL_PEBS_DEMUX_H

#include <linux/bits.h>
#include <linux/perf_event.h>

#include <asm/intel_ds.h>

/* The bits of a status from here up are flags, not counters. */
#define PEBS_MAX_COUNTERS	(INTEL_PMC_IDX_FIXED + MAX_FIXED_PEBS_EVENTS)
#define PEBS_STATUS_FLAGS	GENMASK_ULL(63, PEBS_MAX_COUNTERS)

/* In struct arch_pebs_header: another fragment, or a group but the basic one. */
#define ARCH_PEBS_HAS_MORE	GENMASK_ULL(62, 31)

/* Where the instruction ran that caused a record. */
enum pebs_origin {
	PEBS_FROM_USER,
	PEBS_FROM_KERNEL,
	PEBS_FROM_EITHER,
};

/* The state of the PMU as a drain begins, in masks of counters. */
struct pebs_snapshot {
	/* Those that the CPU has, and those of them that use PEBS. */
	u64	present;
	u64	enabled;
	/* From format 3 on, a status names the record's counters and no other. */
	bool	exact;
	/* Before that: the enabled ones that count at each origin. */
	u64	counting[PEBS_FROM_EITHER];
};

enum pebs_verdict {
	/* Each of the counters caused it; if none, its event has gone. */
	PEBS_OWNED,
	/* One or more of the counters caused it, but there is no telling which. */
	PEBS_AMBIGUOUS,
	/* It names a counter that the CPU does not have. */
	PEBS_CORRUPT,
};

static inline bool pebs_several(u64 counters)
{
	return counters & (counters - 1);
}

/*
 * On formats 1 and 2, @status is a copy of GLOBAL_STATUS. It can have the bits
 * of counters that have wrapped but not yet fired, and can lack the owner's if
 * that has just been cleared. Only elimination can narrow it down.
 */
static __always_inline enum pebs_verdict
pebs_classify(const struct pebs_snapshot *snap, u64 status, enum pebs_origin origin,
	      u64 *counters)
{
	u64 named = status & snap->enabled;
	u64 possible = snap->enabled;

	if (unlikely(status & ~(snap->present | PEBS_STATUS_FLAGS))) {
		*counters = 0;
		return PEBS_CORRUPT;
	}

	if (snap->exact) {
		*counters = named;
		return PEBS_OWNED;
	}

	if (!pebs_several(snap->enabled)) {
		*counters = snap->enabled;
		return PEBS_OWNED;
	}

	if (origin != PEBS_FROM_EITHER)
		possible = snap->counting[origin];

	/* Where the status and the origin disagree, trust neither. */
	*counters = (named & possible) ?: (named | possible) ?: snap->enabled;

	return pebs_several(*counters) ? PEBS_AMBIGUOUS : PEBS_OWNED;
}

/*
 * The two functions below return the size of the record at @at, or 0 if it is
 * malformed or does not fit in @room bytes.
 */
static inline unsigned int pebs_adaptive_size(const void *at, size_t room)
{
	const struct pebs_basic *basic = at;

	if (room < sizeof(*basic) || basic->format_size < sizeof(*basic) ||
	    basic->format_size > room)
		return 0;

	return basic->format_size;
}

static inline bool arch_pebs_record_continued(const struct arch_pebs_header *header)
{
	/* Continue bit or null PEBS record indicates fragment follows. */
	return header->cont || !(header->format & GENMASK_ULL(63, 16));
}

/* A record starts with the basic group. Any other fragment is taken alone. */
static inline unsigned int arch_pebs_size(const void *at, size_t room)
{
	const struct arch_pebs_header *header = at;
	size_t least = sizeof(*header), size;

	if (room < least)
		return 0;

	size = header->size;
	if (!header->basic)
		return size >= least && size <= room ? size : 0;

	if (size < least + sizeof(struct arch_pebs_basic) || size > room)
		return 0;

	while (unlikely(arch_pebs_record_continued(header))) {
		header = at + size;
		if (room - size < least || header->size < least || header->size > room - size)
			return 0;
		size += header->size;
	}

	return size;
}

#endif /* _X86_EVENTS_INTEL_PEBS_DEMUX_H */
