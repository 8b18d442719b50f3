import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.tensors import error, random_sample

from pipeline.devices import choose_backend
from pipeline.errors import InputError
from pipeline.models.backbones.crse.tokens import tokenize
from pipeline.models.backbones.gacnet import CrossModalAttention
from pipeline.models.losses import Criterion
from pipeline.models.segmentor import Segmentor
from pipeline.ops import kernels
from pipeline.ops.lift import DeviceLinks, lift_points
from pipeline.records.views import Links
from pipeline.settings.instances import INSTANCE_METHODS
from pipeline.settings.models import CrseSettings, GacnetSettings
from pipeline.settings.training import LossSettings

CRSE = CrseSettings(depths=(2, 2), channels=(16, 32), heads=(2, 4), strides=(3,), window_edges=(5, 7), drop_path=0)
GACNET = GacnetSettings(channels=(16, 32), width=32, rgb="maps", dropout=0)
EVERY_LOSS = LossSettings(prototype=0.5, frequency_weights=True)
SAMPLES = [random_sample(0), random_sample(1, points=300)]
VARIANTS = {
    **{f"residual={form}": replace(CRSE, residual=form) for form in ("l2", "mlp", "coupled", "none")},
    **{f"coefficient={form}": replace(CRSE, coefficient=form) for form in (0.25, "free", "softplus")},
    "no image input": replace(CRSE, image_input=False),
    "full width": replace(CRSE, image_width="full"),
    "no geometry": replace(CRSE, geometry_bias=False),
    "no colour": replace(CRSE, color_bias=False),
    "normals": replace(CRSE, normals=True),
    "height": replace(CRSE, height=True),
    "image norm": replace(CRSE, image_norm=True),
    "capacity": replace(CRSE, window_capacity=64),
    "no rgb": replace(GACNET, rgb="none"),
    "concat": replace(GACNET, fusion="concat"),
    "patches": replace(GACNET, rgb="patches", patch_size=16),
}
both_models = pytest.mark.parametrize("settings", [CRSE, GACNET], ids=["crse", "gacnet"])


def network(settings, method="offsets"):
    torch.manual_seed(0)
    return Segmentor(settings, method, 4, 32)


def criterion(model):
    counts = torch.tensor([5, 50, 500, 5000])
    return Criterion(model, EVERY_LOSS, counts, torch.tensor([False, True, True, True])).to(model.backbone.device)


def gradients(model):
    output = model(SAMPLES)
    sum(criterion(model)(output, SAMPLES).values()).backward()
    return output.logits, torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


def by_point(output):
    return output.logits[output.features.token]


@both_models
def test_both_models_learn_under_every_loss_in_the_default_precision(settings):
    backend = choose_backend()
    model = network(settings).to(backend.device)
    losses = criterion(model)
    optimiser = torch.optim.AdamW(model.parameters(), 0.01)
    for _ in range(50):
        with backend.autocast():
            output = model(SAMPLES)
        optimiser.zero_grad()
        sum(losses(output, SAMPLES).values()).backward()
        optimiser.step()
    with backend.autocast(), torch.no_grad():
        output = model.eval()(SAMPLES[:1])
    assert (by_point(output).argmax(1).cpu().numpy() == SAMPLES[0].label).mean() > 0.9


@pytest.mark.parametrize("method", INSTANCE_METHODS)
@pytest.mark.parametrize("head", ["linear", "mlp", "context"])
@both_models
def test_any_backbone_trains_with_any_heads(settings, head, method):
    model = network(replace(settings, semantic_head=head), method)
    losses = criterion(model)
    terms = losses(model(SAMPLES), SAMPLES)
    sum(terms.values()).backward()
    assert set(terms) == set(losses.names) and ("offset" in terms) == (method == "offsets")
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
    assert all(weight.grad.any() for weight in [*model.instance_head.parameters(), next(model.parameters())])


def test_image_skips_leave_the_other_initial_weights_as_they_were():
    with_skips = network(replace(CRSE, image_skips=True)).state_dict()
    without = network(CRSE).state_dict()
    assert without.keys() < with_skips.keys() and all(with_skips[name].equal(without[name]) for name in without)


