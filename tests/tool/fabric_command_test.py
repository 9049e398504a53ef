"""`weft fabric` on text files, as it is built without InfiniBand's management libraries."""

import os
import unittest
from xml.etree import ElementTree

from program import DATA, WEFT, ProgramTest

SMALL = DATA / "small.topo"


class FabricCommand(ProgramTest):
    def test_status_tells_equal_from_different_from_trouble(self) -> None:
        self.weft("fabric", "--load-cache", SMALL, "--cache", "old")
        self.assertEqual(self.weft("fabric", "--load-cache", SMALL, "--diff", "old").stdout, "")

        old = self.directory / "old"
        old.write_text(old.read_text().replace("0x0002c90300000b00", "0x0002c90300000f00"))
        output = self.weft(
            "fabric", "--load-cache", SMALL, "--diff", "old", "--cache", "old", status=1
        ).stdout
        self.assertTrue(
            output.endswith(
                '\n# Summary\n# adapter replaced: "b HCA-1" (0x0002c90300000f00)'
                ' by "b HCA-1" (0x0002c90300000b00)\n'
            ),
            output,
        )
        self.assertIn("0x0002c90300000b00", old.read_text())

        old.write_text("")
        trouble = self.weft("fabric", "--load-cache", SMALL, "--diff", "old", status=2)
        self.assertEqual((trouble.stdout, trouble.stderr), ("", "weft: old:1: the file is empty\n"))
        self.assertIn(
            "missing: No such file", self.weft("fabric", "--load-cache", "missing", status=2).stderr
        )
        self.weft("fabric", "--no-such-flag", status=2)

    def test_names_apply_in_every_output(self) -> None:
        (self.directory / "new").write_text(SMALL.read_text().replace("2c90300000a0", "2c90300000e0"))
        common = ("fabric", "--node-name-map", str(DATA / "names.map"), "--load-cache", str(SMALL))
        for form in ((), ("--json",), ("--dot",)):
            for diff, status in ((("--cache", "saved"), 0), (("--diff", "new"), 1)):
                output = self.weft(*common, *form, *diff, status=status).stdout
                self.assertIn("rack1-top", output)
                self.assertIn("login", output)
        self.assertRegex((self.directory / "saved").read_text(), r'"a HCA-1" ports=2 .*# "login"')

    def test_awkward_descriptions_stay_text(self) -> None:
        arguments = ("fabric", "--load-cache", str(DATA / "version1.weft"))
        shown = 'a "#1" \\ <\\xff>'
        document = self.weft_json(*arguments)
        self.assertTrue(document["partial"])
        self.assertEqual(document["nodes"][2]["name"], shown)
        self.assertEqual(
            document["nodes"][2]["ports"][0]["to"], {"guid": "0x0002c90200000010", "name": "left", "port": 1}
        )

        (self.directory / "picture").write_text(
            self.weft(*arguments, "--dot", "--diff", SMALL, status=1).stdout
        )
        drawn = ElementTree.fromstring(self.execute(["dot", "-Tsvg", "picture"]).stdout)
        self.assertIn(shown, drawn.itertext())

    def test_a_failed_write_leaves_the_old_snapshot(self) -> None:
        (self.directory / "saved").write_text("old")
        limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh", WEFT]
        failure = self.execute([*limited, "fabric", "--load-cache", SMALL, "--cache", "saved"], status=2)
        self.assertEqual(failure.stderr, "weft: saved: File too large\n")
        self.assertEqual(os.listdir(self.directory), ["saved"])
        self.assertEqual((self.directory / "saved").read_text(), "old")

    def test_saving_keeps_links_and_permissions(self) -> None:
        saved = self.directory / "saved"
        saved.touch(0o600)
        (self.directory / "link").symlink_to("saved")
        self.weft("fabric", "--load-cache", SMALL, "--cache", "link")
        self.assertTrue(saved.read_text().startswith("weft-fabric 1\n"))
        self.assertEqual(saved.stat().st_mode & 0o777, 0o600)
        os.mkfifo(self.directory / "pipe")
        refusal = self.weft("fabric", "--load-cache", SMALL, "--cache", "pipe", status=2)
        self.assertEqual(refusal.stderr, "weft: pipe: not a regular file\n")

    def test_a_scan_is_refused_with_the_cause(self) -> None:
        self.assertIn("built without libibnetdisc", self.weft("fabric", status=2).stderr)

    def test_a_file_past_the_limit_is_refused(self) -> None:
        with open(self.directory / "huge", "wb") as huge:
            huge.truncate(2**30 + 1)
        self.assertIn(
            "huge: larger than 1073741824", self.weft("fabric", "--load-cache", "huge", status=2).stderr
        )


if __name__ == "__main__":
    unittest.main()
