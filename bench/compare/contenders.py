"""Who is measured, and the command line of each."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Optional

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_MPIRUN = Path("/usr/bin/mpirun.openmpi")
FLOOR = "floor"
# TCP takes long enough that these have to stand for the rest.
TCP_CASES = (
    r"^(latency|stream)/(8|4096|65536|131072|262144|1048576|4194304)$|^(posted|wildcard|unexpected)/(1000|10000)$"
    r"|^(wake_up|read|write|startup)/8$"
)
# psm3 hangs in these, where one process has several endpoints.
PSM3_CASES = r"^(?!senders|idle_peers)"


@dataclass(frozen=True)
class Site:
    """Where the programs are, and where they run."""

    build: Path
    deps: Path
    second_host: Optional[str] = None
    launcher: Optional[str] = None
    # An IMB-MPI1 that was built for Open MPI.
    imb: Optional[Path] = None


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
    # For an MPI: what starts two ranks of any program.
    launcher: tuple[str, ...] = ()

    def missing(self) -> list[Path]:
        return [path for path in (Path(self.command[0]), *self.needs) if not path.exists()]


def _provider(
    site: Site, name: str, provider: str, prefix: Optional[Path] = None, **settings: str
) -> Contender:
    """A libfabric provider, in the libfabric of `prefix` or else the system's."""
    # Spares fi_getinfo the other providers. A list, since a remote shell would act on a semicolon.
    environment = {"FI_PROVIDER": provider.replace(";", ","), **settings}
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


def _weft(
    site: Site, name: str, prefix: Optional[Path], rivals: tuple[str, ...], **settings: str
) -> Contender:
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
        replace(
            _provider(site, "psm3", "psm3", intel, FI_PROVIDER_PATH=str(intel / "lib"), **psm3),
            cases=PSM3_CASES,
        ),
        replace(_weft(site, "weft-tcp", newest, ("tcp",), FI_WEFT_LINKS="core", **tcp), cases=TCP_CASES),
        # By default, tcp stops reading after 64 unexpected messages.
        replace(_provider(site, "tcp", "tcp", newest, FI_TCP_MAX_SAVED="20000", **tcp), cases=TCP_CASES),
    ]


def verbs(site: Site) -> list[Contender]:
    newest = _newest_libfabric(site)
    return [
        _weft(site, "weft", newest, ("rxm",), FI_WEFT_LINKS="verbs"),
        _weft(site, "weft-uncached", newest, ("rxm",), FI_WEFT_LINKS="verbs", FI_WEFT_MR_MONITOR="none"),
        # With a larger universe, rxm asks for a longer completion queue than Soft-RoCE has.
        _provider(site, "rxm", "verbs;ofi_rxm", newest, FI_UNIVERSE_SIZE="16"),
    ]


def _mpi(
    site: Site, name: str, program: str, launcher: list[str], environment: dict[str, str], needs: Path
) -> Contender:
    command = [str(site.build / "bin" / program), "--launcher", shlex.join(launcher)]
    return Contender(name, command, environment, needs=(needs,), launcher=tuple(launcher))


def open_mpi_command(mpirun: Path, ranks: int, **mca: str) -> list[str]:
    options = [word for name, value in mca.items() for word in ("--mca", name, value)]
    return [str(mpirun), "--allow-run-as-root", "--oversubscribe", "-n", str(ranks), *options]


def _open_mpi(site: Site, name: str, mpirun: Path, launcher: list[str], **settings: str) -> Contender:
    if mpirun != SYSTEM_MPIRUN:
        settings["LD_LIBRARY_PATH"] = str(mpirun.parents[1] / "lib")
    if site.second_host:
        exported = [word for variable in settings for word in ("-x", variable)]
        launcher = [*launcher, "--host", f"localhost,{site.second_host}", *exported]
    return _mpi(site, name, "weft-bench-mpi", launcher, settings, mpirun)


