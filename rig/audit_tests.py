# SPDX-License-Identifier: GPL-2.0-only
"""The tests of the event constraints that need no guest."""

import re
from collections.abc import Iterator

from . import audit, builds, event_lists, lookup, tables
from .jobs import Job, Outcome, Run, expect
from .projects import LINUX

# The classes in which stock has faults that Linux's own lists show
STOCK_FAULTS = {"counter", "flag-counter", "refused", "tag", "flags", "msr"}


def against_lists(only: str) -> Run:
    measure = audit.prepare(None)

    def run() -> Iterator[Outcome]:
        report = measure()
        faults = report.faults("patched")
        yield expect("patched", not faults, "\n".join(map(str, faults)))
        found = {one.kind for one in report.faults("stock")}
        yield expect("stock", found == STOCK_FAULTS, f"stock has {found}")
        yield expect("exceptions", not report.unused,
                     f"no mismatch needs {report.unused}")
        yield expect("all-cores", not report.unknown,
                     f"cores.txt has no row for {report.unknown}")

    return run


def examples(only: str) -> Run:
    programs = [lookup.program(side) for side in builds.SIDES]
    cores = {core.name: core for core in event_lists.cores()}

    def run() -> Iterator[Outcome]:
        for core, event, *wanted in tables.rows("tests/lookups.txt"):
            question = lookup.Question(int(event.split(":")[0], 16),
                                       event.count("p"), "busy" in event)
            answers = [lookup.ask(program, cores[core], [question])[question]
                       for program in programs]
            got = [audit.counter_names(one.counters) + "+" * one.latency
                   for one in answers]
            yield expect(f"{core}/{event}", got == wanted,
                         f"stock and patched answer {got}, not {wanted}")

    return run


def all_tables() -> Iterator[Outcome]:
    """The KUnit suite names its tables, so it could miss a new one."""
    folder = LINUX.tree / "arch/x86/events/intel"
    tables = {name for file in ("core.c", "ds.c", "p6.c", "knc.c")
              for name in re.findall(r"(\w+_event_constraints)\[\]",
                                     (folder / file).read_text())}
    tested = set(re.findall(r"^\tTABLE\((\w+)",
                            (folder / "constraints_test.c").read_text(), re.M))
    yield expect("", tables and tables == tested,
                 f"the driver and its test differ by {tables ^ tested}")


def jobs() -> Iterator[Job]:
    yield Job("audit/lists", against_lists)
    yield Job("audit/examples", examples)
    yield Job("audit/all-tables", lambda only: all_tables)
