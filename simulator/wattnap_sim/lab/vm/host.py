"""What virtual machines need of this host: its programs, and its Debian mirror."""

import os
import platform
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from wattnap.errors import BadInputError

QEMU = "qemu-system-x86_64"
TO_RUN = {QEMU: "qemu-system-x86", "qemu-img": "qemu-utils"}
"""The programs that run a guest, each with its Debian package."""
TO_BUILD = {"mmdebstrap": "mmdebstrap", "mke2fs": "e2fsprogs", "fakeroot": "fakeroot"}


def search_path() -> str:
    """Return PATH with the sbin folders, which an ordinary user's lacks on Debian."""
    return os.pathsep.join((os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"))


def require(programs: Mapping[str, str]) -> None:
    """Raise BadInputError, with the command that installs them, if any program is missing."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise BadInputError(
            f"--machines vm: needs Linux on x86-64, not {platform.system()} on {platform.machine()}"
        )
    if missing := [name for name in programs if not shutil.which(name, path=search_path())]:
        packages = " ".join(programs[name] for name in missing)
        raise BadInputError(
            f"--machines vm: cannot find {', '.join(missing)}; "
            f"install with: sudo apt-get install {packages}"
        )


def debian_mirror() -> str:
    """Return WATTNAP_LAB_MIRROR, or else the Debian mirror that this host's apt uses.

    It is empty on another distribution, where mmdebstrap picks its own.
    """
    if mirror := os.environ.get("WATTNAP_LAB_MIRROR", "").strip():
        return mirror
    if not shutil.which("apt-get"):
        return ""
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    return listed[0] if listed else ""


def has_kvm() -> bool:
    """Return whether this user may run guests on the processor's own virtualisation."""
    # Some cloud hosts have a /dev/kvm without it, which boots only guests made for them.
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return bool(flags & {"vmx", "svm"}) and os.access("/dev/kvm", os.R_OK | os.W_OK)
