"""Runs `wattnap ui` beside a lab, and a browser to look at it."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wattnap.errors import WattnapError

if TYPE_CHECKING:
    from playwright.sync_api import Page


@contextlib.contextmanager
def serving_page(kubeconfig: Path) -> Iterator[str]:
    """Serve the live page on a free port during a `with` block, and yield its address."""
    command = [sys.executable, "-m", "wattnap", "ui", "--port=0", f"--kubeconfig={kubeconfig}"]
    with (
        # The child is killed, and so cannot remove the files that it makes of its certificates.
        tempfile.TemporaryDirectory(prefix="wattnap-") as folder,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": folder}
        ) as child,
    ):
        try:
            assert child.stdout
            if not (words := child.stdout.readline().split()):
                raise WattnapError("`wattnap ui` did not start")
            yield words[-1]
        finally:
            child.kill()


@contextlib.contextmanager
def browser_page(**options: Any) -> Iterator["Page"]:
    """Yield a page of headless Chromium. The options are those of Playwright's `new_page`."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        raise WattnapError("this needs Playwright: pip install playwright") from error
    if not (program := shutil.which("chromium")):
        raise WattnapError("this needs Chromium on the PATH: apt-get install chromium")
    flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=flags) as browser,
    ):
        yield browser.new_page(**options)
