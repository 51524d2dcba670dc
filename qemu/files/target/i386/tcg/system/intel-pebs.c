/*
 * Intel core PMU model for TCG: PEBS records and the debug store
 *
 * See the Intel SDM, volume 3B, "Debug Store (DS) Mechanism" and "PEBS
 * Facility".  Only the 64-bit layouts exist here.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/log.h"
#include "cpu.h"
#include "intel-pmu-internal.h"

/* MSR_PEBS_DATA_CFG */
#define DATA_CFG_MEMINFO    BIT_ULL(0)
#define DATA_CFG_GPRS       BIT_ULL(1)
#define DATA_CFG_XMMS       BIT_ULL(2)
#define DATA_CFG_LBRS       BIT_ULL(3)
#define DATA_CFG_NR_LBRS(cfg) (extract64(cfg, 24, 8) + 1)

#define DATA_SOURCE_L1_HIT  1

/* Guest memory, little endian.  Before format 4 it ends after reset[3]. */
typedef struct DebugStore {
    uint64_t bts[4];
    uint64_t base;
    uint64_t index;
    uint64_t maximum;
    uint64_t threshold;
    uint64_t reset[INTEL_PMU_MAX_COUNTERS];
} DebugStore;

typedef struct Record {
    unsigned len;
    /* The basic, memory, register, XMM and LBR groups at their largest */
    uint64_t word[4 + 4 + 18 + 32 + 3 * 256];
} Record;

static void put(Record *rec, uint64_t val)
{
    rec->word[rec->len++] = cpu_to_le64(val);
}

static void put_regs(Record *rec, CPUX86State *env, uint64_t ip,
                     const uint8_t order[8])
{
    put(rec, cpu_compute_eflags(env));
    put(rec, ip);
    for (int i = 0; i < 16; i++) {
        int reg = i < 8 ? order[i] : i;

        put(rec, reg < CPU_NB_REGS ? env->regs[reg] : 0);
    }
}

/* Data address, data source and latency; zero unless a memory event fired */
static void put_memory(Record *rec, CPUX86State *env, uint32_t fired)
{
    IntelPMUState *pmu = &env->intel_pmu;
    uint64_t addr = 0, source = 0, latency = 0;

    for (; fired && !source; fired &= fired - 1) {
        switch (pmu->counter[ctz32(fired)].source) {
        case INTEL_PMU_LOAD:
            addr = pmu->load_addr;
            source = DATA_SOURCE_L1_HIT;
            latency = PMU_LOAD_LATENCY;
            break;
        case INTEL_PMU_STORE:
            addr = pmu->store_addr;
            source = DATA_SOURCE_L1_HIT;
            break;
        default:
            break;
        }
    }
    if (pmu_config(env)->model->split_latency) {
        /* The instruction's latency, and the cache's from bit 32 up */
        latency |= latency << 32;
    }
    put(rec, addr);
    put(rec, source);
    put(rec, latency);
}

static void build_fixed(Record *rec, CPUX86State *env, uint32_t fired,
                        uint64_t status, uint64_t ip, uint64_t tsc)
{
    static const uint8_t order[8] = {
        R_EAX, R_EBX, R_ECX, R_EDX, R_ESI, R_EDI, R_EBP, R_ESP
    };

    put_regs(rec, env, ip, order);
    put(rec, status);
    put_memory(rec, env, fired);
    put(rec, env->intel_pmu.step_ip);
    put(rec, 0);    /* TSX */
    if (pebs_format(pmu_config(env)->model) >= 3) {
        put(rec, tsc);
    }
}

static void build_adaptive(Record *rec, CPUX86State *env, uint32_t fired,
                           uint64_t status, uint64_t ip, uint64_t tsc)
{
    static const uint8_t order[8] = {
        R_EAX, R_ECX, R_EDX, R_EBX, R_ESP, R_EBP, R_ESI, R_EDI
    };
    IntelPMUState *pmu = &env->intel_pmu;
    uint64_t cfg = 0;

    for (uint32_t rest = fired; rest; rest &= rest - 1) {
        if (pmu_control(pmu, ctz32(rest), EVTSEL_ADAPTIVE, FIXED_ADAPTIVE)) {
            cfg = pmu->pebs_data_cfg;
        }
    }

    put(rec, 0);    /* format and size, known last */
    put(rec, pmu->step_ip);
    put(rec, status);
    put(rec, tsc);
    if (cfg & DATA_CFG_MEMINFO) {
        put_memory(rec, env, fired);
        put(rec, 0);    /* TSX */
    }
    if (cfg & DATA_CFG_GPRS) {
        put_regs(rec, env, ip, order);
    }
    if (cfg & DATA_CFG_XMMS) {
        for (int i = 0; i < 32; i++) {
            put(rec, i / 2 < CPU_NB_REGS
                     ? env->xmm_regs[i / 2].ZMM_Q(i % 2) : 0);
        }
    }
    if (cfg & DATA_CFG_LBRS) {
        for (int i = 0; i < 3 * DATA_CFG_NR_LBRS(cfg); i++) {
            put(rec, 0);
        }
    }
    rec->word[0] = cpu_to_le64(cfg | (uint64_t)rec->len * 8 << 48);
}

