"""Writes kinds.md from the kinds' schemas: python docs/make_kind_table.py"""

from itertools import groupby
from pathlib import Path

from graphconv.ops import KINDS, Trait
from graphconv.ops.schema import REQUIRED

PAGE = Path(__file__).with_name("kinds.md")
INTRODUCTION = """\
<!-- Written by make_kind_table.py. -->
# Kinds

Every [converter](converters.md) lowers its framework's ops to these kinds. A step is emitted by the kind's name,
with its inputs by position and its attributes by keyword: `emit("conv", x, weight, strides=2)`.

An input that ends in `?` may be None or left out, and one that starts with `*` stands for any number of inputs.
An attribute without a default must be given. An axis may be negative.
[Counting](counting.md) says what each kind costs.
"""
# A kind is listed under the first heading whose traits it has.
HEADINGS = {
    "Products": Trait.PRODUCT,
    "Windows": Trait.WINDOW,
    "Normalisations": Trait.NORMALISATION,
    "Activation functions": Trait.ACTIVATION,
    "Moving data": Trait.MOVES_DATA,
    "Element by element": Trait.ELEMENTWISE,
    "Control flow": Trait.CONTROL,
    "Others": Trait.NONE,
}


def heading_of(kind):
    return next(place for place, traits in enumerate(HEADINGS.values()) if traits in kind.traits)


def attribute_text(name, attribute):
    default = "" if attribute.default is REQUIRED else f" = {attribute.default!r}"
    return f"`{name}{default}`: {attribute.description}"


def row(kind):
    inputs = ", ".join(f"`{name}`" for name in kind.inputs)
    attributes = "<br>".join(attribute_text(*item) for item in kind.attributes.items())
    traits = ", ".join(trait.name.lower().replace("_", " ") for trait in Trait if trait.value and trait in kind.traits)
    cells = (f"`{kind.name}`", kind.summary, inputs, attributes, traits)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def page():
    lines = [INTRODUCTION]
    kinds = sorted(KINDS.values(), key=lambda kind: (heading_of(kind), kind.name))
    for place, group in groupby(kinds, heading_of):
        lines += [
            f"## {list(HEADINGS)[place]}",
            "",
            "| kind | gives | inputs | attributes | traits |",
            "|---" * 5 + "|",
        ]
        lines += [*map(row, group), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
