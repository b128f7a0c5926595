#!/usr/bin/env python3
"""Prints crates/cuda-driver/facts.txt: the names, versions, types and layouts in the toolkit's headers.

Usage: read-headers.py INCLUDE_FOLDER, with pyelftools on PYTHONPATH. `make facts` runs it.
The C compiler reads the headers, and this reads the debug information that it writes.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile

INTRODUCTION = """\
# Made by `make facts` from the headers of CUDA 13.0. Do not edit it: the roles belong in rows/.
# A type may start with * for a pointer, or & for a pointer to a constant. A member is NAME:OFFSET:TYPE:COUNT."""
SOURCE = "#define __CUDA_API_VERSION_INTERNAL\n#include <cudaTypedefs.h>\n"
NUMBERS = {
    "char": "c_char",
    "unsigned char": "u8",
    "short unsigned int": "u16",
    "int": "i32",
    "unsigned int": "u32",
    "long unsigned int": "u64",
    "long long unsigned int": "u64",
    "long long int": "i64",
    "float": "f32",
}
AGGREGATES = ("DW_TAG_structure_type", "DW_TAG_union_type")


def name_of(entry: DIE) -> str:
    name = entry.attributes.get("DW_AT_name")
    return str(name.value.decode()) if name else ""


def number(entry: DIE, attribute: str) -> int:
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return int(found.value) if found else 0


def target(entry: DIE) -> DIE | None:
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


class Types:
    """Spells types as facts.txt does, and gathers a line for each that has a name of CUDA's."""

    def __init__(self) -> None:
        self.lines: dict[str, str] = {}

    def spell(self, entry: DIE | None, alias: str = "") -> str:
        if entry is None:
            return "c_void"
        if name_of(entry) == "size_t":
            return "usize"
        if entry.tag in ("DW_TAG_typedef", "DW_TAG_const_type"):
            return self.spell(target(entry), name_of(entry) if name_of(entry).startswith("CU") else alias)
        if entry.tag == "DW_TAG_enumeration_type":
            return alias
        if entry.tag in AGGREGATES:
            name = name_of(entry) or alias
            members = " ".join(self.members(entry, name, "", 0))
            self.lines[name] = f"layout {name} {number(entry, 'byte_size')} {members}"
            return name
        if alias:
            self.lines[alias] = f"scalar {alias} {number(entry, 'byte_size')}"
            return alias
        if entry.tag == "DW_TAG_pointer_type":
            pointee = target(entry)
            return ("&" if pointee and pointee.tag == "DW_TAG_const_type" else "*") + self.spell(pointee)
        return NUMBERS[name_of(entry)]

    def members(self, entry: DIE, owner: str, path: str, start: int) -> Iterator[str]:
        """A structure that is declared inside another is flattened. Such a union is named after its place."""
        for member in entry.iter_children():
            name = path + (name_of(member) or "union")
            offset = start + number(member, "data_member_location")
            kind = target(member)
            count = 1
            if kind and kind.tag == "DW_TAG_array_type":
                count = number(next(kind.iter_children()), "upper_bound") + 1
                kind = target(kind)
            if kind and kind.tag == "DW_TAG_structure_type":
                yield from self.members(kind, owner, f"{name}.", offset)
            else:
                alias = f"{owner}.{name}" if kind and kind.tag == "DW_TAG_union_type" else ""
                yield f"{name}:{offset}:{self.spell(kind, alias)}:{count}"


def forms(typedefs: dict[str, DIE], types: Types) -> Iterator[str]:
    """The header has a type such as PFN_cuMemAlloc_v3020 for each form. The second form's symbol ends in _v2."""
    pattern = re.compile(r"PFN_(cu[^_]+)_v(\d+)(_pt..)?")
    found = [(match[1], int(match[2]), match[3] or "") for match in map(pattern.fullmatch, typedefs) if match]
    for call in sorted({name for name, _, _ in found}):
        versions = sorted(version for name, version, ending in found if name == call and not ending)
        for index, version in enumerate(versions):
            symbol = f"{call}_v{index + 1}" if index else call
            end = min(versions[index + 1 :], default=sys.maxsize)
            twins = [f"{symbol}{e}:{v}" for name, v, e in found if name == call and e and version <= v < end]
            pointer = target(typedefs[f"PFN_{call}_v{version}"])
            function = target(pointer) if pointer else None
            assert function
            parameters = [types.spell(target(parameter)) for parameter in function.iter_children()]
            yield " ".join(["form", f"{symbol}:{version}", *(twins or ["-"]), *parameters])


def constants(typedefs: dict[str, DIE], header: str) -> Iterator[str]:
    """A name that the header calls deprecated comes last, so that it loses to another of the same value."""
    deprecated = set(re.findall(r"(?mi)^\s*(\w+)\s*=.*deprecated,? +use", header))
    for name, typedef in sorted(typedefs.items()):
        entry = target(typedef)
        if entry and entry.tag == "DW_TAG_enumeration_type" and name.startswith("CU"):
            values = {name_of(constant): number(constant, "const_value") for constant in entry.iter_children()}
            prefix = os.path.commonprefix(list(values)).rpartition("_")[0] + "_"
            names = sorted(values, key=lambda constant: constant in deprecated)
            yield f"enum {name} {prefix} " + " ".join(f"{n.removeprefix(prefix)}={values[n]}" for n in names)
    for name, value in re.findall(r"(?m)^#define (CU\w+) +(0x[0-9a-fA-F]+|\d+)\b", header):
        yield f"macro {name}={int(value, 0)}"


def main() -> None:
    folder = Path(sys.argv[1])
    with tempfile.NamedTemporaryFile() as compiled:
        flags = ["-g", "-fno-eliminate-unused-debug-types", "-c", "-x", "c", "-", "-o", compiled.name]
        subprocess.run(["cc", "-I", folder, *flags], input=SOURCE, text=True, check=True)
        with Path(compiled.name).open("rb") as file:
            entries = next(ELFFile(file).get_dwarf_info().iter_CUs()).get_top_DIE().iter_children()
            typedefs = {name_of(entry): entry for entry in entries if entry.tag == "DW_TAG_typedef"}
            types = Types()
            for name, typedef in typedefs.items():
                if name.startswith("CU"):
                    types.spell(typedef)
            lines = [*forms(typedefs, types), *sorted(types.lines.values())]
            lines += constants(typedefs, (folder / "cuda.h").read_text())
    print(INTRODUCTION, *lines, sep="\n")


if __name__ == "__main__":
    main()
