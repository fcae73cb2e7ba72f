"""Writes small networks as text, so that a test needs no framework."""

import zipfile

import graphconv
from tests.support import TWINS

EXTRAS = TWINS / "extras/nnabla"


def shape(dims):
    return "shape { " + "".join(f"dim: {dim} " for dim in dims) + "}"


def variable(name, *dims, type="Buffer", loops=()):
    marks = "".join(f' repeat_id: "{loop}"' for loop in loops)
    return f'variable {{ name: "{name}" type: "{type}"{marks} {shape(dims)} }}\n'


def parameter(name, *dims, loops=()):
    return variable(name, *dims, type="Parameter", loops=loops)


def function(type, inputs, outputs, args="", name=None, loops=()):
    """`inputs` and `outputs` are names with spaces between them."""
    fields = [("repeat_id", loops), ("input", inputs.split()), ("output", outputs.split())]
    wiring = " ".join(f'{field}: "{each}"' for field, names in fields for each in names)
    name = name or f"@net/{type}"
    return f'function {{ name: "{name}" type: "{type}" {wiring} its_param {{ {args} }} }}\n'


def network(*parts, batch_size=1):
    return f'network {{\nname: "net"\nbatch_size: {batch_size}\n{"".join(parts)}}}\n'


def stored(name, array):
    data = "".join(f"data: {number}\n" for number in array.flat)
    return f'parameter {{ variable_name: "{name}" {shape(array.shape)}\n{data}need_grad: true }}\n'


def load_text(folder, text, **options):
    path = folder / "net.nntxt"
    path.write_text(text, "utf-8")
    return graphconv.load(path, **options)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, contents, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def ops(graph):
    return [node for node in graph.nodes if node.place.value == "op"]


def shapes(nodes):
    return [list(node.outputs[0].shape) for node in nodes]


def results(graph, inputs=None):
    values = graphconv.run(graph, inputs)
    return [values[node.name][0].copy() for node in graph.outputs]
