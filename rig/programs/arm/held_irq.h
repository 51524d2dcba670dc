/* SPDX-License-Identifier: GPL-2.0-only */
/* Holding an ARM guest's PMU interrupt back at its GIC, and checking the cycles. */
#ifndef HELD_IRQ_H
#define HELD_IRQ_H

#include "kselftest_harness.h"
#include "qemu.h"

/* On the virt machine */
#define GICV2_DIST	0x08000000
#define GICV3_REDIST	0x080b0000
#define SET_ENABLE	0x100
#define CLEAR_ENABLE	0x180
#define PMU_INTID	23

#define EXPECT_PPM(count, expected) do {					\
	uint64_t truth = (expected);						\
										\
	EXPECT_LE(distance(count, truth), truth / 1000000);			\
} while (0)

static inline bool has_gicv3(void)
{
	return number_from("grep -c GICv3 /proc/interrupts");
}

static inline void gic_write(int reg)
{
	off_t base = has_gicv3() ? GICV3_REDIST : GICV2_DIST;
	int fd = MUST(open("/dev/mem", O_RDWR | O_SYNC));
	uint32_t *gic = (void *)MUST(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, base));

	__atomic_store_n(&gic[reg / 4], 1 << PMU_INTID, __ATOMIC_RELAXED);
	MUST(munmap(gic, 4096));
	close(fd);
}

static inline void expect_cycles(struct __test_metadata *_metadata, int fd)
{
	struct reading reading = stop(fd);

	EXPECT_PPM(reading.count, reading.running);
}

static inline long dead_reports(void)
{
	return number_from("dmesg | grep -c 'IRQ[1-9][0-9]* does not arrive on CPU0'");
}

#endif /* HELD_IRQ_H */
