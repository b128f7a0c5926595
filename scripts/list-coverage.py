#!/usr/bin/env python3
"""Prints the table from which `cuprobe trace` knows the calls and flags of each case.

It runs the probes in dist/ on the simulator, and reads what their --trace prints.
"""

import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

DIST = Path(__file__).resolve().parent.parent / "dist"
# With more cases than this, their probe is named. With more words, only probes are, and then none.
MOST_CASES = 3
MOST_WORDS = 6

Uses = dict[str, dict[str, set[str]]]


def read_probe(probe: str, route: str, is_a_port: bool, cases: Uses, flags: dict[str, set[str]]) -> None:
    command = [str(DIST / probe), "--libcuda", str(DIST / "sim/libcuda.so.1"), "--route", route, "--trace"]
    # The second GPU lets the cases for peers run.
    environment = {**os.environ, "CUPROBE_SIM": "devices=2"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    since_last_case: set[str] = set()
    for line in output.splitlines():
        head, name, *rest = [*line.split(" ", 2), ""]
        if head == "TRACE" and re.match("cu[A-Z]", name):
            call = name.split("_")[0]
            since_last_case.add(call)
            flags[call].update(re.findall(r"(?<=[=,|])CU\w+", rest[0]))
        elif head == "VERDICT" or (head == "CASE" and not is_a_port):
            for call in since_last_case:
                cases[call][probe].add(f"{probe}/{name}" if head == "CASE" else probe)
            since_last_case.clear()


def what_to_run(by_probe: dict[str, set[str]]) -> list[str]:
    words = []
    for probe, cases in sorted(by_probe.items()):
        words += [probe] if probe in cases or len(cases) > MOST_CASES else sorted(cases)
    if len(words) > MOST_WORDS:
        words = sorted(by_probe)
    return words if len(words) <= MOST_WORDS else []


def main() -> None:
    cases: Uses = defaultdict(lambda: defaultdict(set))
    flags: dict[str, set[str]] = defaultdict(set)
    for line in (DIST / "probes.txt").read_text().splitlines():
        probe, kind, _ = line.split()
        # The CUDA runtime cannot start on the simulator.
        if probe != "runtime_start":
            for route in ("runtime", "direct"):
                read_probe(probe, route, kind == "port", cases, flags)
    print("# Made by `make coverage`. Do not edit it.")
    for call in sorted(cases):
        print(call, *what_to_run(cases[call]), ";", *sorted(flags[call]))


if __name__ == "__main__":
    main()
