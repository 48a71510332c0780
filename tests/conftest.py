"""Settings for every test: a code cache of its own, and property tests that draw the same examples each time."""

import os
import tempfile

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Set before collection, since modules may compile as they are imported. Child processes inherit it."""
    cache = tempfile.TemporaryDirectory(prefix="sdfg-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["SDFG_CACHE_DIR"] = cache.name
