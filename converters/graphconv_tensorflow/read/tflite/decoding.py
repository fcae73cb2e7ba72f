"""From the bytes of a `.tflite` file to a net.

The key of a tensor of the main subgraph is its index. In any other subgraph, the key of the op that calls it comes
first.
"""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import MAX_NESTING, MAX_NODES, LoadOptions, check_limit
from graphconv.convert.readers.content import damaged
from graphconv_tensorflow.read.model import Body, Net, Op, chosen_signature
from graphconv_tensorflow.read.scheduling import Pool
from graphconv_tensorflow.read.tflite import tensors
from graphconv_tensorflow.read.tflite.custom import custom_options
from graphconv_tensorflow.read.tflite.dilation import fuse_dilations
from graphconv_tensorflow.read.tflite.lists import find_list_writes
from graphconv_tensorflow.read.tflite.names import place_of
from graphconv_tensorflow.read.tflite.schema import decoding, enum_name, numbers, options_of, schema

_STATEFUL = "The net keeps a state between calls. It is counted and run as at its first call."


def read_tflite(content: memoryview, options: LoadOptions) -> tuple[Net, int]:
    """The net, and the index of its main subgraph. Only the makers' generated readers can fail on damage."""
    schema()
    with decoding():
        reader = _Reader(content)
        index = reader.add_main(options)
    find_list_writes(reader.pool)
    fuse_dilations(reader.pool)
    return reader.pool.schedule(), index


def _entry(table: Any, vector: str, index: int) -> Any:
    if not 0 <= index < getattr(table, f"{vector}Length")():
        raise damaged(f"it refers to entry {index} of its {vector}, which is not there")
    return getattr(table, vector)(index)


def _all(table: Any, vector: str) -> list[Any]:
    count = getattr(table, f"{vector}Length")()
    if count > MAX_NODES:
        raise damaged(f"it claims {count:,} {vector}")
    return [getattr(table, vector)(index) for index in range(count)]


def _op_name(code: Any) -> str:
    """An older file has the op only in the deprecated field, and 0 in the other."""
    name = enum_name("BuiltinOperator", max(code.BuiltinCode(), code.DeprecatedBuiltinCode()))
    return str((code.CustomCode() or b"CUSTOM").decode("utf-8", "replace")) if name == "CUSTOM" else name


