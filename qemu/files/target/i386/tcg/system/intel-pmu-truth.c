/*
 * Intel core PMU model for TCG: the ground truth, for tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "intel-pmu-internal.h"

/*
 * Ground truth is read with CPUID, which needs no privilege and no driver.
 * Each leaf but the first returns two values, in EBX:EAX and EDX:ECX.
 */
enum {
    TRUTH_SIGNATURE = 0x40007f00,
    TRUTH_INTERRUPTS,       /* PMIs raised, PMU MSR writes */
    TRUTH_INSNS,            /* kernel, user instructions; needs pmu-meter */
    TRUTH_RECORDS,          /* records written, how many the log keeps */
    /* The subleaf is the counter's bit in IA32_PERF_GLOBAL_CTRL. */
    TRUTH_COUNTER_EVENTS,   /* events, those that a reload overwrote */
    TRUTH_COUNTER_RECORDS,  /* records written, records dropped */
    /* The subleaf is the record's number. */
    TRUTH_RECORD_CAUSE,     /* the counters that fired, the status field */
    TRUTH_RECORD_PLACE,     /* eventing IP, TSC */
    TRUTH_RECORD_OWNERS,    /* the slots of the counters that fired, RSI */
    /* The subleaf is a selector. */
    TRUTH_SELECTOR,         /* its slot, its events less the wiped ones */
    TRUTH_DISARMED,         /* writes to an armed counter, masked PMIs */
    TRUTH_READS,            /* PMU MSR reads, RDPMCs; no subleaf */
    /* The subleaf is an address, divided by 16. */
    TRUTH_PROFILE,          /* kernel instructions, 0; needs pmu-profile */
};

unsigned intel_pmu_truth_slot(IntelPMUTruth *truth, uint32_t selector)
{
    for (unsigned i = 1; i < TRUTH_SLOTS; i++) {
        if (!truth->slot[i].selector || truth->slot[i].selector == selector) {
            truth->slot[i].selector = selector;
            return i;
        }
    }
    return 0;
}

static void read_truth(CPUX86State *env, uint32_t leaf, uint32_t subleaf,
                       uint64_t *first, uint64_t *second)
{
    IntelPMUTruth *truth = pmu_config(env)->truth;
    unsigned n = subleaf % TRUTH_LOG_SIZE;

    intel_pmu_sync(env);
    switch (leaf) {
    case TRUTH_INTERRUPTS:
        *first = truth->pmis;
        *second = truth->msr_writes;
        break;
    case TRUTH_INSNS:
        *first = truth->insns[0];
        *second = truth->insns[1];
        break;
    case TRUTH_RECORDS:
        *first = truth->records;
        *second = TRUTH_LOG_SIZE;
        break;
    case TRUTH_COUNTER_EVENTS:
    case TRUTH_COUNTER_RECORDS:
        for (int i = 0; i < INTEL_PMU_MAX_COUNTERS; i++) {
            if (ctz64(pmu_global_bit(i)) != subleaf) {
                continue;
            }
            if (leaf == TRUTH_COUNTER_EVENTS) {
                *first = truth->counter[i].events;
                *second = truth->counter[i].wiped;
            } else {
                *first = truth->counter[i].written;
                *second = truth->counter[i].dropped;
            }
        }
        break;
    case TRUTH_RECORD_CAUSE:
        *first = truth->log[n].cause;
        *second = truth->log[n].status;
        break;
    case TRUTH_RECORD_PLACE:
        *first = truth->log[n].ip;
        *second = truth->log[n].tsc;
        break;
    case TRUTH_RECORD_OWNERS:
        *first = truth->log[n].slots;
        *second = truth->log[n].rsi;
        break;
    case TRUTH_SELECTOR:
        *first = intel_pmu_truth_slot(truth, subleaf);
        *second = truth->slot[*first].count;
        break;
    case TRUTH_DISARMED:
        *first = truth->disarmed;
        *second = truth->masked_pmis;
        break;
    case TRUTH_READS:
        *first = truth->msr_reads;
        *second = truth->rdpmcs;
        break;
    case TRUTH_PROFILE:
        *first = truth->profile[subleaf % TRUTH_PROFILE_SIZE];
        break;
    default:
        g_assert_not_reached();
    }
}

void intel_pmu_truth_cpuid(CPUX86State *env, uint32_t leaf, uint32_t subleaf,
                           uint32_t *eax, uint32_t *ebx,
                           uint32_t *ecx, uint32_t *edx)
{
    uint64_t first = 0, second = 0;

    switch (leaf) {
    case TRUTH_SIGNATURE:
        *eax = TRUTH_PROFILE;
        *ebx = ldl_le_p("TCG ");
        *ecx = ldl_le_p("PMU ");
        *edx = ldl_le_p("true");
        break;
    case TRUTH_INTERRUPTS ... TRUTH_PROFILE:
        read_truth(env, leaf, subleaf, &first, &second);
        *eax = first;
        *ebx = first >> 32;
        *ecx = second;
        *edx = second >> 32;
        break;
    }
}
