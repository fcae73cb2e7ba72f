"""Skips what needs an absent package or browser, except where GRAPHCONV_REQUIRE says that it must be there."""

import pytest
from hypothesis import HealthCheck, settings

from tests.support import missing

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--hub", action="store_true", help="also run the tests that download real models")


def pytest_runtest_setup(item):
    if item.get_closest_marker("hub") and not item.config.getoption("--hub"):
        pytest.skip("downloads real models: pass --hub")
    for marker in item.iter_markers("needs"):
        for name in marker.args:
            if reason := missing(name):
                pytest.skip(reason)
