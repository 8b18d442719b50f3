import copy

import pytest
import torch
from support.tensors import TRITON_DEVICE, error, with_gradients

from pipeline.ops.edge_conv import edge_conv, edge_conv_reference, nearest_neighbours


@pytest.mark.parametrize("k", [2, 16, 21])
def test_neighbours_are_the_nearest_in_their_own_block(k):
    sizes, x = [300, 5, 1, 37], torch.randn(343, 6) + 50
    found, first = nearest_neighbours(x, sizes, k), 0
    for block, near in zip(x.double().split(sizes), found.split(sizes), strict=True):
        wanted = torch.cdist(block, block).topk(min(k, len(block)), largest=False).indices
        assert [set(row) for row in (near - first).tolist()] == [set(row) for row in wanted.tolist()]
        first += len(block)


@pytest.mark.parametrize("training", [True, False])
def test_edge_conv_equals_the_textbook_form_with_gradients_and_statistics(training):
    x, weight = (torch.randn(400, 9) + 3).to(TRITON_DEVICE), torch.randn(40, 18).to(TRITON_DEVICE)
    neighbours, norm = nearest_neighbours(x, [250, 150], 16), torch.nn.BatchNorm1d(40).train(training)
    for tensor in norm.weight.data, norm.bias.data, norm.running_mean:
        tensor.normal_()  # half the scales are negative

    def run(form):
        own = copy.deepcopy(norm).to(TRITON_DEVICE)
        results = with_gradients(lambda x, weight: form(x, neighbours, weight, own), x, weight)
        results += [own.running_mean.clone(), own.running_var.clone()]
        form(x, neighbours, weight, own).square().sum().backward()
        return [*results, own.weight.grad, own.bias.grad]

    assert max(map(error, run(edge_conv), run(edge_conv_reference))) < 1e-4
