"""ONNX files with many nodes, in shapes that stress different parts of a reader or a comparison."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def declared(name, shape=None, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


class Net:
    """Collects nodes. Two nets with other prefixes are the same net under other names."""

    def __init__(self, prefix):
        self.prefix, self.random = prefix, np.random.default_rng(0)
        self.nodes, self.weights, self.functions = [], [], []
        self.inputs = [declared("x", [1, 4])]

    def op(self, type, *inputs, name=None, **attributes):
        output = f"{self.prefix}v{len(self.nodes)}"
        self.nodes.append(helper.make_node(type, inputs, [output], name or output, **attributes))
        return output

    def weight(self, array=None):
        array = self.random.normal(0, 0.5, (4, 4)).astype("float32") if array is None else np.asarray(array)
        self.weights.append(numpy_helper.from_array(array, f"{self.prefix}w{len(self.weights)}"))
        return self.weights[-1].name

    def layer(self, x, scope=None, weight=None):
        names = [scope and f"/{self.prefix}{scope}/{type}" for type in ("MatMul", "Tanh")]
        return self.op("Tanh", self.op("MatMul", x, self.weight(weight), name=names[0]), name=names[1])


def repeated(times, step):
    y = "x"
    for index in range(times):
        y = step(y, index)
    return [y]


def chain(net, size):
    return repeated(size // 2, lambda y, index: net.layer(y, f"l.{index}"))


def one_name(net, size):
    return repeated(size // 2, lambda y, _: net.layer(y, "l"))


def deep_names(net, size):
    return repeated(size // 2, lambda y, index: net.layer(y, "/".join(f"s{index}_{depth}" for depth in range(60))))


def residual(net, size):
    return repeated(size // 3, lambda y, _: net.op("Add", y, net.layer(y)))


def accumulator(net, size):
    return repeated(size // 3, lambda y, _: net.op("Add", y, net.layer("x")))


def wide_concat(net, size):
    return [net.op("Concat", *many_outputs(net, size), axis=1)]


def wide_sum(net, size):
    return [net.op("Sum", *many_outputs(net, size))]


def equal_branches(net, size):
    weight = np.eye(4, dtype="float32")[::-1].copy()
    return [net.op("Concat", *(net.layer("x", weight=weight) for _ in range(size // 2)), axis=1)]


def dense_links(net, size):
    made = ["x"]
    for _ in range(size // 2):
        made.append(net.op("Tanh", net.op("Sum", *made[-32:])))
    return made[-1:]


def unrolled_rnn(net, size):
    net.inputs = [declared("x", [size // 5, 1, 4])]
    for_input, for_state = net.weight(), net.weight()
    states = [net.weight(np.zeros((1, 4), "float32"))]
    for step in range(size // 5):
        from_input = net.op("MatMul", net.op("Gather", "x", net.weight(step), axis=0), for_input)
        states.append(net.op("Tanh", net.op("Add", from_input, net.op("MatMul", states[-1], for_state))))
    return [net.op("Concat", *states[1:], axis=0)]


def many_inputs(net, size):
    net.inputs = [declared(f"x{index}", [1, 4]) for index in range(size)]
    return [net.op("Concat", *(net.op("Relu", each.name) for each in net.inputs), axis=1)]


def many_outputs(net, size):
    return [net.op("MatMul", "x", net.weight()) for _ in range(size)]


def wide_split(net, size):
    net.inputs = [declared("x", [1, size])]
    parts = [f"part{index}" for index in range(size)]
    net.nodes.append(helper.make_node("Split", ["x"], parts, axis=1, num_outputs=size))
    return [net.op("Concat", *(net.op("Relu", part) for part in parts), axis=1)]


def convolutions(net, size):
    net.inputs = [declared("x", [1, 2, 4, 4])]

    def block(y, _):
        weight = net.weight(net.random.normal(0, 0.1, (2, 2, 3, 3)).astype("float32"))
        return net.op("Add", y, net.op("Tanh", net.op("Conv", y, weight, pads=[1] * 4)))

    return repeated(size // 3, block)


def transposes(net, size):
    return repeated(size, lambda y, _: net.op("Transpose", y, perm=[1, 0]))


def scalars(net, size):
    def scaled_or_shifted(y, index):
        return net.op("Mul" if index % 2 else "Add", y, net.weight(np.float32(net.random.normal(1, 1e-3))))

    return repeated(size, scaled_or_shifted)


def functions(net, size):
    body = [helper.make_node("Tanh", ["a"], ["b"]), helper.make_node("Neg", ["b"], ["c"])]

    def call(y, index):
        net.functions.append(
            helper.make_function("own", f"F{index}", ["a"], ["c"], body, [helper.make_opsetid("", 18)])
        )
        return net.op(f"F{index}", y, domain="own")

    return repeated(size // 2, call)


def branches(net, size):
    condition = net.weight(True)

    def branch(type, y, output):
        return helper.make_graph([helper.make_node(type, [y], [output])], type, [], [declared(output, [1, 4])])

    def choice(y, index):
        then, otherwise = branch("Tanh", y, f"then{index}"), branch("Relu", y, f"else{index}")
        return net.op("If", condition, then_branch=then, else_branch=otherwise)

    return repeated(size // 3, choice)


def loops(net, size):
    limit, condition = net.weight(3), net.weight(True)

    def loop(y, index):
        count, going, state, again, result = (
            f"{name}{index}" for name in ("count", "going", "state", "again", "result")
        )
        nodes = [helper.make_node("Tanh", [state], [result]), helper.make_node("Identity", [going], [again])]
        inputs = [
            declared(count, [], TensorProto.INT64),
            declared(going, [], TensorProto.BOOL),
            declared(state, [1, 4]),
        ]
        outputs = [declared(again, [], TensorProto.BOOL), declared(result, [1, 4])]
        return net.op("Loop", limit, condition, y, body=helper.make_graph(nodes, "body", inputs, outputs))

    return repeated(size // 3, loop)


def heavy(net, megabytes):
    """Few nodes, with 4 MB of weights for each layer."""
    net.inputs = [declared("x", [64, 1000])]
    weights = (net.random.standard_normal((1000, 1000), "float32") / np.float32(32) for _ in range(megabytes // 4))
    return repeated(megabytes // 4, lambda y, index: net.layer(y, f"l.{index}", next(weights)))


def make(path, shape, size, prefix):
    net = Net(prefix)
    outputs = [declared(name) for name in globals()[shape](net, size)]
    graph = helper.make_graph(net.nodes, shape, net.inputs, outputs, net.weights)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, functions=net.functions, ir_version=9), path)
