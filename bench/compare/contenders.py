"""Who is measured, and the command line of each."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Optional

FLOOR = "floor"
# TCP takes long enough that these have to stand for the rest.
TCP_CASES = (r"^(latency|stream)/(8|4096|65536|1048576)$|^(posted|wildcard|unexpected)/(1000|10000)$"
             r"|^(wake_up|read|write|startup)/8$")


@dataclass(frozen=True)
class Site:
    """Where the programs are, and where they run."""

    build: Path
    deps: Path
    second_host: Optional[str] = None
    launcher: Optional[str] = None


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    # Files without which it is not installed.
    needs: tuple[Path, ...] = ()
    # Set on Weft's entries: its ratio is to the fastest of these.
    rivals: tuple[str, ...] = ()
    cases: str = ""
    one_host_only: bool = False

    def missing(self) -> list[Path]:
        return [path for path in (Path(self.command[0]), *self.needs) if not path.exists()]


def _provider(site: Site, name: str, provider: str, prefix: Optional[Path] = None, **settings: str) -> Contender:
    """A libfabric provider, in the libfabric of `prefix` or else the system's."""
    environment = dict(settings)
    if prefix:
        environment["LD_LIBRARY_PATH"] = str(prefix / "lib")
    command = [str(site.build / "bin/weft-bench"), "--provider", provider]
    if site.launcher:
        assignments = shlex.join(f"{key}={value}" for key, value in environment.items())
        command += ["--launcher", f"{site.launcher} env {assignments}"]
    return Contender(name, command, environment, needs=(prefix / "lib/libfabric.so.1",) if prefix else ())


def _on_weft(site: Site, contender: Contender, *rivals: str) -> Contender:
    return replace(contender, rivals=rivals, needs=(*contender.needs, site.build / "lib/libweft-fi.so"))


def _weft_settings(site: Site) -> dict[str, str]:
    return {"FI_PROVIDER_PATH": str(site.build / "lib")}


def _weft(site: Site, name: str, prefix: Optional[Path], rivals: tuple[str, ...], **settings: str) -> Contender:
    return _on_weft(site, _provider(site, name, "weft", prefix, **_weft_settings(site), **settings), *rivals)


def _newest_libfabric(site: Site) -> Optional[Path]:
    prefix = site.deps / "ompi5"
    return prefix if prefix.exists() else None


def _local(contender: Contender) -> Contender:
    return replace(contender, one_host_only=True)


def _floor(site: Site) -> Contender:
    return _local(_provider(site, FLOOR, "floor"))


def libfabric(site: Site) -> list[Contender]:
    newest = _newest_libfabric(site)
    intel = site.deps / "impi"
    tcp = {} if site.second_host else {"FI_TCP_IFACE": "lo"}
    psm3 = {} if site.second_host else {"PSM3_DEVICES": "self,shm", "PSM3_HAL": "loopback"}
    return [
        _floor(site),
        _weft(site, "weft", newest, ("shm", "psm3", "tcp")),
        _local(_provider(site, "shm", "shm", newest)),
        _provider(site, "psm3", "psm3", intel, FI_PROVIDER_PATH=str(intel / "lib"), FI_PROVIDER="psm3", **psm3),
        replace(_weft(site, "weft-tcp", newest, ("tcp",), FI_WEFT_LINKS="core", **tcp), cases=TCP_CASES),
        replace(_provider(site, "tcp", "tcp", newest, **tcp), cases=TCP_CASES),
    ]


def verbs(site: Site) -> list[Contender]:
    newest = _newest_libfabric(site)
    return [
        _weft(site, "weft", newest, ("rxm",), FI_WEFT_LINKS="verbs"),
        _weft(site, "weft-uncached", newest, ("rxm",), FI_WEFT_LINKS="verbs", FI_WEFT_MR_MONITOR="none"),
        # With a larger universe, rxm asks for a longer completion queue than Soft-RoCE has.
        _provider(site, "rxm", "verbs;ofi_rxm", newest, FI_UNIVERSE_SIZE="16"),
    ]


