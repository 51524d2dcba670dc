# SPDX-License-Identifier: GPL-2.0-only
"""The tests that use a guest as a person would: boot it, and run perf."""

import re
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import bench, builds, demo, drain, guest
from .jobs import Job, Outcome, Run, expect
from .paths import BUILD, CACHE, ROOT
from .proc import attempt

KUNIT_SUITES = ("perf_batch", "pebs_demux", "intel_constraints")
BOOT = """
set -e
cat /sys/devices/system/cpu/cpu2/topology/thread_siblings_list
perf stat -a -A -x, -e '{cycles,instructions,branches,cache-misses}' \\
    sleep 0.05 2>&1
echo 1 >/proc/sys/kernel/watchdog_thresh
pmis() { awk '$1 == "PMI:" { print $2 }' /proc/interrupts; }
before=$(pmis)
timeout 2 taskset -c 0 sh -c 'while :; do :; done' || :
echo "watchdog $(($(pmis) - before))"
"""
MEMORY = """
set -e
perf record -q -d -c 1009 -e cpu/event=0xd0,umask=0x82/up -- \\
    dd if=/dev/zero of=/dev/null bs=1 count=20000 2>/dev/null
perf script -F addr
"""
# Each prints the samples and the lost samples that perf reports.
STATS = """
perf report --stats | awk '$1 == "SAMPLE" && !s { s = $3 }
    $1 == "LOST_SAMPLES" && !l { l = $3 } END { print s + 0, l + 0 }'
"""
COLLIDE = """
set -e
perf record -q -c 100003 -e '{branches:up,branches:up}' -- \\
    sha256sum /opt/bin/perf >/dev/null
""" + STATS
CORRUPT = """
set -e
perf record -q -c 100003 -e instructions:up -g -- \\
    sha256sum /opt/bin/perf >/dev/null
""" + STATS
CORRUPTIONS = {
    "haswell": ("index", "status"),
    "skylake": ("index", "status"),
    "icelake": ("size", "index", "status"),
    "clearwaterforest": ("size", "index", "status"),
}
# Each prints its PMIs, samples and distinct data addresses.
MEMORY_MODES = {
    "mem": "perf mem record",
    "mem-cpu": "perf mem record -a",
    "weight": "perf record -d -W -e cpu/event=0xd0,umask=0x81/pp",
    "weight-cpu": "perf record -a -d -W -e cpu/event=0xd0,umask=0x81/pp",
}
MEMORY_BATCH = """
set -e
pmis() {{ awk '$1 == "PMI:" {{ print $2 }}' /proc/interrupts; }}
before=$(pmis)
{} -- sha256sum /opt/bin/perf /opt/bin/perf >/dev/null 2>&1
echo $(($(pmis) - before)) $(perf script -F addr | wc -l) \\
    $(perf script -F addr | sort -u | wc -l)
"""
VERBOSE = """
for options in '' -g '-k mono' --phys-data; do
    perf record -v -e cycles:pp $options -- sha256sum /opt/bin/perf >said 2>&1
    grep ' interrupts' said
    perf script -F ip -G | wc -l
done
"""
REPEAT = """
set -e
perf stat -a -x, -e cycles,instructions:k,branches:u -- \\
    perf record -q -e cycles:pp -- sha256sum /bin/busybox 2>&1
perf script -F time,ip,period --ns
"""


def with_perf(side: str, machine: guest.Machine) -> guest.Guest:
    return guest.prepare(machine, side, {"/opt/bin/perf": builds.perf(side)})


def boot(cpu: str, side: str, only: str) -> Run:
    target = with_perf(side, guest.Machine(cpu, "4,threads=2"))

    def run() -> Iterator[Outcome]:
        result = guest.run(target, BOOT, f"boot-{cpu}-{side}", guest.TIMEOUT)
        text = result.stdout + result.stderr
        yield expect("clean", not result.status and not result.trouble(),
                     result.trouble() + text)
        pebs = guest.CPUS[cpu][1]
        line = ("Architectural PEBS" if pebs == guest.ARCH_PEBS
                else f"PEBS fmt{pebs}+")
        yield expect("pebs-format", line in result.console,
                     f"no '{line}' in the kernel's log")
        yield expect("siblings", text.startswith("2-3\n"), text)
        yield expect("counts-on-each-cpu",
                     len(re.findall(r"^CPU\d,[1-9]\d*,", text, re.M)) == 16,
                     text)
        yield expect("watchdog", "NMI watchdog: Enabled" in result.console
                     and re.search("^watchdog [12]$", text, re.M), text)
        for suite in KUNIT_SUITES if side == "patched" else ():
            yield expect(f"kunit/{suite}", re.search(
                rf"# {suite}: pass:[1-9]\d* fail:0 skip:0", result.console),
                "the suite did not pass")

    return run


