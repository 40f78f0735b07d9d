"""What concerns the suite as a whole: its order, and the rights that it uses."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--check-rights",
        action="store_true",
        help="fail if the chart grants the operator a right that no test made it use",
    )


def pytest_collection_modifyitems(items):
    """Files with a lab often wait, so they go first, and the quick ones fill the end."""
    items.sort(key=lambda item: not item.path.is_relative_to(Path(__file__).with_name("e2e")))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session, exitstatus):
    config = session.config
    if hasattr(config, "workerinput") or exitstatus != pytest.ExitCode.OK:
        return
    if config.getoption("--check-rights"):
        from support import rights

        used = rights.used(config._tmp_path_factory.getbasetemp())
        for unused in sorted(rights.granted() - used):
            print(f"\nFAILED: the chart grants {unused}, which no test uses")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
