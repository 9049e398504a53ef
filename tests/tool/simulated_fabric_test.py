"""`weft fabric` beside ibnetdiscover, on a subnet that ibsim simulates and opensm manages."""

import os
import re
import subprocess
import unittest
from collections import Counter
from typing import IO

from program import WEFT, ProgramTest

# The spine is fully cabled, because ibnetdiscover crashes when a switch with a free port changes its LID.
NET = """
Switch 4 "spine"
[1] "left"[5]
[2] "left"[6]
[3] "right"[5]
[4] "right"[6]

Switch 6 "left"
[1] "a"[1]
[2] "b"[1]
[3] "c"[1]
[5] "spine"[1]
[6] "spine"[2]

Switch 6 "right"
[1] "d"[1]
[2] "e"[1]
[3] "gate"[1]
[4] "c"[2]
[5] "spine"[3]
[6] "spine"[4]

Hca 1 "a"
[1] "left"[1]

Hca 1 "b"
[1] "left"[2]

Hca 2 "c"
[1] "left"[3]
[2] "right"[4]

Hca 1 "d"
[1] "right"[1]

Hca 1 "e"
[1] "right"[2]

Rt 1 "gate"
[1] "right"[3]
"""
ALL = "sw,ca,router,port,lid,nodedesc,link"


def marked_lines(diff: str) -> set[tuple[str, str]]:
    """Each "<" or ">" line with its node. A pair that reads the same on both sides is no change."""
    found = set()
    for record in diff.split("\n\n"):
        node = re.search(r"(?:switch|ca|rt)guid=(\w+)", record)
        lines = [line for line in record.splitlines() if line.startswith(("< ", "> "))]
        sides = Counter(line[2:] for line in lines)
        found |= {(node[1], line) for line in lines if node and sides[line[2:]] == 1}
    return found


def records(topology: str) -> list[str]:
    return sorted(record.strip() for record in topology.split("\n\n") if "guid=" in record)


