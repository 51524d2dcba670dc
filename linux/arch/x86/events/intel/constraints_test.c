// SPDX-License-Identifier: GPL-2.0
/*
 * Check that every entry of every constraint table can match some event, and
 * names only counters that exist.
 */
#include <kunit/test.h>
#include <linux/perf_event.h>

#include "../perf_event.h"
#include "constraints.h"

struct table {
	const char *name;
	struct event_constraint *rows;
	u64 counters;
};

/*
 * @general is the largest number of general-purpose counters on any CPU that
 * uses the table, and @fixed is the mask of its fixed counters.
 */
#define TABLE(rows, general, fixed) {						\
	__stringify(rows), rows,						\
	(BIT_ULL(general) - 1) | (u64)(fixed) << INTEL_PMC_IDX_FIXED		\
}

static const struct table tables[] = {
	TABLE(intel_core_event_constraints, 2, 0x0),
	TABLE(intel_core2_event_constraints, 2, 0x7),
	TABLE(intel_nehalem_event_constraints, 4, 0x7),
	TABLE(intel_westmere_event_constraints, 4, 0x7),
	TABLE(intel_snb_event_constraints, 8, 0x7),
	TABLE(intel_ivb_event_constraints, 8, 0x7),
	TABLE(intel_hsw_event_constraints, 8, 0x7),
	TABLE(intel_bdw_event_constraints, 8, 0x7),
	TABLE(intel_skl_event_constraints, 8, 0x7),
	TABLE(intel_icl_event_constraints, 8, 0xf),
	TABLE(intel_glc_event_constraints, 8, 0xf),
	TABLE(intel_lnc_event_constraints, 10, 0xf),
	TABLE(intel_pnc_event_constraints, 8, 0xf),
	TABLE(intel_slm_event_constraints, 4, 0x7),
	TABLE(intel_grt_event_constraints, 8, 0x7),
	TABLE(intel_skt_event_constraints, 8, 0x77),
	TABLE(intel_dkt_event_constraints, 8, 0x77),
	TABLE(intel_arw_event_constraints, 8, 0x77),
	TABLE(intel_v1_event_constraints, 0, 0x0),
	TABLE(intel_gen_event_constraints, INTEL_PMC_MAX_GENERIC, 0x7),
	TABLE(intel_v5_gen_event_constraints, INTEL_PMC_MAX_GENERIC, 0xffff),
	TABLE(p6_event_constraints, 2, 0x0),
	TABLE(knc_event_constraints, 2, 0x0),

	/* For the PEBS tables, give only the counters that support PEBS. */
	TABLE(intel_core2_pebs_event_constraints, 1, 0x0),
	TABLE(intel_atom_pebs_event_constraints, 1, 0x0),
	TABLE(intel_slm_pebs_event_constraints, 1, 0x0),
	TABLE(intel_glm_pebs_event_constraints, 1, 0x0),
	TABLE(intel_grt_pebs_event_constraints, 6, 0x7),
	TABLE(intel_cmt_pebs_event_constraints, 8, 0x7),
	TABLE(intel_dkt_pebs_event_constraints, 8, 0x77),
	TABLE(intel_nehalem_pebs_event_constraints, 4, 0x0),
	TABLE(intel_westmere_pebs_event_constraints, 4, 0x0),
	TABLE(intel_snb_pebs_event_constraints, 4, 0x0),
	TABLE(intel_ivb_pebs_event_constraints, 4, 0x0),
	TABLE(intel_hsw_pebs_event_constraints, 4, 0x0),
	TABLE(intel_bdw_pebs_event_constraints, 4, 0x0),
	TABLE(intel_skl_pebs_event_constraints, 4, 0x0),
	TABLE(intel_icl_pebs_event_constraints, 8, 0xf),
	TABLE(intel_glc_pebs_event_constraints, 8, 0xf),
	TABLE(intel_lnc_pebs_event_constraints, 10, 0xf),
	TABLE(intel_pnc_pebs_event_constraints, 8, 0xf),
};

KUNIT_ARRAY_PARAM_DESC(table, tables, name);

/* Is there an event for which @row is the first that matches? */
static bool reachable(struct event_constraint *rows, struct event_constraint *row)
{
	u64 open = (INTEL_ARCH_EVENT_MASK | ARCH_PERFMON_EVENTSEL_EDGE) & ~row->cmask;

	for (u64 code = row->code; code <= row->code + row->size; code++) {
		u64 bits = 0;

		/* Try each value of the bits that the entry does not compare. */
		do {
			if (constraint_find(rows, code | bits) == row)
				return true;
			bits = (bits - open) & open;
		} while (bits);
	}

	return false;
}

/* The top-down metrics are made from the slots counter. */
static bool counters_exist(struct event_constraint *row, u64 counters)
{
	if (counters & INTEL_PMC_MSK_FIXED_SLOTS)
		counters |= INTEL_PMC_MSK_TOPDOWN;

	/*
	 * intel_pmu_check_event_constraints() adds the running CPU's
	 * general-purpose counters to a fixed counter's entry at boot.
	 */
	if (row->cmask == FIXED_EVENT_FLAGS)
		counters |= GENMASK_ULL(INTEL_PMC_MAX_GENERIC - 1, 0);

	return !(row->idxmsk64 & ~counters);
}

static void test_table(struct kunit *test)
{
	const struct table *table = test->param_value;
	struct event_constraint *row;

	for_each_event_constraint(row, table->rows) {
		KUNIT_EXPECT_TRUE_MSG(test, reachable(table->rows, row),
				      "earlier rows shadow the one for %#llx", row->code);
		KUNIT_EXPECT_TRUE_MSG(test, counters_exist(row, table->counters),
				      "the row for %#llx has counters %#llx", row->code,
				      row->idxmsk64);
	}
}

static void test_faults_are_found(struct kunit *test)
{
	static struct event_constraint rows[] = {
		INTEL_UEVENT_CONSTRAINT(0x00c0, 0x1),
		INTEL_EVENT_CONSTRAINT(0xc0, 0x3),
		INTEL_EVENT_CONSTRAINT(0xc1, 0x10),
		INTEL_PEBS_WITH_FLAGS(0x108000c0, 0x1),
		INTEL_EVENT_CONSTRAINT_RANGE(0xc0, 0xc1, 0x1),
		INTEL_EVENT_CONSTRAINT_RANGE(0xc0, 0xc2, 0x1),
		EVENT_CONSTRAINT_END
	};

	KUNIT_EXPECT_TRUE(test, reachable(rows, &rows[1]));
	KUNIT_EXPECT_FALSE(test, reachable(rows, &rows[3]));
	KUNIT_EXPECT_FALSE(test, reachable(rows, &rows[4]));
	KUNIT_EXPECT_TRUE(test, reachable(rows, &rows[5]));
	KUNIT_EXPECT_FALSE(test, counters_exist(&rows[2], 0xf));
}

static struct kunit_case intel_constraints_cases[] = {
	KUNIT_CASE_PARAM(test_table, table_gen_params),
	KUNIT_CASE(test_faults_are_found),
	{}
};

static struct kunit_suite intel_constraints_suite = {
	.name = "intel_constraints",
	.test_cases = intel_constraints_cases,
};

kunit_test_suite(intel_constraints_suite);
