"""`weft info`, held against fi_info and the plug-in."""

import re
import unittest

from program import ProgramTest


class Info(ProgramTest):
    def test_shows_what_the_plugin_offers(self) -> None:
        offer = self.weft_json("info", "-c", "FI_TAGGED|fi_rma", "-t", "FI_EP_RDM")["requests"][0]["offer"]
        theirs = self.execute(["fi_info", "-v", "-c", "FI_TAGGED|FI_RMA", "-t", "FI_EP_RDM"]).stdout
        self.assertIn(f"\n    caps: [ {offer['caps']} ]\n", theirs)
        for field in ("type", "threading", "inject_size", "max_msg_size", "cq_data_size"):
            self.assertIn(f" {field}: {offer[field]}\n", theirs)

    def test_says_who_supplies_each_feature(self) -> None:
        report = self.weft_json("info", FI_WEFT_LINKS="core")
        states = {link["name"]: link["state"] for link in report["links"]}
        self.assertEqual((states["shm"], states["core"]), ("usable", "in use"))
        suppliers = {feature["name"]: feature["supplier"]["shm"] for feature in report["features"]}
        self.assertEqual((suppliers["small messages"], suppliers["tag matching"]), ("link", "framework"))
        self.assertRegex(self.weft("info").stdout, r"\n  atomics +framework ")

    def test_names_every_field_that_fails(self) -> None:
        hints = ("-c", "FI_TAGGED|FI_HMEM", "-t", "FI_EP_MSG", "-a", "FI_SOCKADDR_IN", "-d", "mlx5_0")
        output = self.weft("info", *hints, "-p", "weft", "-n", "localhost", status=1).stdout
        refusals = re.findall(r"\n  (\S+)\n    wanted:  (\S+)\n    offered: (\S+)", output)
        self.assertEqual(refusals[0][:2], ("caps", "FI_HMEM"))
        self.assertIn("FI_TAGGED", refusals[0][2])
        self.assertEqual(
            refusals[1:],
            [
                ("addr_format", "FI_SOCKADDR_IN", "FI_FORMAT_UNSPEC"),
                ("ep_attr->type", "FI_EP_MSG", "FI_EP_RDM"),
                ("domain_attr->name", "mlx5_0", "weft"),
            ],
        )

    def test_each_mpi_library_is_accepted(self) -> None:
        for program in ("openmpi", "mpich", "intel-mpi"):
            for request in self.weft_json("info", "--as", program)["requests"]:
                self.assertEqual(request["accepted"], not request["optional"], request)
        refused = self.weft_json("info", "--as", "mpich", "-c", "FI_COLLECTIVE", status=1)["requests"][0]
        self.assertEqual([refusal["wanted"] for refusal in refused["refusals"]], ["FI_COLLECTIVE"])

    def test_a_bad_setting_is_the_cause_of_a_refusal(self) -> None:
        self.assertRegex(
            self.weft("info", status=1, FI_WEFT_LINKS="tin-can").stdout, "refused\n.*FI_WEFT_LINKS"
        )

    def test_an_unknown_name_is_refused_with_the_known_ones(self) -> None:
        self.assertRegex(self.weft("info", "-c", "FI_TAG", status=2).stderr, "'FI_TAG'.* FI_TAGGED")
        self.assertRegex(self.weft("info", "--as", "lam", status=2).stderr, "'lam'.* mpich")


if __name__ == "__main__":
    unittest.main()
