#!/usr/bin/env python3
"""Times the probes in dist/ against the CUDA C++ originals and against the driver alone, on a real GPU.

If the GPU is on another machine, run it here with --build-only, copy the checkout with dist/, and run it there without
a folder. It takes 5 minutes. The floor is a program that only starts CUDA and makes a context. Memory is the peak
resident size. A search's "calls alone" are the same scripts with no model and no checks.

Exits 1 if a target is missed, and 2 if something could not be measured.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
FLOOR = DIST / "bench/floor"
ORIGINALS = DIST / "bench/originals"
PORTS = ("wedge_recover", "wedge_ab", "streams_events_probe", "victory_atomics")
ITERATIONS = 20_000
SEARCH_SECONDS = 10
TABLE_MILLISECONDS = 6_000
CALLS_A_SECOND = 20_000
# Ten times the work may take this much more memory, and still count as flat.
FLAT = 1.02

Command = list[str | Path]


class NotMeasuredError(Exception):
    pass


@dataclass
class Run:
    seconds: float
    peak_mib: float
    output: str


@dataclass
class Row:
    figure: str
    unit: str
    value: float
    baseline: float
    against: str
    target: float | None = None

    def is_missed(self) -> bool:
        return self.target is not None and self.value > self.target * self.baseline

    def __str__(self) -> str:
        ours, theirs = (f"{number:,.0f} {self.unit}" for number in (self.value, self.baseline))
        target = "" if self.target is None else f"{self.target:.2f}{' MISSED' * self.is_missed()}"
        return f"| {self.figure} | {ours} | {theirs}, {self.against} | {self.value / self.baseline:.2f} | {target} |"


def build_originals(folder: Path) -> None:
    """Builds them as their own headers say."""
    sources = [folder / f"{name}.cu" for name in PORTS]
    if missing := [source.name for source in sources if not source.is_file()]:
        raise NotMeasuredError(f"{folder} lacks {', '.join(missing)}")
    pinned = ROOT / ".toolchain/nvidia/cu13/bin/nvcc"
    nvcc = shutil.which(os.environ.get("NVCC") or pinned) or shutil.which("nvcc")
    if nvcc is None:
        raise NotMeasuredError("no nvcc: run `make dist`, which installs one, or set NVCC")
    ORIGINALS.mkdir(parents=True, exist_ok=True)
    for source in sources:
        libraries = f"-L{Path(nvcc).parent.parent / 'lib'}"
        run([nvcc, "-O2", "--cudart=static", libraries, "-o", ORIGINALS / source.stem, source])


def run(command: Command) -> Run:
    """One process, from start to exit, with its output in a file. Only a pass is worth timing."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        file.seek(0)
        output = file.read()
    # The original wedge_ab exits 0 whatever it finds, and a skipped case costs no time.
    flawed = [line for line in output.splitlines() if " SKIP " in line or ("bad=" in line and "bad=0" not in line)]
    if process.returncode != 0 or flawed:
        ending = "\n".join(flawed[:4] or output.splitlines()[-8:])
        raise NotMeasuredError(f"{' '.join(map(str, command))} did not pass:\n{ending}")
    return Run(seconds, usage.ru_maxrss / 1024, output)


def in_turn(commands: list[Command], rounds: int) -> list[list[Run]]:
    """Each round starts one command later, so that drift and a neighbour's teardown hit all alike."""
    runs: list[list[Run]] = [[] for _ in commands]
    for first in range(rounds):
        for index in range(first, first + len(commands)):
            runs[index % len(commands)].append(run(commands[index % len(commands)]))
    return runs


def milliseconds(runs: list[Run]) -> float:
    return 1e3 * median(each.seconds for each in runs)


def memory_row(figure: str, large: list[Run], small: list[Run], against: str) -> Row:
    return Row(figure, "MiB", median(r.peak_mib for r in large), median(r.peak_mib for r in small), against, FLAT)


def default_runs(rounds: int) -> list[Row]:
    programs: list[Command] = [[folder / name] for name in PORTS for folder in (DIST, ORIGINALS)]
    floor, released, *times = map(milliseconds, in_turn([[FLOOR], [FLOOR, "release"], *programs], rounds))
    rows = [
        Row(f"`{name}`, default run", "ms", ours, theirs, "its original", 1.15)
        for name, ours, theirs in zip(PORTS, times[::2], times[1::2], strict=True)
    ]
    return [*rows, Row("The floor, releasing its context", "ms", released, floor, "the floor")]


def iterations(rounds: int) -> list[Row]:
    """The difference between a long run and a run of one iteration."""
    loops: list[Command] = [[DIST / "wedge_recover"], [ORIGINALS / "wedge_recover"], [FLOOR, "calls"], [FLOOR, "reads"]]
    runs = in_turn([[*loop, str(count)] for loop in loops for count in (ITERATIONS + 1, 1)], rounds)
    ours, theirs, calls, reads = (
        1e3 * (milliseconds(long) - milliseconds(short)) / ITERATIONS
        for long, short in zip(runs[::2], runs[1::2], strict=True)
    )
    longer = run([DIST / "wedge_recover", str(10 * ITERATIONS)])
    return [
        Row("One `wedge_recover` iteration", "µs", ours, theirs, "its original", 1.00),
        Row("Its driver calls alone", "µs", calls, theirs, "the original"),
        Row("Those calls and one copy of the result", "µs", reads, theirs, "the original"),
        memory_row(f"Host memory, {10 * ITERATIONS:,} iterations", [longer], runs[0], f"at {ITERATIONS:,}"),
    ]