class SimulatedFabric(ProgramTest):
    console: IO[bytes]
    replies: IO[bytes]

    def start(self, net: str = NET) -> None:
        (self.directory / "net").write_text(net)
        self.simulator = subprocess.Popen(
            ["ibsim", "-s", "net"],
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        assert self.simulator.stdin and self.simulator.stdout
        self.console, self.replies = self.simulator.stdin, self.simulator.stdout
        self.addCleanup(self.stop)
        self.await_prompt()
        self.attached("opensm", "-o", "-f", "opensm.log")

    def stop(self) -> None:
        self.simulator.kill()
        self.simulator.wait()
        self.console.close()
        self.replies.close()

    def await_prompt(self) -> None:
        seen = b""
        while not seen.endswith(b"sim> "):
            byte = self.replies.read(1)
            self.assertTrue(byte, seen)
            seen += byte

    def sim(self, *commands: str) -> None:
        for command in commands:
            self.console.write(command.encode() + b"\n")
            self.await_prompt()

    def attached(self, *command: str, status: int = 0, host: str = "a") -> subprocess.CompletedProcess[str]:
        return self.execute(
            ["ibsim-run", *command], status, SIM_HOST=host, OSM_CACHE_DIR=".", OSM_TMP_DIR="."
        )

    def live(self, *arguments: str, status: int = 0, host: str = "a") -> str:
        return self.attached(WEFT, "fabric", *arguments, status=status, host=host).stdout

    def assert_same_as_ibnetdiscover(self, keys: str) -> None:
        theirs = marked_lines(self.attached("ibnetdiscover", "--diff", "cache", "--diffcheck", keys).stdout)
        self.assertTrue(theirs, keys)
        self.assertEqual(
            marked_lines(self.live("--diff", "cache", "--diffcheck", keys, status=1)), theirs, keys
        )

    def test_reports_what_ibnetdiscover_reports(self) -> None:
        self.start()
        self.attached("ibnetdiscover", "--cache", "cache")
        self.sim(
            'Unlink "left"[6]',
            'Unlink "d"',
            'Link "d"[1] "left"[4]',
            'Unlink "e"',
            'Unlink "gate"',
            'Baselid "b"[1] 70',
        )
        for keys in (
            "ca",
            "router",
            "sw,port",
            "ca,port",
            "ca,lid",
            "sw,port,lid",
            "sw,ca,router,port",
            "sw,ca,router,port,lid,nodedesc",
        ):
            self.assert_same_as_ibnetdiscover(keys)
        summary = self.live("--diff", "cache", "--diffcheck", ALL, status=1).partition("# Summary\n")[2]
        self.assertEqual(
            re.sub(r" \(0x\w+\)| from \d+", "", summary).splitlines(),
            [
                '# node gone: adapter "e"',
                '# node gone: router "gate"',
                '# cable moved: "d" port 1 from "right" port 1 to "left" port 4',
                '# cable removed: "spine" port 2 -- "left" port 6',
                '# LID changed: "b" port 1 to 70',
            ],
        )

        self.sim('Unlink "right"')
        for keys in ("sw", "sw,ca,router,port"):
            self.assert_same_as_ibnetdiscover(keys)

    def test_reports_new_descriptions_and_links(self) -> None:
        self.start()
        self.attached("ibnetdiscover", "--cache", "cache")
        self.stop()
        self.start(
            NET.replace('"e"', '"renamed"')
            .replace('"right"', '"east"')
            .replace('"b"[1]', '"b"[1] w=1')
            .replace('"left"[2]', '"left"[2] w=1')
        )
        for keys in ("sw,ca,nodedesc", "sw,ca,router,port,nodedesc"):
            self.assert_same_as_ibnetdiscover(keys)
        self.assertRegex(
            self.live("--diff", "cache", "--diffcheck", "link", status=1),
            r'# Summary\n# link degraded: "b" .* from 4xSDR to 1xSDR\n$',
        )

    def test_reports_a_new_switch_lid(self) -> None:
        self.start()
        self.attached("ibnetdiscover", "--cache", "cache")
        self.sim('Baselid "spine"[0] 80')
        for keys in ("sw,lid", "sw,port,lid"):
            self.assert_same_as_ibnetdiscover(keys)

    def test_sees_a_swap_between_two_switches_that_ibnetdiscover_misses(self) -> None:
        self.start()
        self.attached("ibnetdiscover", "--cache", "cache")
        self.sim(
            'Unlink "left"[5]', 'Unlink "left"[6]', 'Link "left"[5] "spine"[2]', 'Link "left"[6] "spine"[1]'
        )
        self.assertEqual(self.attached("ibnetdiscover", "--diff", "cache").stdout, "")
        self.assertEqual(self.live("--diff", "cache", status=1).count("# cable moved"), 2)

    def test_every_source_gives_the_same_fabric(self) -> None:
        self.start()
        theirs = self.attached("ibnetdiscover", "--cache", "cache").stdout
        self.assertEqual(
            records(self.live("--cache", "live", "-C", "ibsim0", "-P", "1", "-t", "500")), records(theirs)
        )
        self.live("--cache", "elsewhere", host="e")
        self.weft("fabric", "--load-cache", "cache", "--cache", "converted")
        for name in ("elsewhere", "converted"):
            self.assertEqual((self.directory / name).read_text(), (self.directory / "live").read_text())

        (self.directory / "grouped").write_text(self.attached("ibnetdiscover", "-g", "-f").stdout)
        (self.directory / "shuffled").write_text(
            "\n\n".join(sorted(records(theirs), key=lambda text: text[::-1]))
        )
        for name in ("live", "cache", "grouped", "shuffled"):
            self.assertEqual(self.live("--diff", name, "--diffcheck", ALL), "")
        self.assertIn("cannot scan", self.attached(WEFT, "fabric", "-C", "absent0", status=2).stderr)

    def test_what_timed_out_is_unknown_and_not_removed(self) -> None:
        self.start()
        self.live("--cache", "whole")
        self.sim('Error "e"[1] 100')
        self.live("--cache", "partial", "-t", "20")
        self.assertIn("\n# partial", (self.directory / "partial").read_text())
        theirs = self.attached("ibnetdiscover", "-t", "20", "--cache", "cache")
        (self.directory / "text").write_text(theirs.stderr + theirs.stdout)
        for name in ("partial", "cache", "text"):
            result = self.weft("fabric", "--load-cache", name, "--diff", "whole")
            self.assertIn(f"{name}: the scan is partial", result.stderr)
            self.assertRegex(result.stdout, r'# unknown: "e" \S+ was not reached by the new scan')

        self.sim('Unlink "d"')
        output = self.live("--diff", "whole", "-t", "20", status=1)
        self.assertEqual(re.findall(r'# node gone: adapter "(\w)"', output), ["d"])

    def edit_port_info(self, changes: dict[int, int]) -> list[bytes]:
        """Sets bytes of each PortInfo in the binary cache, and returns them all."""
        cache = bytearray((self.directory / "cache").read_bytes())
        record, info_at = 95, 13
        first = len(cache) - int.from_bytes(cache[12:16], "little") * record + info_at
        starts = range(first, len(cache), record)
        for start in starts:
            for offset, value in changes.items():
                cache[start + offset] = value
        (self.directory / "cache").write_bytes(cache)
        return [bytes(cache[start:][:64]) for start in starts]

    def test_extended_speeds_are_named_and_newer_codes_kept(self) -> None:
        self.start()
        self.attached("ibnetdiscover", "--cache", "cache")
        capabilities, width, second_speed, capabilities2, speed = 22, 31, 56, 60, 62
        self.edit_port_info({capabilities: 0xC0, width: 16, speed: 0x40})
        theirs = self.execute(["ibnetdiscover", "--load-cache", "cache"]).stdout
        self.assertIn(" 2xHDR", theirs)
        self.assertEqual(
            records(self.weft("fabric", "--load-cache", "cache", "--cache", "old").stdout), records(theirs)
        )
        for changes, rate in (
            ({capabilities2: 0x08, second_speed: 0x20}, "2xXDR"),
            ({width: 32, second_speed: 0x40}, "W32xEXT64"),
        ):
            self.edit_port_info(changes)
            diff = self.weft(
                "fabric", "--load-cache", "cache", "--diff", "old", "--diffcheck", "link", status=1
            )
            self.assertIn(f"from 2xHDR to {rate}\n", diff.stdout)

    def test_a_snapshot_keeps_each_port_attribute_but_not_the_key(self) -> None:
        self.start()
        self.attached("ibnetdiscover", "--cache", "cache")
        attributes = self.edit_port_info(dict.fromkeys(range(8), 0x5E))
        self.weft("fabric", "--load-cache", "cache", "--cache", "saved")
        blocks = re.findall(r"^block \w+ (.*)", (self.directory / "saved").read_text(), re.MULTILINE)
        # The key, the LID, the local port, the state and the LMC.
        kept_bits = dict.fromkeys([*range(8), 16, 17, 28], 0) | {32: 0xF0, 34: 0xF8}
        for attribute in attributes:
            rest = bytes(byte & kept_bits.get(offset, 0xFF) for offset, byte in enumerate(attribute))
            self.assertIn(rest.hex(" ", 8), blocks)

    def test_a_damaged_binary_cache_is_refused(self) -> None:
        self.start()
        self.attached("ibnetdiscover", "--cache", "cache")
        whole = (self.directory / "cache").read_bytes()
        first_port_number = 28 + 207 + 8
        for damaged, cause in (
            (whole[:-1], "is cut off"),
            (whole[:100], "is cut off"),
            (whole + b"\0", "should end"),
            (whole[:first_port_number] + b"\xc8" + whole[first_port_number:][1:], "has a wrong port"),
            (whole[:-95] + b"\xff" * 95, "refers to a node or port"),
        ):
            (self.directory / "bad").write_bytes(damaged)
            self.assertIn(
                f"bad: the binary cache {cause}", self.weft("fabric", "--load-cache", "bad", status=2).stderr
            )


if __name__ == "__main__":
    os.environ["PATH"] += ":/usr/sbin"
    unittest.main()
