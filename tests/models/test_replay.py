"""CUDA graphs. Without a GPU, a replay is the recorded work done again on the same buffers, which checks all else."""

import copy

import pytest
import torch
from support.tensors import TRITON_DEVICE, error, random_sample

from pipeline.models.backbones.crse import replay
from pipeline.models.segmentor import Segmentor
from pipeline.ops import graphs
from pipeline.settings.models import CrseSettings

CRSE = CrseSettings(depths=(2, 1), channels=(16, 32), heads=(2, 4), strides=(3,), window_edges=(5, 7), drop_path=0.3)
SIZES = [900, 880, 890, 870, 300, 300, 290, 300, 2000, 2000, 1990, 2000, 860, 900]  # points


def done_again(passes, _):
    """After one plain run, as on a GPU. A replay runs where gradients are off, and the recording did not."""
    for work in passes:
        work()
    return [torch.set_grad_enabled(torch.is_grad_enabled())(work) for work in passes]


@pytest.fixture(autouse=True)
def replays(monkeypatch):
    """How many passes have been replayed."""
    if TRITON_DEVICE == "cpu":
        monkeypatch.setattr(graphs, "recorded", done_again)
        monkeypatch.setattr(graphs, "graph_pool", lambda: None)
    monkeypatch.setattr(replay, "FREE_ELEMENTS", 1 << 14)
    calls = []
    call = graphs.Graph.__call__
    monkeypatch.setattr(graphs.Graph, "__call__", lambda *given: calls.append(1) or call(*given))
    return calls


def trained(monkeypatch, records, sizes=SIZES):
    """Each step sums the gradients of two batches. Returns the network, and all that its steps computed."""
    monkeypatch.setattr(replay, "can_record", lambda _: records)
    torch.manual_seed(0)
    network = Segmentor(CRSE, "components", 4, 32).to(TRITON_DEVICE)
    optimiser = torch.optim.SGD(network.parameters(), 0.1)
    seen = []
    for number, size in enumerate(sizes):
        logits = network([random_sample(number, points=size)]).logits
        (logits - 1).square().mean().backward()
        seen += logits.detach(), torch.cat([each.grad.flatten() for each in network.parameters()])
        if number % 2:
            optimiser.step()
            optimiser.zero_grad()
    return network, seen


def test_training_is_the_same_as_sizes_shrink_and_grow(monkeypatch, replays, caplog):
    plain = trained(monkeypatch, records=False)[1]
    assert not replays
    assert max(map(error, trained(monkeypatch, records=True)[1], plain)) < 2e-3
    assert len(replays) > len(SIZES) and not caplog.text


def test_prediction_is_the_same_and_follows_new_weights(monkeypatch, replays, caplog):
    network = trained(monkeypatch, records=True, sizes=SIZES[:4])[0].eval()
    samples = [random_sample(0, points=900)]
    replays.clear()
    for _ in range(5):
        with torch.no_grad():
            network.backbone.stages[0][0].mlp[0].weight.mul_(1.5)
        never_recorded = copy.deepcopy(network)
        with torch.inference_mode():
            assert error(network(samples).logits, never_recorded(samples).logits) < 1e-4
    assert replays and not caplog.text


def test_a_graph_that_differs_is_dropped(monkeypatch, caplog):
    plain = trained(monkeypatch, records=False, sizes=SIZES[:6])[1]
    monkeypatch.setattr(graphs, "recorded", lambda passes, _: [lambda: None for _ in passes])
    assert max(map(error, trained(monkeypatch, records=True, sizes=SIZES[:6])[1], plain)) < 2e-3
    assert "without CUDA graphs" in caplog.text


def test_a_backward_pass_whose_activations_are_gone_is_refused(monkeypatch):
    network = trained(monkeypatch, records=True, sizes=SIZES[:4])[0]
    first, _ = (network([random_sample(0, points=900)]).logits for _ in range(2))
    with pytest.raises(RuntimeError, match="one backward pass"):
        first.sum().backward()
