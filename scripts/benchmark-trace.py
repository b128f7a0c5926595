#!/usr/bin/env python3
"""Measures `cuprobe trace` on a real GPU: that real programs do not notice it, what it costs, and what it names.

The example's model is so small that a step is all host code, so its slowdown depends on the host. No one part of the
recorder causes it: repeated queries and the other calls' arguments share it. If a JAX program's last digits vary,
give it --xla_gpu_autotune_level=0.

Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
EXAMPLES = ROOT / "examples/programs"
TRACE = [str(DIST / "cuprobe"), "trace"]
TRAIN = [sys.executable, str(EXAMPLES / "train.py")]
FAULT_DRIVER = DIST / "fault/libcuda.so.1"
MOST_NANOSECONDS = 500
MOST_SLOWDOWN = 1.10
TURNS = 20
STEPS_A_TURN = 20
FAULTS = 30
CODES = (1, 2, 46, 400, 700, 801, 999)
AT_ONCE = max(1, (os.cpu_count() or 1) * 3 // 4)

Command = list[str]


@dataclass
class Run:
    code: int
    output: str
    # What `cuprobe trace` has added.
    answer: str


def split(code: int, text: str) -> Run:
    output, mark, answer = text.rpartition("\nCALLS ")
    return Run(code, output, mark.lstrip() + answer) if mark else Run(code, text, "")


def run(command: Command, variables: dict[str, str] | None = None) -> Run:
    done = subprocess.run(command, env={**os.environ, **(variables or {})}, capture_output=True, text=True)
    return split(done.returncode, "\n" * done.stdout.startswith("CALLS ") + done.stdout)


def try_program(command: Command, tries: int, saved: Path) -> list[str]:
    """Gives what went wrong. The first plain run also fills the program's caches."""
    plain = [run(command), run(command)]
    if any(each.code != 0 for each in plain):
        return ["it fails without the trace"]
    traced = [run([*TRACE, "--save", str(saved), "--", *command])]
    traced += [run([*TRACE, "--against", str(saved), "--", *command]) for _ in range(tries)]
    problems = [each.answer or f"exit {each.code}" for each in traced if each.code != 0 or "SUSPECT" in each.answer]
    if plain[0].output != plain[1].output:
        print(f"{shlex.join(command)}: its output varies without the trace too, and is not compared")
    else:
        problems += [f"{each.output!r}, not {plain[0].output!r}" for each in traced if each.output != plain[0].output]
    return problems


def programs(commands: list[Command], tries: int, folder: Path) -> bool:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        jobs = [pool.submit(try_program, each, tries, folder / f"{n}.trace") for n, each in enumerate(commands)]
    for command, job in zip(commands, jobs, strict=True):
        for problem in job.result():
            print(f"MISSED {shlex.join(command)}: {problem}")
    clean = sum(not job.result() for job in jobs)
    print(f"{clean} of {len(jobs)} programs: the same output, no suspect, and no difference in {tries} tries")
    return clean == len(jobs)


def medians(runs: list[tuple[Command, dict[str, str]]], rounds: int) -> list[float]:
    """Each command prints one number. They take turns, so that drift hits all alike."""
    numbers = [[float(run(*each).output) for each in runs] for _ in range(rounds)]
    return [median(column) for column in zip(*numbers, strict=True)]


