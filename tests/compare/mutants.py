"""Random nets, two ways of spelling each, and mutants of them. `python -m tests.compare.mutants 2000` prints figures.

A net is a list of layers that all keep the shape, so that any layer can read any before it. Whether a mutant
computes something else is decided by running both on inputs of several sizes.
"""

import random
import sys
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

import graphconv
from graphconv.convert import GraphBuilder
from graphconv.ir import Role, TensorType

CHANNELS = 4
SHAPE = (2, CHANNELS, 6, 6)
ACTIVATIONS = ("relu", "relu6", "silu", "gelu", "hardswish", "leaky_relu", "tanh", "sigmoid")
FAMILIES = (ACTIVATIONS, ("max_pool", "avg_pool"), ("add", "sub", "mul", "max"), ("layer_norm", "rms_norm"))
CHOICES = {
    "conv": {"dilations": (1, 2), "shift": (0, 1), "bias": (True, False)},
    "batch_norm": {"epsilon": (1e-5, 1e-3)},
    "linear": {"bias": (True, False)},
    "gelu": {"approximate": ("none", "tanh")},
    "leaky_relu": {"alpha": (0.01, 0.1, 0.2)},
    "max_pool": {"kernel": (3, 5)},
    "avg_pool": {"kernel": (3, 5), "count_pad": (True, False)},
    "layer_norm": {"epsilon": (1e-5, 1e-3)},
    "rms_norm": {"epsilon": (1e-5, 1e-3)},
    "softmax": {"axis": (1, 2, 3)},
    "scale": {"factor": (0.5, 0.25, 2.0)},
    "attention": {"scale": (0.4, 1.0), "causal": (False, True)},
}
WEIGHTS = {
    "conv": [(CHANNELS, CHANNELS, 3, 3), (CHANNELS,)],
    "linear": [(6, 6), (6,)],
    "batch_norm": [(CHANNELS,)] * 4,
    "layer_norm": [(6,), (6,)],
    "rms_norm": [(6,), (6,)],
    "join": [(CHANNELS, 2 * CHANNELS, 1, 1)],
    "attention": [(6, 6)] * 3,
}
BINARY = ("add", "sub", "mul", "max", "join")
KINDS = ("conv",) * 7 + ("linear", "add", "batch_norm") * 2 + (*ACTIVATIONS, *BINARY, *CHOICES)


@dataclass(frozen=True)
class Layer:
    kind: str
    sources: tuple[int, ...]
    """The places of the layers that it reads; -1 is the input."""
    attrs: dict = field(default_factory=dict)
    weights: tuple = ()


def _attributes(kind, rng):
    return {key: rng.choice(values) for key, values in CHOICES.get(kind, {}).items()}


def random_net(rng):
    numbers = np.random.default_rng(rng.randrange(2**32))
    layers = []
    for place in range(rng.randint(4, 14)):
        after_conv = layers and layers[-1].kind == "conv" and rng.random() < 0.4
        kind = "batch_norm" if after_conv else rng.choice(KINDS) if place else "conv"
        sources = (place - 1, rng.randrange(-1, place - 1)) if kind in BINARY else (place - 1,)
        weights = [numbers.normal(0, np.prod(shape[1:]) ** -0.5, shape) for shape in WEIGHTS.get(kind, ())]
        if kind == "batch_norm":
            weights[3] = np.abs(weights[3]) + 0.1
        layers.append(Layer(kind, sources, _attributes(kind, rng), tuple(x.astype("float32") for x in weights)))
    return layers


def _other_attribute(layer, place, rng):
    if layer.attrs:
        key = rng.choice(sorted(layer.attrs))
        value = rng.choice([each for each in CHOICES[layer.kind][key] if each != layer.attrs[key]])
        return replace(layer, attrs={**layer.attrs, key: value})
    return None


def _other_op(layer, place, rng):
    for family in FAMILIES:
        if layer.kind in family:
            kind = rng.choice([each for each in family if each != layer.kind])
            fresh = _attributes(kind, rng)
            return replace(layer, kind=kind, attrs={key: layer.attrs.get(key, value) for key, value in fresh.items()})
    return Layer("nothing", layer.sources[:1])


