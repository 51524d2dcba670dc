# SPDX-License-Identifier: GPL-2.0-only
"""What a test is, to the runner."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .proc import RigError


@dataclass(frozen=True)
class Outcome:
    name: str       # below the job's name; empty if it has only this one
    problem: str    # empty if the test passed


Run = Callable[[], Iterable[Outcome]]


@dataclass(frozen=True)
class Job:
    """`prepare` builds, one job at a time. What it returns runs in parallel,
    also with the `prepare` of later jobs.

    Its argument is the name of the one test that is wanted, if any.
    """
    name: str
    prepare: Callable[[str], Run]


def expect(name: str, passed: object, detail: str) -> Outcome:
    return Outcome(name, "" if passed else detail or "failed")


def now(check: Callable[[], Iterable[Outcome]]) -> Callable[[str], Run]:
    """For a check that uses the build trees, and so cannot run in parallel."""
    def prepare(only: str) -> Run:
        try:
            results = list(check())
        except RigError as error:
            results = [Outcome("", str(error))]
        return lambda: results

    return prepare
