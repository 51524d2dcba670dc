# SPDX-License-Identifier: GPL-2.0-only
"""Gets sources, builds them, boots guests and compares stock with patched.

Each part imports only from those above it:

    host/         other programs, Debian's packages and the cache
    machines.py   the table of CPUs, machines and kernels
    series/       the patches, and their git trees
    build/        QEMU, kernels, perf, programs and packages
    vm/           booting a guest
    audit/        event constraints against Intel's lists
    measure/      the figures of `make demo`, `make bench` and `make stress`
    commands/     the make targets and their variables

programs/ has the C and shell programs that run in guests.
"""
