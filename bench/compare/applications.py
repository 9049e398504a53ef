"""Times programs that we did not write, hpcc and Intel's IMB, on two ranks of each MPI."""

import math
import os
import re
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Callable, Optional

from .contenders import FLOOR, Contender, Site
from .results import Cell, Results
from .turns import Driver, Plan, Progress

HPCC = Path("/usr/bin/hpcc")
HPCC_EXAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
COLLECTIVES = ("Allreduce", "Reduce", "Bcast", "Allgather", "Alltoall", "Barrier")
SIZES = (8, 4096, 1 << 20)
LIMIT_SECONDS = 300

# Nanoseconds by case.
Figures = dict[str, float]


def launch(contender: Contender, command: list[str], directory: Path, log: IO[str]) -> str:
    return subprocess.check_output(
        [*contender.launcher, *command],
        env={**os.environ, **contender.environment},
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stderr=log,
        text=True,
        timeout=LIMIT_SECONDS,
    )


def hpcc_figures(report: str) -> Figures:
    summary = dict(re.findall(r"(?m)^(\w+)=(\S+)$", report))
    if summary.get("Success") != "1" or summary["MPIRandomAccess_Errors"] != "0":
        raise ValueError("hpcc failed its own checks")
    points = int(summary["MPIFFT_N"])
    return {
        "hpcc/RandomAccess": 1 / float(summary["MPIRandomAccess_GUPs"]),
        "hpcc/FFT": 5 * points * math.log2(points) / float(summary["MPIFFT_Gflops"]),
        "hpcc/ring_latency": 1000 * float(summary["RandomlyOrderedRingLatency_usec"]),
    }


def run_hpcc(program: Path, contender: Contender, directory: Path, log: IO[str]) -> Figures:
    (directory / "hpccinf.txt").write_text(re.sub(r"(?m)^2( +Ps)", r"1\1", HPCC_EXAMPLE.read_text()))
    launch(contender, [str(program)], directory, log)
    return hpcc_figures((directory / "hpccoutf.txt").read_text())


def imb_figures(report: str) -> Figures:
    """A row ends with the least, the greatest and the mean time of the ranks. The slowest rank counts."""
    figures = {}
    for name, table in re.findall(r"(?s)# Benchmarking (\w+)(.*?)(?=# Benchmarking|\Z)", report):
        for row in map(str.split, re.findall(r"(?m)^ +\d[\d. ]*$", table)):
            size = f"/{row[0]}" if len(row) == 5 else ""
            figures[f"imb/{name}{size}"] = 1000 * float(row[-2])
    return figures


def run_imb(program: Path, contender: Contender, directory: Path, log: IO[str]) -> Figures:
    (directory / "sizes").write_text("".join(f"{size}\n" for size in SIZES))
    command = [str(program), "-msglen", "sizes", "-iter", "5000,200", *COLLECTIVES]
    return imb_figures(launch(contender, command, directory, log))


Application = tuple[Callable[[Path, Contender, Path, IO[str]], Figures], Path]


def applications_of(contender: Contender, site: Site) -> list[Application]:
    """Debian builds hpcc for Open MPI, and Intel builds IMB for its own MPI, whose ABI is MPICH's."""
    if not contender.name.startswith("ompi"):
        found: list[Application] = [(run_imb, site.deps / "impi/bin/IMB-MPI1")]
    else:
        found = [(run_hpcc, HPCC), *([(run_imb, site.imb)] if site.imb else [])]
    return [(run, program) for run, program in found if program.exists()]


def placement_of(floor: Optional[Driver]) -> Optional[str]:
    if floor is None:
        return "remote"
    record = floor.run("latency/8")
    seen = [placement for placement in ("near", "far", "any") if record.get(f"{placement}_ns")]
    return seen[0] if len(seen) == 1 else None


def run_applications(contenders: list[Contender], site: Site, plan: Plan, log: IO[str]) -> Results:
    """These programs do not notice a change of placement, so the floor is asked before and after each."""
    mpis = [contender for contender in contenders if contender.launcher]
    results = Results("applications", {contender.name: list(contender.rivals) for contender in mpis})
    progress = Progress(results.group, plan.rounds, 1)
    with ExitStack() as stack:
        floor = next((Driver(each, plan, log, stack) for each in contenders if each.name == FLOOR), None)
        for round_index in range(plan.rounds):
            for contender in mpis:
                progress.turn(round_index, 0, contender.name)
                for run, program in applications_of(contender, site):
                    before = placement_of(floor)
                    with tempfile.TemporaryDirectory(dir=site.build) as directory:
                        figures = run(program, contender, Path(directory), log)
                    kept = before if before == placement_of(floor) else None
                    for case in filter(re.compile(plan.cases).search, figures):
                        cell = results.cells.setdefault(case, {}).setdefault(contender.name, Cell())
                        if kept:
                            cell.nanoseconds.setdefault(kept, []).append(figures[case])
                        else:
                            cell.discarded_batches += 1
            progress.say(f"round {round_index + 1} of {plan.rounds} done")
    return results
