import math

import pytest
import torch
from support.tensors import attention_inputs, error, with_gradients

from pipeline.ops.attention import materialised_attention, window_attention


def test_the_reference_is_the_formula():
    (qkv, tables, penalty), windows = attention_inputs(60, 4, 12, 2, 4)
    found = materialised_attention(qkv, tables, penalty, windows)
    for window, (tokens, size) in enumerate(zip(windows.tokens.tolist(), windows.sizes, strict=True)):
        for slot, i in enumerate(tokens[:size]):
            logits = []
            for other, j in enumerate(tokens[:size]):
                differences = (windows.levels[i].float() - windows.levels[j].float()) / 16
                bias = sum(tables[signal, math.floor(value) + 16] for signal, value in enumerate(differences))
                residual = penalty * windows.discrepancy[window, slot, other]
                logits.append((qkv[i, 0] * qkv[j, 1]).sum(1) / 2 + bias - residual)
            wanted = (torch.stack(logits).softmax(0)[..., None] * qkv[tokens[:size], 2]).sum(0)
            assert torch.allclose(found[i], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("capacity", "heads", "width"), [(1, 6, 8), (7, 1, 8), (32, 6, 8), (33, 12, 16), (48, 24, 16), (125, 9, 8)]
)
def test_the_fused_kernel_matches_the_reference_with_all_gradients(capacity, heads, width):
    inputs, windows = attention_inputs(2500, 9, capacity, heads, width)
    found = with_gradients(lambda *tensors: window_attention(*tensors, windows), *inputs)
    wanted = with_gradients(lambda *tensors: materialised_attention(*tensors, windows), *inputs)
    for ours, theirs in zip(found, wanted, strict=True):
        assert torch.allclose(ours, theirs, atol=3e-4, rtol=1e-4)


def test_bf16_stays_within_its_rounding():
    (qkv, *rest), windows = attention_inputs(2500, 9, 32, 6, 8)
    found = with_gradients(lambda *tensors: window_attention(*tensors, windows), qkv.bfloat16(), *rest)
    wanted = with_gradients(lambda *tensors: materialised_attention(*tensors, windows), qkv.bfloat16().float(), *rest)
    assert found[0].dtype == torch.bfloat16
    assert max(map(error, found, wanted)) < 2e-2


def test_huge_logits_do_not_overflow_and_nan_is_not_hidden():
    (qkv, *rest), windows = attention_inputs(500, 6, 64, 6, 8)
    assert error(window_attention(30 * qkv, *rest, windows), materialised_attention(30 * qkv, *rest, windows)) < 1e-3
    qkv[5, 0, 0, 0] = torch.nan
    assert window_attention(qkv, *rest, windows)[5, 0].isnan().all()
