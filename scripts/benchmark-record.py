#!/usr/bin/env python3
"""Measures `cuprobe record` and trace_replay on a real GPU: false alarms, time and size, and what a fault is traced to.

Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
EXAMPLES = ROOT / "examples/programs"
TRAIN = [sys.executable, str(EXAMPLES / "train.py")]
FAULT_DRIVER = DIST / "fault/libcuda.so.1"
AT_ONCE = max(1, (os.cpu_count() or 1) * 3 // 4)
# A GPU makes only a few contexts a second, so more at once would slow each.
FAULTS_AT_ONCE = 3
DROPS = 20
# Set by an error such as an illegal address. That is not provoked twice on a GPU that others may share.
GPU_HAS_FAULTED = threading.Event()

Command = list[str]


@dataclass
class Run:
    code: int
    output: str
    seconds: float
    peak_kib: int

    def number(self, head: str, key: str) -> int:
        return int(self.word(head, key) or 0)

    def word(self, head: str, key: str) -> str:
        found = re.search(rf"(?m)^{head} (?:.* )?{key}=(\S+)", self.output)
        return found[1] if found else ""

    def lines(self, heads: str) -> str:
        return "; ".join(line[:150] for line in re.findall(rf"(?m)^(?:{heads}) .*", self.output))


def run(command: Sequence[str | Path], variables: dict[str, str] | None = None, cwd: Path | None = None) -> Run:
    if GPU_HAS_FAULTED.is_set():
        sys.exit("a run has faulted the GPU, so no more are started")
    start = time.monotonic()
    environment = {**os.environ, **(variables or {})}
    with subprocess.Popen(
        command, env=environment, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
    if re.search(r"\bcode=(700|71[0-9])\b", output):
        print(output[-600:], flush=True)
        GPU_HAS_FAULTED.set()
    return Run(os.waitstatus_to_exitcode(status), output, time.monotonic() - start, usage.ru_maxrss)


def record(command: Command, file: Path) -> Run:
    return run([DIST / "cuprobe", "record", "--save", file, "--", *command])


def replay(file: Path, *flags: str | Path) -> Run:
    return run([DIST / "trace_replay", file, *flags])


def holds(is_so: bool, text: str) -> bool:
    print(text if is_so else f"MISSED {text}", flush=True)
    return is_so


@dataclass
class Bench:
    folder: Path
    libcuda: str

    def fault(self, words: str) -> dict[str, str]:
        return {"CUPROBE_FAULT_LIBCUDA": self.libcuda, "CUPROBE_FAULT": words}

    def replay_under(self, fault: str, file: Path, *flags: str | Path) -> Run:
        return run([DIST / "trace_replay", file, "--libcuda", FAULT_DRIVER, *flags], self.fault(fault))

    def recording(self, name: str, command: Command) -> Path:
        """Records it, unless an earlier part has."""
        file = self.folder / f"{name}.rec"
        if not file.exists() and (made := record(command, file)).code != 0:
            sys.exit(made.output)
        return file

    def programs(self, commands: list[Command], replays: int) -> bool:
        subprocess.run([ROOT / "scripts/make-bare-root.sh", self.folder, self.libcuda], check=True)
        shutil.copy(DIST / "trace_replay", self.folder / "root/tmp")

        def try_program(number: int) -> bool:
            file, title = self.folder / f"root/tmp/{number}.rec", shlex.join(commands[number])
            made = record(commands[number], file)
            if made.code != 0:
                return holds(False, f"{title}: {made.output[-600:]}")
            bare = run([self.folder / "in-root", "/tmp/trace_replay", f"/tmp/{file.name}"])
            failed = [each for each in [bare] + [replay(file) for _ in range(replays)] if each.code != 0]
            problems = "".join(f"\n    {each.lines('MISMATCH|DIAG|FAILED_STEP|HINT|VERDICT')}" for each in failed[:2])
            size = made.number("RECORDED", "bytes") / 1e6
            return holds(not failed, f"{title}: {size:.1f} MB; {made.lines('CHECKED')}; {len(failed)} failed{problems}")

        with ThreadPoolExecutor(AT_ONCE) as pool:
            clean = sum(pool.map(try_program, range(len(commands))))
        text = f"{clean} of {len(commands)} programs record, and pass in a bare root and in {replays} more replays"
        return holds(clean == len(commands), text)

    def cost(self, train: Command, longer: Command | None, rounds: int) -> bool:
        file = self.folder / "train.rec"
        # The first run fills the program's caches.
        run(train)
        turns = [(run(train).seconds, record(train, file).seconds) for _ in range(rounds)]
        own, recorded = (median(column) for column in zip(*turns, strict=True))
        pairs = [(run([DIST / "bench/floor"]), replay(file)) for _ in range(5)]
        floor, replayed = (median(each.seconds for each in column) for column in zip(*pairs, strict=True))
        size = file.stat().st_size
        results = [
            holds(recorded <= 2 * own, f"recording and proving take {recorded:.1f} s, and the program {own:.1f} s"),
            holds(size <= 15e6, f"the recording has {size:,} bytes"),
            holds(replayed <= floor + 1, f"a replay takes {replayed:.2f} s, and a bare start-up {floor:.2f} s"),
        ]
        if longer:
            short, long = pairs[0][1], replay(self.recording("longer", longer))
            launches = " and ".join(str(each.number("RECORDING", "launches")) for each in (short, long))
            text = f"replays of {launches} launches peak at {short.peak_kib >> 10} and {long.peak_kib >> 10} MiB"
            results.append(holds(long.code == 0 and long.peak_kib <= 1.05 * short.peak_kib, text))
        return all(results)

    def shrink(self, file: Path, fault: str, folder: Path) -> tuple[Run, bool]:
        """Says too whether the C file fails with the fault, and whether it and the recording pass without."""
        shrunk = self.replay_under(fault, file, "--shrink", "--save", folder)
        source = next(folder.glob("*.c"), None)
        if source is None or run(["cc", source, "-ldl", "-o", folder / "repro"]).code != 0:
            return shrunk, False
        faulty = run(["./repro", FAULT_DRIVER], self.fault(fault), folder)
        healthy = [run(["./repro"], cwd=folder), replay(source.with_suffix(".rec"))]
        return shrunk, faulty.code == 1 and all(each.code == 0 for each in healthy)

    def drops(self, train: Command, seed: int, count: int) -> bool:
        file = self.recording("train", train)
        traced = replay(file, "--trace")
        # The probe's own calls all come before the first launch, and `exit` is the last.
        calls = re.findall(r"(?m)^TRACE (\S+)", traced.output)[:-1][-traced.number("RECORDING", "calls") :]
        launches = [number for number, call in enumerate(calls, 1) if call.startswith("cuLaunchKernel")]
        places = random.Random(seed).sample(range(len(launches)), count)
        found = {place: self.replay_under(f"drop-launch once={place + 1}", file) for place in places}
        noticed = {place: each for place, each in found.items() if each.code != 0}
        named = sum(each.number("DIAG", "call") == launches[place] for place, each in noticed.items())
        longest = max(each.seconds for each in found.values())
        text = f"of {count} dropped launches, {len(noticed)} show and {named} are named, in up to {longest:.1f} s"
        is_named = holds(named == len(noticed) > 0 and longest <= 20, text)

        def shrink(place: int) -> bool:
            # A fault that counts launches needs them all, so this one goes by the kernel.
            kernel = noticed[place].word("DIAG", "kernel")
            shrunk, is_right = self.shrink(file, f"drop-launch kernel={kernel}", self.folder / f"drop{place}")
            calls, size = shrunk.number("SHRUNK", "calls"), shrunk.number("SHRUNK", "bytes")
            text = f"{kernel[:60]}: {calls} calls, {size / 1e6:.2f} MB, {shrunk.seconds:.0f} s, right: {is_right}"
            return holds(is_right and calls <= 25 and size <= 3e6 and shrunk.seconds <= 120, text)

        with ThreadPoolExecutor(FAULTS_AT_ONCE) as pool:
            return all([is_named, *pool.map(shrink, noticed)])

    def histories(self, handover: Command | None) -> bool:
        tests = [("wedge", [str(DIST / "wedge_recover")], "drop-launch from=2", "launch")]
        tests += [("handover", handover, "ignore-wait", "ordering")] if handover else []
        results = []
        for name, command, fault, stage in tests:
            shrunk, is_right = self.shrink(self.recording(name, command), fault, self.folder / name)
            is_found = shrunk.word("VERDICT", "stage") == stage
            results.append(holds(is_found and is_right, f"{name}: {shrunk.lines('SHRUNK')}; {shrunk.seconds:.0f} s"))
        return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=["programs", "cost", "drops", "histories"])
    parser.add_argument("--program", action="append", type=shlex.split, help="a command, in place of the examples")
    parser.add_argument("--train", type=shlex.split, default=TRAIN, help="a program whose kernels all write floats")
    parser.add_argument("--longer", type=shlex.split, help="the same with ten times the steps")
    parser.add_argument("--handover", type=shlex.split, help="a program in which one stream waits for another")
    parser.add_argument("--replays", type=int, default=20, help="of each program")
    parser.add_argument("--rounds", type=int, default=3, help="timings of a recording")
    parser.add_argument("--drops", type=int, default=DROPS, help="launches to drop")
    parser.add_argument("--seed", type=int, default=1, help="chooses them")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings")
    options = parser.parse_args()
    identity = run([DIST / "wedge_ab"])
    print(identity.lines("DRIVER|DEVICE"), flush=True)
    if identity.code != 0:
        sys.exit("this needs a healthy GPU")
    if "DEVICE Simulated" in identity.output:
        print("SIMULATED: no GPU is tested")
    commands = options.program or [[sys.executable, str(path)] for path in sorted(EXAMPLES.glob("*.py"))]
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench((options.keep or Path(temporary)).absolute(), identity.word("DRIVER", "path"))
        bench.folder.mkdir(parents=True, exist_ok=True)
        parts = {
            "programs": lambda: bench.programs(commands, options.replays),
            "cost": lambda: bench.cost(options.train, options.longer, options.rounds),
            "drops": lambda: bench.drops(options.train, options.seed, options.drops),
            "histories": lambda: bench.histories(options.handover),
        }
        missed = [name for name in options.part or parts if not parts[name]()]
    print(f"MISSED: {' '.join(missed)}" if missed else "Every target holds.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
