"""Runs Weft and its installed peers in alternating turns, and prints tables of figures and ratios.

groups:
  libfabric     Weft, shm, psm3, and tcp with Weft over it
  mpi           Weft under Open MPI 5 and MPICH; their own transports, UCX, and Intel MPI
  debian-mpi    Weft under the system's Open MPI, and its own shared memory
  applications  hpcc and IMB's collectives, under Open MPI 5 and Intel MPI
  verbs         Weft with and without its registration cache, and verbs;ofi_rxm, on this host's adapter
  verbs-mpi     Weft and UCX under Open MPI 5, on this host's adapter
  softroce      a few cases of those two groups in an emulated guest, with packets counted
  overhead      what Open MPI 5 itself costs, over a provider that does nothing
"""

import argparse
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from . import results, tables
from .applications import run_applications
from .contenders import GROUPS, ROOT, Contender, Site, open_mpi_command
from .results import Results
from .turns import Plan, run_group

SOFTROCE_CASES = r"^(latency|stream|read|write)/8$|^latency/1048576$"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/compare", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help="default: libfabric mpi")
    add("-c", "--cases", default="", metavar="REGEX", help="such as 'latency/8$|posted'")
    add("-o", "--only", metavar="NAME,...", help="contenders, as the tables name them")
    add("-r", "--rounds", type=int, default=3, help="default: %(default)s")
    add("--batches", type=int, default=5, help="in each turn (default: %(default)s)")
    add("--batch-ms", type=float, default=2, help="default: %(default)s")
    add("--limit", type=int, default=10, metavar="SECONDS", help="cuts off one turn (default: %(default)s)")
    add("--cpus", metavar="A,B", help="default: the first two allowed")
    add(
        "--yield",
        dest="give_way",
        action="store_true",
        help="check function on a busy machine; spoils the times",
    )
    add("--second-host", metavar="HOST", help="runs the second process there; it must have the same paths")
    add(
        "--launcher",
        metavar="WORDS",
        help="starts a libfabric process on the second host (default: ssh HOST)",
    )
    add("--imb", type=Path, metavar="PROGRAM", help="an IMB-MPI1 built for Open MPI; Intel MPI has its own")
    add("--count-packets", action="store_true", help="on Soft-RoCE devices")
    add("--worst-first", action="store_true", help="sort by Weft's ratio, not by case")
    add("--plots", action=argparse.BooleanOptionalAction, help="default: unless cases are selected")
    add("--load", type=Path, metavar="JSON", help="report an earlier run instead of measuring")
    add("--build", type=Path, default=ROOT / "build", metavar="DIR")
    add(
        "--out", type=Path, metavar="DIR", help="for tables, JSON, plots and the log (default: BUILD/compare)"
    )
    arguments = parser.parse_args()

    arguments.groups = arguments.groups or ["libfabric", "mpi"]
    if unknown := set(arguments.groups) - {*GROUPS, "softroce", "overhead"}:
        parser.error(f"no group is named {unknown.pop()}")
    if min(arguments.rounds, arguments.batches, arguments.batch_ms, arguments.limit) <= 0:
        parser.error("--rounds, --batches, --batch-ms and --limit must be positive")
    try:
        re.compile(arguments.cases)
    except re.error as error:
        parser.error(f"--cases: {error}")
    if arguments.plots is None:
        arguments.plots = not arguments.cases
    arguments.build = arguments.build.resolve()
    arguments.out = (arguments.out or arguments.build / "compare").resolve()
    return arguments


def site_of(arguments: argparse.Namespace) -> Site:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    host = arguments.second_host
    return Site(
        arguments.build,
        Path(os.environ.get("WEFT_DEPS") or cache / "weft"),
        host,
        arguments.launcher or (f"ssh {host}" if host else None),
        arguments.imb and arguments.imb.resolve(),
    )


def choose(group: str, site: Site, only: str) -> list[Contender]:
    chosen = []
    for contender in GROUPS[group](site):
        if only and contender.name not in only.split(",") or site.second_host and contender.one_host_only:
            continue
        if missing := contender.missing():
            print(f"{group}: leaving out {contender.name}: no {missing[0]}", file=sys.stderr)
        else:
            chosen.append(contender)
    return chosen


def run_in_guest(arguments: argparse.Namespace, site: Site) -> list[Results]:
    out = arguments.out / "softroce"
    out.mkdir(exist_ok=True)
    (out / "results.json").unlink(missing_ok=True)
    # The emulator needs longer batches and more patience.
    inside = [
        ROOT / "scripts/compare",
        "verbs",
        "verbs-mpi",
        "--count-packets",
        "--no-plots",
        "--build",
        site.build,
        "--out",
        out,
        "--cases",
        arguments.cases or SOFTROCE_CASES,
        "--only",
        arguments.only or "",
        "--rounds",
        arguments.rounds,
        "--batches",
        arguments.batches,
        "--batch-ms",
        20 * arguments.batch_ms,
        "--limit",
        6 * arguments.limit,
        *(["--yield"] if arguments.give_way else []),
    ]
    guest = [ROOT / "scripts/softroce-run", "-t", 0, "-w", out, "-e", f"WEFT_DEPS={site.deps}"]
    subprocess.run([str(word) for word in (*guest, *inside)], stdout=subprocess.DEVNULL, check=False)
    return [replace(group, group=f"softroce-{group.group}") for group in results.load(out / "results.json")]


def show_overhead(site: Site) -> None:
    prefix = site.deps / "ompi5"
    environment = {
        **os.environ,
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "FI_PROVIDER": "nothing",
        "FI_PROVIDER_PATH": str(site.build / "bench"),
    }
    command = open_mpi_command(prefix / "bin/mpirun", 1, pml="cm", mtl="ofi", btl="self")
    subprocess.run([*command, site.build / "bin/weft-bench-overhead"], env=environment, check=True)


def measure(arguments: argparse.Namespace) -> list[Results]:
    site = site_of(arguments)
    options = [
        f"--batches={arguments.batches}",
        f"--batch-ms={arguments.batch_ms}",
        f"--limit={arguments.limit}",
    ]
    options += ["--yield"] if arguments.give_way else []
    options += [f"--cpus={arguments.cpus}"] if arguments.cpus else []
    plan = Plan(arguments.cases, arguments.rounds, options, arguments.count_packets)
    groups = []
    with open(arguments.out / "log.txt", "w") as log:
        for group in arguments.groups:
            if group == "overhead":
                show_overhead(site)
            elif group == "softroce":
                groups += run_in_guest(arguments, site)
            elif group == "applications":
                groups.append(run_applications(choose(group, site, arguments.only), site, plan, log))
            else:
                groups.append(run_group(group, choose(group, site, arguments.only), plan, log))
            if groups:
                results.save(groups, arguments.out / "results.json")
    return groups


def main() -> int:
    """Fails if nothing was measured, or if Weft itself failed a case."""
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    groups = results.load(arguments.load) if arguments.load else measure(arguments)
    if not groups:
        return 0
    if not any(group.cells for group in groups):
        sys.exit("compare: no installed contender has such a case")

    report = tables.report(groups, arguments.worst_first)
    print(report, end="")
    (arguments.out / "tables.md").write_text(report)
    if arguments.plots:
        # Only here, because matplotlib takes longer to load than one case takes to run.
        from .plots import draw_all

        for group in groups:
            draw_all(group, arguments.out)
    print(f"\nResults and log are in {arguments.out}", file=sys.stderr)
    return any(
        group.cell(case, name).error for group in groups for case in group.cells for name in group.subjects()
    )


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, subprocess.SubprocessError) as failure:
        sys.exit(f"compare: {failure}")