def sweep(rounds: int, gib: int) -> list[Row]:
    """The probe's whole run, start-up included, against the time of the copies alone."""
    small_gib = max(1, gib // 10)
    sweeps: list[Command] = [
        [DIST / "device_memory", "--case", "sweep", "--size", f"{size}G"] for size in (gib, small_gib)
    ]
    # The probe goes first, because it refuses a size that is not free.
    large, small, copies = in_turn([*sweeps, [FLOOR, "copies", str(gib)]], rounds)
    up, down = (median(float(each.output.split()[side]) for each in copies) for side in (0, 1))
    against = "pinned copies up and down ({:.0f} and {:.0f} GB/s)".format(
        *((gib << 30) / 1e9 / side for side in (up, down))
    )
    return [
        Row(f"`device_memory`, sweeping {gib} GiB", "ms", milliseconds(large), 1e3 * (up + down), against, 3),
        memory_row(f"Host memory, {gib} GiB swept", large, small, f"at {small_gib} GiB"),
    ]


def search_totals(search: Run) -> dict[str, int]:
    line = next(line for line in search.output.splitlines() if line.startswith("SEARCH "))
    return {name: int(value) for name, value in (field.split("=") for field in line.split()[1:])}


def sequences(rounds: int) -> list[Row]:
    """A search's time is that of its whole run, with the start of every worker."""
    probe = DIST / "call_sequence"
    table = [run([probe]) for _ in range(rounds)]
    short, long = (run([probe, "--seed", "1", "--search", str(factor * SEARCH_SECONDS)]) for factor in (1, 10))
    replay_seconds = float(run([FLOOR, "sequences", str(search_totals(short)["programs"])]).output)
    call = 1e6 * long.seconds / search_totals(long)["calls"]
    searching = f"a search of {10 * SEARCH_SECONDS} s"
    return [
        Row("`call_sequence`, its table", "ms", milliseconds(table), TABLE_MILLISECONDS, "the limit", 1),
        Row(f"One checked call in {searching}", "µs", call, 1e6 / CALLS_A_SECOND, f"{CALLS_A_SECOND:,} a second", 1),
        Row(f"A search of {SEARCH_SECONDS} s", "ms", 1e3 * short.seconds, 1e3 * replay_seconds, "its calls alone", 2),
        memory_row(f"Host memory, {searching}", [long], [short], f"at {SEARCH_SECONDS} s"),
    ]


def sizes() -> list[Row]:
    """`make dist` enforces their limits."""
    return [
        Row(f"`{name}`, size", "bytes", (DIST / name).stat().st_size, (ORIGINALS / name).stat().st_size, "its original")
        for name in PORTS
    ]


def measure(parts: list[str], rounds: int, gib: int) -> bool:
    """Prints each row as soon as it is known. Says whether every target holds."""
    if not FLOOR.is_file():
        raise NotMeasuredError("dist/ is not built: run `make dist`")
    if not all((ORIGINALS / name).is_file() for name in PORTS):
        raise NotMeasuredError("the originals are not built: name the folder of their .cu files")
    identity = run([DIST / "wedge_ab"]).output
    if "DEVICE Simulated" in identity:
        raise NotMeasuredError("the simulator's speed says nothing: this needs a real GPU")
    print(*(line for line in identity.splitlines() if line.startswith(("DRIVER", "DEVICE"))), sep="\n")
    print("\n| Figure | Median | Against | Ratio | Target |\n|---|---|---|---|---|")
    long_rounds = max(1, rounds // 8)
    benchmarks = {
        "default": lambda: default_runs(rounds),
        "loop": lambda: iterations(long_rounds),
        "sweep": lambda: sweep(long_rounds, gib),
        "sequence": lambda: sequences(long_rounds),
        "size": sizes,
    }
    holds = True
    for part in parts or benchmarks:
        for row in benchmarks[part]():
            print(row, flush=True)
            holds &= not row.is_missed()
    return holds


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got '{text}'")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("originals", nargs="?", type=Path, help="the folder of their .cu files, unless already built")
    parser.add_argument("--build-only", action="store_true", help="build them into dist/bench/, for another machine")
    parser.add_argument("--part", action="append", default=[], choices=["default", "loop", "sweep", "sequence", "size"])
    parser.add_argument("--rounds", type=positive, default=25, help="short runs of each; long ones get an eighth")
    parser.add_argument("--gib", type=positive, default=32, help="how much of the GPU's memory to sweep")
    options = parser.parse_args()
    if options.build_only and options.originals is None:
        parser.error("--build-only needs the folder of the originals")
    try:
        if options.originals is not None:
            build_originals(options.originals)
        return 0 if options.build_only or measure(options.part, options.rounds, options.gib) else 1
    except (NotMeasuredError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
