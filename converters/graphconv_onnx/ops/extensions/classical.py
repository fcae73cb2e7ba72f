"""ai.onnx.ml: the linear models, scalers, support vector machines and trees that scikit-learn and Core ML export.

These ops keep what they learnt in attributes. The build step stores those as weights, which `op.weight` finds.
"""

import math

from graphconv.convert import UNKNOWN, Dim, TensorType, Value, literal
from graphconv_onnx.ops.call import Call, Results, rule
from graphconv_onnx.ops.standard.normalisation import divided_by_norm

ML = "ai.onnx.ml."
_KERNEL_FLOPS = 3
"""What a support vector machine's kernel spends on each product of a sample and a support vector."""


def _floats(op: Call) -> Value:
    return op.emit.cast(op[0], "float32")


def _rows(op: Call) -> Value:
    """The input as [samples, features]. A vector is one sample."""
    x = op.emit.cast(op.ranked(0, 1, 2), "float32")
    return op.emit.unsqueeze(x, [0]) if x.rank == 1 else x


def _samples(op: Call) -> Dim:
    return op[0].dims[0] if op.ranked(0, 1, 2).rank == 2 else 1


def _linear(op: Call, outputs: Dim) -> Value:
    weight = op.emit.reshape(op.needed_weight("coefficients"), (outputs, -1))
    return op.emit("linear", _rows(op), weight, op.weight("intercepts"))


def _transformed(op: Call, scores: Value) -> Value:
    transform = op.get("post_transform", "NONE")
    if transform == "LOGISTIC":
        return op.emit("sigmoid", scores)
    if transform == "SOFTMAX":
        return op.emit("softmax", scores, axis=1)
    if transform != "NONE":
        op.cost_only(f"the transform {transform}")
    return scores


def _labels(op: Call) -> tuple[tuple[int | str, ...], str]:
    """A classifier's labels, and their dtype."""
    texts = op.get_list("classlabels_strings", str)
    numbers = op.get_list("classlabels_ints", int) + op.get_list("classlabels_int64s", int)
    return (texts, "string") if texts else (numbers, "int64")


@rule(f"{ML}LinearRegressor")
def _linear_regressor(op: Call) -> Value:
    targets = op.count("targets", 1)
    if targets == 1 and op.get("post_transform", "NONE") != "NONE":
        op.cost_only("a transform of one target")
    return _transformed(op, _linear(op, targets))


@rule(f"{ML}LinearClassifier")
def _linear_classifier(op: Call) -> Results:
    emit, (labels, dtype) = op.emit, _labels(op)
    op.ignore("multi_class")
    intercepts = op.weight("intercepts")
    op.require(intercepts is not None or len(labels) > 0, "it has no classes")
    scores = _linear(op, len(labels) if intercepts is None else intercepts.size)
    if scores.dims[1] != len(labels):
        op.cost_only("one score for two classes")
        scores = emit("expand", scores, shape=(1, len(labels)))
    if dtype == "string":
        label = op.side_output(0, scores.dims[:1], dtype)
    else:
        label = emit("gather", literal(labels, dtype), emit("arg_reduce", scores, mode="max", axis=1))
    return label, _transformed(op, scores)


@rule(f"{ML}SVMRegressor", f"{ML}SVMClassifier", runs=False)
def _support_vector_machine(op: Call) -> Results:
    """Each sample is multiplied with each support vector, and the kernel's results with the coefficients."""
    samples, vectors = _samples(op), op.weight("support_vectors")
    macs = samples * (op.needed_weight("coefficients").size + (vectors.size if vectors else 0))
    count = op.get("n_supports", 0) + sum(op.get_list("vectors_per_class", int))
    types = [TensorType((samples, 1), "float32")]
    if op.type == "SVMClassifier":
        labels, dtype = _labels(op)
        scores_each_pair = vectors is not None and len(labels) > 2 and not op.get_list("prob_a", float)
        scores = math.comb(len(labels), 2) if scores_each_pair else len(labels)
        types = [TensorType((samples,), dtype), TensorType((samples, scores), "float32")]
    return op.opaque(*types, macs=macs, flops=samples * count * _KERNEL_FLOPS)


@rule(f"{ML}TreeEnsemble", f"{ML}TreeEnsembleRegressor", runs=False)
def _tree_regressor(op: Call) -> Results:
    """Trees have no MACs, and the data decides how many comparisons lead to a leaf."""
    dtype = op[0].dtype if op.type == "TreeEnsemble" else "float32"
    return op.opaque(TensorType((_samples(op), op.count("n_targets", 1)), dtype), flops=UNKNOWN)


