import mmap
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.scenes import ROOM_LABELS, prepare

from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.devices import choose_backend
from pipeline.errors import InputError
from pipeline.inference.voting import vote
from pipeline.models.losses import Criterion
from pipeline.models.segmentor import Segmentor
from pipeline.settings.models import CrseSettings, GacnetSettings
from pipeline.settings.preparation import BlockSettings
from pipeline.settings.training import LossSettings, TrainingSettings
from pipeline.training import preflight
from pipeline.training.batches import Batches
from pipeline.training.learner import Learner
from pipeline.training.loop import Loop, OutOfTimeError
from pipeline.training.scene_cache import SceneCache
from pipeline.training.stopping import EarlyStopping

MODEL = GacnetSettings(channels=(16,), width=16, rgb="maps", block_points=64)
CRSE = CrseSettings(voxel_size=0.2, depths=(1,), channels=(16,), heads=(2,), strides=(), window_edges=(5,))
SHORT = TrainingSettings(epochs=None, steps=12, batch_size=2, learning_rate=0.01, validations=0)


@pytest.fixture
def paths(tmp_path, room):
    return prepare(tmp_path, *generate_room(0, spacing=0.1), room.views, BlockSettings("cubes", size=3, stride=3))


def make_loop(paths, folder, settings=SHORT, validators=(), model=MODEL, micro_batch=None):
    batches = Batches(SceneCache([paths], None, 1e9), ROOM_LABELS, model, settings)
    torch.manual_seed(0)
    network = Segmentor(model, "offsets" if model is CRSE else "components", 14, 32)
    criterion = Criterion(network, LossSettings(prototype=0.5), torch.ones(14), torch.ones(14, dtype=torch.bool))
    learner = Learner(network, criterion, settings, batches.steps, choose_backend("cpu"), micro_batch)
    return Loop(learner, batches, validators, folder / "checkpoint.pt", 0, folder / "events")


def weights(loop):
    return torch.cat([value.flatten().float() for value in loop.learner.result.state_dict().values()])


