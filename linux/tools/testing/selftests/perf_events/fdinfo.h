/* SPDX-License-Identifier: GPL-2.0 */
/* Reading the keys in an event's fdinfo. */
#ifndef FDINFO_H
#define FDINFO_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns "-1" if the key is missing. */
static inline const char *key_of(int fd, const char *key)
{
	static char value[64];
	char line[128], name[64];
	FILE *file;

	snprintf(line, sizeof(line), "/proc/self/fdinfo/%d", fd);
	file = fopen(line, "r");
	while (file && fgets(line, sizeof(line), file)) {
		if (sscanf(line, "%63[^:]: %63s", name, value) == 2 && !strcmp(name, key)) {
			fclose(file);
			return value;
		}
	}
	if (file)
		fclose(file);
	return "-1";
}

static inline long number_of(int fd, const char *key)
{
	return strtol(key_of(fd, key), NULL, 10);
}

#endif /* FDINFO_H */
