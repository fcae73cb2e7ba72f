"""The package's metadata is true."""

import importlib.metadata
import os

import pytest
from packaging.requirements import Requirement
from packaging.version import Version


@pytest.mark.skipif(not os.environ.get("GRAPHCONV_LOWEST"), reason="checks the pins of `tox -e lowest`")
def test_the_lowest_environment_has_each_lower_bound():
    installed = {each.name.lower().replace("_", "-"): each.version for each in importlib.metadata.distributions()}
    requirements = map(Requirement, importlib.metadata.requires("graphconv"))
    bounds = {x.name.lower(): bound.version for x in requirements for bound in x.specifier if bound.operator == ">="}
    shared = bounds.keys() & installed.keys()
    assert {"numpy", "onnx"} <= shared
    assert {name: Version(installed[name]) for name in shared} == {name: Version(bounds[name]) for name in shared}