class _Reader:
    def __init__(self, content: memoryview) -> None:
        self.pool = Pool(Net(is_tflite=True))
        self._content = content
        self._model = schema().Model.GetRootAs(content)
        self._op_names = list(map(_op_name, _all(self._model, "OperatorCodes")))
        self._names: dict[str, str] = {}
        self._tensor_count = 0
        self._by_buffer: dict[tuple[Any, ...], str] = {}
        self._handles: dict[str, str] = {}
        """The name of the variable behind each handle."""
        self._variables: dict[str, str] = {}
        """The key of the tensor that each variable holds so far."""

    def add_main(self, options: LoadOptions) -> int:
        signatures = {
            (each.SignatureKey() or b"").decode("utf-8", "replace"): each for each in _all(self._model, "SignatureDefs")
        }
        if not signatures:
            options.refuse("network", why="the file has no signatures to choose from")
        signature = signatures[chosen_signature(list(signatures), options)] if signatures else None
        index: int = signature.SubgraphIndex() if signature else 0
        main = self._subgraph(index, "", 0)
        inputs, outputs = (self._signature_names(signature, side) for side in ("Inputs", "Outputs"))
        self.pool.net.inputs = {key: inputs.get(key, self._names[key]) for key in main.inputs}
        self.pool.net.outputs = [(outputs.get(key, self._names[key]), key) for key in main.outputs]
        return index

    def _signature_names(self, signature: Any, side: str) -> dict[str, str]:
        return {str(each.TensorIndex()): tensors.name_of(each) for each in _all(signature, side)} if signature else {}

    def _subgraph(self, index: int, prefix: str, depth: int, arguments: Sequence[str] | None = None) -> Body:
        """Add a copy of a subgraph. With `arguments` it reads those, and takes no inputs of its own."""
        check_limit(depth, MAX_NESTING, "the depth of subgraphs")
        subgraph = _entry(self._model, "Subgraphs", index)
        all_tensors = _all(subgraph, "Tensors")
        self._tensor_count += len(all_tensors) + 1
        check_limit(self._tensor_count, MAX_NODES, "the number of tensors")

        def keys(vector: Any, may_omit: bool = False) -> list[str]:
            if any(not -may_omit <= each < len(all_tensors) for each in numbers(vector)):
                raise damaged("it refers to a tensor that is not there")
            return [f"{prefix}{each}" if each >= 0 else "" for each in numbers(vector)]

        inputs, outputs = keys(subgraph.InputsAsNumpy()), keys(subgraph.OutputsAsNumpy())
        operators = [
            (each, keys(each.InputsAsNumpy(), True), keys(each.OutputsAsNumpy()))
            for each in _all(subgraph, "Operators")
        ]
        made = {*inputs, *(key for _, _, results in operators for key in results)}
        for place, tensor in enumerate(all_tensors):
            key = f"{prefix}{place}"
            self._add_tensor(key, tensor, is_input=key in inputs, is_made=key in made)
        if arguments is not None:
            if len(arguments) != len(inputs):
                raise damaged("an op does not fit the subgraph that it calls")
            for key, original in zip(inputs, arguments, strict=True):
                self.pool.alias(key, original)
        for operator, reads, results in operators:
            self._add_operator(operator, reads, results, depth)
        return Body(inputs if arguments is None else [], outputs)

    def _add_tensor(self, key: str, tensor: Any, is_input: bool, is_made: bool) -> None:
        net = self.pool.net
        self._names[key], net.types[key] = tensors.name_of(tensor), tensors.declared_type(tensor, is_input)
        if quantisation := tensors.quantisation_of(tensor):
            net.quantisation[key] = quantisation
        if is_made:
            return
        stored = tensors.stored_tensor(tensor, self._model, self._content) or tensors.empty_tensor(tensor)
        if stored is None:
            return
        # Each subgraph has a tensor of its own for a weight that several read.
        same = (tensor.Buffer(), stored.name, stored.type, quantisation)
        if stored.role is None and self._by_buffer.setdefault(same, key) != key:
            self.pool.alias(key, self._by_buffer[same])
        else:
            net.stored[key] = stored

    def _add_operator(self, operator: Any, inputs: list[str], outputs: list[str], depth: int) -> None:
        name = self._op_names[operator.OpcodeIndex()]
        attrs = options_of(operator) or custom_options(name, bytes(numbers(operator.CustomOptionsAsNumpy())))
        names = [
            self._names.get(keys[place], "") if place < len(keys) else "" for keys, place in ((outputs, 0), (inputs, 1))
        ]
        op = Op(name, inputs, outputs, attrs, *place_of(name, *names))
        prefix = f"{self._tensor_count}/"
        if name == "WHILE":
            parts = [attrs.get(f"{part}_subgraph_index", -1) for part in ("cond", "body")]
            op.bodies = tuple(self._subgraph(part, f"{prefix}{i}/", depth + 1) for i, part in enumerate(parts))
        elif name == "IF":
            op.inputs, op.captures = inputs[:1], inputs[1:]
            parts = [attrs.get(f"{part}_subgraph_index", -1) for part in ("then", "else")]
            op.bodies = tuple(
                self._subgraph(part, f"{prefix}{i}/", depth + 1, op.captures) for i, part in enumerate(parts)
            )
        elif name in ("STABLEHLO_COMPOSITE", "CALL_ONCE"):
            index = attrs.get("decomposition_subgraph_index", attrs.get("init_subgraph_index", -1))
            for key, result in zip(outputs, self._subgraph(index, prefix, depth + 1, inputs).outputs, strict=True):
                self.pool.alias(key, result)
            return
        if not self._follow_variable(op):
            self.pool.add(op)

    def _follow_variable(self, op: Op) -> bool:
        """A read of a variable is the tensor that was last assigned to it. False for an op that uses no variable."""
        if op.type == "VAR_HANDLE":
            name = f"{op.attrs.get('container')}/{op.attrs.get('shared_name')}"
            self._handles.update(dict.fromkeys(op.outputs, name))
            return False
        variable = self._handles.get(op.inputs[0]) if op.inputs else None
        if op.type == "ASSIGN_VARIABLE" and variable and len(op.inputs) == 2:
            if variable in self._variables and _STATEFUL not in self.pool.net.notes:
                self.pool.net.notes.append(_STATEFUL)
            self._variables[variable] = op.inputs[1]
            return True
        if op.type == "READ_VARIABLE" and variable in self._variables and op.outputs:
            self.pool.alias(op.outputs[0], self._variables[variable])
            return True
        return False