/* The store is at linear addresses, is supervisor-only and must not fault. */
static bool ds_access(CPUX86State *env, uint64_t addr, void *buf, size_t len,
                      bool is_write)
{
    if (cpu_memory_rw_debug(env_cpu(env), addr, buf, len, is_write)) {
        qemu_log_mask(LOG_GUEST_ERROR,
                      "PEBS: debug store not mapped at 0x%" PRIx64 "\n", addr);
        return false;
    }
    return true;
}

static uint64_t record_status(CPUX86State *env, uint64_t cause)
{
    const IntelPMUConfig *config = pmu_config(env);

    if (pebs_format(config->model) >= 3) {
        return cause;
    }
    if (config->pebs_zero_status &&
        (config->truth->records + 1) % config->pebs_zero_status == 0) {
        return 0;
    }
    return env->intel_pmu.global_status;
}

/* Returns false if the record was dropped. */
static bool write_record(CPUX86State *env, DebugStore *ds, uint32_t fired,
                         uint64_t ip)
{
    const IntelPMUConfig *config = pmu_config(env);
    uint64_t tsc = cpu_get_tsc(env) + env->tsc_offset;
    uint64_t index = le64_to_cpu(ds->index);
    IntelPMUTruth *truth = config->truth;
    uint64_t cause = 0, status;
    Record rec;
    unsigned slot;

    for (uint32_t rest = fired; rest; rest &= rest - 1) {
        cause |= pmu_global_bit(ctz32(rest));
    }
    status = record_status(env, cause);

    rec.len = 0;
    if (pebs_format(config->model) >= 4) {
        build_adaptive(&rec, env, fired, status, ip, tsc);
    } else {
        build_fixed(&rec, env, fired, status, ip, tsc);
    }
    if (index + rec.len * 8 > le64_to_cpu(ds->maximum) ||
        !ds_access(env, index, rec.word, rec.len * 8, true)) {
        return false;
    }
    ds->index = cpu_to_le64(index + rec.len * 8);
    ds_access(env, env->intel_pmu.ds_area + offsetof(DebugStore, index),
              &ds->index, sizeof(ds->index), true);

    slot = truth->records++ % TRUTH_LOG_SIZE;
    truth->log[slot].cause = cause;
    truth->log[slot].status = status;
    truth->log[slot].ip = env->intel_pmu.step_ip;
    truth->log[slot].tsc = tsc;
    return true;
}

bool intel_pebs_assist(CPUX86State *env, uint32_t fired, uint64_t ip)
{
    const IntelPMUConfig *config = pmu_config(env);
    bool adaptive = pebs_format(config->model) >= 4;
    bool bystanders = config->pebs_reload_bystanders &&
                      pebs_format(config->model) < 3;
    IntelPMUState *pmu = &env->intel_pmu;
    bool written, pmi = false;
    DebugStore ds = {};

    written = ds_access(env, pmu->ds_area, &ds,
                        adaptive ? sizeof(ds) : offsetof(DebugStore, reset[4]),
                        false) &&
              write_record(env, &ds, fired, ip);
    if (written && le64_to_cpu(ds.index) >= le64_to_cpu(ds.threshold)) {
        pmu->global_status |= STATUS_DS_BUFFER;
        pmi = true;
    }

    for (int i = 0; i < INTEL_PMU_MAX_COUNTERS; i++) {
        IntelPMUCounter *c = &pmu->counter[i];

        if (fired & BIT(i)) {
            config->truth->counter[i].written += written;
            config->truth->counter[i].dropped += !written;
            /* The overflow interrupt of a PEBS counter follows its assist. */
            pmi |= pmu_control(pmu, i, EVTSEL_INT, FIXED_INT);
        } else if (!(c->armed && bystanders)) {
            continue;
        }
        config->truth->counter[i].wiped += c->value;
        c->value = le64_to_cpu(ds.reset[i]) & PMU_COUNTER_MASK;
        c->armed = false;
        pmu->global_status &= ~pmu_global_bit(i);
    }
    return pmi;
}