def _mpi(site: Site, name: str, program: str, launcher: list[str], environment: dict[str, str]) -> Contender:
    command = [str(site.build / "bin" / program), "--launcher", shlex.join(launcher)]
    return Contender(name, command, environment, needs=(Path(launcher[0]),))


def open_mpi_command(mpirun: Path, ranks: int, **mca: str) -> list[str]:
    options = [word for name, value in mca.items() for word in ("--mca", name, value)]
    # The benchmark pins its ranks itself.
    return [str(mpirun), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", str(ranks), *options]


def _open_mpi(site: Site, name: str, mpirun: Path, environment: dict[str, str], **mca: str) -> Contender:
    launcher = open_mpi_command(mpirun, 2, **mca)
    if site.second_host:
        launcher += ["--host", f"localhost,{site.second_host}"]
        launcher += [word for variable in environment for word in ("-x", variable)]
    return _mpi(site, name, "weft-bench-mpi", launcher, environment)


def _hydra(site: Site, name: str, prefix: Path, **settings: str) -> Contender:
    hosts = ["-hosts", f"localhost,{site.second_host}", "-ppn", "1"]
    where = hosts if site.second_host else ["-launcher", "fork", "-hosts", "127.0.0.1"]
    launcher = [str(prefix / "bin/mpiexec"), *where, "-n", "2"]
    return _mpi(site, name, "weft-bench-mpich", launcher, {"LD_LIBRARY_PATH": str(prefix / "lib"), **settings})


def mpi(site: Site) -> list[Contender]:
    ompi5, mpich, intel = site.deps / "ompi5", site.deps / "mpich", site.deps / "impi"
    mpirun = ompi5 / "bin/mpirun"
    library = {"LD_LIBRARY_PATH": str(ompi5 / "lib")}
    weft = {**_weft_settings(site), "FI_PROVIDER": "weft"}
    ucx = {} if site.second_host else {"UCX_TLS": "sm,self"}
    return [
        _floor(site),
        _on_weft(site, _open_mpi(site, "ompi5-weft", mpirun, library | weft,
                                 pml="cm", mtl="ofi", btl="self,ofi", osc="rdma"),
                 "ompi5-ucx", "ompi5-sm", "impi-shm"),
        _open_mpi(site, "ompi5-ucx", mpirun, library | ucx,
                  pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any", osc="ucx", btl="self"),
        _local(_open_mpi(site, "ompi5-sm", mpirun, library, pml="ob1", btl="self,sm")),
        _local(_hydra(site, "impi-shm", intel, I_MPI_ROOT=str(intel), I_MPI_FABRICS="shm", I_MPI_PIN="off")),
        _on_weft(site, _hydra(site, "mpich-weft", mpich, MPIR_CVAR_CH4_NETMOD="ofi", MPIR_CVAR_NOLOCAL="1", **weft),
                 "mpich-ucx", "mpich-shm"),
        _hydra(site, "mpich-ucx", mpich, MPIR_CVAR_CH4_NETMOD="ucx", MPIR_CVAR_NOLOCAL="1", **ucx),
        _local(_hydra(site, "mpich-shm", mpich, **ucx)),
    ]


def debian_mpi(site: Site) -> list[Contender]:
    mpirun = Path("/usr/bin/mpirun.openmpi")
    weft = {**_weft_settings(site), "FI_PROVIDER": "weft"}
    return [
        _on_weft(site, _open_mpi(site, "ompi4-weft", mpirun, weft, pml="cm", mtl="ofi", btl="self", osc="pt2pt"),
                 "ompi4-sm"),
        _local(_open_mpi(site, "ompi4-sm", mpirun, {}, pml="ob1", btl="self,vader")),
    ]


GROUPS = {"libfabric": libfabric, "mpi": mpi, "debian-mpi": debian_mpi, "verbs": verbs}
