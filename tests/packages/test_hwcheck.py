# SPDX-License-Identifier: GPL-2.0-only
"""The tarball of `make hwcheck`, in guests."""

import re

import pytest

from rig.build import hwcheck
from rig.machines import ARM_CPUS, MACHINES, SIDES

from ..names import each, named

UNPACK = f"tar -xzf /opt/bin/{hwcheck.NAME}.tar.gz && cd {hwcheck.NAME}\n"
# machine: the lines of the probe that must differ
DIFFERENCES = {
    **dict.fromkeys(("haswell", "skylake", "icelake", *ARM_CPUS), ""),
    "skylake+late": "to its interrupt|too long",
    "haswell+zero": "name their counter|another's record",
    "haswell+bystander": "too long|another's record",
    "cortex-a15+dead": "interrupts per period",
}
# Stock drops a record that names no counter, and does not report it lost.
ON_STOCK = {"haswell+zero": "name their counter|shared|another's record"}
# The sample rate is not the default, and cannot be written.
UNUSUAL = """
cd /proc/sys/kernel
echo 77777 >perf_event_max_sample_rate
echo 0 >perf_cpu_time_max_percent
cd /tmp
settings() {
    cat /proc/sys/kernel/perf_* /proc/sys/kernel/nmi_watchdog \\
        /sys/devices/system/cpu/online \\
        /sys/bus/event_source/devices/cpu/pebs_max_batch
    ls /sys/fs/cgroup
}
before=$(settings)
""" + UNPACK
INTERRUPT = """
./hwcheck pebs_sched &
while [ "$(settings)" = "$before" ]; do sleep 0.01; done
kill $!
wait $!
echo "status $?"
sleep 1
"""
RESTORED = '[ "$(settings)" = "$before" ] && echo restored'


@pytest.fixture
def run(boot):
    return lambda machine, side, script: boot(
        MACHINES[machine], side, hwcheck.tarball()).output(
            f"exec 2>&1\n{script}")


@named("hwcheck/none")
def test_no_pmu(run):
    assert "no PMU" in run("none", "stock", UNPACK + "./hwcheck")


@named("hwcheck/{machine}/{side}")
@each("side", SIDES)
@each("machine", DIFFERENCES)
def test_probe(machine, side, run, part):
    text = run(machine, side, UNPACK + "./hwcheck probe")
    with part("ran"):
        assert "\nagrees" in text and "not run" not in text, text
    with part("assumptions"):
        differs = re.findall(r"^differs.*", text, re.M)
        table = DIFFERENCES | ON_STOCK if side == "stock" else DIFFERENCES
        wanted = list(filter(None, table[machine].split("|")))
        assert len(differs) == len(wanted), text
        assert all(words in line for words, line in zip(wanted, differs)), text
    if machine == "skylake":
        with part("cost"):
            found = re.search(r"20 kHz: ([\d.]+) interrupts and (\d+)", text)
            assert int(found[2]) > 100, text
            assert (float(found[1]) < 0.1) == (side == "patched"), text


@named("hwcheck/{name}")
@each("name, script, wanted", [
    ("whole", "./hwcheck\n", r"pebs_sched +[1-9]\d* passed"),
    ("interrupted", INTERRUPT, "status 130")], ids=["whole", "interrupted"])
def test_whole(name, script, wanted, run, part):
    text = run("smp", "patched", UNUSUAL + script + RESTORED)
    with part("report"):
        assert re.search(wanted, text), text
        assert not re.search("failed:|early|not run", text), text
    with part("restored"):
        assert "restored" in text, text
