# SPDX-License-Identifier: GPL-2.0-only
"""The rules of the differential test: no program may do worse on patched.

rig/programs/differ.c runs the same random programs on both kernels. Their
timing differs, as patched takes less of the CPU, so each rule says what it
allows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

TICK = 4_000_000
# The reader's own step, and the time from a record to its interrupt
MOMENT = 50_000
SAMPLE_BYTES = 80
FULL_RATE = 100_000
CALLCHAIN, CGROUP = 1 << 5, 1 << 21
# Values of the enums in programs/differ.c
PROMPT, ASLEEP_IN_POLL = 1, 3
SPIN = QUIET = NO_CALLS = 0
PERIODS, PAUSES, RDPMC = 3, 4, 5
OWN_CLOCK = 1
COSTLIER = "more kernel instructions"

Figures = dict[str, int]


@dataclass(frozen=True)
class Seen:
    """What one program saw on one kernel."""
    whole: Figures
    events: list[Figures]
    text: str

    @property
    def large(self) -> bool:
        """Does stock batch it too, as large PEBS?"""
        return self.whole["extra"] != OWN_CLOCK and all(
            not event["freq"] and not event["fields"] & (CALLCHAIN | CGROUP)
            and (event["watermark"] or not event["wakeup"])
            for event in self.events)

    @property
    def busy(self) -> int:
        """The nanoseconds for which the CPU ran, to which sleeps add none."""
        return self.whole["user_insns"] + self.whole["insns"]


def unsampled(event: Figures) -> int:
    return abs(event["count"] - event["periods"])


def parse(text: str) -> Iterator[Seen]:
    for part in re.findall(r"^seed=.*\n(?: .*\n)+", text, re.M):
        whole, *events = ({name: int(value) for name, value
                           in re.findall(r"(\w+)=(\d+)", line)}
                          for line in part.splitlines())
        yield Seen(whole, events, part)


def taken(event: Figures) -> int:
    return event["samples"] + event["lost"] + event["pmu_lost"]


def sample_faults(stock: Seen, patched: Seen, old: Figures,
                  new: Figures) -> Iterator[str]:
    # These come by the clock, and the same work ends sooner on patched.
    throttled = old["throttles"] or (stock.whole["grouped"]
                                     and stock.events[0]["throttles"])
    timed = old["freq"] or throttled or not old["user_only"]
    due = taken(old) * (min(1, patched.whole["took"] / stock.whole["took"],
                            patched.busy / stock.busy) if timed else 1)
    # The kernel's own events are fewer, by no more than its instructions are.
    if not old["freq"] and not old["user_only"]:
        saved = min(old["count"] - new["count"],
                    stock.whole["insns"] - patched.whole["insns"])
        due = min(due, taken(old) * (1 - saved / max(1, old["count"])))
    # The reader's own work is sampled too, and a frequency is never exact.
    # A throttled event can have begun one more tick on stock.
    slack = 4 + (stock.whole["max_rate"] * TICK // 10**9
                 if throttled else 0)
    if taken(new) < due * (0.9 if timed else 0.98) - slack:
        yield "fewer samples"
    # Each wakeup of a sleeping reader unthrottles a task's event.
    unlimited = (old["throttles"] and not stock.whole["cpu_wide"]
                 and stock.whole["habit"] == ASLEEP_IN_POLL)
    if not (stock.large or unlimited) and taken(new) > taken(old) * 1.25 + 10:
        yield "more samples than the frequency or the limit allows"

    # A ring that is nearly full on stock can overflow by a shift in time.
    # The samples of a pause count as lost, and any number can fall into one.
    if (old["fill"] < old["size"] * 0.9 and not old["lost"] and new["lost"]
            and (stock.whole["control"] != PAUSES or old["ring"])):
        yield "lost samples where stock has none"
    kept = (old["samples"] - old["in_pause"]) * due / max(1, taken(old))
    if new["samples"] < kept * 0.85 - slack - 2:
        yield "fewer samples reach the reader"
    # Where an event stops before its PMI, stock makes up a call chain.
    if new["pmu_lost"] > old["pmu_lost"] + (
            new["samples"] // 50 + 1 if new["fields"] & CALLCHAIN else 0):
        yield "more samples that the PMU lost"
    for name in ("in_pause", "wrong_task"):
        if new[name] > old[name]:
            yield name


def weight_faults(stock: Seen, patched: Seen, old: Figures,
                  new: Figures) -> Iterator[str]:
    if old["lost"] or new["lost"] or old["throttles"] or new["throttles"]:
        return
    # A group whose leader has no ring is throttled without a record of it.
    limit = stock.whole["max_rate"] * stock.whole["took"] / 10**9
    if not stock.large and old["samples"] > 0.95 * limit:
        return

    # A new period cuts the old one short.
    period = max(old["max_period"], new["max_period"])
    share = 0.05 if new["freq"] or stock.whole["control"] == PERIODS else 0
    # On either kernel, a stop between a wrap and its record drops a period.
    # The model counts those, and more than a few would not be chance.
    dropped = new["pmu_lost"] + min(patched.whole["disarmed"], 3)
    if (old["samples"] and unsampled(new) > unsampled(old)
            + (2 + dropped) * period + new["count"] * share):
        yield "the periods stand for less of the count"

    share_of_first = (stock.whole["first"]
                      / (stock.whole["first"] + stock.whole["second"]))

    def error(event: Figures) -> float:
        both = event["weight_first"] + event["weight_second"]
        return abs(event["weight_first"] - both * share_of_first)

    # Each change of function puts a part of a period on the wrong side.
    chance = 2 + 2 * min(stock.whole["phases"], old["samples"]) ** 0.5
    if error(new) > error(old) + chance * period + new["periods"] / 50:
        yield "a function has the wrong weight"
    # Even work has one right number, which stock can miss by falling in step.
    rights: list[float] = [old["in_first"]]
    if stock.whole["work"] == SPIN:
        rights.append(old["samples"] * share_of_first)
    if old["freq"] and all(abs(new["in_first"] - right)
                           > right / 4 + chance + 4 for right in rights):
        yield "a function has another number of samples"


def timing_faults(stock: Seen, patched: Seen, old: Figures,
                  new: Figures) -> Iterator[str]:
    # Large PEBS waits for a full buffer, so the phase decides for how long.
    if not stock.large:
        if new["disorder"] > old["disorder"] + MOMENT:
            yield "worse order"
        if new["delay"] > old["delay"] + TICK + MOMENT:
            yield "a sample came over a tick late"
    # A reader that is busy with a pause is late by itself.
    if (stock.whole["habit"] in (PROMPT, ASLEEP_IN_POLL)
            and stock.whole["control"] != PAUSES
            and old["fill"] < old["size"] * 0.9
            and new["fill"] > old["fill"] * (1.2 if old["freq"] else 1.05)
            + 3 * SAMPLE_BYTES and stock.whole["wakeups"] > 2):
        yield "a later wakeup"
    if old["rdpmc"] and not new["rdpmc"]:
        yield "no RDPMC"


def fdinfo_faults(patched: Seen) -> Iterator[str]:
    whole, events = patched.whole, patched.events
    if len({event["batches"] for event in events}) > 1:
        yield "fdinfo differs between events that share the PEBS buffer"
    elif not events[0]["batches"]:
        # RDPMC ends batching only from its first use.
        if (any(event["delay"] > MOMENT for event in events)
                and whole["control"] != RDPMC):
            yield "fdinfo says no, but samples waited"
    elif (len(events) == 1 and taken(events[0]) > 100 and not events[0]["lost"]
          and (whole["work"], whole["noise"], whole["control"])
          == (SPIN, QUIET, NO_CALLS) and whole["max_rate"] == FULL_RATE
          and events[0]["wakeup"] not in (2, 7)
          and whole["pmis"] > taken(events[0]) / 2):
        yield "fdinfo says yes, but a calm program did not batch"


def starved(stock: Seen, old: Figures) -> bool:
    """Has stock sampled under half of the count, and so is no measure?

    A new frequency starts the period afresh. If they come often, there are
    samples only until the period has outgrown the gap, and two runs on stock
    can differ by half in their number.
    """
    return (bool(old["freq"]) and not old["lost"]
            and old["periods"] < old["count"] / 2
            and stock.whole["control"] == PERIODS)


def faults(stock: Seen, patched: Seen) -> Iterator[str]:
    for index, (old, new) in enumerate(zip(stock.events, patched.events,
                                           strict=True)):
        found = [*sample_faults(stock, patched, old, new),
                 *weight_faults(stock, patched, old, new)]
        if starved(stock, old):
            found = [fault for fault in found if fault in (
                "wrong_task", "in_pause", "more samples that the PMU lost")]
        for fault in (*found, *timing_faults(stock, patched, old, new)):
            yield f"event {index}: {fault}"
    yield from fdinfo_faults(patched)
    if patched.whole["bad_reads"] > stock.whole["bad_reads"]:
        yield "RDPMC gave a wrong count"

    # Where stock batches, it leaves out wakeups that were asked for, and the
    # flushes that keep a pause's samples out of the ring.
    if stock.large and (patched.whole["pmis"] > stock.whole["pmis"] + 2
                        or stock.whole["control"] == PAUSES):
        return
    more = (sum(map(taken, patched.events))
            / max(1, sum(map(taken, stock.events))))
    # The second pass of the drain is paid for by cheaper output, which a
    # sample that finds its ring full does not get.
    unpaid = 150 * sum(event["lost"] for event in patched.events)
    if (patched.whole["insns"]
            > stock.whole["insns"] * 1.05 * max(1, more) + 20_000 + unpaid):
        yield COSTLIER