def slow_kunit(only: str) -> Run:
    """Other boots leave out the slow suites."""
    target = guest.prepare(guest.Machine(arguments="kunit.filter=speed=slow"),
                           "patched", {})

    def run() -> Iterator[Outcome]:
        result = guest.run(target, "true", "kunit", guest.TIMEOUT)
        yield expect("perf_assign", not result.trouble() and re.search(
            r"ok \d+ perf_assign", result.console), result.console[-3000:])

    return run


def data_addresses(cpu: str, only: str) -> Run:
    guests = {"stock": with_perf("stock", guest.Machine(cpu))}

    def run() -> Iterator[Outcome]:
        text = guest.outputs(guests, MEMORY, f"memory-{cpu}")["stock"]
        addresses = [int(word, 16) for word in text.split()]
        yield expect("", len(addresses) > 100 and all(
            0 < address < 1 << 47 for address in addresses), text)

    return run


def memory_batches(cpu: str, only: str) -> Run:
    guests = {"patched": with_perf("patched",
                                   guest.Machine(cpu))}
    script = "".join(map(MEMORY_BATCH.format, MEMORY_MODES.values()))

    def run() -> Iterator[Outcome]:
        text = guest.outputs(guests, script, f"mem-{cpu}")["patched"]
        for name, line in zip(MEMORY_MODES, text.splitlines(), strict=True):
            pmis, samples, addresses = map(int, line.split())
            # The model lacks Clearwater Forest's events for perf mem.
            blank = cpu == "clearwaterforest" and name.startswith("mem")
            yield expect(name, pmis * 5 < samples
                         and (blank or addresses > 20),
                         f"PMIs, samples and addresses: {line}")

    return run


def verbose(only: str) -> Run:
    """The patched perf says what happened, if the kernel does."""
    files = {"/opt/bin/perf": builds.perf("patched")}
    guests = {side: guest.prepare(guest.Machine(), side, files)
              for side in builds.SIDES}
    causes = ("", r"callchain \(-g.*", r"clockid \(-k\)",
              r"physical-address \(--phys-data\)")

    def run() -> Iterator[Outcome]:
        stock, patched = guest.outputs(guests, VERBOSE, "verbose").values()
        yield expect("stock", re.fullmatch(r"(\d+\n){4}", stock), stock)
        runs = re.findall(r"cycles:pp: (\d+) samples, (\d+) interrupts"
                          r"(?:; not batched: )?(.*)\n(\d+)\n", patched)
        yield expect("patched", len(runs) == len(causes) and all(
            re.fullmatch(cause, said) and samples == in_file
            and (int(interrupts) > 0.9 * int(samples)) == bool(cause)
            for cause, (samples, interrupts, said, in_file)
            in zip(causes, runs)), patched)

    return run


def lost_samples(only: str) -> Run:
    guests = {"patched": with_perf("patched",
                                   guest.Machine("haswell"))}

    def run() -> Iterator[Outcome]:
        text = guest.outputs(guests, COLLIDE, "collide")["patched"]
        samples, lost = map(int, text.split())
        yield expect("", not samples and lost, f"samples and lost: {text}")

    return run


def corrupt_buffer(cpu: str, fault: str, only: str) -> Run:
    """One record in a hundred is corrupt. Stock can hang, so is not run."""
    target = with_perf("patched",
                       guest.Machine(cpu, model=f"pebs-corrupt={fault}"))

    def run() -> Iterator[Outcome]:
        result = guest.run(target, CORRUPT, f"corrupt-{cpu}-{fault}",
                           guest.TIMEOUT)
        yield expect("ends", not result.status, result.stderr)
        yield expect("one-warning", not result.trouble() and
                     result.console.count("corrupt PEBS buffer") == 1,
                     result.trouble() or "the kernel did not warn just once")
        samples, lost = map(int, result.stdout.split() or "00")
        yield expect("goes-on", lost >= 5 and lost == (samples + lost) // 100,
                     f"{samples} samples, {lost} lost\n{result.stderr}")

    return run


def late_throttle(side: str, only: str) -> Run:
    target = guest.prepare(
        guest.Machine(model="pmi-skid=900"), side,
        {"/opt/bin/late_throttle": builds.programs() / "late_throttle"})

    def run() -> Iterator[Outcome]:
        result = guest.run(target, "late_throttle", f"late-throttle-{side}",
                           guest.TIMEOUT)
        trouble = result.trouble()
        yield expect("", not result.status and (
            "x86_pmu_stop" in trouble if side == "stock" else not trouble),
            result.stdout + (trouble or "the kernel did not warn"))

    return run


def repeatable(only: str) -> Run:
    target = with_perf("patched", guest.Machine(smp="2"))

    def run() -> Iterator[Outcome]:
        first, second = guest.outputs({"1": target, "2": target}, REPEAT,
                                      "repeat").values()
        yield expect("", first == second and first.count("\n") > 50,
                     f"{first[:300]}\nagainst\n{second[:300]}")

    return run


