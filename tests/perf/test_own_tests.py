# SPDX-License-Identifier: GPL-2.0-only
"""perf's own tests: no case does worse on patched than on stock."""

import re
import shutil

import pytest

from rig.build import kbuild
from rig.host.cache import cached
from rig.host.paths import LOGS
from rig.machines import MACHINES

from ..names import each, named

RESULTS = ("FAILED", "Skip", "Ok")
FOLDER = "tools/perf/tests/shell"
SCRIPTS = """
    record record_sideband record_weak_term stat stat+csv_output
    stat+csv_summary stat+event_uniquifying stat+json_output stat+shadow_stat
    stat+std_output test_event_open_fallback""".split()
CPUS = {"record_sideband": "2"}
# One case expects two runs of `true` to be preempted equally often.
PREFIXES = {"stat": "chrt -f 1"}
# The cases that must fail on both kernels: a guest's perf has no BPF programs.
CANNOT_PASS = {"record": ["Uid sampling"]}
# They need bash, Python and GNU's tools, which the guest has from the host.
RUN_SCRIPT = """
ln -s /host/usr/bin/bash /bin/bash
ln -s /proc/self/fd /dev/fd
folder=$PWD && cd /tmp
PATH=/opt/bin:/host/usr/bin:/bin PYTHON=python3 {} bash "$folder/{}.sh" 2>&1
echo "status $?"
"""


def parse(text):
    return {"-".join([number, *re.findall(r"[A-Za-z0-9]+", name)]): result
            for number, name, result in re.findall(
                rf"^ *([\d.]+): (.*?) *: ({'|'.join(RESULTS)})", text, re.M)}


@named("perf-test/built-in")
def test_built_in(compare, part):
    stock, patched = map(parse, compare(
        MACHINES["skylake"], "perf test --sequential 2>&1 || :",
        "perf").values())
    with part("most-pass-on-stock"):
        assert list(stock.values()).count("Ok") > len(stock) / 2, stock
    for name, was in stock.items():
        # No result is worse than a failure.
        if was != "FAILED":
            with part(name):
                assert (RESULTS.index(patched.get(name, "FAILED"))
                        >= RESULTS.index(was))


@pytest.fixture
def scripts(linux):
    return cached("perf-scripts", kbuild.parts("patched", FOLDER),
                  lambda target: shutil.copytree(linux / FOLDER, target,
                                                 dirs_exist_ok=True))


@named("perf-test/{name}")
@each("name", SCRIPTS)
def test_script(name, scripts, compare, part, log):
    texts = compare(MACHINES["skylake"].with_cpus(CPUS.get(name, "1")),
                    RUN_SCRIPT.format(PREFIXES.get(name, ""), name), "perf",
                    share=scripts)
    failures = CANNOT_PASS.get(name, [])
    for side, text in texts.items():
        (LOGS / f"{log}-{side}.log").write_text(text)
        with part(side):
            assert text.endswith(f"status {int(bool(failures))}\n"), text
            if failures:
                assert re.findall(r"^(.*) \[(?:Failed|No sample)", text,
                                  re.M) == failures, text
                assert "Unexpected signal" not in text
