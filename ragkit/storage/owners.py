"""Who works on a run, and whether that process is known to be dead."""

import os
import socket
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


def new_owner() -> str:
    return f"{_machine()} {os.getpid()} {uuid.uuid4().hex}"


def is_dead(owner: str) -> bool:
    """Only of a process on this machine. For another, its lease has to run out."""
    machine, process, _ = owner.rsplit(" ", 2)
    if machine != _machine():
        return False
    try:
        return bool(psutil.Process(int(process)).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@cache
def _machine() -> str:
    """Containers may share a host's name, but each has its own process numbers."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').readlink()}"
    return f"{socket.gethostname()}/{uuid.getnode()}"
