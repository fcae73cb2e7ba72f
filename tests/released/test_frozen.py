"""The reports, NodeDefs and verdicts of all fixtures are those of release 0.1.0, but for named corrections."""

import json
import lzma
from fnmatch import fnmatchcase

import pytest

from tests.released.cases import net_case, net_result, pair_case, pair_result
from tests.released.corrections import ANY, CORRECTIONS
from tests.released.freeze import FROZEN
from tests.support import older_than

RELEASED = json.loads(lzma.decompress(FROZEN.read_bytes()))
_MOST_LINES = 25
_GONE = "(gone)"


def changes(then, now, path=()):
    """Each path whose value has changed, with both values. A key that only `now` has is no change."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from changes(value, now.get(key, _GONE), (*path, key))
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now) and _holds_dicts(then):
        for index, (old, new) in enumerate(zip(then, now, strict=True)):
            yield from changes(old, new, (*path, str(index)))
    elif then != now:
        yield ".".join(path), then, now


def _holds_dicts(entries):
    return any(isinstance(entry, dict) for entry in entries)


def _is_corrected(case, path, now):
    rows = (row for row in CORRECTIONS if fnmatchcase(case, row.case) and fnmatchcase(path, row.path))
    return any(row.now is ANY or row.now == now for row in rows)


def _describe(path, then, now):
    if path.endswith("(order)") and isinstance(now, list):
        lost, gained = [name for name in then if name not in now], [name for name in now if name not in then]
        return f"{path}: lost {lost}, gained {gained}" if lost or gained else f"{path}: was {then}, is {now}"
    return f"{path}: was {then!r}, is {now!r}"


def assert_unchanged(case, then, now):
    lines = [_describe(*change) for change in changes(then, now) if not _is_corrected(case, change[0], change[2])]
    if lines:
        pytest.fail("\n".join([f"{case} has {len(lines)} changes:", *lines[:_MOST_LINES]]), pytrace=False)


def _parameters(cases):
    return [pytest.param(case.name, marks=pytest.mark.needs(*case.needs)) for case in cases]


@pytest.mark.parametrize("name", _parameters(map(net_case, RELEASED["nets"])))
def test_report_and_node_defs(name):
    if name.endswith(".py") and older_than("torch", 2, 13):
        pytest.skip("frozen with torch 2.13; older releases dispatch a slice for each `:` of an index")
    assert_unchanged(name, RELEASED["nets"][name], net_result(name))


@pytest.mark.parametrize("name", _parameters(map(pair_case, RELEASED["pairs"])))
def test_verdict(name):
    assert_unchanged(name, RELEASED["pairs"][name], pair_result(name))


def test_a_changed_or_lost_key_is_found_and_an_added_one_is_not():
    then = {"totals": {"macs": 1, "flops": 2}, "inputs": [{"name": "x"}]}
    now = {"totals": {"macs": 3, "seconds": 4}, "inputs": [{"name": "x", "new": 5}]}
    assert list(changes(then, now)) == [("totals.macs", 1, 3), ("totals.flops", 2, _GONE)]
