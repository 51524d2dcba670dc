/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The constraints of family 15h. They are static unless KUnit is enabled, for
 * the test of perf_assign_events().
 */
#ifndef _AMD_CONSTRAINTS_H
#define _AMD_CONSTRAINTS_H

#include <kunit/visibility.h>

#if IS_ENABLED(CONFIG_KUNIT)
extern struct event_constraint amd_f15_PMC0;
extern struct event_constraint amd_f15_PMC20;
extern struct event_constraint amd_f15_PMC3;
extern struct event_constraint amd_f15_PMC30;
extern struct event_constraint amd_f15_PMC50;
extern struct event_constraint amd_f15_PMC53;
#endif

#endif /* _AMD_CONSTRAINTS_H */
