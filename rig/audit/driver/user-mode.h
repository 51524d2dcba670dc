/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Included in each kernel file that the audit runs in user mode. CPUID becomes
 * an instruction that traps there, and interrupts need no masking.
 */
#ifndef __ASSEMBLY__
asm(".macro cpuid\n hlt\n .endm\n"
	".macro cli\n .endm\n"
	".macro sti\n .endm");
#endif
