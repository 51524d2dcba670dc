# SPDX-License-Identifier: GPL-2.0-only
"""`make test`: choosing the tests, running them and counting."""

import os
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import TypeVar

from . import (arm_tests, audit_tests, cause_tests, checks, deb, differ,
               distro, export_tests, group_tests, hwcheck, perf_suite,
               perf_tests, selftests, stress, tables)
from .jobs import Job, Outcome, Run
from .paths import LOGS
from .proc import RigError, exclusive

T = TypeVar("T")

USUAL = [name for row in tables.rows("tests/usual.txt") for name in row]


def matches(name: str, pattern: str) -> bool:
    """Names are paths, and a pattern chooses everything below it."""
    return all(fnmatchcase(part, wanted) for part, wanted
               in zip(name.split("/"), filter(None, pattern.split("/"))))


def select(pattern: str, everything: bool) -> list[Job]:
    """A pattern that names none of the usual tests can name the others."""
    jobs = [job for module in (
        checks, export_tests, distro, audit_tests, selftests, group_tests,
        cause_tests, perf_tests, differ, perf_suite, arm_tests, stress,
        hwcheck, deb)
        for job in module.jobs()]
    chosen = [job for job in jobs if matches(job.name, pattern)]
    if not chosen:
        groups = dict.fromkeys(job.name.split("/")[0] for job in jobs)
        raise RigError(f"T={pattern} names no test. Give a name that 'make "
                       f"test' prints, or its start: {', '.join(groups)}.")
    usual = [job for job in chosen
             if any(matches(job.name, start) for start in USUAL)]
    return chosen if everything or not usual else usual


def outcomes(run_job: Run) -> list[Outcome]:
    try:
        return list(run_job()) or [Outcome("", "it gave no result")]
    except RigError as error:
        return [Outcome("", str(error))]


def overlapped(tasks: Iterable[Callable[[], T]], workers: int) -> Iterator[T]:
    """Run each task while the next ones are still being built."""
    pool = ThreadPoolExecutor(workers)
    try:
        for future in [pool.submit(task) for task in tasks]:
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def run(jobs: list[Job], pattern: str) -> int:
    seconds = {job.name: 0.0 for job in jobs}

    def prepare(job: Job) -> Callable[[], list[Outcome]]:
        start = time.monotonic()
        run_job = job.prepare("/".join(
            pattern.split("/")[len(job.name.split("/")):]))
        seconds[job.name] += time.monotonic() - start

        def timed() -> list[Outcome]:
            start = time.monotonic()
            results = outcomes(run_job)
            seconds[job.name] += time.monotonic() - start
            return results

        return timed

    def runs() -> Iterator[Callable[[], list[Outcome]]]:
        with exclusive():
            yield from map(prepare, jobs)

    passed, failed = 0, []
    for job, results in zip(jobs, overlapped(runs(),
                                             len(os.sched_getaffinity(0)))):
        for result in results:
            name = f"{job.name}/{result.name}".rstrip("/")
            if result.problem:
                failed.append(name)
                print(f"FAIL {name}\n"
                      f"{textwrap.indent(result.problem, '     ')}")
            elif matches(name, pattern):
                passed += 1
                print(f"ok   {name}")
        print(end="", flush=True)
    LOGS.mkdir(parents=True, exist_ok=True)
    (LOGS / "seconds.log").write_text("".join(
        f"{took:6.1f} {name}\n" for name, took in seconds.items()))
    if not passed and not failed:
        raise RigError(f"T={pattern} names no test.")
    print("".join(f"\nfailed: {name}" for name in failed))
    print(f"{passed} passed, {len(failed)} failed")
    return 1 if failed else 0
