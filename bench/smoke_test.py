#!/usr/bin/python3
"""Runs the benchmark briefly, and asserts on results, not times. Usage: smoke_test.py BUILD_DIRECTORY"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from compare import applications, results, tables
from compare.contenders import ROOT
from compare.results import Cell, Results

BUILD = Path(sys.argv.pop(1))
QUICK = ["--yield", "--batches=1", "--batch-ms=0.01"]


def weft_bench(*arguments: str, plug_ins: str = "lib") -> tuple[int, list[dict[str, Any]]]:
    done = subprocess.run(
        [str(BUILD / "bin/weft-bench"), "--benchmark_format=json", *QUICK, *arguments],
        env={**os.environ, "FI_PROVIDER_PATH": str(BUILD / plug_ins)},
        stdout=subprocess.PIPE,
    )
    return done.returncode, json.loads(done.stdout)["benchmarks"]


class Benchmark(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_every_family_of_cases_runs_on_weft_and_on_the_floor(self) -> None:
        subprocess.run(
            [
                str(ROOT / "scripts/compare"),
                "libfabric",
                "--only=weft,floor",
                "--rounds=1",
                "--limit=60",
                *QUICK,
                "--cases=/(0|4|8|16|200|1000|65536)$",
                f"--build={BUILD}",
                f"--out={self.directory}",
            ],
            stdout=subprocess.DEVNULL,
            check=True,
        )
        (measured,) = results.load(self.directory / "results.json")
        listed = subprocess.check_output(
            [BUILD / "bin/weft-bench", "--benchmark_list_tests"], text=True
        ).split()
        self.assertEqual(
            {case.split("/")[0] for case in measured.cells}, {case.split("/")[0] for case in listed}
        )
        for case in measured.cells:
            for contender in ("weft", "floor"):
                self.assertTrue(measured.time(case, contender, "any"), (case, measured.cell(case, contender)))

    def test_a_case_that_hangs_is_cut_off_and_the_next_runs_through_the_launcher(self) -> None:
        launcher = self.directory / "launcher"
        launcher.write_text('[ -e "$0.ran" ] && exec "$@"\ntouch "$0.ran"\nexec sleep 60\n')
        status, (hung, following) = weft_bench(
            f"--launcher=sh {launcher}", "--limit=3", "--benchmark_filter=^latency/(0|8)/"
        )
        self.assertEqual(status, 1)
        self.assertEqual(hung["error_message"], "cut off: not finished in 3 s")
        self.assertGreater(following["any_ns"], 0)

    def test_a_provider_that_loses_data_fails(self) -> None:
        status, (case,) = weft_bench("--provider=nothing", "--benchmark_filter=^latency/8/", plug_ins="bench")
        self.assertEqual(status, 1)
        self.assertRegex(case["error_message"], "^failed: .* arrived damaged")

    def test_a_missing_capability_is_no_failure(self) -> None:
        status, (case,) = weft_bench("--provider=nothing", "--benchmark_filter=^read/8/", plug_ins="bench")
        self.assertEqual(status, 0)
        self.assertRegex(case["error_message"], "^unsupported: fi_getinfo")

    def test_the_applications_figures_are_read_as_nanoseconds(self) -> None:
        imb = (
            "# Benchmarking Bcast\n# #processes = 2\n #bytes #repetitions t_min t_max t_avg\n"
            "   8  5000  0.25  0.50  0.40\n 4096  5000  1.00  2.00  1.50\n"
            "# Benchmarking Barrier\n #repetitions t_min t_max t_avg\n   5000  0.10  0.25  0.20\n"
        )
        self.assertEqual(
            applications.imb_figures(imb), {"imb/Bcast/8": 500, "imb/Bcast/4096": 2000, "imb/Barrier": 250}
        )
        hpcc = (
            "Success=1\nMPIRandomAccess_Errors=0\nMPIRandomAccess_GUPs=0.04\nMPIFFT_N=1024\nMPIFFT_Gflops=2\n"
            "RandomlyOrderedRingLatency_usec=0.25\n"
        )
        self.assertEqual(list(applications.hpcc_figures(hpcc).values()), [25, 25600, 250])
        with self.assertRaisesRegex(ValueError, "failed its own checks"):
            applications.hpcc_figures(hpcc.replace("Errors=0", "Errors=3"))

    def test_a_ratio_is_to_the_fastest_rival_within_one_placement(self) -> None:
        row = {
            "weft": Cell({"near": [50, 40, 900], "far": [300]}),
            "slow": Cell({"near": [200], "far": [900]}),
            "fast": Cell({"near": [100]}),
        }
        group = Results("group", {"weft": ["slow", "fast"], "slow": [], "fast": []}, {"latency/8": row})
        self.assertEqual(group.ratio("latency/8", "weft", "near"), 2)
        self.assertIsNone(group.ratio("latency/8", "weft", "far"))
        self.assertRegex(
            tables.report([group], worst_first=True), r"50.0 ns \| +200 ns \| +100 ns \| +2.00 \|"
        )


if __name__ == "__main__":
    unittest.main()
