"""Settings for every test: a code cache of its own, and the same random data and examples each time."""

import contextlib
import os
import tempfile

import pytest
import seeded
from fuzzing.devices import on_opencl, why_no_device
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--opencl", action="store_true", help="run all tests that suit any target on OpenCL instead")
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="run only every Nth test")


def pytest_collectstart():
    seeded.restart()


def pytest_runtest_setup():
    seeded.restart()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A test that fails for want of an OpenCL device is skipped, if this machine really has none that works."""
    report = yield
    if (
        report.failed
        and "found no OpenCL device" in report.longreprtext + report.capstderr
        and (why := why_no_device())
    ):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, why)
    return report


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        chosen = getattr(item, "callspec", None) and item.callspec.params.get("target")
        suits_opencl = not item.get_closest_marker("cpu") and "llvm" not in item.path.parts
        if config.getoption("--opencl"):
            return suits_opencl and chosen != "cpu"
        return suits_opencl or chosen != "opencl"

    items[:] = [item for item in items if is_wanted(item)][:: config.getoption("--one-in")]


@pytest.fixture(params=["cpu", "opencl"])
def target(request):
    """Runs a test once on each target. Whatever does not name another goes there."""
    with on_opencl() if request.param == "opencl" else contextlib.nullcontext():
        yield request.param


def pytest_configure(config):
    """Set before collection, since modules may compile as they are imported. Child processes inherit it."""
    cache = tempfile.TemporaryDirectory(prefix="sdfg-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["SDFG_CACHE_DIR"] = cache.name
    config.addinivalue_line("markers", "cpu: is about the CPU target alone")
    if config.getoption("--opencl"):
        everywhere = contextlib.ExitStack()
        everywhere.enter_context(on_opencl())
        config.add_cleanup(everywhere.close)
