/*
 * Intel core PMU model for TCG: the models, and what CPUID says about them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "cpu.h"
#include "migration/blocker.h"
#include "system/cpu-timers.h"
#include "intel-pmu-internal.h"

#define MISC_ENABLE_PERFMON         BIT_ULL(7)
#define MISC_ENABLE_BTS_UNAVAIL     BIT_ULL(11)

#define CPUID_A_EDX_NO_ANYTHREAD    BIT(15)
#define CPUID_LEAF_TSC              0x15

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
};

static const IntelPMUModel models[] = {
    /* name, version, general and fixed counters, IA32_PERF_CAPABILITIES */
    { "haswell",        3, 4, 3, 0x32c4 },
    { "skylake",        4, 4, 3, 0x33c5 },
    { "icelake",        5, 8, 4, 0x74c5 },
    { "sapphirerapids", 5, 8, 4, 0x74c5, .split_latency = true },
};

static Error *migration_blocker;

bool intel_pmu_realize(X86CPU *cpu, Error **errp)
{
    ERRP_GUARD();
    IntelPMUConfig *config = &cpu->intel_pmu;
    CPUX86State *env = &cpu->env;
    const IntelPMUModel *model = NULL;

    for (int i = 0; i < ARRAY_SIZE(models); i++) {
        if (!strcmp(models[i].name, config->model_name)) {
            model = &models[i];
        }
    }
    if (!model) {
        error_setg(errp, "unknown pmu-model '%s'", config->model_name);
        error_append_hint(errp, "The models are:");
        for (int i = 0; i < ARRAY_SIZE(models); i++) {
            error_append_hint(errp, " %s", models[i].name);
        }
        error_append_hint(errp, "\n");
        return false;
    }
    if (!IS_INTEL_CPU(env) || !(env->features[FEAT_1_EDX] & CPUID_APIC)) {
        error_setg(errp, "pmu-model needs an Intel CPU with a local APIC");
        return false;
    }
    if (!migration_blocker) {
        error_setg(&migration_blocker, "pmu-model does not support migration");
        if (migrate_add_blocker(&migration_blocker, errp) < 0) {
            return false;
        }
    }

    config->model = model;
    config->truth = g_new0(IntelPMUTruth, 1);
    env->cpuid_level = MAX(env->cpuid_level, CPUID_LEAF_TSC);
    return true;
}

void intel_pmu_finalize(X86CPU *cpu)
{
    g_clear_pointer(&cpu->intel_pmu.truth, g_free);
}

void intel_pmu_reset(CPUX86State *env)
{
    env->msr_ia32_misc_enable |= MISC_ENABLE_PERFMON | MISC_ENABLE_BTS_UNAVAIL;
    env->intel_pmu.global_ctrl =
        MAKE_64BIT_MASK(0, pmu_config(env)->model->nr_gp);
    intel_pmu_reprogram(env);
}

static void read_truth(CPUX86State *env, uint32_t leaf, uint32_t subleaf,
                       uint64_t *first, uint64_t *second)
{
    const IntelPMUTruth *truth = pmu_config(env)->truth;
    unsigned slot = subleaf % TRUTH_LOG_SIZE;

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
        *first = truth->log[slot].cause;
        *second = truth->log[slot].status;
        break;
    case TRUTH_RECORD_PLACE:
        *first = truth->log[slot].ip;
        *second = truth->log[slot].tsc;
        break;
    default:
        g_assert_not_reached();
    }
}

void intel_pmu_cpuid(CPUX86State *env, uint32_t leaf, uint32_t subleaf,
                     uint32_t *eax, uint32_t *ebx,
                     uint32_t *ecx, uint32_t *edx)
{
    const IntelPMUModel *model = pmu_config(env)->model;
    uint64_t first = 0, second = 0;

    switch (leaf) {
    case 1:
        *ecx |= CPUID_EXT_DTES64 | CPUID_EXT_PDCM;
        *edx |= CPUID_DTS;
        break;
    case 0xa:
        /* Seven architectural events, and top-down slots from version 5 */
        *eax = model->version | model->nr_gp << 8 | PMU_COUNTER_BITS << 16 |
               (model->version >= 5 ? 8 : 7) << 24;
        *ebx = 0;
        *ecx = 0;
        *edx = model->nr_fixed | PMU_COUNTER_BITS << 5;
        if (model->version >= 5) {
            *ecx = MAKE_64BIT_MASK(0, model->nr_fixed);
            *edx |= CPUID_A_EDX_NO_ANYTHREAD;
        }
        break;
    case CPUID_LEAF_TSC:
        /* With icount the TSC counts nanoseconds, as the APIC timer does. */
        if (icount_enabled()) {
            *eax = *ebx = 1;
            *ecx = NANOSECONDS_PER_SECOND;
        }
        break;
    case 0x80000007:
        /* Without it a guest does not trust the TSC values in records. */
        *edx |= CPUID_APM_INVTSC;
        break;
    case TRUTH_SIGNATURE:
        *eax = TRUTH_RECORD_PLACE;
        *ebx = ldl_le_p("TCG ");
        *ecx = ldl_le_p("PMU ");
        *edx = ldl_le_p("true");
        break;
    case TRUTH_INTERRUPTS ... TRUTH_RECORD_PLACE:
        read_truth(env, leaf, subleaf, &first, &second);
        *eax = first;
        *ebx = first >> 32;
        *ecx = second;
        *edx = second >> 32;
        break;
    }
}
