# SPDX-License-Identifier: GPL-2.0-only
"""Choosing the tests, and the fixtures that they share."""

from unittest import mock

import pytest

from rig.build import kbuild
from rig.host.cache import exclusive
from rig.series import trees
from rig.series.projects import LINUX
from rig.vm import guest

from .names import USUAL, matches, name_of, rank
from .report import Report

# Each of these markers has a make target of its own.
APART = ("packaged", "reverts")


def pytest_addoption(parser):
    parser.addoption("--suite", choices=("usual", "all", *APART),
                     default="usual", help="the marker of the tests to run")
    parser.addoption("--only", default="", help="as T= for make test")
    parser.addoption("--tree", default="",
                     help="a git tree to test in place of the patched one")
    parser.addoption("--patience", type=int, default=guest.TIMEOUT,
                     help="the seconds after which a guest has hung")


def pytest_configure(config):
    kbuild.stand_in = config.option.tree
    guest.TIMEOUT = config.option.patience
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Report(config.option.only))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A pattern that names none of the usual tests can name the others."""
    for item in items:
        item.user_properties.append(("name", name_of(item)))
        if not any(map(item.get_closest_marker, APART)):
            item.add_marker("all")
        if rank(name_of(item)) < len(USUAL):
            item.add_marker("usual")

    config.names = list(map(name_of, items))
    # The other tests are of what a backport lacks.
    if LINUX.original:
        items[:] = [item for item in items
                    if item.get_closest_marker("usual")
                    or item.get_closest_marker("packaged")]
    chosen = [item for item in items
              if matches(name_of(item), config.option.only)]
    for suite in (config.option.suite, "all"):
        items[:] = [item for item in chosen if item.get_closest_marker(suite)]
        if items:
            break
    items.sort(key=lambda item: rank(name_of(item)))


@pytest.fixture
def part(subtests):
    """`with part(name):` is a check that passes or fails by itself."""
    return mock.Mock(wraps=subtests.test)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item):
    if "part" in item.funcargs:
        assert item.funcargs["part"].called, "it gave no result"


@pytest.fixture
def only(request):
    """What T= names below this test, if anything."""
    depth = name_of(request.node).count("/") + 1
    return "/".join(request.config.option.only.split("/")[depth:])


@pytest.fixture
def log(request):
    """A name for this test's files in build/logs/."""
    return name_of(request.node).replace("/", "-")


@pytest.fixture
def boot(log):
    """Makes a guest from a machine, a kernel and its tools."""
    return lambda machine, kernel, *tools, **more: guest.Guest(
        machine, kernel, tools, log, **more)


@pytest.fixture
def compare(log):
    """Runs a command on a machine with its tools, under both kernels."""
    return lambda machine, command, *tools, **more: guest.compare(
        machine, command, tools, log, **more)


@pytest.fixture
def linux():
    """The git tree of the series, to read."""
    return trees.ready(LINUX)


@pytest.fixture
def workbench(linux):
    """Sole use of the scratch checkout and the object folders."""
    with exclusive("linux"):
        yield
