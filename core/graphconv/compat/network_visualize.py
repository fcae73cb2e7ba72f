"""`megengine.tools.network_visualize.visualize`, without MegEngine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from graphconv.errors import GraphconvError

if TYPE_CHECKING:
    from graphconv.ir import Array
    from graphconv.stats import Report


class TotalStats(NamedTuple):
    param_size: int
    param_dims: int
    flops: int
    act_size: int
    act_dims: int


class ModuleStats(NamedTuple):
    """A dict per row. The last row of each list is its total."""

    params: list[dict[str, Any]]
    flops: list[dict[str, Any]]
    activations: list[dict[str, Any]]


def visualize(
    model_path: str | os.PathLike[str],
    log_path: str | os.PathLike[str] | None,
    input: Array | None = None,
    inp_dict: Mapping[str, Array] | None = None,
    cal_params: bool = True,
    cal_flops: bool = True,
    cal_activations: bool = True,
    logging_to_stdout: bool = True,
    bar_length_max: int = 20,
) -> tuple[TotalStats, ModuleStats]:
    """Write a dumped model's graph to the TensorBoard run `log_path`, and return its statistics.

    The net runs on `inp_dict` (arrays by input name) or on `input`, and else on one random sample. The `cal_` flags
    choose the tables, and what is left out totals 0. `flops` is in MegEngine's unit: one per multiply-accumulate,
    and one per result of an elementwise operator. With `log_path=None` nothing is written.
    """
    from graphconv.compat import network_visualize_tables as tables

    report = _measured(model_path, input if inp_dict is None else inp_dict, runs=cal_activations)
    if log_path:
        from graphconv.tensorboard.logs import log_graph

        log_graph(log_path, report.graph, report)
    params = tables.parameters(report, bar_length_max) if cal_params else tables.EMPTY
    flops = tables.operations(report, bar_length_max) if cal_flops else tables.EMPTY
    activations = tables.activations(report, bar_length_max) if cal_activations else tables.EMPTY
    if logging_to_stdout:
        print(tables.text(report, params, flops, activations))
    totals = TotalStats(params.amount, params.elements, flops.amount, activations.amount, activations.elements)
    return totals, ModuleStats(list(params.rows), list(flops.rows), list(activations.rows))


def _measured(path: str | os.PathLike[str], inputs: Any, runs: bool) -> Report:
    from graphconv.loading import load
    from graphconv.stats import measure

    graph = load(path)
    if inputs is not None:
        return measure(graph, inputs)
    shapes = [node.outputs[0].dims for node in graph.inputs]
    if len({shape[:1] for shape in shapes}) == 1 and shapes[0][:1] not in ((), (1,)):
        try:
            graph = load(path, shapes=[(1, *shape[1:]) for shape in shapes])
        except GraphconvError:
            graph.notes.append(f"The net fixes its batch size, so the figures are for {shapes[0][0]} samples.")
    try:
        return measure(graph, values=runs)
    except GraphconvError as error:
        graph.notes.append(f"The net is counted but was not run: {error}")
        return measure(graph)


def read_pickled_inputs(path: str) -> dict[str, Array]:
    """The arrays of `--load_input_data`. Nothing that the pickle names is called."""
    from graphconv.convert.readers.content import mapped
    from graphconv.convert.readers.numpy_pickles import read_arrays

    try:
        return read_arrays(mapped(Path(path).expanduser()))
    except OSError as error:
        raise GraphconvError(f"cannot read {path}: {error.strerror or error}") from error
    except GraphconvError as error:
        advice = "save an array or a dict of arrays, or pass a .npy or .npz file with --input"
        raise GraphconvError(f"cannot read {path} ({error}): {advice}") from error
