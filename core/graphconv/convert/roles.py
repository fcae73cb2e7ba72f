"""What a stored tensor's name says of its role, for the formats that keep parameters and buffers alike."""

import re

_WORD = "(?i)(?<![a-z])({})(?![a-z])"
# A numbered `var` is a variable, not a variance.
_FIXED = re.compile(_WORD.format(r"running|mean|std|var(?!_?\d)|variance|mask|anchors?|grid|pe|cos|sin|tri[lu]|freqs?"))
_LEARNT = re.compile(_WORD.format("weights?|bias|log|token|embed(ding)?s?"))


def names_a_buffer(name: str) -> bool:
    """True for `pixel_mean`, `causal_mask` and `rope.cos_cached`; false for `mask_token` and `mask.weight`."""
    last = re.split("[./]", name)[-1]
    return bool(_FIXED.search(last)) and not _LEARNT.search(last)
