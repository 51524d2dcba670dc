/* SPDX-License-Identifier: GPL-2.0-only */
/* A flat Multiboot image, loaded at 1 MiB. */
ENTRY(start)
SECTIONS {
	. = 0x100000;
	.text : { *(.multiboot) *(.text*) *(.rodata*) *(.data*) }
	image_end = .;
	.bss : { *(.bss*) *(COMMON) }
	bss_end = .;
	/DISCARD/ : { *(.eh_frame) *(.note*) *(.comment) }
}
