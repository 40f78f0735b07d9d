"""Builds the guests' kernel, initramfs and root disk from packages, once, into the user's cache.

Nothing of one lab or node is in them. The initramfs unpacks that from a second disk at each boot.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from wattnap.errors import WattnapError
from wattnap_sim.lab.tools import cache_dir, ensure_kubelet
from wattnap_sim.lab.vm import host

_SCRIPTS = Path(__file__).parent / "build"


@dataclass(frozen=True)
class Guest:
    """The files that every virtual machine boots from."""

    folder: Path

    @property
    def kernel(self) -> Path:
        """Debian's cloud kernel."""
        return self.folder / "vmlinuz"

    @property
    def initramfs(self) -> Path:
        """The archive that mounts the root disk and unpacks the seed on it."""
        return self.folder / "initramfs"

    @property
    def disk(self) -> Path:
        """The root file system, which guests read through an overlay of their own."""
        return self.folder / "root.ext4"

    @property
    def busybox(self) -> Path:
        """A static BusyBox, for the lab's container images."""
        return self.folder / "busybox"


def ensure_guest(progress: Callable[[str], object]) -> Guest:
    """Return the guest, built on first use and again whenever its recipe or kubelet changes."""
    host.require(host.TO_RUN)
    kubelet = ensure_kubelet()
    recipe = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_SCRIPTS.iterdir())))
    guest = Guest(cache_dir() / f"guest-{kubelet.parents[1].name}-{recipe.hexdigest()[:12]}")
    if guest.folder.exists():
        return guest
    host.require(host.TO_BUILD)
    try:
        with (cache_dir() / "guest.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not guest.folder.exists():
                progress("Building the guest from Debian's packages (first use only)")
                _build(guest, kubelet)
    except OSError as error:
        raise WattnapError(f"cannot build the guest in {cache_dir()}: {error}") from error
    return guest


def _build(guest: Guest, kubelet: Path) -> None:
    unfinished, log = cache_dir() / "guest.unfinished", cache_dir() / "guest.log"
    shutil.rmtree(unfinished, ignore_errors=True)
    shutil.copytree(_SCRIPTS, unfinished)
    shutil.copy(kubelet, unfinished)
    with log.open("wb") as output:
        ended = subprocess.run(
            ["sh", "disk.sh", *filter(None, [host.debian_mirror()])],
            cwd=unfinished,
            env=os.environ | {"PATH": host.search_path()},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            check=False,
        )
    if ended.returncode:
        tail = log.read_text(errors="replace").strip().splitlines()[-5:]
        what = f"cannot build the guest, which needs a Debian mirror; its log is {log}"
        raise WattnapError("\n  ".join((what, *tail)))
    unfinished.rename(guest.folder)