def _hydra(site: Site, name: str, prefix: Path, launcher: Optional[list[str]], **settings: str) -> Contender:
    mpiexec = prefix / "bin/mpiexec"
    hosts = ["-hosts", f"localhost,{site.second_host}", "-ppn", "1"]
    where = hosts if site.second_host else ["-launcher", "fork", "-hosts", "127.0.0.1"]
    return _mpi(
        site,
        name,
        "weft-bench-mpich",
        [*(launcher or [str(mpiexec), "-n", "2"]), *where],
        {"LD_LIBRARY_PATH": str(prefix / "lib"), **settings},
        mpiexec,
    )


def _weft_launcher(mpi_name: str) -> list[str]:
    return [str(ROOT / "scripts/mpi-run"), mpi_name, "2"]


def _open_mpi_on_weft(site: Site, name: str, rivals: tuple[str, ...], **settings: str) -> Contender:
    mpirun = site.deps / "ompi5/bin/mpirun"
    settings = {"FI_PROVIDER": "weft", **_weft_settings(site), **settings}
    return _on_weft(site, _open_mpi(site, name, mpirun, _weft_launcher("ompi5"), **settings), *rivals)


def _open_mpi_on_ucx(site: Site, **settings: str) -> Contender:
    mpirun = site.deps / "ompi5/bin/mpirun"
    launcher = open_mpi_command(
        mpirun, 2, pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any", osc="ucx", btl="self"
    )
    return _open_mpi(site, "ompi5-ucx", mpirun, launcher, **settings)


def verbs_mpi(site: Site) -> list[Contender]:
    return [
        _open_mpi_on_weft(site, "ompi5-weft", ("ompi5-ucx",), FI_WEFT_LINKS="verbs"),
        # With the check, UCX never connects over Soft-RoCE.
        _open_mpi_on_ucx(site, UCX_TLS="rc,ud,self", UCX_UD_VERBS_ETH_DGID_CHECK="n"),
    ]


def mpi(site: Site) -> list[Contender]:
    mpirun, mpich, intel = site.deps / "ompi5/bin/mpirun", site.deps / "mpich", site.deps / "impi"
    weft = _weft_settings(site)
    ucx = {} if site.second_host else {"UCX_TLS": "sm,self"}
    return [
        _floor(site),
        _open_mpi_on_weft(site, "ompi5-weft", ("ompi5-ucx", "ompi5-sm", "impi-shm")),
        _open_mpi_on_ucx(site, **ucx),
        _local(_open_mpi(site, "ompi5-sm", mpirun, open_mpi_command(mpirun, 2, pml="ob1", btl="self,sm"))),
        _local(_hydra(site, "impi-shm", intel, None, I_MPI_ROOT=str(intel), I_MPI_FABRICS="shm")),
        _on_weft(
            site,
            _hydra(site, "mpich-weft", mpich, _weft_launcher("mpich"), FI_PROVIDER="weft", **weft),
            "mpich-ucx",
            "mpich-shm",
        ),
        _hydra(site, "mpich-ucx", mpich, None, MPIR_CVAR_CH4_NETMOD="ucx", MPIR_CVAR_NOLOCAL="1", **ucx),
        _local(_hydra(site, "mpich-shm", mpich, None, **ucx)),
    ]


def debian_mpi(site: Site) -> list[Contender]:
    mpirun = SYSTEM_MPIRUN
    weft = _weft_settings(site)
    return [
        _on_weft(
            site,
            _open_mpi(site, "ompi4-weft", mpirun, _weft_launcher("ompi4"), FI_PROVIDER="weft", **weft),
            "ompi4-sm",
        ),
        _local(_open_mpi(site, "ompi4-sm", mpirun, open_mpi_command(mpirun, 2, pml="ob1", btl="self,vader"))),
    ]


def applications(site: Site) -> list[Contender]:
    return [contender for contender in mpi(site) if not contender.name.startswith("mpich")]


GROUPS = {
    "libfabric": libfabric,
    "mpi": mpi,
    "debian-mpi": debian_mpi,
    "applications": applications,
    "verbs": verbs,
    "verbs-mpi": verbs_mpi,
}
