# SPDX-License-Identifier: GPL-2.0-only
"""Intel's event lists, from Linux's copy or a checkout of intel/perfmon."""

import csv
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..host import tables
from ..host.proc import RigError

FIXED = 32      # the bit of fixed counter 0 in a mask of counters
EDGE, ANY, INV, CMASK, EQ = 1 << 18, 1 << 21, 1 << 23, 1 << 24, 1 << 36
FLAGS = EDGE | ANY | INV | 0xff * CMASK
# By PMU: CPUID's core type, and the role in intel/perfmon's mapfile
KINDS = {"": (0, ""), "core": (0x40, "Core"), "atom": (0x20, "Atom"),
         "lowpower": (0x20, "LowPower_Atom")}


@dataclass(frozen=True)
class Core:
    """A row of cores.txt."""
    name: str
    id: str
    kind: str
    native_id: int
    version: int
    general: int
    fixed: int
    pebs: int
    flags: str

    def numbers(self) -> tuple[int, ...]:
        family, model = self.id.split("-")[:2]
        return (int(family), int(model, 16), KINDS[self.kind][0],
                self.native_id, self.version, self.general, self.fixed,
                self.pebs)

    @property
    def ht_off(self) -> bool:
        return self.name.endswith("ht-off")


@dataclass(frozen=True)
class Event:
    name: str
    config: int
    counters: int
    pebs: int       # the counters that can sample it, if it has PEBS
    pdist: int      # those with precise distribution, if the list says
    msr: int


def cores() -> list[Core]:
    rows = tables.rows(Path(__file__).with_name("cores.txt"))
    return [Core(name, cpu, pmu, int(native or 0), int(version), int(general),
                 int(fixed, 16), int(pebs), flags)
            for name, cpu, kind, version, general, fixed, pebs, flags in rows
            for pmu, _, native in [kind.strip("-").partition(":")]]


def numbers(text: str) -> list[int]:
    return [int(word, 16 if "x" in word.lower() else 10)
            for word in re.findall(r"0[xX][0-9a-fA-F]+|\d+", text)]


def mask(text: str) -> int:
    return sum({1 << bit for bit in numbers(text)})


def events_of(entry: Mapping[str, str], core: Core) -> Iterator[Event]:
    """One for each encoding: a list of codes or masks gives alternatives."""
    def field(name: str) -> list[int]:
        return numbers(entry.get(name, "")) or [0]

    codes, umasks = field("EventCode"), field("UMask")
    text = entry["CounterHTOff" if core.ht_off else "Counter"]
    counters = mask(text)
    if text.startswith("Fixed"):
        # Old lists number these from 1, or have no encoding for them.
        index = (0 if "INST_RETIRED" in entry["EventName"] else
                 2 if ".REF" in entry["EventName"] else
                 1 if "CLK_UNHALTED" in entry["EventName"] else
                 numbers(text)[0] % FIXED)
        codes, umasks, counters = [0], [index + 1], 1 << FIXED + index

    # Linux's copy leaves these out where every event has PEBS.
    said = [field(name)[0] for name in ("PEBS", "Precise", "CollectPEBSRecord")
            if name in entry]
    has_pebs = any(said) if said else core.flags == "any"
    pebs = has_pebs * (mask(entry.get("PEBScounters", "")) or counters)
    flags = (field("EdgeDetect")[0] * EDGE | field("AnyThread")[0] * ANY |
             field("Invert")[0] * INV | field("CounterMask")[0] * CMASK |
             field("Equal")[0] * EQ | field("UMaskExt")[0] << 40)
    for code in codes:
        for umask in umasks:
            yield Event(entry["EventName"],
                        code | (umask & 0xff) << 8 | umask >> 8 << 40 | flags,
                        counters, pebs,
                        has_pebs * mask(entry.get("PDISTCounter", "")),
                        field("MSRIndex")[0])


def read_map(path: Path) -> Iterator[dict[str, str]]:
    """The rows for Intel's CPUs."""
    remedy = "Set PERFMON= to a checkout of intel/perfmon."
    if not path.is_file():
        raise RigError(f"there is no file {path}. {remedy}")
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file)
        for row in reader:
            if not any(row.values()):
                continue
            where = f"{path}, line {reader.line_num}"
            for column in ("Family-model", "Filename", "EventType"):
                if not row.get(column):
                    raise RigError(f"{where}: it has no {column}. {remedy}")
            if not row["Family-model"].startswith("GenuineIntel"):
                continue
            try:
                re.compile(row["Family-model"])
            except re.error as error:
                raise RigError(f"{where}: {error}. {remedy}") from None
            yield row


class Lists:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = [row for row in read_map(folder / "mapfile.csv")
                     if row["EventType"] in ("core", "hybridcore")]

    def path(self, core: Core) -> Path | None:
        return next((self.folder / row["Filename"].lstrip("/")
                     for row in self.rows
                     if re.fullmatch(row["Family-model"],
                                     f"GenuineIntel-{core.id}")
                     and row.get("Core Role Name") in
                     (None, KINDS[core.kind][1])), None)

    def without_core(self) -> list[str]:
        known = {self.path(core) for core in cores()}
        return sorted({row["Filename"] for row in self.rows if self.folder
                       / row["Filename"].lstrip("/") not in known})

    def events(self, core: Core) -> dict[int, Event]:
        """By encoding, with what any of its entries allows.

        Linux has a folder for a CPU, and no counters for HT off.
        """
        path = self.path(core)
        if not path:
            return {}
        try:
            entries = ([entry for file in sorted(path.glob("*.json"))
                        for entry in json.loads(file.read_bytes())
                        if isinstance(entry, dict)] if path.is_dir()
                       else json.loads(path.read_bytes())["Events"])
        except (OSError, ValueError, KeyError) as error:
            raise RigError(f"cannot read the event list {path}: {error}"
                           ) from None
        found: dict[int, Event] = {}
        for entry in entries:
            if ("CounterHTOff" if core.ht_off else "Counter") in entry and (
                    entry.get("Unit") in (None, f"cpu_{core.kind}")):
                for event in events_of(entry, core):
                    old = found.get(event.config, event)
                    found[event.config] = Event(
                        old.name, old.config, old.counters | event.counters,
                        old.pebs | event.pebs, old.pdist | event.pdist,
                        old.msr or event.msr)
        return found
