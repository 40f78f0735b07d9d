"""Container images for the guests, which reach no registry, as archives of `docker save`."""

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path

from wattnap.errors import BadInputError

PAUSE = "localhost/pause:lab"
BUSYBOX = "localhost/busybox:lab"

_COMMANDS = {PAUSE: ["/bin/sleep", "infinity"], BUSYBOX: ["/bin/sh"]}
# Debian's static shell runs every other applet without a link.
_LINKS = ("cat", "sh", "sleep", "true", "wget")


def archive(files: Mapping[str, bytes], links: Mapping[str, str] | None = None) -> bytes:
    """Return a tar of files and symbolic links, all root's. What is in a bin folder can be run."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            member.mode = 0o755 if Path(name).parent.name == "bin" else 0o644
            tar.addfile(member, io.BytesIO(content))
        for name, target in (links or {}).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
    return buffer.getvalue()


def lab_images(busybox: Path) -> bytes:
    """Return an archive of the pause image and the BusyBox image, which share their one layer."""
    links = {f"bin/{name}": "busybox" for name in _LINKS}
    layer = archive({"bin/busybox": busybox.read_bytes()}, links)
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    files, manifest = {"layer.tar": layer}, []
    for number, (name, command) in enumerate(_COMMANDS.items()):
        settings = {"Cmd": command, "Env": ["PATH=/bin"]}
        config = {"architecture": "amd64", "os": "linux", "config": settings, "rootfs": layers}
        files[f"{number}.json"] = json.dumps(config).encode()
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": ["layer.tar"]})
    return archive(files | {"manifest.json": json.dumps(manifest).encode()})


def image_values(path: Path) -> dict[str, str]:
    """Return the chart's `image` values that name the image in an archive."""
    try:
        with tarfile.open(path, "r:") as tar:
            manifest = tar.extractfile("manifest.json")
            name = json.loads(manifest.read() if manifest else b"")[0]["RepoTags"][0]
            repository, tag = name.rsplit(":", 1)
    except OSError as error:
        raise BadInputError(f"--image: {path}: {error.strerror}") from error
    except (tarfile.TarError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInputError(
            f"--image: {path}: not an uncompressed archive of a tagged image; "
            "make one with: docker save NAME:TAG --output FILE"
        ) from error
    return {"repository": repository, "tag": tag, "pullPolicy": "Never"}
