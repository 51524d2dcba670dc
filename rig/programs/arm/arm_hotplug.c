// SPDX-License-Identifier: GPL-2.0-only
/*
 * An ARM guest's second CPU counts across hotplug. On ARMv7 its clock and its cycles
 * follow the host's, which can stall between the two, so only wraps are checked.
 */
#include "kselftest_harness.h"
#include "qemu.h"

#define ONLINE	"/sys/devices/system/cpu/cpu1/online"

TEST(counts)
{
	stay_on(0);

	for (int round = 0; round < 2; round++) {
		int fd = start(MUST(open_event(cycles_attr(), -1, 1, -1)));
		struct reading reading;
		long listed = 0;

		sleep_ns(WRAP + 200 * MS);
		/*
		 * The timer is not listed while it runs, which the host can draw out. It
		 * is listed twice if the queue changes while the list is read.
		 */
		for (int tries = 0; tries < 20 && listed != 1; tries++)
			listed = timers();
		EXPECT_EQ(listed, 1);
		write_file(ONLINE, "0");
		EXPECT_EQ(timers(), 0);
		write_file(ONLINE, "1");

		reading = read_event(fd);
		EXPECT_GT(reading.running, WRAP);
		EXPECT_LT(distance(reading.count, reading.running), WRAP / 2);
		close(fd);
	}
	EXPECT_EQ(number_from("dmesg | grep -c 'does not arrive'"), irq_is("dead"));
	EXPECT_EQ(number_from("dmesg | grep -c 'does not arrive on CPU1'"), irq_is("dead"));
}

TEST_HARNESS_MAIN
