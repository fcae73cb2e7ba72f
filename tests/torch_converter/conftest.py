import sys

import pytest


@pytest.fixture(autouse=True)
def seeded_weights():
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)
