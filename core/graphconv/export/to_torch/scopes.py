"""Decides which module each step belongs to, where the source's scopes do not say it as PyTorch would."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from graphconv.export.values import stored_name
from graphconv.ir import Program, Scope, Step, Value, all_steps
from graphconv.ops import KINDS, Trait

_STATE_DICT_KEY = re.compile(r"([\w-]+(?:\.[\w-]+)*)\.(?:weight|bias|weight_ih_l0)")
_NUMBERED = re.compile(r"(.+)(?:\.(\d+)|\[(\d+)\])")
"""`layer1.0` or `Affine[0]`, as frameworks without lists of modules name their members."""
_IN_A_BLOCK = re.compile(r"(\w*?(?:block|stage|unit|layer)_?\d+[a-z]?)_(\w*[a-z]\w*)", re.IGNORECASE)
"""`block_1_expand`, as a flat Keras net names the layer `expand` of its first block."""
_FEWEST_LAYERS_OF_A_BLOCK = 2


def weights_of(step: Step) -> list[Value]:
    return [value for value in step.reads if value.is_weight]


class Scopes:
    def __init__(self, program: Program, classes: Mapping[Scope, str]) -> None:
        """`classes` has the class that the source's author gave each of the source's scopes."""
        own = {step: _own_scope(step) for step in all_steps(program)}
        self._wrappers: set[Scope] = set()
        if not any(map(_key_path, own)):  # else the source's paths are keys that the state dict should keep
            own |= _blocks_in_names(own)
            self._wrappers = _wrappers(own)
        self.of_step = {step: self._tidied(scope) for step, scope in own.items()}
        self.of_step |= _unnamed_blocks(program, self.of_step)
        outermost_last = sorted(classes, key=len, reverse=True)
        self.classes = {self._tidied(scope): classes[scope] for scope in outermost_last}

    def _tidied(self, scope: Scope) -> Scope:
        kept = (segment for depth, segment in enumerate(scope, 1) if scope[:depth] not in self._wrappers)
        return tuple(part for segment in kept for part in _with_number_apart(segment))


def _with_number_apart(segment: str) -> Scope:
    found = _NUMBERED.fullmatch(segment)
    return (found[1], found[2] or found[3]) if found else (segment,)


def _key_path(step: Step) -> Scope:
    """The path of its layer, if its weight is named as in a state dict."""
    weights = weights_of(step)
    key = _STATE_DICT_KEY.fullmatch(stored_name(weights[0])) if weights and not step.regions else None
    return tuple(key[1].split(".")) if key else ()


def _own_scope(step: Step) -> Scope:
    """The scope of its node. A state dict's key says more where the source has lost the layer's own scope."""
    scope, path = step.nodes[0].scope if step.nodes else (), _key_path(step)
    return path if path[: len(scope)] == scope else scope


def _blocks_in_names(scopes: Mapping[Step, Scope]) -> dict[Step, Scope]:
    """The steps whose layers are named after a block that has several layers, each in the scope of that block."""
    found: dict[Step, tuple[Scope, Scope]] = {}
    for step, scope in scopes.items():
        *outer, name = scope or (step.nodes[0].name if step.nodes else "",)
        if parts := _IN_A_BLOCK.fullmatch(name):
            found[step] = (*outer, parts[1]), (parts[2],) if scope else ()
    layers = Counter(block for step, (block, _) in found.items() if weights_of(step))
    return {step: block + rest for step, (block, rest) in found.items() if layers[block] >= _FEWEST_LAYERS_OF_A_BLOCK}


def _wrappers(scopes: Mapping[Step, Scope]) -> set[Scope]:
    """The scopes that would give a class which only calls another: the whole net's, and any without a sibling."""
    paths = {path for scope in scopes.values() for path in _with_parents(scope) if path}
    children = Counter(path[:-1] for path in paths)
    layers = Counter(path for step, scope in scopes.items() if weights_of(step) for path in _with_parents(scope))

    def is_wrapper(path: Scope) -> bool:
        has_all_layers = layers[path] == layers[path[:-1]] > 0
        return has_all_layers and (children[path[:-1]] == 1 if len(path) > 1 else layers[path] > 1)

    return {path for path in paths if is_wrapper(path) and not path[-1].isdigit()}


def _with_parents(scope: Scope) -> Iterator[Scope]:
    return (scope[:depth] for depth in range(len(scope) + 1))


def _unnamed_blocks(program: Program, scopes: Mapping[Step, Scope]) -> dict[Step, Scope]:
    """In a net without names, the residual blocks become the members of a list, provided that some are alike."""
    if any(scope[:1] == ("blocks",) for scope in scopes.values()):
        return {}

    def is_named(step: Step) -> bool:
        return bool(scopes[step]) or any(stored_name(x).endswith(("_weight", "_bias")) for x in weights_of(step))

    blocks = [part for part in _residual_parts(program) if not any(map(is_named, part))]
    patterns = [tuple(sorted(step.kind for step in block)) for block in blocks]
    if len(set(patterns)) == len(patterns):
        return {}
    if _come_in_pairs(program, blocks, patterns):  # such as an attention and the feed-forward part after it
        blocks = [first + second for first, second in zip(blocks[::2], blocks[1::2], strict=True)]
    return {step: ("blocks", str(number)) for number, block in enumerate(blocks) for step in block}


def _come_in_pairs(program: Program, blocks: Sequence[list[Step]], patterns: Sequence[tuple[str, ...]]) -> bool:
    places = {step: place for place, step in enumerate(program.steps)}
    pairs = zip(blocks[::2], blocks[1::2], strict=False)
    are_adjacent = all(places[first[-1]] + 1 == places[second[0]] for first, second in pairs)
    return are_adjacent and patterns[0] != patterns[1] and list(patterns) == [*patterns[:2]] * (len(patterns) // 2)


def _residual_parts(program: Program) -> Iterator[list[Step]]:
    """Each stretch in which the data takes several paths that meet again, with the activation or norm after it."""
    stretches = list(_stretches(program))
    for stretch, following in zip_longest(stretches, stretches[1:], fillvalue=list[Step]()):
        has_layers = sum(bool(weights_of(step)) for step in stretch) >= _FEWEST_LAYERS_OF_A_BLOCK
        if has_layers and stretch[-1].kind in ("add", "concat") and not any(step.regions for step in stretch):
            yield stretch + (following if len(following) == 1 and _ends_a_block(following[0]) else [])


def _ends_a_block(step: Step) -> bool:
    traits = KINDS[step.kind].traits if step.kind in KINDS else Trait(0)
    return Trait.ACTIVATION in traits or step.kind == "layer_norm"


def _stretches(program: Program) -> Iterator[list[Step]]:
    """The steps, cut wherever one tensor carries all that the layers have computed so far."""
    last_readers = {value: step for step in program.steps for value in step.reads}
    learned: set[Value] = set()
    alive: set[Value] = set()
    stretch = []
    for step in program.steps:
        stretch.append(step)
        if weights_of(step) or not learned.isdisjoint(step.reads):
            learned.update(step.outputs)
            alive.update(value for value in step.outputs if value in last_readers)
        alive -= {value for value in step.reads if last_readers[value] is step}
        if len(alive) <= 1:
            yield stretch
            stretch = []
