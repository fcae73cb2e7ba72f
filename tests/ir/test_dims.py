import pytest

from graphconv.ir import UNKNOWN, Value, product, shape_text, symbol

N, S = symbol("n"), symbol("s")


def test_products_of_symbols_cancel():
    assert product((N, S, 384)) // product((S, N, 32)) == 12
    assert (6 * N * S) // (2 * S) == 3 * N
    assert N + N == 2 * N
    assert (N + 0, N - N, N * 0) == (N, 0, 0)


@pytest.mark.parametrize(
    "result", [N + 1, N + S, N // 2, N // S, 4 // N, UNKNOWN * 2, UNKNOWN // UNKNOWN, UNKNOWN - UNKNOWN]
)
def test_anything_else_is_unknown(result):
    assert result == UNKNOWN


@pytest.mark.parametrize(("shape", "text"), [((1, 2 * N, UNKNOWN), "1x2*nx?"), ((), "scalar"), (None, "?")])
def test_shape_text(shape, text):
    assert shape_text(shape) == text


@pytest.mark.parametrize(("dtype", "nbytes"), [("float32", 60), ("bfloat16", 30), ("int4", 8), ("string", UNKNOWN)])
def test_bytes_follow_the_true_dtype(dtype, nbytes):
    assert Value((3, 5), dtype).nbytes == nbytes
