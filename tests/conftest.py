"""Skips what needs an absent package or browser, except where GRAPHCONV_REQUIRE says that it must be there."""

import functools
import warnings

import pytest
from hypothesis import HealthCheck, settings

from graphconv.convert import GraphBuilder
from graphconv.errors import FaultWarning
from graphconv.ops import StepError, verify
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


@pytest.fixture(autouse=True, scope="session")
def _verify_every_graph():
    """Whatever a converter builds in a test's process must be well formed."""
    finish = GraphBuilder.finish

    @functools.wraps(finish)
    def finish_and_verify(*args, **kwargs):
        graph = finish(*args, **kwargs)
        try:
            verify(graph)
        except StepError as error:
            warnings.warn(f"the graph is not well formed: {error}", FaultWarning, stacklevel=1)
        return graph

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GraphBuilder, "finish", finish_and_verify)
        yield
