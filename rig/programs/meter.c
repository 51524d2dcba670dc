// SPDX-License-Identifier: GPL-2.0-only
/* meter COMMAND...: run it, and print how many instructions the kernel ran meanwhile. */
#include "pebs_helpers.h"

int main(int argc, char **argv)
{
	uint64_t before = model_read().kernel_insns;
	int status;

	if (argc < 2 || !before) {
		fprintf(stderr, "meter: needs a command, and the PMU model with pmu-meter=on\n");
		return 1;
	}

	if (!MUST(fork()))
		MUST(execvp(argv[1], argv + 1));
	MUST(wait(&status));
	printf("instructions %lu\n", model_read().kernel_insns - before);
	return !!status;
}
