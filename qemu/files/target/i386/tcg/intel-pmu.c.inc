/*
 * Intel core PMU model for TCG: the code that counts
 *
 * An instruction describes itself in intel_pmu.step as it runs, and is
 * counted when the next one starts or an interrupt is taken.  So one that
 * faults or is restarted is counted once, when it has completed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#define PMU_OFFSET(field) offsetof(CPUX86State, intel_pmu.field)

static bool pmu_active(DisasContext *s)
{
    return INTEL_PMU_BUILT && (s->flags & HF_PMU_MASK);
}

static void gen_pmu_edit_step(uint64_t set, uint64_t clear)
{
    TCGv_i64 step = tcg_temp_new_i64();

    tcg_gen_ld_i64(step, tcg_env, PMU_OFFSET(step));
    tcg_gen_ori_i64(step, step, set);
    tcg_gen_andi_i64(step, step, ~clear);
    tcg_gen_st_i64(step, tcg_env, PMU_OFFSET(step));
}

static void gen_pmu_insn_start(DisasContext *s)
{
#ifndef CONFIG_USER_ONLY
    TCGv_i64 lanes, t;
    TCGLabel *done;

    if (!pmu_active(s)) {
        return;
    }
    lanes = tcg_temp_new_i64();
    t = tcg_temp_new_i64();
    done = gen_new_label();

    tcg_gen_ld_i64(lanes, tcg_env, PMU_OFFSET(lanes));
    if (s->base.num_insns == 1) {
        tcg_gen_ld_i64(t, tcg_env, PMU_OFFSET(block));
        tcg_gen_add_i64(lanes, lanes, t);
        tcg_gen_ld_i64(t, tcg_env, PMU_OFFSET(step));
        tcg_gen_add_i64(lanes, lanes, t);
        tcg_gen_st_i64(lanes, tcg_env, PMU_OFFSET(lanes));
        s->pmu_block = 0;
    }
    tcg_gen_st_i64(tcg_constant_i64(s->pmu_block), tcg_env, PMU_OFFSET(block));
    tcg_gen_addi_i64(lanes, lanes, s->pmu_block);
    tcg_gen_andi_i64(lanes, lanes, INTEL_PMU_LANE_TOPS);
    if (s->base.num_insns == 1) {
        /* The privilege level changes only between blocks. */
        tcg_gen_ld_i64(t, tcg_env, PMU_OFFSET(user));
        tcg_gen_xori_i64(t, t, CPL(s) != 0);
        tcg_gen_or_i64(lanes, lanes, t);
    }
    tcg_gen_brcondi_i64(TCG_COND_EQ, lanes, 0, done);
    if (s->cc_op_dirty) {
        /* Unwinding does not restore it for REP, which saves it by itself. */
        tcg_gen_movi_i32(cpu_cc_op, s->cc_op);
    }
    gen_helper_intel_pmu_step(tcg_env);
    gen_set_label(done);

    tcg_gen_extu_tl_i64(t, eip_cur_tl(s));
    tcg_gen_addi_i64(t, t, s->cs_base);
    tcg_gen_st_i64(t, tcg_env, PMU_OFFSET(step_ip));
    tcg_gen_st_i64(tcg_constant_i64(INTEL_PMU_STEP), tcg_env, PMU_OFFSET(step));
#endif
}

/*
 * Note the loads and stores among the ops that the instruction has emitted.
 * The decoder has too many places that emit one to hook each of them.
 */
static void gen_pmu_insn_end(DisasContext *s)
{
    uint64_t step = INTEL_PMU_STEP;

    if (!pmu_active(s)) {
        return;
    }
    for (TCGOp *op = s->base.insn_start; op; op = QTAILQ_NEXT(op, link)) {
        const TCGOpDef *def = &tcg_op_defs[op->opc];
        IntelPMUSource source;
        TCGv_i64 wide;
        TCGTemp *addr;

        switch (op->opc) {
        case INDEX_op_qemu_ld_i32:
        case INDEX_op_qemu_ld_i64:
        case INDEX_op_qemu_ld_i128:
            source = INTEL_PMU_LOAD;
            break;
        case INDEX_op_qemu_st8_i32:
        case INDEX_op_qemu_st_i32:
        case INDEX_op_qemu_st_i64:
        case INDEX_op_qemu_st_i128:
            source = INTEL_PMU_STORE;
            break;
        default:
            continue;
        }

        tcg_ctx->emit_before_op = op;
        addr = arg_temp(op->args[def->nb_oargs + def->nb_iargs - 1]);
        if (addr->base_type == TCG_TYPE_I32) {
            wide = tcg_temp_new_i64();
            tcg_gen_extu_i32_i64(wide, temp_tcgv_i32(addr));
        } else {
            wide = temp_tcgv_i64(addr);
        }
        tcg_gen_st_i64(wide, tcg_env, source == INTEL_PMU_LOAD
                       ? PMU_OFFSET(load_addr) : PMU_OFFSET(store_addr));
        gen_pmu_edit_step(INTEL_PMU_ONE(source), 0);
        tcg_ctx->emit_before_op = NULL;
        step |= INTEL_PMU_ONE(source);
    }

    /* Branches and repeats, whose steps vary, always end the block. */
    s->pmu_block += step;
}

/* A string instruction that goes round again takes a cycle, but stays. */
static void gen_pmu_repeat(DisasContext *s)
{
    if (pmu_active(s)) {
        gen_pmu_edit_step(0, INTEL_PMU_ONE(INTEL_PMU_INSN));
    }
}

static void gen_pmu_decoded(DisasContext *s, X86DecodedInsn *decode)
{
    static const X86GenFunc branches[] = {
        gen_CALL, gen_CALL_m, gen_CALLF, gen_CALLF_m, gen_INT, gen_INT3,
        gen_IRET, gen_Jcc, gen_JCXZ, gen_JMP, gen_JMP_m, gen_JMPF, gen_JMPF_m,
        gen_LOOP, gen_LOOPE, gen_LOOPNE, gen_RET, gen_RETF, gen_SYSCALL,
        gen_SYSENTER, gen_SYSEXIT, gen_SYSRET,
    };

    if (!pmu_active(s)) {
        return;
    }
    for (int i = 0; i < ARRAY_SIZE(branches); i++) {
        if (decode->e.gen == branches[i]) {
            gen_pmu_edit_step(INTEL_PMU_ONE(INTEL_PMU_BRANCH), 0);
        }
    }
}