def step_seconds(program: Command, prefixes: list[Command], copies: int) -> list[list[float]]:
    """For each prefix, the median of each copy. They all stay alive and take short turns, since the machine drifts."""

    def take_turn(process: subprocess.Popen[str]) -> float:
        assert process.stdin is not None and process.stdout is not None
        print(STEPS_A_TURN, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    commands = [[*prefix, *program, "--timed"] for _ in range(copies) for prefix in prefixes]
    processes = [subprocess.Popen(each, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for each in commands]
    with ThreadPoolExecutor(len(processes)) as warming_up:
        list(warming_up.map(take_turn, processes))
    turns = [[take_turn(process) for process in processes] for _ in range(TURNS)]
    for process in processes:
        process.communicate()
    seconds = [median(column) for column in zip(*turns, strict=True)]
    return [seconds[first :: len(prefixes)] for first in range(len(prefixes))]


def steps(program: Command, copies: int) -> bool:
    all_seconds = step_seconds(program, [[], [*TRACE, "--"]], copies)
    for label, seconds in zip(("plain", "traced"), all_seconds, strict=True):
        print(f"Each process's step, {label}, in µs:", *(f"{1e6 * each:.0f}" for each in seconds))
    plain, traced = map(median, all_seconds)
    print(f"A training step: {1e6 * traced:.0f} µs against {1e6 * plain:.0f} µs, {traced / plain:.3f} times")
    return traced <= MOST_SLOWDOWN * plain


def real_libcuda() -> str:
    identity = run([str(DIST / "wedge_ab")]).output
    print(*re.findall("(?m)^(?:DRIVER|DEVICE) .*", identity), sep="\n")
    found = re.search("(?m)^DRIVER .* path=(.*)", identity)
    if found is None or "DEVICE Simulated" in identity:
        sys.exit("this needs a real GPU")
    return found[1]


def calls(rounds: int, libcuda: str, zluda: Path | None) -> bool:
    holds = True
    for kind, count in (("queries", 500_000), ("launches", 100_000)):
        command = [str(DIST / "bench/floor"), kind, str(count)]
        runs: list[tuple[Command, dict[str, str]]] = [(command, {}), ([*TRACE, "--", *command], {})]
        if zluda is not None:
            # It logs to standard error, which goes to a file as our trace does.
            to_a_file = ["sh", "-c", 'log=$(mktemp); "$@" 2>"$log"; rm "$log"', "sh", *command]
            runs.append((to_a_file, {"LD_LIBRARY_PATH": str(zluda.resolve()), "ZLUDA_CUDA_LIB": libcuda}))
        plain, traced, *others = (1e9 * seconds / count for seconds in medians(runs, rounds))
        peer = "".join(f"; zluda_trace adds {other - plain:.0f} ns" for other in others)
        print(f"One of {count:,} {kind}: {plain:.0f} ns, and the trace adds {traced - plain:.0f} ns{peer}")
        holds &= traced - plain <= MOST_NANOSECONDS
    return holds


def try_fault(fault: str, name: str, libcuda: str, good: Path, saved: Path) -> str | None:
    """Gives what went wrong."""
    variables = {**os.environ, "CUPROBE_FAULT": fault, "CUPROBE_FAULT_LIBCUDA": libcuda}
    command = [*TRACE, "--libcuda", str(FAULT_DRIVER), "--timeout", "120", "--save", str(saved), "--", *TRAIN]
    has_fired = False
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        for line in process.stderr or []:
            has_fired |= line.startswith(b"FAULT ")
            if line.startswith(b"FAULT hang"):
                process.send_signal(signal.SIGTERM)
    if not has_fired:
        return "it never struck"
    for flags in ([], ["--against", str(good)]):
        answer = run([*TRACE, *flags, str(saved)]).answer
        if re.findall(r"(?m)^SUSPECT call=([^_ ]+)", answer)[:1] != [name]:
            return answer
    return None


def can_strike(name: str) -> bool:
    """The fault driver refuses any other name as it is loaded."""
    return run(["true"], {"LD_PRELOAD": str(FAULT_DRIVER), "CUPROBE_FAULT": f"hang call={name}"}).code == 0


def faults(seed: int, libcuda: str, folder: Path) -> bool:
    good = folder / "good.trace"
    run([*TRACE, "--save", str(good), "--", *TRAIN])
    # The fault driver counts all forms of a call together.
    counts = Counter(line.split()[3].split("_")[0] for line in run([*TRACE, "--show", str(good)]).output.splitlines())
    names = sorted(name for name in counts if can_strike(name))
    chance = random.Random(seed)
    sample = []
    for number in range(FAULTS):
        name = chance.choice(names)
        kind = (f"error code={chance.choice(CODES)}", "hang", "crash")[number % 3]
        sample.append((f"{kind} call={name} from={chance.randint(1, counts[name])}", name))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        jobs = [pool.submit(try_fault, *each, libcuda, good, folder / f"f{n}.trace") for n, each in enumerate(sample)]
    for (fault, _), job in zip(sample, jobs, strict=True):
        if job.result() is not None:
            print(f"MISSED {fault}: {job.result()}")
    named = sum(job.result() is None for job in jobs)
    print(f"{named} of {FAULTS} faults in {len(names)} calls: the first suspect, with and without --against")
    return named == FAULTS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=["programs", "steps", "calls", "faults"])
    parser.add_argument("--program", action="append", type=shlex.split, help="a command, in place of the examples")
    parser.add_argument("--train", type=shlex.split, default=TRAIN, help="to time, with a --timed like train.py's")
    parser.add_argument("--tries", type=int, default=3, help="comparisons of each program")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each timing")
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults")
    parser.add_argument("--zluda", type=Path, help="a folder that has zluda_trace as libcuda.so.1")
    parser.add_argument("--keep", type=Path, help="a folder for the traces")
    options = parser.parse_args()
    libcuda = real_libcuda()
    commands = options.program or [[sys.executable, str(path)] for path in sorted(EXAMPLES.glob("*.py"))]
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        parts = {
            "programs": lambda: programs(commands, options.tries, folder),
            "steps": lambda: steps(options.train, options.rounds),
            "calls": lambda: calls(options.rounds, libcuda, options.zluda),
            "faults": lambda: faults(options.seed, libcuda, folder),
        }
        missed = [name for name in options.part or parts if not parts[name]()]
    print(f"MISSED: {' '.join(missed)}" if missed else "Every target holds.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