def _other_wire(layer, place, rng):
    if layer.kind in ("sub", "join") and rng.random() < 0.5:
        return replace(layer, sources=layer.sources[::-1])
    earlier = [each for each in range(max(place - 4, -1), place) if each not in layer.sources]
    return replace(layer, sources=(*layer.sources[:-1], rng.choice(earlier))) if earlier else None


def _other_weight(layer, place, rng):
    if not layer.weights:
        return None
    weights = [x.copy() for x in layer.weights]
    target = rng.choice(weights)
    how = rng.choice(("one", "all", "reverse"))
    if how == "reverse":
        target[...] = target[::-1].copy()
    else:
        target.flat[rng.randrange(target.size) if how == "one" else slice(None)] *= rng.choice((1.001, 1.1, 2))
    return replace(layer, weights=tuple(weights))


def mutate(layers, rng, count):
    """The mutant, and the places of the layers that were changed."""
    mutant, places = list(layers), set()
    while len(places) < count:
        place = rng.randrange(len(layers))
        change = rng.choice((_other_attribute, _other_op, _other_wire, _other_weight))
        if place not in places and (changed := change(layers[place], place, rng)):
            mutant[place] = changed
            places.add(place)
    return mutant, places


def _spell(emit, layer, x, w, by_hand):
    """`x` and `w` are the layer's inputs and weights."""
    kind, attrs, first = layer.kind, layer.attrs, x[0]
    if kind in ("conv", "linear"):
        reach, shift = attrs.get("dilations", 0), attrs.get("shift", 0)
        window = {"pads": [(reach - shift, reach + shift)] * 2, "dilations": reach} if kind == "conv" else {}
        y = emit(kind, first, w[0], w[1] if attrs["bias"] and not by_hand else None, **window)
        return emit("add", y, emit.reshape(w[1], (-1, 1, 1) if window else (-1,))) if attrs["bias"] and by_hand else y
    if kind == "attention":
        q, k, v = (emit("linear", first, each) for each in w)
        if not by_hand or attrs["causal"]:
            return emit("attention", q, k, v, **attrs)
        scores = emit("matmul", emit("mul", q, attrs["scale"]), emit.move_axis(k, -1, -2))
        return emit("matmul", emit("softmax", scores, axis=-1), v)
    if by_hand and kind in _BY_HAND:
        return _BY_HAND[kind](emit, first, *w, **attrs)
    if kind in _WHOLE:
        return _WHOLE[kind](emit, *x, *w, **attrs)
    if kind.endswith("pool"):
        return emit(kind, first, pads=attrs["kernel"] // 2, **attrs)
    return emit(kind, *x, *w, **attrs, **({"axes": [3]} if kind in FAMILIES[3] else {}))


def _layer_norm(emit, x, scale, bias, epsilon):
    centred = emit("sub", x, emit("reduce", x, mode="mean", axes=[3], keepdims=True))
    variance = emit("reduce", emit("mul", centred, centred), mode="mean", axes=[3], keepdims=True)
    return emit("add", emit("mul", emit("div", centred, emit("sqrt", emit("add", variance, epsilon))), scale), bias)


_WHOLE = {
    "nothing": lambda emit, x: x,
    "relu6": lambda emit, x: emit("clip", x, min=0, max=6),
    "scale": lambda emit, x, factor: emit("mul", x, factor),
    "join": lambda emit, x, y, weight: emit("conv", emit("concat", x, y, axis=1), weight),
}
_BY_HAND = {
    "relu6": lambda emit, x: emit("min", emit("max", x, 0), 6),
    "silu": lambda emit, x: emit("mul", x, emit("sigmoid", x)),
    "hardswish": lambda emit, x: emit("div", emit("mul", x, emit("clip", emit("add", x, 3), min=0, max=6)), 6),
    "leaky_relu": lambda emit, x, alpha: emit("max", x, emit("mul", x, alpha)),
    "layer_norm": _layer_norm,
}


def _folded(layers):
    """Each batch normalisation that alone reads a convolution goes into its weights."""
    layers, readers = list(layers), Counter(source for layer in layers for source in layer.sources)
    for place, layer in enumerate(layers):
        source = layer.sources[0]
        if layer.kind == "batch_norm" and source >= 0 and layers[source].kind == "conv" and readers[source] == 1:
            conv, (scale, bias, mean, variance) = layers[source], layer.weights
            factor = scale / np.sqrt(variance + np.float32(layer.attrs["epsilon"]))
            shift = (conv.weights[1] * conv.attrs["bias"] - mean) * factor + bias
            weights = (conv.weights[0] * factor.reshape(-1, 1, 1, 1), shift)
            layers[source] = replace(conv, attrs={**conv.attrs, "bias": True}, weights=weights)
            layers[place] = Layer("nothing", layer.sources)
    return layers


def build(layers, port=False):
    """A port has other names, takes channels last, folds its normalisations and spells out what it can."""
    builder = GraphBuilder("test")
    x = builder.input("data" if port else "x", (2, 6, 6, CHANNELS) if port else SHAPE, "float32")
    values = {-1: builder.op("transpose", [x], lambda emit: emit.move_axis(x, 3, 1), scope=())[0] if port else x}
    for place, layer in enumerate(_folded(layers) if port else layers):
        scope = (f"{'unit' if port else 'layer'}{place}",)
        inputs = [values[source] for source in layer.sources]
        weights = [
            builder.stored(Role.PARAMETER, f"w{i}", TensorType(w.shape, "float32"), w.copy, scope=scope)
            for i, w in enumerate(layer.weights)
        ]
        (values[place],) = builder.op(
            layer.kind,
            inputs + weights,
            lambda emit, layer=layer, x=inputs, w=weights: _spell(emit, layer, x, w, port),
            scope=scope,
        )
    builder.output(values[len(layers) - 1])
    return builder.finish()


def computes_something_else(layers, mutant):
    graphs, numbers = (build(layers), build(mutant)), np.random.default_rng(0)
    for scale in (1, 0.01, 30):
        x = (numbers.standard_normal(SHAPE) * scale).astype("float32")
        ours, theirs = (graphconv.run(graph, x)["output"][0] for graph in graphs)
        if not np.allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(ours).max(), equal_nan=True):
            return True
    return False


