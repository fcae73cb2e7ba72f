"""All that was measured of one net. The modules of `render` and `picture` turn it into something to read."""

from functools import cached_property

from graphconv.ir import Graph, Node, Place, Timing
from graphconv.stats.backward import Backward, count_backward
from graphconv.stats.counting import count, used_values
from graphconv.stats.figures import AMOUNTS, BACKWARD_AMOUNTS, FREE, TIME, Amount, Figures, Row, total
from graphconv.stats.memory import Peak, cache_bytes, peak
from graphconv.stats.receptive import Field, receptive_fields, widest
from graphconv.stats.repeats import Entry, folded
from graphconv.stats.tree import Branch, grow
from graphconv.stats.values import Values

_ADAM_MOMENTS = 2


class Measurements:
    def __init__(
        self, graph: Graph, values: Values | None = None, profile: Timing | None = None, backward: bool = False
    ) -> None:
        self.graph = graph
        self.values = values
        """Statistics of each weight and activation, if the net was run."""
        self.profile = profile
        """Measured times, if the net was profiled."""
        self._used = used_values(graph)
        self.rows: list[Row] = count(graph, self._used)
        """One per node, in graph order. Their figures add up to the totals."""
        self.backward: Backward | None = count_backward(graph, self.rows) if backward else None
        self.amounts: tuple[str, ...] = AMOUNTS
        """The names of the figures that were measured for each node."""
        if backward:
            self.amounts += BACKWARD_AMOUNTS
        if profile:
            self.amounts += (TIME,)
            for row in self.rows:
                if nanoseconds := round(profile.seconds.get(row.node, 0) * 1e9):
                    row.figures = row.figures._replace(nanoseconds=nanoseconds)
        self.totals: Figures = total(row.figures for row in self.rows)

    @cached_property
    def uncounted(self) -> list[Row]:
        return [row for row in self.rows if row.uncounted]

    @cached_property
    def peak(self) -> Peak:
        return peak(self.graph, self.rows, self._used)

    @cached_property
    def memory(self) -> dict[str, Amount]:
        """The totals in bytes that are no sums over nodes, by their JSON keys."""
        totals = self.totals
        weights = totals.bounded("param_bytes") + totals.bounded("buffer_bytes")
        activations = Amount(self.peak.nbytes, self.peak.exact)
        memory = {"peak_activation_bytes": activations, "inference_bytes": weights + activations}
        if cache := cache_bytes(self.graph):
            memory["cache_bytes"] = cache
        if self.backward:
            gradients = self.backward.gradient_bytes
            optimizer = Amount(_ADAM_MOMENTS * gradients.number, gradients.exact)
            training = weights + gradients + optimizer + totals.bounded("saved_activation_bytes")
            memory |= {"gradient_bytes": gradients, "optimizer_bytes": optimizer, "training_bytes": training}
        return memory

    @cached_property
    def fields(self) -> dict[Node, Field]:
        """The receptive field of each node on a convolutional path."""
        return receptive_fields(self.graph)

    @cached_property
    def widest(self) -> Node | None:
        """The convolution with the largest receptive field."""
        return widest(self.fields)

    @cached_property
    def by_op(self) -> dict[str, tuple[int, Figures]]:
        """How many nodes each op type has, and their figures; the costliest first."""
        groups: dict[str, list[Figures]] = {}
        for row in self.rows:
            if row.figures is not FREE or (row.node.place is Place.OP and not row.node.is_constant):
                groups.setdefault(row.node.op, []).append(row.figures)
        sums = {op: total(group) for op, group in groups.items()}
        order = sorted(sums, key=lambda op: (sums[op].flops, sums[op].bytes_read), reverse=True)
        return {op: (len(groups[op]), sums[op]) for op in order}

    @cached_property
    def tree(self) -> Branch:
        """The scopes, with the rows as leaves."""
        return grow(self.rows)

    @cached_property
    def folded(self) -> Entry:
        """The scopes, with each run of repeated blocks as one entry."""
        return folded(self.tree)
