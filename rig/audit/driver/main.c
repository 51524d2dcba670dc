// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs the kernel's own objects in user mode, on a core that the arguments
 * describe. Each line of input is "config precise busy", and gets a line
 * "counters tags latency", all in hex.
 */
#define _GNU_SOURCE
#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lookup.h"

#define PERF_CAPABILITIES	0x345
#define ARCH_PEBS		15

static struct core core;
static uint64_t msrs[0x2000];

/* The kernel aligns its stack to eight bytes only. */
__attribute__((force_align_arg_pointer)) void *zeroed(unsigned long size)
{
	return calloc(1, size);
}

__attribute__((force_align_arg_pointer)) void release(const void *memory)
{
	free((void *)memory);
}

static void cpuid(greg_t *regs)
{
	uint32_t leaf = regs[REG_RAX], subleaf = regs[REG_RCX];
	uint32_t general = (1 << core.general) - 1;
	uint32_t a = 0, b = 0, c = 0, d = 0;

	if (leaf == 0xa) {
		/* A hybrid reports what its cores share. Alder Lake has no more. */
		a = core.version | (core.type ? 6 : core.general) << 8 | 48 << 16 | 7 << 24;
		c = core.type ? 7 : core.fixed;
		d = __builtin_popcount(c) | 48 << 5;
	} else if (leaf == 0x23 && subleaf == 0) {
		a = core.pebs_format == ARCH_PEBS ? 0x33 : 0x3;
		b = core.version >= 6 ? 0x3 : 0;	/* umask2 and eq */
	} else if (leaf == 0x23 && subleaf == 1) {
		a = general;
		b = core.fixed;
	} else if (leaf == 0x23 && subleaf == 5) {
		/* As in Intel's lists: PEBS on all, PDist on 0, 1 and fixed 0. */
		a = general;
		b = 0x3;
		c = core.fixed;
		d = 0x1;
	}
	regs[REG_RAX] = a;
	regs[REG_RBX] = b;
	regs[REG_RCX] = c;
	regs[REG_RDX] = d;
}

static void trap(int signal, siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
	uint64_t *msr = &msrs[(uint32_t)regs[REG_RCX] % (sizeof(msrs) / sizeof(*msrs))];
	const char *insn = (const char *)regs[REG_RIP];

	if (!insn)
		errx(1, "the call before %#llx is to a function that is not linked",
		     *(greg_t *)regs[REG_RSP]);

	insn += *insn == '\x3e';
	if (*insn == '\xf4') {
		cpuid(regs);
		insn++;
	} else if (!memcmp(insn, "\x0f\x30", 2)) {
		*msr = regs[REG_RDX] << 32 | (uint32_t)regs[REG_RAX];
		insn += 2;
	} else if (!memcmp(insn, "\x0f\x32", 2)) {
		regs[REG_RAX] = (uint32_t)*msr;
		regs[REG_RDX] = *msr >> 32;
		insn += 2;
	} else {
		errx(1, "the kernel's code faulted or warned at %p", insn);
	}
	regs[REG_RIP] = (greg_t)insn;
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_sigaction = trap, .sa_flags = SA_SIGINFO };
	unsigned long long config;
	int precise, busy;

	if (argc != 2 ||
	    sscanf(argv[1], "%x %x %x %x %x %x %x %x", &core.family, &core.model, &core.type,
		   &core.native_id, &core.version, &core.general, &core.fixed,
		   &core.pebs_format) != 8)
		errx(2, "give the eight numbers that describe a core");

	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGILL, &action, NULL);

	/* From format 4 on, PEBS has the baseline features. */
	msrs[PERF_CAPABILITIES] = core.pebs_format << 8 | (core.pebs_format >= 4) << 14;
	if (boot(&core))
		errx(1, "the kernel found no PMU");

	while (scanf("%llx %x %x", &config, &precise, &busy) == 3) {
		struct answer answer = ask(config, precise, busy);

		printf("%llx %x %x\n", answer.counters, answer.tags, answer.latency);
	}
	return 0;
}