@rule(f"{ML}TreeEnsembleClassifier", runs=False)
def _tree_classifier(op: Call) -> Results:
    samples, (labels, dtype) = _samples(op), _labels(op)
    return op.opaque(TensorType((samples,), dtype), TensorType((samples, len(labels)), "float32"), flops=UNKNOWN)


@rule(f"{ML}Scaler")
def _scaler(op: Call) -> Value:
    x, offset, scale = _floats(op), op.weight("offset"), op.weight("scale")
    if offset is not None:
        x = op.emit("sub", x, offset)
    return x if scale is None else op.emit("mul", x, scale)


@rule(f"{ML}Normalizer")
def _normalizer(op: Call) -> Value:
    return divided_by_norm(op, _floats(op), op.choice("norm", "MAX", "L1", "L2").lower(), -1)


@rule(f"{ML}Binarizer")
def _binarizer(op: Call) -> Value:
    return op.emit.cast(op.emit("greater", op[0], op.get("threshold", 0.0)), op[0].dtype)


@rule(f"{ML}Imputer")
def _imputer(op: Call) -> Value:
    emit, x = op.emit, op[0]
    missing_float, missing_integer = op.get("replaced_value_float", 0.0), op.get("replaced_value_int64", 0)
    floats, integers = op.get_list("imputed_value_floats", float), op.get_list("imputed_value_int64s", int)
    missing = missing_float if floats else missing_integer
    is_missing = emit("isnan", x) if math.isnan(missing) else emit("equal", x, missing)
    return emit("where", is_missing, literal(floats or integers, x.dtype), x)


@rule(f"{ML}ArrayFeatureExtractor")
def _array_feature_extractor(op: Call) -> Value:
    emit, x = op.emit, op[0]
    op.require(x.rank > 0, "its input is a scalar")
    picked = emit("gather", x, emit.reshape(op[1], (op[1].size,)), axis=-1)
    return emit.unsqueeze(picked, [0]) if x.rank == 1 else picked


@rule(f"{ML}FeatureVectorizer")
def _feature_vectorizer(op: Call) -> Value:
    """Each input is cut or padded to its stated width."""
    emit, inputs, widths = op.emit, op.given, op.get_list("inputdimensions", int)
    op.require(len(widths) == len(inputs) and all(x.rank for x in inputs), "it needs one width per input")
    parts = []
    for x, width in zip(inputs, widths, strict=True):
        rows = emit.cast(emit.unsqueeze(x, [0]) if x.rank == 1 else emit.flatten(x, 1), "float32")
        missing = width - rows.dims[1]
        parts.append(rows if missing == 0 else emit("pad", rows, pads=[(0, 0), (0, missing)]))
    return emit("concat", *parts, axis=1)


@rule(f"{ML}OneHotEncoder")
def _one_hot_encoder(op: Call) -> Results:
    emit, x = op.emit, op[0]
    numbers, texts = op.get_list("cats_int64s", int), op.get_list("cats_strings", str)
    op.ignore("zeros")  # it only says whether an unknown category is an error
    if texts:
        return op.opaque(TensorType((*x.dims, len(texts)), "float32"))
    matches = emit("equal", emit.unsqueeze(emit.cast(x, "int64"), [-1]), literal(numbers, "int64"))
    return emit.cast(matches, "float32")


@rule(f"{ML}ZipMap")
def _zip_map(op: Call) -> Value:
    """It labels each row's scores, which are shown without their labels."""
    _labels(op)
    return op[0]


@rule(f"{ML}CategoryMapper", f"{ML}LabelEncoder", runs=False)
def _lookup(op: Call) -> Results:
    dtype: str | None = "int64" if op[0].dtype == "string" else "string"
    for name, values_dtype in (("values_strings", "string"), ("values_int64s", "int64"), ("values_floats", "float32")):
        if op.has(name):
            dtype = values_dtype
    if op.has("values_tensor"):
        dtype = op.need("values_tensor").dtype
    return op.opaque(TensorType(op[0].shape, dtype))


@rule(f"{ML}DictVectorizer", runs=False)
def _dict_vectorizer(op: Call) -> Results:
    words = op.get_list("int64_vocabulary", int) + op.get_list("string_vocabulary", str)
    return op.opaque(TensorType((1, len(words)), None))
