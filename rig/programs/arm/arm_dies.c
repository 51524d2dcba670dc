// SPDX-License-Identifier: GPL-2.0-only
/* An ARM guest's interrupt works, and then dies. The tests run in this order. */
#include "held_irq.h"

TEST(healthy_is_not_reported)
{
	int fd = start(open_on_task(freq_attr(10000)));

	spin(1000 * MS);
	close(fd);
	EXPECT_EQ(number_from("dmesg | grep -c 'does not arrive\\|overflow flag'"), 0);
}

TEST(counts)
{
	int fd = start(open_on_cpu(cycles_attr()));

	gic_write(CLEAR_ENABLE);
	sleep_ns(5 * WRAP);
	expect_cycles(_metadata, fd);
	EXPECT_EQ(dead_reports(), 1);
}

/* It dies again under a sampling event, whose samples still stand for every cycle. */
TEST(samples)
{
	int fd = open_on_task(freq_attr(4000));
	struct perf_event_mmap_page *ring = map_ring(fd);
	struct totals totals;
	uint64_t count;

	gic_write(SET_ENABLE);
	start(fd);
	spin(100 * MS);
	gic_write(CLEAR_ENABLE);
	spin(900 * MS);
	count = stop(fd).count;
	totals = finish_ring(ring);

	EXPECT_LE(distance(totals.samples, 4000), 400);
	EXPECT_LE(distance(totals.periods, count), count / 100);
	EXPECT_EQ(dead_reports(), 1);
}

TEST_HARNESS_MAIN
