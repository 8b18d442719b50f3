import pytest
import torch
from support.tensors import error, with_gradients
from torch.nn import functional as F

from pipeline.ops.dense import GELU, layer_norm, linear, row_pieces


@pytest.mark.parametrize("rows", [1, 3, 256, 257, 5000])
def test_pieces_give_the_plain_layer_with_its_gradients(rows):
    inputs = torch.randn(rows, 24).bfloat16(), torch.randn(40, 24), torch.randn(40)
    found = with_gradients(lambda *tensors: GELU()(linear(*tensors)), *inputs)
    wanted = with_gradients(lambda *tensors: F.gelu(F.linear(*tensors)), inputs[0].float(), *inputs[1:])
    assert max(map(error, found, wanted)) < 2e-2


@pytest.mark.parametrize("rows", [3, 5000])
@pytest.mark.parametrize(("dtype", "limit"), [(torch.bfloat16, 2e-2), (torch.float32, 1e-5)])
def test_a_gelu_before_the_layer_has_the_plain_gradients(rows, dtype, limit):
    inputs = torch.randn(rows, 24).to(dtype), torch.randn(40, 24), torch.randn(40)
    found = with_gradients(lambda *tensors: linear(*tensors, gelu_first=True), *inputs)
    wanted = with_gradients(lambda x, *rest: F.linear(F.gelu(x), *rest), inputs[0].float(), *inputs[1:])
    assert max(map(error, found, wanted)) < limit


@pytest.mark.parametrize("bias", [None, torch.arange(128.0)])
@pytest.mark.parametrize("shape", [(4100, 64), (41, 100, 64)])
def test_a_long_product_without_gradients_is_the_plain_one(shape, bias):
    x = torch.randn(*shape, 2)[..., 0]  # with gaps between its elements
    weight = torch.randn(64, 128).T
    with torch.inference_mode():
        assert error(linear(x, weight, bias), F.linear(x, weight, bias)) < 1e-6
        assert error(linear(x, weight, bias, gelu_first=True), F.linear(F.gelu(x), weight, bias)) < 1e-6


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_layer_norm_in_16_bits_keeps_its_gradients_over_a_rooms_rows(dtype):
    inputs = torch.randn(60_000, 48).to(dtype), torch.randn(48), torch.randn(48)
    wanted = with_gradients(lambda x, *rest: F.layer_norm(x, [48], *rest), inputs[0].float(), *inputs[1:])
    assert max(map(error, with_gradients(layer_norm, *inputs), wanted)) < 1e-2


@pytest.mark.parametrize("longest", [512, 1 << 30])
def test_pieces_cover_every_row_with_few_shapes(longest):
    for count in torch.randint(1, 70_000, (50,)).tolist():
        pieces = [piece for _, piece in row_pieces(torch.arange(count)[:, None], longest, fill=-1)]
        joined = torch.cat(pieces)[:, 0]
        assert joined[joined >= 0].tolist() == list(range(count))
        assert len(joined) <= 1.13 * count + 256
        assert all(len(piece).bit_count() == 1 and len(piece) <= longest for piece in pieces)


@pytest.mark.parametrize("shape", [(4001, 8), (7, 3)])
def test_gelu_and_its_slope_are_torchs_from_far_below_zero_to_far_above(shape):
    x = torch.linspace(-12, 12, shape[0] * shape[1]).view(shape)
    x[0, :3] = torch.tensor([0, -1e6, 1e6])
    found, wanted = with_gradients(GELU(), x), with_gradients(F.gelu, x)
    assert all(torch.allclose(a, b, atol=2e-6) for a, b in zip(found, wanted, strict=True))
    assert GELU()(x * torch.nan).isnan().all()
