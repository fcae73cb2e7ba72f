"""Joins `recurrent` steps, which are one layer in one direction each, into what one `nn.LSTM`, GRU or RNN does."""

from collections.abc import Sequence
from dataclasses import replace

from graphconv.export.lowering import without_dead_steps
from graphconv.ir import Attributes, Dim, Index, Program, Step, Value, product
from graphconv.ir.programs import in_data_flow_order
from graphconv.ops import Emitter

_SWAP = (1, 0, 2)
_WEIGHT_PLACES = (1, 2, 3, 4, 7)
_H, _C = 5, 6


def with_recurrent_stacks(program: Program) -> Program:
    if not any(step.kind == "recurrent" for step in program.steps):
        return program
    stacker = _Stacker(program)
    steps = [new for step in program.steps for new in (stacker.steps_for(step) if step.kind == "recurrent" else [step])]
    steps = [step for step in steps if step not in stacker.replaced]
    # A stack stands where its first cell stood, but may read a state that is made later.
    return without_dead_steps(replace(program, steps=in_data_flow_order(steps)))


def _input(step: Step, place: int) -> Value | None:
    return step.inputs[place] if place < len(step.inputs) else None


class _Stacker:
    def __init__(self, program: Program) -> None:
        self.replaced: set[Step] = set()
        """The steps whose outputs a stack now gives."""
        self._index = Index(program)
        self._outputs = set(program.outputs)
        self._with_batch_first: dict[Value, Value] = {}
        """For the output of a stack, the same with the batch first, where the stack gives it so."""

    def steps_for(self, first: Step) -> list[Step]:
        if first in self.replaced:
            return []
        if _is_one_cell(first):
            return self._cell_steps(first)
        cells, y = self._layer(first)
        directions = len(cells)
        while not first.attrs["reverse"] or directions == 2:
            readers = self._index.users(y)
            following = next((each for each in readers if _continues(each, first) and each.inputs[0] is y), None)
            if following is None or y in self._outputs or not self._starts_afresh(following):
                break
            layer, output = self._layer(following)
            if len(layer) != directions or len(readers) != directions or layer[0].attrs["reverse"]:
                break
            cells, y = cells + layer, output
        self.replaced.update(cells)
        self.replaced.update(filter(None, [self._index.producer(y)]))
        emit = Emitter()
        self._emit_stack(emit, cells, directions, y)
        return [replace(step, nodes=first.nodes) for step in emit.steps]

    def _cell_steps(self, step: Step) -> list[Step]:
        """A sequence of one element, as `nn.LSTMCell` and its like take it."""
        emit, (sequence, *weights) = Emitter(), (_input(step, place) for place in range(_H))
        assert sequence is not None
        before = self._index.producer(sequence)
        x = emit.reshape(before.reads[0] if before and before.kind == "reshape" else sequence, sequence.dims[1:])
        y, *states = step.outputs
        new = [Value(*state.type) for state in (states if step.attrs["cell"] == "lstm" else states[:1])]
        inputs = (x, _input(step, _H), _input(step, _C), *weights)
        emit.steps.append(Step("torch.recurrent_cell", inputs, tuple(new), Attributes(cell=step.attrs["cell"])))
        new.append(emit("fill", shape=states[1].dims, value=0, dtype=y.dtype))  # only an LSTM has a second state
        for result, output in zip([emit.unsqueeze(new[0], [0]), *new], step.outputs, strict=False):
            _give(emit, result, output)
        return [replace(each, nodes=step.nodes) for each in emit.steps]

    def _starts_afresh(self, step: Step) -> bool:
        """Whether its first state is no result of an earlier layer, which one call could not feed it."""
        states = filter(None, (_input(step, _H), _input(step, _C)))
        makers = (self._index.producer(self._view_of(state)[0]) for state in states)
        return all(maker is None or maker.kind in ("fill", "expand") for maker in makers)

    def _layer(self, step: Step) -> tuple[list[Step], Value]:
        """The one or two directions of a layer, and the tensor with its outputs."""
        for join in self._index.users(step.outputs[0]):
            if join.kind != "concat" or join.attrs["axis"] != 2 or len(join.inputs) != 2:
                continue
            pair = [self._index.producer(part) for part in join.reads]
            cells = [each for each in pair if each and _are_alike(each, step) and each.inputs[0] is step.inputs[0]]
            is_private = all(self._only_reader(part) is join for part in join.reads)
            if is_private and [each.attrs["reverse"] for each in cells] == [False, True]:
                return cells, join.outputs[0]
        return [step], step.outputs[0]

    def _only_reader(self, value: Value) -> Step | None:
        readers = self._index.users(value)
        return readers[0] if len(readers) == 1 and value not in self._outputs else None

    def _emit_stack(self, emit: Emitter, cells: list[Step], directions: int, y: Value) -> None:
        first = cells[0]
        x, is_backwards = first.reads[0], first.attrs["reverse"]
        before = self._index.producer(x)
        swapped = before.reads[0] if before and _is_swap(before) else self._with_batch_first.get(x)
        batch_first = swapped is not None and not is_backwards
        x = emit.flip(x, [0]) if is_backwards else swapped or x
        is_lstm = first.attrs["cell"] == "lstm"
        has_state = any(_input(cell, place) for cell in cells for place in (_H, _C))
        h = self._first_state(emit, cells, _H) if has_state else None
        c = self._first_state(emit, cells, _C) if has_state and is_lstm else None

        every = Value((y.dims[1], y.dims[0], y.dims[2]) if batch_first else y.dims, y.dtype)
        last = [Value((len(cells), *state.dims), state.dtype) for state in first.outputs[1:]]
        weights = [_input(cell, place) for cell in cells for place in _WEIGHT_PLACES]
        attrs = Attributes(cell=first.attrs["cell"], directions=directions, batch_first=batch_first)
        emit.steps.append(Step("torch.recurrent_stack", (x, h, c, *weights), (every, *last), attrs))

        _give(
            emit, emit.flip(every, [0]) if is_backwards else emit.transpose(every, _SWAP) if batch_first else every, y
        )
        if batch_first:
            self._with_batch_first[y] = every
            for reader in (each for each in self._index.users(y) if each.kind == "transpose"):
                self.replaced.add(reader)
                perm = tuple(_SWAP[axis] for axis in reader.attrs["perm"])
                _give(emit, every if _is_swap(reader) else emit.transpose(every, perm), reader.outputs[0])
        if not is_lstm:
            last[1] = emit("fill", shape=last[1].dims, value=0, dtype=y.dtype)
        for port, stacked in enumerate(last, 1):
            self._give_last_state(emit, stacked, [cell.outputs[port] for cell in cells])

    def _first_state(self, emit: Emitter, cells: Sequence[Step], place: int) -> Value:
        """The states of all cells in one tensor. Mostly they were cut out of just such a one."""
        like = cells[0].outputs[place - _H + 1]
        states = [_input(cell, place) or emit("fill", shape=like.dims, value=0, dtype=like.dtype) for cell in cells]
        views = [self._view_of(state) for state in states]
        whole = views[0][0]
        if whole.size == len(cells) * like.size and views == [(whole, at * like.size) for at in range(len(cells))]:
            return emit.reshape(whole, (len(cells), *like.dims))
        return emit.stack(states, 0) if len(states) > 1 else emit.unsqueeze(states[0], [0])

    def _view_of(self, value: Value) -> tuple[Value, Dim]:
        """The tensor that `value` is an unbroken run of, and how many elements lie before the run."""
        offset: Dim = 0
        while step := self._index.producer(value):
            if step.kind == "slice" and step.attrs["step"] == 1:
                axis, dims = step.attrs["axis"], step.reads[0].dims
                if product(dims[:axis]) != 1:
                    break
                offset += step.attrs["start"] * product(dims[axis + 1 :])
            elif step.kind != "reshape":
                break
            value = step.reads[0]
        return value, offset

    def _give_last_state(self, emit: Emitter, stacked: Value, states: list[Value]) -> None:
        for place, state in enumerate(states):
            _give(emit, emit.select(stacked, 0, place), state)
        joins = [self._reshaped(state) for state in states]
        join = self._only_reader(joins[0]) if len(states) > 1 else self._index.producer(joins[0])
        if join is None or (join.kind == "recurrent"):
            return
        if len(states) == 1 or (join.kind == "concat" and join.reads == joins and _joins_rows(join)):
            self.replaced.add(join)
            _give(emit, emit.reshape(stacked, join.outputs[0].dims), join.outputs[0])

    def _reshaped(self, value: Value) -> Value:
        reader = self._only_reader(value)
        return reader.outputs[0] if reader and reader.kind == "reshape" else value