def logits_after_two_steps(settings, base):
    """From the base's weights wherever they fit. The forms of the coefficient start alike, and differ as they learn."""
    model = network(settings)
    shapes = {name: value.shape for name, value in model.state_dict().items()}
    shared = network(base).state_dict().items()
    model.load_state_dict(
        {name: value for name, value in shared if shapes.get(name) == value.shape and "coefficient" not in name},
        strict=False,
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(2):
        optimiser.zero_grad()
        assert gradients(model)[1].isfinite().all()
        optimiser.step()
    return by_point(model(SAMPLES))


@pytest.mark.parametrize("name", VARIANTS)
def test_each_ablation_trains_and_changes_the_output(name):
    base = CRSE if VARIANTS[name].name == "crse" else GACNET
    assert error(logits_after_two_steps(VARIANTS[name], base), logits_after_two_steps(base, base)) > 1e-4


@both_models
def test_without_an_ablation_that_output_repeats(settings):
    assert error(*(logits_after_two_steps(settings, settings) for _ in range(2))) < 1e-6


NO_IMAGE_INPUT = replace(CRSE, image_input=False)


@pytest.mark.parametrize(
    ("column", "reads", "ignores"),
    [
        ("normal", VARIANTS["normals"], CRSE),
        *(
            ("maps", reads, replace(NO_IMAGE_INPUT, residual="none"))
            for reads in (
                VARIANTS["residual=none"],
                replace(VARIANTS["full width"], residual="none"),
                replace(NO_IMAGE_INPUT, residual="none", image_skips=True),
                *(replace(NO_IMAGE_INPUT, residual=form) for form in ("cosine", "l2", "mlp", "coupled")),
            )
        ),
        ("maps", GACNET, VARIANTS["no rgb"]),
        ("maps", VARIANTS["concat"], VARIANTS["patches"]),
        ("patches", VARIANTS["patches"], GACNET),
    ],
)
def test_an_input_counts_only_where_the_settings_ask_for_it(column, reads, ignores):
    """With the same weights on both sides, so that no difference is due to the initial ones."""
    values = getattr(SAMPLES[0], column)
    changed = replace(SAMPLES[0], **{column: np.roll(values, 1, 1)})
    for settings, counts in (reads, True), (ignores, False):
        model = network(settings)
        assert (error(model([changed]).logits, model(SAMPLES[:1]).logits) > 1e-5) == counts


def test_streaming_and_materialised_networks_agree():
    found = gradients(network(CRSE))
    wanted = gradients(network(replace(CRSE, attention="materialised")))
    assert max(map(error, found, wanted)) < 1e-4


def test_a_device_without_fused_kernels_says_so_and_gives_the_same(monkeypatch, caplog):
    """As facebookresearch/locate-3d#23 needs."""
    model = network(CRSE)
    fallback = kernels._kernels.__wrapped__(torch.device("mps"))
    wanted = gradients(copy.deepcopy(model))
    monkeypatch.setattr(kernels, "_kernels", lambda _: fallback)
    assert "slower references" in caplog.text and max(map(error, gradients(model), wanted)) < 1e-3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@both_models
def test_the_gpu_agrees_with_the_cpu(settings):
    model = network(settings)
    on_gpu = copy.deepcopy(model).cuda()
    assert max(map(error, gradients(on_gpu), gradients(model))) < 2e-2


@both_models
def test_a_sample_does_not_depend_on_the_rest_of_its_batch(settings):
    model = network(settings).eval()
    tiny = random_sample(2, points=3)
    alone = model(SAMPLES[1:])
    together = model([tiny, *SAMPLES])
    assert error(by_point(together)[-300:], by_point(alone)) < 1e-4


@both_models
def test_a_batch_that_no_view_sees_still_trains(settings):
    blind = replace(SAMPLES[0], links=Links(np.zeros(600, np.uint16), np.zeros(0, np.uint16), np.zeros((0, 2), "u2")))
    model = network(settings)
    assert sum(criterion(model)(model([blind]), [blind]).values()).isfinite()


def test_a_voxel_carries_the_mean_feature_of_its_seen_points():
    tokens = tokenize(SAMPLES, replace(CRSE, voxel_size=0.08), torch.device("cpu"), torch.float32)
    features = torch.cat([lift_points(torch.as_tensor(s.maps), DeviceLinks.of(s.links, "cpu")) for s in SAMPLES])
    seen = torch.cat([torch.as_tensor(s.links.count > 0) for s in SAMPLES])
    for voxel, found in enumerate(tokens.levels[0].features):
        members = features[(tokens.of_point == voxel) & seen]
        assert torch.allclose(found, members.sum(0) / max(1, len(members)), atol=1e-5)


def test_a_scan_in_millimetres_is_refused():
    with pytest.raises(InputError, match="in metres"):
        network(CRSE)([replace(SAMPLES[0], xyz=SAMPLES[0].xyz * 1000)])


def test_cross_modal_attention_is_equations_8_to_10_over_seen_neighbours():
    fusion = CrossModalAttention(8)
    f = torch.randn(6, 8)
    g = torch.randn(6, 128)
    seen = torch.tensor([True, False, True, False, False, True])
    neighbours = torch.tensor([[0, 2], [1, 0], [2, 1], [3, 4], [4, 5], [5, 3]])
    for point, found in enumerate(fusion(f, g, seen, neighbours, [3, 3])):
        keys = g[neighbours[point][seen[neighbours[point]]]]
        weights = (fusion.key(keys) @ fusion.query(f[point]) / 8**0.5).softmax(0)
        assert torch.allclose(found, 2 * f[point] + weights @ fusion.value(keys), atol=1e-5)


@pytest.mark.parametrize("points", [20, 3000], ids=["fewer points than patches", "more"])
def test_gacnet_predicts_the_same_whether_it_lifts_or_projects_first(points):
    model, samples = network(GACNET).eval(), [random_sample(0, points=points)]
    lifted_first = model(samples).logits
    with torch.no_grad():
        assert error(model(samples).logits, lifted_first) < 1e-3
