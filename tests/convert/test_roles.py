"""Names that authors give to fixed tensors, and similar ones that they give to learnt tensors."""

import pytest

from graphconv.convert.roles import names_a_buffer


@pytest.mark.parametrize("name", ["bn/mean", "pixel_std", "attn.causal_mask", "rope.inv_freq", "pe", "Anchor_Grid2"])
def test_statistics_masks_and_position_tables_are_buffers(name):
    assert names_a_buffer(name)


@pytest.mark.parametrize(
    "name", ["mask_token", "mask.weight", "mean/gain", "log_std", "slope", "cosine_scale", "var_3"]
)
def test_what_only_resembles_them_is_not(name):
    assert not names_a_buffer(name)