@pytest.mark.parametrize("settings", [SHORT, replace(SHORT, average=0.5, paste=2, mix=0.5, view_dropout=0.5)])
def test_an_interrupted_run_ends_as_an_uninterrupted_one(paths, tmp_path, settings):
    def interrupt(*_):
        raise KeyboardInterrupt

    whole = make_loop(paths, tmp_path / "a", settings)
    history = whole.run().history
    with pytest.raises(KeyboardInterrupt):
        make_loop(paths, tmp_path / "b", replace(settings, validations=2), [interrupt]).run()
    resumed = make_loop(paths, tmp_path / "b", settings)
    assert resumed.run().history == history and weights(resumed).equal(weights(whole))

    data = resumed.checkpoint.read_bytes()
    resumed.checkpoint.write_bytes(data[: len(data) // 2] + bytes(999) + data[len(data) // 2 + 999 :])
    with pytest.raises(InputError, match=r"checkpoint\.pt"):
        make_loop(paths, tmp_path / "b").run()


def test_averaged_weights_are_a_plain_mean_and_then_a_moving_one(paths, tmp_path):
    loop = make_loop(paths, tmp_path, replace(SHORT, average=0.25))
    seen = []
    for step, samples in zip(range(4), loop.batches.from_step(0, 0), strict=False):
        loop.learner.step(step, samples)
        seen.append(loop.learner.network.semantic_head.classifier.weight.detach().clone())
    wanted = sum(seen[:3]) / 3 * 2 / 3 + seen[3] / 3
    assert torch.allclose(loop.learner.result.semantic_head.classifier.weight, wanted, atol=1e-6) and not wanted.equal(
        seen[3]
    )


def test_a_step_that_is_not_finite_changes_nothing_and_many_stop_the_run(paths, tmp_path):
    loop = make_loop(paths, tmp_path)
    before = weights(loop)
    samples = next(loop.batches.from_step(0, 0))
    assert loop.learner.step(0, [replace(sample, rgb=sample.rgb * np.nan) for sample in samples]) is None
    assert weights(loop).equal(before)
    loop.batches.scenes[0].normal[:] = np.nan
    with pytest.raises(InputError, match="not finite for 12 steps"):
        loop.run()
    assert not loop.checkpoint.exists()


def test_a_run_that_meets_its_deadline_after_every_step_still_ends_the_same(paths, tmp_path):
    whole = make_loop(paths, tmp_path / "a")
    whole.run()
    for _ in range(SHORT.steps - 1):
        with pytest.raises(OutOfTimeError):
            replace(make_loop(paths, tmp_path / "b"), checkpoint_seconds=1e9, deadline=0).run()
    last = replace(make_loop(paths, tmp_path / "b"), deadline=0)
    assert last.run().step == SHORT.steps and weights(last).equal(weights(whole))


def test_a_batch_without_labels_and_a_passing_nan_do_no_harm(paths, tmp_path):
    """As in Pointcept/Pointcept#283."""
    loop = make_loop(paths, tmp_path)
    draw = Batches.sample

    def spoilt(position):
        sample = draw(loop.batches, position)
        changes = {0: {"label": sample.label * 0 - 1}, 3: {"rgb": sample.rgb * np.nan}}
        return replace(sample, **changes.get(position // SHORT.batch_size, {}))

    loop.batches.sample = spoilt
    assert loop.run().skipped == 1 and weights(loop).isfinite().all()
    assert loop.learner.criterion.prototypes.means.isfinite().all()

    good = loop.checkpoint.read_bytes()
    longer = make_loop(paths, tmp_path, replace(SHORT, steps=100))
    longer.batches.scenes[0].normal[:] = np.nan
    with pytest.raises(InputError, match="not finite for 25 steps in a row, up to step 37"):
        longer.run()
    assert loop.checkpoint.read_bytes() == good


@pytest.mark.parametrize("broken", ["window_attention", "sparse_conv", "layer_norm", "lift_points"])
def test_the_preflight_names_a_kernel_that_is_wrong(paths, tmp_path, monkeypatch, broken):
    """Or it would fail only at the first validation, as in Pointcept/PointTransformerV3#176."""
    loop = make_loop(paths, tmp_path, model=CRSE)
    right = getattr(preflight, broken)
    preflight.preflight(loop.learner, loop.batches, 2)
    monkeypatch.setattr(preflight, broken, lambda *tensors, **more: 1.1 * right(*tensors, **more))
    with pytest.raises(InputError, match=r"kernel differs from its reference on CPU.*compute\.precision"):
        preflight.preflight(loop.learner, loop.batches, 2)


def test_early_stopping_ends_the_run_with_its_best_weights(paths, tmp_path):
    def ruin(learner, _):
        kept.append(weights(loop))
        for parameter in learner.network.parameters():
            parameter.data.zero_()
        return {}

    kept = []
    stopping = EarlyStopping([paths], MODEL, ROOM_LABELS)
    loop = make_loop(paths, tmp_path, replace(SHORT, steps=200, validations=5, patience=2), [stopping, ruin])
    assert loop.run().step == 120
    assert weights(loop).equal(kept[0])


def test_the_rate_warms_up_then_follows_a_cosine(paths, tmp_path):
    learner = make_loop(paths, tmp_path, replace(SHORT, steps=110, warmup_steps=10)).learner
    assert [learner.learning_rate(step) for step in (0, 9, 10, 60, 110)] == pytest.approx([0.001, 0.01, 0.01, 0.005, 0])


def test_micro_batches_add_up_to_the_batch(paths, tmp_path):
    model = replace(MODEL, dropout=0)
    whole, split = (make_loop(paths, tmp_path, model=model, micro_batch=size).learner for size in (None, 1))
    twice = next(make_loop(paths, tmp_path).batches.from_step(0, 0))[:1] * 2
    assert split.step(0, twice) == pytest.approx(whole.step(0, twice), rel=0.02)


def test_an_epoch_visits_each_block_once_with_fresh_points_whatever_the_workers(paths):
    settings = replace(SHORT, epochs=2, steps=None, batch_size=1, augment=False)
    batches = Batches(SceneCache([paths, paths], None, 1), ROOM_LABELS, MODEL, settings)
    alone, threaded = ([batch[0].xyz for batch in batches.from_step(0, workers)] for workers in (0, 3))
    assert len(alone) == 16 and all(map(np.array_equal, alone, threaded))
    assert len({xyz.tobytes() for xyz in alone}) == 16 and {len(xyz) for xyz in alone} == {64}
    corners = [tuple(xyz.mean(0)[:2] > 3) for xyz in alone]
    assert all(corners[:8].count(corner) == corners[8:].count(corner) == 2 for corner in corners)


def test_a_scene_that_is_read_again_gives_the_same_training_and_leaves_its_maps_on_disk(paths, tmp_path):
    cache = SceneCache([paths], None, 1)
    first, again = cache[0].maps, cache[0].maps
    assert np.array_equal(first, again) and isinstance(again.base, mmap.mmap)

    in_memory, on_disk = (make_loop(paths, tmp_path / name, model=CRSE) for name in "ab")
    on_disk.batches.scenes.budget = 1
    assert in_memory.run().history == on_disk.run().history and weights(in_memory).equal(weights(on_disk))
    assert on_disk.batches.scenes.checked and not on_disk.batches.scenes.scenes


def test_augmented_offsets_still_meet_at_their_objects_centre(paths):
    sample = Batches(SceneCache([paths], None, 1e9), ROOM_LABELS, replace(MODEL, block_points=8000), SHORT).sample(0)
    for number in set(sample.instance) - {0}:
        assert (sample.xyz + sample.offset)[sample.instance == number].std(0).max() < 0.01
    assert np.allclose(np.linalg.norm(sample.normal, axis=1), 1, atol=0.01)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_every_precision_trains_and_predicts(paths, precision):
    batches = Batches(SceneCache([paths], None, 1e9), ROOM_LABELS, CRSE, SHORT)
    backend = choose_backend("auto", precision)
    network = Segmentor(CRSE, "offsets", 14, 32)
    criterion = Criterion(network, LossSettings(), torch.ones(14), torch.ones(14, dtype=torch.bool))
    learner = Learner(network, criterion, SHORT, 99, backend)
    samples = next(batches.from_step(0, 2, backend.device))
    losses = [each["total"] for step in range(12) if (each := learner.step(step, samples))]
    assert losses[-1] < losses[0]
    assert np.isfinite(vote(learner.network.eval(), batches.scenes[0], CRSE.inputs, backend).probability).all()
