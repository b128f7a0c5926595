#!/usr/bin/env python3
"""Prints dist/probes.txt: the name, the kind and the size limit of each member of the workspace in crates/probes.

A manifest may set `metadata.probe.kind` to `port`, and `metadata.probe.most-bytes`.
"""

import json
import subprocess
from pathlib import Path

MOST_BYTES = {"port": 420_000, "cases": 600_000}

root = Path(__file__).resolve().parent.parent
workspace = json.loads(subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=root))
for package in sorted(workspace["packages"], key=lambda package: package["name"]):
    if Path(package["manifest_path"]).parent.parent == root / "crates/probes":
        probe = (package["metadata"] or {}).get("probe", {})
        kind = probe.get("kind", "cases")
        print(package["name"], kind, probe.get("most-bytes", MOST_BYTES[kind]))