def fork_load(only: str) -> Run:
    """With an unpatched perf, which knows nothing of batches."""
    measure = bench.prepare_ordering()

    def run() -> Iterator[Outcome]:
        stock, patched = measure().values()
        detail = f"stock {stock}, patched {patched}"
        # Nothing waits while perf is awake, which these rings make often.
        yield expect("batches", patched["pmis"] < patched["samples"] * 0.85,
                     detail)
        # The CPUs take turns, so one can stand still between a record and its
        # output while perf reads two rounds.
        yield expect("unordered",
                     patched["unordered"] <= stock["unordered"] + 3, detail)
        yield expect("unresolved",
                     patched["unresolved"] <= stock["unresolved"], detail)

    return run


def same_profile(only: str) -> Run:
    measure = demo.prepare()

    def run() -> Iterator[Outcome]:
        profiles = measure()
        stock, patched = profiles.values()
        detail = demo.table(profiles)
        yield expect("fewer-interrupts",
                     patched.interrupts <= patched.samples * 0.02, detail)
        yield expect("fewer-instructions",
                     0 < 3 * patched.instructions / patched.samples
                     <= stock.instructions / stock.samples, detail)
        # Four standard errors of the difference of two such samplings.
        yield expect("same-profile", stock.samples > 2000 and all(
            abs(patched.percent.get(symbol, 0) - share)
            <= 4 * (2 * share * (100 - share) / stock.samples) ** 0.5
            for symbol, share in list(stock.percent.items())[:demo.ROWS]),
            detail)

    return run


def targets(cpu: str, only: str) -> Run:
    measure = bench.prepare(cpu)

    def run() -> Iterator[Outcome]:
        figures = measure()
        for row in bench.ROWS:
            stock, patched = (figures[side][row.name] for side in builds.SIDES)
            if row.met:
                yield expect(row.name, row.met(stock, patched),
                             f"stock {stock}, patched {patched}: the target "
                             f"is {row.target}")

    return run


def drain_targets(cpu: str, only: str) -> Run:
    measure = drain.prepare(cpu, builds.SIDES)
    return lambda: [expect(name, met, detail) for name, met, detail
                    in drain.targets(cpu, measure())]


def make_run() -> Iterator[Outcome]:
    """`make run` as a user types it: text stays text, and files come back."""
    command = ("./mine '$(error no)' \"a  b\" `echo c` >kept; echo out; "
               "echo err >&2; perf record -q -e cycles:pp true; exit 42")
    with tempfile.TemporaryDirectory(dir=BUILD, suffix=" a,b") as folder:
        mine = Path(folder) / "mine"
        mine.write_text('#!/bin/sh\nprintf "%s|" "$@"\n')
        mine.chmod(0o755)
        env = {"XDG_CACHE_HOME": str(CACHE.parent)}
        done = attempt(["make", "run", f"CMD={command}", f"SHARE={folder}",
                        f"TIMEOUT={guest.TIMEOUT}"], ROOT, env)
        yield expect("output", done.stdout == "out\n" and re.search(
            r"^err\nmake.*Error 42$", done.stderr, re.M),
            done.stdout + done.stderr)
        files = {path.name: path.read_bytes()
                 for path in Path(folder).iterdir() if path.is_file()}
        yield expect("share", files.get("kept") == b"$(error no)|a  b|c|"
                     and files.get("perf.data", b"").startswith(b"PERFILE2"),
                     f"the folder has {sorted(files)}")
    done = attempt([sys.executable, "-B", "-m", "rig", "run"], ROOT,
                   {**env, "CMD": "exit 42", "SHARE": "none"})
    yield expect("status", done.returncode == 42, done.stderr)


def jobs() -> Iterator[Job]:
    for cpu in guest.PMUS:
        for side in builds.SIDES:
            yield Job(f"boot/{cpu}/{side}", partial(boot, cpu, side))
        yield Job(f"perf/data-address/{cpu}", partial(data_addresses, cpu))
    yield Job("kunit", slow_kunit)
    for cpu in ("skylake", "icelake", "sapphirerapids", "clearwaterforest"):
        yield Job(f"perf/memory/{cpu}", partial(memory_batches, cpu))
    yield Job("perf/verbose", verbose)
    yield Job("perf/lost-samples", lost_samples)
    for cpu, faults in CORRUPTIONS.items():
        for fault in faults:
            yield Job(f"perf/corrupt/{cpu}/{fault}",
                      partial(corrupt_buffer, cpu, fault))
    for side in builds.SIDES:
        yield Job(f"perf/late-throttle/{side}", partial(late_throttle, side))
    yield Job("perf/repeatable", repeatable)
    yield Job("perf/fork-load", fork_load)
    yield Job("perf/demo", same_profile)
    yield Job("perf/make-run", lambda only: make_run)
    for cpu in bench.CPUS:
        yield Job(f"bench/{cpu}", partial(targets, cpu))
    for cpu in drain.CPUS:
        yield Job(f"bench/drain/{cpu}", partial(drain_targets, cpu))
