"""What concerns the suite as a whole: its order, and the rights that it uses."""

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--check-rights",
        action="store_true",
        help="fail if the chart grants the operator a right that no test made it use",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "real_time: its file starts a lab")


def pytest_collection_modifyitems(items):
    """Files with a lab often wait, so they go first, and the quick ones fill the end."""
    with_a_lab = {item.path for item in items if "lab" in item.fixturenames}
    with_a_lab |= set(filter(_starts_a_lab, {item.path for item in items}))
    items.sort(key=lambda item: item.path not in with_a_lab)
    for item in items:
        if item.path in with_a_lab:
            item.add_marker("real_time")


def _starts_a_lab(path):
    return path.parent.name == "studies" or "Lab.up(" in path.read_text()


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
