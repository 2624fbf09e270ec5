"""Time and peak memory of the public calls and commands, on a small input, a usual one and one 10x larger.

    apt-get install linux-doc-6.1 pandoc
    python benchmarks/scaling.py [GROUP...]

Each group and size runs in a new process, so a first call pays for its imports. It needs Linux.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

SIZES = (20, 2_000, 20_000)
GROUPS = ("readers", "index", "commands", "store", "memory", "workflow", "agent", "streaming")


# A child's own count of its peak, since the one that wait() gives starts from its parent's.
COMMAND = """
import sys
from ragkit.cli import main
status = main()
print(open("/proc/self/status").read(), file=sys.stderr)
sys.exit(status)
"""


class Meter:
    def __init__(self) -> None:
        self.results: dict[str, tuple[float, float]] = {}

    def __call__(self, name: str, work, times: int = 1):
        """The median of `times` calls, and how far they raised the peak."""
        Path("/proc/self/clear_refs").write_text("5")
        before, seconds = peak(Path("/proc/self/status").read_text()), []
        for _ in range(times):
            started = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - started)
        self.results[name] = median(seconds), peak(Path("/proc/self/status").read_text()) - before
        return result

    def command(self, name: str, *arguments: str, given: str = "") -> None:
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", COMMAND, *arguments], input=given, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        self.results[name] = time.perf_counter() - started, peak(done.stderr)


def peak(status: str) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def paragraphs(count: int) -> list[str]:
    """Of plain prose, from the manual of Linux."""
    found: dict[str, None] = {}
    for path in sorted(Path("/usr/share/doc/linux-doc-6.1/html/_sources").rglob("*.txt")):
        texts = (" ".join(text.split()) for text in path.read_text().split("\n\n"))
        found |= dict.fromkeys(
            text for text in texts if re.fullmatch(r"[A-Z][A-Za-z0-9 ,.;:/?_()'\"-]{60,600}", text)
        )
        if len(found) >= count:
            return list(found)[:count]
    raise SystemExit("too few paragraphs: install linux-doc-6.1")


def run(group: str, size: int) -> dict[str, tuple[float, float]]:
    import scaling_cases

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        getattr(scaling_cases, group)(meter := Meter(), paragraphs(size))
    return meter.results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS, metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="in paragraphs")
    arguments = parser.parse_args()
    print(f"{'ms, and MB added':44}" + "".join(f"{size:>18,}" for size in arguments.sizes))
    for group in arguments.groups:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            columns = [pool.submit(run, group, size).result() for size in arguments.sizes]
        for name in columns[0]:
            cells = "".join(f"{column[name][0] * 1000:12,.1f}{column[name][1]:6,.0f}" for column in columns)
            print(f"{group + ': ' + name:44}{cells}", flush=True)


if __name__ == "__main__":
    main()
