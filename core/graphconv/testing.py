"""For a team's test suite."""

from typing import Any

from graphconv.compare import Comparison, diff

__all__ = ["assert_same"]


def assert_same(a: Any, b: Any, **options: Any) -> Comparison:
    """Raise an AssertionError that lists the causes, unless the nets are the same. Undecided is not the same.

    It takes what `graphconv.diff` takes, and returns its result.
    """
    __tracebackhide__ = True
    result = diff(a, b, **options)
    if result.verdict != "same":
        causes = [each.message for each in result.differences] + [each.reason for each in result.undecided]
        raise AssertionError(f"the verdict is {result.verdict}: {causes[0]}\n\n{result}")
    return result
