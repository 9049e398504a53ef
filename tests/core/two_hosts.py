#!/usr/bin/python3
"""Runs 4 MPI ranks on two make-believe hosts: network namespaces with their own host names, joined by a
cable. Weft gets no setting but FI_WEFT_STATS, whose figures must show shared memory within each host and
the core link between them. Run this under `isolated`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

MPI_RUN = Path(__file__).resolve().parents[2] / "scripts" / "mpi-run"
HOSTS = {"left": "192.0.2.1", "right": "192.0.2.2"}
# Each rank exchanges more than this with every other.
LEAST_BYTES = 100_000


def shell(command: str) -> str:
    return subprocess.run(["sh", "-ec", command], check=True, text=True, stdout=subprocess.PIPE).stdout


def start_host(stack: ExitStack, name: str, directory: Path) -> int:
    """Returns a process that holds the host's namespaces until `stack` closes its input."""
    setup = f"hostname {name}; mount --bind {directory}/hosts /etc/hosts; ip link set lo up; echo; exec cat"
    holder = stack.enter_context(subprocess.Popen(
        ["unshare", "--net", "--uts", "--mount", "sh", "-ec", setup],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    if holder.stdout is None or not holder.stdout.readline():
        sys.exit(f"cannot make the namespaces of host {name}")
    (directory / name).write_text(str(holder.pid))
    return holder.pid


def make_hosts(stack: ExitStack, directory: Path) -> Path:
    """Returns a stand-in for ssh."""
    names = "".join(f"{address} {name}\n" for name, address in HOSTS.items())
    (directory / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
    agent = directory / "enter"
    agent.write_text(f'#!/bin/sh\npid=$(cat "{directory}/$1")\nshift\n'
                     'exec nsenter --target "$pid" --net --uts --mount sh -c "$*"\n')
    agent.chmod(0o755)
    left, right = (start_host(stack, name, directory) for name in HOSTS)
    shell(f"ip link add cable netns {left} type veth peer name cable netns {right}")
    for name, address in HOSTS.items():
        shell(f"{agent} {name} 'ip address add {address}/24 dev cable && ip link set cable up'")
    # The kernel reports the carrier up to a second later, and until then libfabric offers only loopback.
    for name in HOSTS:
        while "state UP" not in shell(f"{agent} {name} ip link show cable"):
            time.sleep(0.05)
    return agent


def launcher_options(mpi: str, agent: Path) -> str:
    places = ",".join(f"{name}:2" for name in HOSTS)
    if mpi == "mpich":
        return f"-launcher rsh -launcher-exec {agent} -hosts {places}"
    rsh = "--mca plm_rsh_agent" if mpi == "ompi4" else "--prtemca plm_ssh_agent"
    return f"{rsh} {agent} --host {places} -x FI_PROVIDER -x FI_PROVIDER_PATH -x FI_WEFT_STATS"


def check(statistics: Path, cable_bytes: int) -> None:
    def sent(endpoint: dict[str, dict[str, dict[str, int]]], link: str) -> int:
        figures = endpoint["links"][link]
        return figures["eager_bytes"] + figures["rendezvous_bytes"]

    endpoints = [json.loads(line) for line in statistics.read_text().splitlines()]
    traffic = [(sent(endpoint, "shm"), sent(endpoint, "core")) for endpoint in endpoints]
    print(f"bytes over shm and core, by endpoint: {traffic}; over the cable: {cable_bytes}")
    if sum(min(pair) >= LEAST_BYTES for pair in traffic) != 4:
        sys.exit("not every rank used both shared memory and the core link")
    # TCP within a host would go over loopback. A truncated message counts in full, but only part of it crosses.
    if 0.95 * sum(core for _, core in traffic) > cable_bytes:
        sys.exit("some of the core link's bytes did not cross between the hosts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mpi", choices=("ompi4", "ompi5", "mpich"))
    parser.add_argument("program", type=Path, help="the weft-mpi-test-* program built for that MPI")
    arguments = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin"
    for name in [name for name in os.environ if name.startswith("FI_WEFT_")]:
        del os.environ[name]

    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        directory = Path(temporary)
        agent = make_hosts(stack, directory)
        statistics = directory / "statistics"
        os.environ["FI_WEFT_STATS"] = str(statistics)
        options = launcher_options(arguments.mpi, agent)
        job = f"{MPI_RUN} {arguments.mpi} 4 {options} {arguments.program.resolve()} messages"
        subprocess.run([str(agent), "left", job], check=True, stdin=subprocess.DEVNULL)
        counts = json.loads(shell(f"{agent} left ip -json -statistics link show cable"))[0]["stats64"]
        check(statistics, counts["rx"]["bytes"] + counts["tx"]["bytes"])


if __name__ == "__main__":
    main()
