#!/usr/bin/env python3
"""Prints the table from which `cuprobe trace` knows the calls and flags of each case.

It runs the probes in dist/ on the simulator, and reads what their --trace prints. The simulator lacks most calls of
api_sweep, so its recipes are read too.
"""

import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
# With more cases than this, their probe is named. With more words, only probes are, and then none.
MOST_CASES = 3
MOST_WORDS = 6


@dataclass
class Uses:
    """What one run of a probe has used. Each pair starts with a call."""

    cases: set[tuple[str, str]]
    flags: set[tuple[str, str]]


def trace(probe: str, route: str) -> str:
    command = [str(DIST / probe), "--libcuda", str(DIST / "sim/libcuda.so.1"), "--route", route, "--trace"]
    # The second GPU lets the cases for peers run.
    environment = {**os.environ, "CUPROBE_SIM": "devices=2"}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def read_uses(output: str, probe: str, is_a_port: bool) -> Uses:
    uses = Uses(cases=set(), flags=set())
    since_last_case: set[str] = set()
    for line in output.splitlines():
        head, name, *rest = [*line.split(" ", 2), ""]
        if head == "TRACE" and re.match("cu[A-Z]", name):
            call = name.split("_")[0]
            since_last_case.add(call)
            uses.flags.update((call, flag) for flag in re.findall(r"(?<=[=,|])CU\w+", rest[0]))
        elif head == "VERDICT" or (head == "CASE" and not is_a_port):
            case = f"{probe}/{name}" if head == "CASE" else probe
            uses.cases.update((call, case) for call in since_last_case)
            since_last_case.clear()
    return uses


def usual_uses(probe: str, route: str, is_a_port: bool) -> Uses:
    """A probe that holds a stream is run until two runs agree.

    On a busy machine, the host may release the holding kernel before it starts. The probe's later holds then end by
    their own clock, and make calls that a usual run does not.
    """
    earlier: list[Uses] = []
    while True:
        output = trace(probe, route)
        uses = read_uses(output, probe, is_a_port)
        if " name=hold\n" not in output or uses in earlier:
            return uses
        earlier.append(uses)


def uses_of_the_sweep(traced: Uses) -> Uses:
    """Each case stands for its own call alone. A recipe names a flag without its prefix, which becomes a `*`."""
    uses = Uses(cases=set(), flags=set(traced.flags))
    for file in (ROOT / "crates/probes/api_sweep/recipes").iterdir():
        for case, call, steps in re.findall(r"^case ((\w+)[\w.]*):.*\n((?: .*\n)*)", file.read_text(), re.MULTILINE):
            uses.cases.add((call, f"api_sweep/{case}"))
            for step in steps.splitlines():
                if step.split()[0] in ("each", call):
                    inputs = step.partition("->")[0].partition(" fails")[0]
                    uses.flags.update((call, f"*_{flag}") for flag in re.findall(r"\b[A-Z][A-Z0-9_]+\b", inputs))
    return uses


def what_to_run(by_probe: dict[str, set[str]]) -> list[str]:
    words = []
    for probe, cases in sorted(by_probe.items()):
        words += [probe] if probe in cases or len(cases) > MOST_CASES else sorted(cases)
    if len(words) > MOST_WORDS:
        words = sorted(by_probe)
    return words if len(words) <= MOST_WORDS else []


def main() -> None:
    cases: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    flags: dict[str, set[str]] = defaultdict(set)
    for line in (DIST / "probes.txt").read_text().splitlines():
        probe, kind, _ = line.split()
        # NVIDIA's runtime and libraries cannot start on the simulator.
        if probe in ("runtime_start", "vendor_libraries"):
            continue
        for route in ("runtime", "direct"):
            uses = usual_uses(probe, route, kind == "port")
            if probe == "api_sweep":
                uses = uses_of_the_sweep(uses)
            for call, case in uses.cases:
                cases[call][probe].add(case)
            for call, flag in uses.flags:
                flags[call].add(flag)
    print("# Made by `make coverage`. Do not edit it.")
    for call in sorted(cases):
        in_full = {flag for flag in flags[call] if flag.startswith("CU")}
        others = {flag for flag in flags[call] - in_full if not any(full.endswith(flag[1:]) for full in in_full)}
        print(call, *what_to_run(cases[call]), ";", *sorted(in_full | others))


if __name__ == "__main__":
    main()