def _places(difference):
    scopes = {name.split("/")[0] for name in difference.a + difference.b if "/" in name}
    return {int(scope.removeprefix("layer").removeprefix("unit")) for scope in scopes}


def _reach(layers, mutant, place):
    """The changed layer, those that a moved wire passes over, and a convolution that it is folded into."""
    old, new = layers[place], mutant[place]
    moved = set(old.sources) ^ set(new.sources) if old.kind == new.kind else set()
    folded = [source for source in old.sources if old.kind == "batch_norm" and layers[source].kind == "conv"]
    return {place, *folded, *range(min(moved, default=place) + 1, place)}


def trial(seed, **options):
    """What became of one random net and its mutant, as labels to count."""
    rng = random.Random(seed)
    layers = random_net(rng)
    original = build(layers)
    yield f"unchanged: {graphconv.diff(original, build(layers, port=True), **options).verdict}"
    mutant, places = mutate(layers, rng, rng.choice((1, 2)))
    if computes_something_else(layers, mutant):
        result = graphconv.diff(original, build(mutant, port=rng.random() < 0.5), **options)
        yield f"mutant: {result.verdict}"
        found = [_places(difference) for difference in result.differences]
        alone = {place: [mutant[i] if i == place else x for i, x in enumerate(layers)] for place in places}
        restored = {place: [layers[i] if i == place else x for i, x in enumerate(mutant)] for place in places}
        telling = [
            x
            for x in places
            if computes_something_else(layers, alone[x]) and computes_something_else(mutant, restored[x])
        ]
        reaches = {place: _reach(layers, mutant, place) for place in places}
        named = all(any(reaches[place] & each for each in found) for place in telling)
        nothing_else = all(any(reach & each for reach in reaches.values()) for each in found)
        yield "located" if found and named and nothing_else else "not located"


def figures(count, **options):
    return Counter(label for seed in range(count) for label in trial(seed, **options))


if __name__ == "__main__":
    for label, number in sorted(figures(int(sys.argv[1])).items()):
        print(f"{label}: {number}")
