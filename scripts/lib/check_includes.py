#!/usr/bin/python3
"""Fails if an include in one of the given files points against the layering.

usage: check_includes.py FILE...    (relative to the top of the checkout, which is the working directory)
"""

import os
import re
import sys
from pathlib import Path

# A room of the framework may include its own headers and those of any lower layer.
LAYERS = [
    {"fi"},
    {"base"},
    {"match", "mr", "peer", "completion"},
    {"proto"},
    {"info", "endpoint"},
    {"api"},
]
# The one place that knows which links exist.
ASSEMBLY = "weft"
DEVICE_HEADERS = ("infiniband/", "rdma/rdma_")
SEARCH_PATH = [Path("include"), Path("prov/util"), Path("prov"), *sorted(Path("prov").iterdir())]


def room_of(path: Path) -> str:
    return path.parts[2] if path.parts[:2] == ("prov", "util") else path.parts[1]


def is_link(path: Path) -> bool:
    return path.parts[0] == "prov" and path.parts[1] not in ("util", ASSEMBLY)


def rooms_open_to(path: Path) -> set[str]:
    room = room_of(path)
    if is_link(path):
        return {"fi", "base", room}
    below: set[str] = set()
    for layer in LAYERS:
        if room in layer:
            return below | {room}
        below |= layer
    return set()


def fault(path: Path, header: str) -> str | None:
    if room_of(path) == ASSEMBLY:
        return None
    if header.startswith(DEVICE_HEADERS) and not is_link(path):
        return "only a link may name a device"
    for directory in [path.parent, *SEARCH_PATH]:
        target = Path(os.path.normpath(directory / header))
        if target.is_file():
            if room_of(target) in rooms_open_to(path):
                return None
            return f"{room_of(path)} may include only {', '.join(sorted(rooms_open_to(path)))}"
    return None


def main() -> int:
    faults = 0
    for path in map(Path, sys.argv[1:]):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)
            if include and (why := fault(path, include[1])):
                print(f"{path}:{number}: includes {include[1]}, but {why}")
                faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
