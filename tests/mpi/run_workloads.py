#!/usr/bin/python3
"""Runs MPI workloads on Weft, checks their results, and proves from Weft's statistics that their
traffic took the link that FI_WEFT_LINKS names."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Callable, NamedTuple

MPI_RUN = Path(__file__).resolve().parents[2] / "scripts" / "mpi-run"
HPCC_EXAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
MESSAGE_BYTES = ("eager_bytes", "rendezvous_bytes")
RMA_BYTES = ("target_rma_bytes", "native_rma_bytes")


class Failure(Exception):
    pass


class Job(NamedTuple):
    """One workload's run, in a directory of its own."""

    mpi: str
    program: str
    directory: Path

    def run(self, ranks: int, command: list[str], figures: tuple[str, ...], least: int,
            **settings: str) -> str:
        """Returns the output. The link's `figures`, summed over all endpoints, must reach `least`."""
        statistics = self.directory / "statistics"
        statistics.touch()
        output = ""
        with subprocess.Popen(
            [str(MPI_RUN), self.mpi, str(ranks), *command], cwd=self.directory, text=True,
            env={**os.environ, "FI_WEFT_STATS": str(statistics), **settings},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        ) as job:
            for line in job.stdout or ():
                print(line, end="", flush=True)
                output += line
        if job.returncode != 0:
            raise Failure(f"the job ended with status {job.returncode}")
        check_traffic(statistics, ranks, figures, least)
        return output


def check_traffic(statistics: Path, ranks: int, figures: tuple[str, ...], least: int) -> None:
    link = os.environ["FI_WEFT_LINKS"]
    endpoints = [json.loads(line) for line in statistics.read_text().splitlines()]
    if len(endpoints) < ranks:
        raise Failure(f"{ranks} ranks closed only {len(endpoints)} Weft endpoints")
    totals: Counter[str] = Counter()
    for endpoint in endpoints:
        totals.update(endpoint["links"].get(link, {}))
    print(f"over {link}: {dict(+totals)}")
    if sum(totals[figure] for figure in figures) < least:
        raise Failure(f"{' and '.join(figures)} over {link} come to less than {least}")


def messages(job: Job) -> None:
    job.run(3, [job.program, "messages"], MESSAGE_BYTES, 15_000_000)


def threads(job: Job) -> None:
    job.run(2, [job.program, "threads"], MESSAGE_BYTES, 9_000_000)


def windows(job: Job) -> None:
    job.run(3, [job.program, "windows"], RMA_BYTES, 4_000_000)


def sleeping_target(job: Job) -> None:
    job.run(2, [job.program, "sleeping-target"], RMA_BYTES, 400_000, FI_WEFT_PROGRESS="auto")


def unchecked_lock(job: Job) -> None:
    job.run(2, [job.program, "unchecked-lock"], RMA_BYTES, 400_000, FI_WEFT_PROGRESS="auto")


def netpipe(job: Job) -> None:
    output = job.run(2, ["NPopenmpi", "-i", "-n", "5", "-u", "1048576"], MESSAGE_BYTES, 20_000_000)
    if "Integrity check failed" in output or output.count("Integrity check passed") < 30:
        raise Failure("NetPIPE's integrity checks did not all pass")


def hpcc(job: Job) -> None:
    # The example's matrix order also sets the size of every other test.
    smaller = re.sub(r"(?m)^1000( +Ns)", r"400\1", HPCC_EXAMPLE.read_text())
    (job.directory / "hpccinf.txt").write_text(smaller)
    job.run(4, ["hpcc"], MESSAGE_BYTES, 100_000_000)
    report = (job.directory / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"(?m)^(\w+)=(\S+)$", report))
    errors = [summary.get(f"MPIRandomAccess_{kind}Errors") for kind in ("", "LCG_")]
    if "FAILED" in report or summary.get("Success") != "1" or errors != ["0", "0"]:
        raise Failure(f"hpcc failed its own checks:\n{report}")


WORKLOADS: dict[str, Callable[[Job], None]] = {
    workload.__name__.replace("_", "-"): workload
    for workload in (messages, threads, windows, sleeping_target, unchecked_lock, netpipe, hpcc)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mpi", help="as for scripts/mpi-run")
    parser.add_argument("program", type=Path, help="the weft-mpi-test-* program built for that MPI")
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    arguments = parser.parse_args()
    if not re.fullmatch(r"\w+", os.environ.get("FI_WEFT_LINKS", "")):
        parser.error("FI_WEFT_LINKS must name one link")

    failed = False
    for name in arguments.workloads:
        print(f"== {name} under {arguments.mpi}", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            try:
                WORKLOADS[name](Job(arguments.mpi, str(arguments.program.resolve()), Path(directory)))
            except Failure as failure:
                print(f"FAILED: {name}: {failure}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
