"""`weft doctor`, on this host and on a made-up /sys."""

import os
import unittest
from typing import Any

from program import WEFT, ProgramTest

NO_GID = "fe80:0000:0000:0000:0000:0000:0000:0000"
GID = "fe80:0000:0000:0000:0002:c903:0000:0a01"


class Doctor(ProgramTest):
    findings: list[dict[str, Any]]

    def examine(self, ready: bool, **environment: str) -> None:
        report = self.weft_json("doctor", status=0 if ready else 1, **environment)
        self.assertEqual(report["ready"], ready)
        self.findings = report["findings"]
        for finding in self.findings:
            self.assertTrue(finding["fix"] or finding["verdict"] in ("ok", "note"), finding)

    def assert_found(self, verdict: str, subject: str, pattern: str) -> None:
        said = [
            f"{each['detail']} / {each['fix']}"
            for each in self.findings
            if (each["verdict"], each["subject"]) == (verdict, subject)
        ]
        self.assertRegex("\n".join(said), pattern, self.findings)

    def describe(self, directory: str, attributes: dict[str, str]) -> None:
        for name, value in attributes.items():
            path = self.directory / directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(value + "\n")

    def test_a_healthy_host_transfers_on_each_link(self) -> None:
        self.examine(True, FI_WEFT_LINKS="shm,core")
        self.assert_found("ok", "plug-in", "finds weft")
        self.assert_found("ok", "transfer over shm", "intact")
        self.assert_found("ok", "transfer over core", "intact")
        self.assert_found("warning", "links", "uses loopback")
        self.assert_found("note", "cross-process copy", "allowed|refused")
        self.assertEqual(os.listdir(self.directory), [])

    def test_a_missing_plugin_comes_with_the_path_to_set(self) -> None:
        self.examine(False, FI_PROVIDER_PATH=str(self.directory))
        self.assert_found(
            "failure", "plug-in", f"/ export .*FI_PROVIDER_PATH={os.environ['FI_PROVIDER_PATH']}$"
        )

    def test_a_plugin_that_does_not_load_comes_with_the_cause(self) -> None:
        self.describe(".", {"libweft-fi.so": "x"})
        self.examine(False, FI_PROVIDER_PATH=f"/nowhere:{self.directory}")
        self.assert_found("failure", "plug-in", "cannot be loaded: .*file too short")

    def test_a_failed_transfer_comes_with_the_cause(self) -> None:
        self.examine(False, FI_WEFT_LINKS="shm", FI_WEFT_PEER_TIMEOUT="soon", FI_WEFT_MR_MONITOR="none")
        self.assert_found("failure", "transfer over shm", "FI_WEFT_PEER_TIMEOUT")
        self.assert_found("warning", "transfer over core", "FI_WEFT_PEER_TIMEOUT")
        self.assert_found("warning", "links", "cannot span hosts")
        self.assertIn("FI_WEFT_MR_MONITOR=none", str(self.findings))

    def test_bad_settings_are_failures(self) -> None:
        self.examine(False, FI_WEFT_LINKS="tin-can", FI_PROVIDER="tcp")
        self.assert_found("failure", "plug-in", "hides it / export FI_PROVIDER=weft")
        self.assert_found("ok", "transfer over shm", "intact")
        self.assert_found("failure", "links", "FI_WEFT_LINKS")
        self.examine(False, FI_WEFT_MR_MONITOR="guess", FI_PROVIDER_PATH=".")
        self.assert_found("failure", "memory monitor", "FI_WEFT_MR_MONITOR")

    def test_a_low_limit_on_locked_memory_is_reported(self) -> None:
        limited = self.execute(
            ["sh", "-c", 'ulimit -l 64; FI_PROVIDER_PATH=. exec "$0" doctor', WEFT], status=1
        )
        self.assertRegex(limited.stdout, r"locked memory: limited to 64 KiB.*\n +fix: .*limits.conf")
        self.assertTrue(limited.stdout.endswith("\nA job could not run.\n"))

    def test_each_state_of_a_port_is_explained(self) -> None:
        active = {
            "state": "4: ACTIVE",
            "phys_state": "5: LinkUp",
            "link_layer": "InfiniBand",
            "rate": "100 Gb/sec (4X EDR)",
            "lid": "0x1c",
            "lid_mask_count": "2",
            "sm_lid": "0x1",
            "gids/0": GID,
            "gids/1": NO_GID,
        }
        ports = [
            active,
            active | {"state": "2: INIT", "lid": "0xffff", "sm_lid": "0x0"},
            active | {"state": "1: DOWN", "phys_state": "2: Polling"},
            active | {"state": "1: DOWN", "phys_state": "3: Disabled"},
            active | {"link_layer": "Ethernet", "gids/0": NO_GID},
        ]
        for number, port in enumerate(ports, 1):
            self.describe(f"class/infiniband/far/ports/{number}", port)
        self.describe("class/infiniband", {"far/device/numa_node": "1", "near/device/numa_node": "0"})
        self.describe(
            "devices/system/node",
            {
                f"node0/cpu{min(os.sched_getaffinity(0))}": "",
                "online": "0-1",
                "node0/distance": "10 21",
                "node1/distance": "21 10",
            },
        )
        self.examine(False, SYSFS_PATH=str(self.directory), FI_PROVIDER_PATH=".")
        self.assert_found("ok", "far port 1", r"\(4X EDR\), LID 28, LMC 2, subnet manager at LID 1")
        self.assert_found("ok", "far port 1", f"GID 0 is {GID} /")
        self.assert_found("warning", "far port 2", "INIT.*no subnet manager.* / start opensm")
        self.assert_found("warning", "far port 3", "Polling.* / check the cable")
        self.assert_found("warning", "far port 4", "Disabled.* / .*ibportstate")
        self.assert_found("warning", "far port 5", "no GID / .*IP address")
        self.assert_found("warning", "far", "21 to node 0 / .*--cpunodebind=1")
        self.assert_found("ok", "near", "10 to node 0")


if __name__ == "__main__":
    unittest.main()
