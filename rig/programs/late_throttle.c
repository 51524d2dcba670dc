// SPDX-License-Identifier: GPL-2.0-only
/*
 * Disable an event at each distance from the overflow that throttles it. With
 * interrupt skid, some of those interrupts come while the event is stopping.
 */
#include "sample_rate.h"

#define PERIOD	4000

int main(void)
{
	struct perf_event_attr attr = period_attr(PERIOD);

	attr.config = PERF_COUNT_HW_INSTRUCTIONS;
	attr.precise_ip = 0;
	attr.exclude_kernel = 0;
	set_rate_limit(1, 0);

	for (int loops = 1; loops < PERIOD / 2; loops++) {
		struct event event = { .fd = MUST(sys_perf_event_open(&attr, 0, -1)) };

		event_enable(&event);
		branches(0, loops);
		event_disable(&event);
		close(event.fd);
	}
	return 0;
}
