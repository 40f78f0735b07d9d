"""Installs Kubernetes, etcd and Helm from conda-forge into the user's cache, on first use."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from wattnap.errors import BadInputError, WattnapError

_PLATFORMS = {
    ("Linux", "x86_64"),
    ("Linux", "aarch64"),
    ("Darwin", "x86_64"),
    ("Darwin", "arm64"),
}


def ensure_tools() -> Path:
    """Return the directory with etcd, kube-apiserver, kubectl and helm, installed on first use."""
    kubernetes = _kubernetes_version()
    helm = _version("WATTNAP_LAB_HELM", "4")
    specs = [
        f"kubernetes-server {kubernetes}.*",
        f"kubernetes-client {kubernetes}.*",
        f"kubernetes-helm {helm}.*",
        "etcd",
    ]
    return _ensure(f"kubernetes-{kubernetes}-helm-{helm}", specs)


def ensure_kubelet() -> Path:
    """Return the kubelet that matches the control plane, installed on first use."""
    kubernetes = _kubernetes_version()
    return _ensure(f"kubelet-{kubernetes}", [f"kubernetes-node {kubernetes}.*"]) / "kubelet"


def cache_dir() -> Path:
    """Return the folder that keeps what the lab has fetched or built."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "wattnap"


def ensure_prometheus() -> Path:
    """Return the directory with prometheus, installed on first use.

    conda-forge's package has no promtool.
    """
    return _ensure("prometheus", ["prometheus"])


def run_go(what: str, folder: Path, *args: str) -> str:
    """Run Go to build `what` into the folder, and return what it prints."""
    if not shutil.which("go"):
        raise WattnapError(
            f"the lab builds {what} with Go, which is missing; see https://go.dev/dl"
        )
    env = os.environ | {"GOBIN": str(folder)}
    done = subprocess.run(["go", *args], cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise WattnapError(f"cannot build {what}: {(done.stderr or done.stdout)[-500:]}")
    return done.stdout


def _ensure(name: str, specs: list[str]) -> Path:
    if (platform.system(), platform.machine()) not in _PLATFORMS:
        raise WattnapError(
            "the lab needs Linux or macOS on x86-64 or Arm64, "
            f"not {platform.system()} on {platform.machine()}"
        )
    cache = cache_dir()
    prefix = cache / name
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _run_install(specs, prefix, cache)
                complete.touch()
    except OSError as error:
        raise WattnapError(f"cannot write to {cache}: {error}; set XDG_CACHE_HOME") from error
    return prefix / "bin"


def _kubernetes_version() -> str:
    return _version("WATTNAP_LAB_KUBERNETES", "1.34")


def _version(variable: str, default: str) -> str:
    version = os.environ.get(variable, "").strip().removeprefix("v") or default
    if not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", version):
        raise BadInputError(f"{variable}: {version!r} is not a version such as {default}")
    return version


def _run_install(specs: list[str], prefix: Path, cache: Path) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        asyncio.run(_install(specs, prefix, cache))
    else:
        # The caller is a coroutine, and a thread can run only one loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install(specs, prefix, cache)).result()


async def _install(specs: list[str], prefix: Path, cache: Path) -> None:
    try:
        import rattler
        from rattler.exceptions import SolverError
        from rattler.install import InstallerReporter
    except ImportError as error:
        raise WattnapError(
            "the lab fetches its tools with py-rattler, which the operator's image leaves out; "
            f"run this outside the image, or `pip install py-rattler`: {error}"
        ) from error

    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn())
    bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(f"Installing {prefix.name} (first use only)", total=None)
    received_bytes: list[int] = []

    class Reporter(InstallerReporter):
        def on_download_start(self, cache_entry: int) -> int:
            received_bytes.append(0)
            return len(received_bytes) - 1

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            received_bytes[download_idx] = progress
            bar.update(task, completed=sum(received_bytes))

    try:
        with bar:
            records = await rattler.solve(
                ["conda-forge"],
                specs,
                gateway=rattler.Gateway(cache_dir=cache / "repodata"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            total_bytes = sum(record.size or 0 for record in records)
            bar.update(task, total=total_bytes)
            reporter = Reporter()  # type: ignore[abstract]  # The other callbacks are optional.
            await rattler.install(
                records, prefix, cache / "packages", show_progress=False, reporter=reporter
            )
            bar.update(task, completed=total_bytes)
    except SolverError as error:
        raise BadInputError(
            f"conda-forge does not offer {', '.join(specs)} for this platform; "
            f"check WATTNAP_LAB_KUBERNETES and WATTNAP_LAB_HELM: {str(error).strip()}"
        ) from error
    # rattler's errors share no base class.
    except Exception as error:
        raise WattnapError(
            "cannot install the lab's tools from conda-forge, which needs the network "
            f"on first use: {error}"
        ) from error
    finally:
        # rattler's thread is still in Python just after it has answered, and crashes the process
        # if that exits at once. It cannot be joined: see pyo3-async-runtimes, issue 40.
        await asyncio.sleep(0.2)
