#!/usr/bin/env python3
"""Times `weft fabric --load-cache NEW --diff OLD` beside ibnetdiscover, on fat trees of several sizes.

Each pair of fabrics differs in one host that is gone. weft reads snapshots and topology text, and reports
the best of three runs; ibnetdiscover reads binary caches of the same fabrics, once.
"""

import argparse
import os
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

RADIX = 64
HALF = RADIX // 2


@dataclass(eq=False)
class Node:
    guid: int
    lid: int
    is_switch: bool
    cables: dict[int, tuple["Node", int]] = field(default_factory=dict)

    @property
    def ports(self) -> range:
        return range(RADIX + 1) if self.is_switch else range(1, 2)

    @property
    def name(self) -> str:
        return f"MF0;switch{self.lid}:MQM9700/U1" if self.is_switch else f"node{self.lid} mlx5_0"


def join(one: Node, one_port: int, other: Node, other_port: int) -> None:
    one.cables[one_port] = (other, other_port)
    other.cables[other_port] = (one, one_port)


def fat_tree(size: int) -> list[Node]:
    """Three levels at full bandwidth, with `size` nodes in all. Hosts come last."""
    leaves = -(-size * 2 // (2 * HALF + 5))
    below_top = 2 * leaves
    switches = below_top + -(-leaves // 2)
    nodes = [Node(0x0002C90300000000 + index * 16, index + 1, index < switches) for index in range(size)]
    levels = nodes[:leaves], nodes[leaves:below_top], nodes[below_top:switches]
    for lower, upper in zip(levels, levels[1:]):
        for index in range(leaves * HALF):
            row, column = divmod(index, len(upper))
            join(lower[index // HALF], HALF + 1 + index % HALF, upper[column], 1 + row)
    for index, host in enumerate(nodes[switches:]):
        join(host, 1, nodes[index // HALF], 1 + index % HALF)
    return nodes


def snapshot(nodes: list[Node]) -> str:
    lines = ["weft-fabric 1"]
    for node in nodes:
        lines.append(
            f'\n{"switch" if node.is_switch else "adapter"} {node.guid:#018x} "{node.name}"'
            f" ports={node.ports[-1]} vendor=0x2c9 device=0xd2f2 system=+0 info=00000001"
        )
        for port in node.ports:
            far, far_port = node.cables.get(port, (None, 0))
            lines.append(
                f"  port {port}"
                + (f" to={far.guid:#018x}:{far_port}" if far and far.guid < node.guid else "")
                + (f" guid=+0 lid={node.lid} lmc=0" if port == node.ports[0] else "")
                + (f' link=4xSDR state=active info=00000001  # "{far.name}"[{far_port}]' if far else "")
            )
    return "\n".join([*lines, "block 00000001" + " 0" * 8, "end\n"])


def binary_cache(nodes: list[Node]) -> bytes:
    parts = [
        struct.pack(
            "<IIIIQI", 0x8FE7832B, 1, len(nodes), sum(len(node.ports) for node in nodes), nodes[-1].guid, 6
        )
    ]
    for node in nodes:
        kind = 2 if node.is_switch else 1
        info = struct.pack(">BBBBQQQHHII", 1, 1, kind, node.ports[-1], *[node.guid] * 3, 8, 0xD2F2, 0, 0x2C9)
        parts.append(
            struct.pack(
                "<HBB64sQBB64s64sB",
                node.lid,
                0,
                0,
                b"",
                node.guid,
                kind,
                node.ports[-1],
                info,
                node.name.encode(),
                len(node.ports),
            )
        )
        parts += [struct.pack("<QB", node.guid, port) for port in node.ports]
    for node in nodes:
        for port in node.ports:
            far, far_port = node.cables.get(port, (None, 0))
            info = bytes(31) + (b"\x02\x14\x50\x00\x11" if far else b"\x02\x11\x20\x00\x11")
            parts.append(
                struct.pack(
                    "<QBBHB64sQBQB",
                    node.guid,
                    port,
                    0,
                    node.lid,
                    0,
                    info,
                    node.guid,
                    far is not None,
                    far.guid if far else 0,
                    far_port,
                )
            )
    return b"".join(parts)


def time_diff(command: list[str], directory: Path, form: str, runs: int, limit: float) -> str:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        files = ["--load-cache", f"new.{form}", "--diff", f"old.{form}"]
        try:
            result = subprocess.run(command + files, cwd=directory, stdout=subprocess.PIPE, timeout=limit)
        except subprocess.TimeoutExpired:
            return f"over {limit:g}"
        times.append(time.perf_counter() - start)
        # The host's record, and the switch port that led to it.
        if (result.stdout.count(b"\n< "), result.stdout.count(b"\n> ")) != (7, 0):
            raise SystemExit(f"{command[0]} gave a wrong diff:\n{result.stdout[:2000].decode()}")
    return f"{min(times):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", help="the path of the weft program")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[5000, 10000, 20000, 40000], help="numbers of nodes"
    )
    parser.add_argument(
        "--ibnetdiscover", default="/usr/sbin/ibnetdiscover", help="its path, or '' to leave it out"
    )
    parser.add_argument("--limit", type=float, default=20, help="seconds after which a run is stopped")
    options = parser.parse_args()
    weft = [os.path.abspath(options.weft), "fabric"]

    start = time.perf_counter()
    subprocess.run([options.weft, "--version"], stdout=subprocess.DEVNULL, check=True)
    print(f"Seconds. weft's times include {time.perf_counter() - start:.2f} to start the program.\n")
    print("| nodes | ports | weft, snapshots | weft, topology text | ibnetdiscover, binary caches |")
    print("|---" * 5 + "|")
    for size in options.sizes:
        nodes = fat_tree(size)
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            for side in ("old", "new"):
                if side == "new":
                    leaf, port = nodes.pop().cables[1]
                    del leaf.cables[port]
                (directory / f"{side}.weft").write_text(snapshot(nodes))
                (directory / f"{side}.cache").write_bytes(binary_cache(nodes))
                with open(directory / f"{side}.topo", "wb") as text:
                    subprocess.run([*weft, "--load-cache", f"{side}.weft"], cwd=name, stdout=text, check=True)
            times = [time_diff(weft, directory, form, 3, options.limit) for form in ("weft", "topo")]
            if options.ibnetdiscover:
                times.append(time_diff([options.ibnetdiscover], directory, "cache", 1, options.limit))
        ports = sum(len(node.ports) for node in nodes)
        print(f"| {size} | {ports} |", *(f"{seconds} |" for seconds in times), flush=True)


if __name__ == "__main__":
    main()