def _is_one_cell(step: Step) -> bool:
    """Whether it takes one step in time, with both or neither of an LSTM's states."""
    h, c, projection = (_input(step, place) is not None for place in range(_H, 8))
    has_whole_state = h == c or step.attrs["cell"] != "lstm"
    is_in_a_made_loop = not step.nodes
    is_from_a_cell = is_in_a_made_loop or any("cell" in node.op.lower() for node in step.nodes)
    return is_from_a_cell and step.reads[0].dims[0] == 1 and has_whole_state and not projection


def _joins_rows(join: Step) -> bool:
    return product(join.outputs[0].dims[: join.attrs["axis"]]) == 1


def _is_swap(step: Step) -> bool:
    return step.kind == "transpose" and step.attrs["perm"] == _SWAP


def _are_alike(step: Step, other: Step) -> bool:
    """Whether two cells can be parts of one module: of one type and one size, and with weights of their own."""
    if step.kind != "recurrent" or step.attrs["cell"] != other.attrs["cell"]:
        return False
    return step.reads[2].shape == other.reads[2].shape and (step is other or step.reads[2] is not other.reads[2])


def _continues(step: Step, first: Step) -> bool:
    """Whether it is a further layer of the module that `first` belongs to."""
    return _are_alike(step, first) and len({each.nodes[0].scope for each in (step, first) if each.nodes}) <= 1


def _give(emit: Emitter, result: Value, output: Value) -> None:
    emit.steps.append(Step("identity", (result,), (output,), Attributes()))
