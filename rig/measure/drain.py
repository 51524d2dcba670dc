# SPDX-License-Identifier: GPL-2.0-only
"""`make bench`: what programs/drain.c measures, and the targets for it."""

from collections.abc import Iterator, Sequence

from .. import machines
from ..host.proc import say
from ..vm import guest
from . import bench

CPUS = ("ivybridge", "haswell", "skylake", "icelake", "clearwaterforest")
KERNELS = ("stock", "one-pass", "patched")
LABELS = {
    "one.1": "1 record",
    "address.1": "1 record with a data address",
    "one.10": "10 records of 1 event",
    "one.next": "records 11 to 20 of 1 event",
    "one.full": "full buffer of 1 event",
    "four.10": "10 records of 4 events",
    "four.next": "records 11 to 20 of 4 events",
    "four.full": "full buffer of 4 events",
    "all.10": "10 records, an event on each counter",
    "all.next": "records 11 to 20, each counter in use",
    "all.full": "full buffer, an event on each counter",
    "pmi.one": "whole PMI for 1 record, 1 event",
    "pmi.four": "whole PMI for 1 record, 4 events",
    "misleading": "misleading bits in 100,000 records",
}
BATCHES = [name for name in LABELS if name.endswith((".next", ".full"))]


def measure(cpu: str, kernels: Sequence[str] = KERNELS) -> bench.Figures:
    say(f"Measuring the drain on the {cpu} model")
    return bench.parse(guest.compare(machines.MACHINES[cpu].metered(), "drain",
                                     ["drain"], f"drain-{cpu}", kernels))


def targets(cpu: str,
            figures: bench.Figures) -> Iterator[tuple[str, bool, str]]:
    """The name of each, whether it is met, and what it asks for."""
    stock, patched = figures["stock"], figures["patched"]
    pebs = machines.CPUS[cpu].pebs
    for name in LABELS:
        limit = 1 if name == "misleading" or (
            pebs == 3 and name.startswith("four")) else 1.03
        yield (name, patched[name] <= stock[name] * limit,
               f"{LABELS[name]}: {patched[name]:,.0f} is to be at most "
               f"{limit} of stock's {stock[name]:,.0f}")
    # From format 3 on, the batch of one event is a run. Those of several are
    # not, as each event here has a ring of its own.
    runs = [name for name in BATCHES if name.startswith("one") and pebs >= 3]
    for label, names in (("flat", set(BATCHES) - set(runs)),
                         ("flat-run", set(runs))):
        if costs := [patched[name] for name in names]:
            yield (label, max(costs) <= min(costs) * 1.1,
                   f"past the tenth, a record costs {min(costs):,.0f} to "
                   f"{max(costs):,.0f}, which is to be within 10%")


def table(cpu: str, figures: bench.Figures) -> str:
    return "\n".join([
        f"{'Instructions a record, ' + cpu:41}{'stock':>8}{'one-pass':>10}"
        f"{'two-pass':>10}{'ratio':>7}",
        *(f"{label:41}{stock:8,.0f}{one:10,.0f}{two:10,.0f}"
          + (f"{two / stock:7.3f}" if stock else "")
          for name, label in LABELS.items()
          for stock, one, two in [[figures[k][name] for k in KERNELS]]),
        *(f"MISSED: {text}" for _, met, text in targets(cpu, figures)
          if not met)])
