/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The constraint tables for non-precise events. They are static unless KUnit is
 * enabled.
 */
#ifndef _INTEL_CONSTRAINTS_H
#define _INTEL_CONSTRAINTS_H

#include <kunit/visibility.h>

#if IS_ENABLED(CONFIG_KUNIT)
extern struct event_constraint intel_core_event_constraints[];
extern struct event_constraint intel_core2_event_constraints[];
extern struct event_constraint intel_nehalem_event_constraints[];
extern struct event_constraint intel_westmere_event_constraints[];
extern struct event_constraint intel_snb_event_constraints[];
extern struct event_constraint intel_ivb_event_constraints[];
extern struct event_constraint intel_v1_event_constraints[];
extern struct event_constraint intel_gen_event_constraints[];
extern struct event_constraint intel_v5_gen_event_constraints[];
extern struct event_constraint intel_slm_event_constraints[];
extern struct event_constraint intel_grt_event_constraints[];
extern struct event_constraint intel_skt_event_constraints[];
extern struct event_constraint intel_dkt_event_constraints[];
extern struct event_constraint intel_arw_event_constraints[];
extern struct event_constraint intel_skl_event_constraints[];
extern struct event_constraint intel_icl_event_constraints[];
extern struct event_constraint intel_glc_event_constraints[];
extern struct event_constraint intel_lnc_event_constraints[];
extern struct event_constraint intel_pnc_event_constraints[];
extern struct event_constraint intel_hsw_event_constraints[];
extern struct event_constraint intel_bdw_event_constraints[];
extern struct event_constraint p6_event_constraints[];
extern struct event_constraint knc_event_constraints[];
#endif

#endif /* _INTEL_CONSTRAINTS_H */
