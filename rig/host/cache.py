# SPDX-License-Identifier: GPL-2.0-only
"""The folders that all clones share, and the locks that guard them."""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .paths import BUILD, CACHE
from .proc import RigError, need_space, output, say

# One for each project's trees and objects. "tools" is for all else, and its
# holder takes no other.
LOCKS = ("linux", "qemu", "tools")

held: set[tuple[int, str]] = set()
failures: dict[Path, RigError] = {}


def digest(*parts: str | bytes) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@contextlib.contextmanager
def exclusive(name: str) -> Iterator[None]:
    """Keep other processes and threads away from what this lock guards."""
    key = threading.get_ident(), name
    if key in held:
        yield
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another build, which has {lock.name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        # A build that outlives a killed rig then keeps the lock.
        os.set_inheritable(lock.fileno(), True)
        held.add(key)
        try:
            yield
        finally:
            held.remove(key)
            fcntl.flock(lock, fcntl.LOCK_UN)


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Give an empty folder that takes the name `folder` once it is whole."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextlib.contextmanager
def tried_once(folder: Path) -> Iterator[None]:
    """If making it fails, fail at once for each later test that needs it."""
    if folder in failures:
        raise failures[folder]
    try:
        yield
    except RigError as failure:
        failures[folder] = failure
        raise


@functools.cache
def toolchain() -> str:
    return output(["gcc", "--version"])


def cached(name: str, inputs: Sequence[str], build: Callable[[Path], object],
           gigabytes: float = 0.1, lock: str = "linux") -> Path:
    """The folder that is named after `inputs`, which `build` fills once."""
    folder = CACHE / "built" / f"{name}-{digest(toolchain(), *inputs)}"
    if not folder.exists():
        with tried_once(folder), exclusive(lock):
            if not folder.exists():
                need_space(BUILD, gigabytes)
                with staged(folder) as partial:
                    build(partial)
    return folder
