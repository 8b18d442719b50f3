from dataclasses import replace

import numpy as np
import pytest
import torch
from support.scenes import ROOM_LABELS, prepare
from support.tensors import output_by_point

from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.devices import choose_backend
from pipeline.errors import InputError
from pipeline.geometry.blocks import make_blocks
from pipeline.inference.batching import prediction_batches
from pipeline.inference.predictor import Predictor
from pipeline.inference.scene import Scene
from pipeline.inference.superpoint_voting import within_superpoints
from pipeline.inference.voting import vote
from pipeline.instances.base import DecoderInputs, Votes
from pipeline.instances.offsets.decoder import Decoder
from pipeline.instances.offsets.head import Cues
from pipeline.instances.selection import scores_by_rule
from pipeline.models.batching import joined
from pipeline.records.scans import Blocks
from pipeline.scoring.scorer import Scorer
from pipeline.settings.instances import GroupingSettings, VotingSettings
from pipeline.settings.models import BackboneInputs, CrseSettings
from pipeline.settings.preparation import BlockSettings
from pipeline.settings.training import TrainingSettings
from pipeline.training.batches import Batches
from pipeline.training.ranking import fit_ranker, mask_targets
from pipeline.training.scene_cache import SceneCache

CPU = choose_backend("cpu", "fp32")
WHOLE_BLOCKS = BackboneInputs()


class Oracle(torch.nn.Module):
    """Knows the truth, but like a real network it numbers objects afresh in each block."""

    largest = 0

    def forward(self, samples):
        self.largest = max(self.largest, *(len(sample.xyz) for sample in samples))
        label, offset = (joined([getattr(sample, name) for sample in samples], "cpu") for name in ("label", "offset"))
        embedding = torch.cat([3 * torch.randn(99, 8)[sample.instance] for sample in samples])
        logits = 9.0 * torch.nn.functional.one_hot(label.long(), 14)
        return output_by_point(logits, Cues(offset, embedding, 9.0 * (label > 1) - 4))


def scene_with(folder, room, blocks, patch_size=None):
    return Scene.load(prepare(folder, *generate_room(0, spacing=0.05), room.views, blocks), patch_size)


def decoder_for(scene):
    return Decoder(DecoderInputs(scene.xyz, np.array(ROOM_LABELS.has_objects), 0.05, GroupingSettings()))


def test_a_room_ten_times_the_budget_is_labelled_in_order_and_its_objects_stay_whole(tmp_path, room):
    scene = scene_with(tmp_path, room, BlockSettings(max_points=2500))
    network = Oracle()
    prediction = Predictor(network, CrseSettings(voxel_size=0.05), ROOM_LABELS, GroupingSettings(), CPU).predict_scene(
        scene
    )
    assert network.largest == 2500 <= len(scene.xyz) / 10
    assert (prediction.label == scene.truth.label).all()
    scorer = Scorer(ROOM_LABELS)
    scorer.add(scene.truth, prediction)
    assert scorer.scores()["instance"]["ap"] == 1


def test_turned_copies_come_back_to_the_scans_own_frame(tmp_path, room):
    scene = scene_with(tmp_path, room, BlockSettings(max_points=20_000))
    decoder = decoder_for(scene)
    votes = vote(Oracle(), scene, WHOLE_BLOCKS, CPU, 4, decoder)
    assert (votes.ranked[:, 0] == scene.truth.label).all() and decoder.embedding.shape[1] == 4 * 8
    assert np.allclose(decoder.offset, scene.targets["offset"], atol=1e-4)


def test_smoothing_mends_a_wrong_stretch_of_floor_and_spares_the_objects(tmp_path, room):
    scene = scene_with(tmp_path, room, BlockSettings())
    truth = scene.truth.label
    floor = np.flatnonzero(truth == ROOM_LABELS.names.index("floor"))
    is_wrong = np.zeros(len(truth), bool)
    is_wrong[floor[np.linalg.norm(scene.xyz[floor] - scene.xyz[floor].mean(0), axis=1).argsort()[:600]]] = True
    ranked = (truth[:, None] + np.where(is_wrong[:, None], [5, 0, 1], [0, 5, 1])) % len(ROOM_LABELS.names)
    probability = np.where(is_wrong[:, None], [0.55, 0.4, 0.05], [0.8, 0.15, 0.05]).astype(np.float32)
    plain, smooth = (
        within_superpoints(Votes(ranked, probability), scene, 0.05, smoothing).ranked[:, 0] == truth
        for smoothing in (0, 5)
    )
    assert plain[is_wrong].mean() < 0.8 and smooth[is_wrong].mean() > 0.95
    assert smooth[scene.truth.instance > 0].mean() > 0.97


@pytest.mark.parametrize(
    ("voting", "least"), [(VotingSettings(turns=5), 0.9), (VotingSettings(superpoints=True), 0.95)]
)
def test_either_kind_of_voting_mends_scattered_errors(tmp_path, room, voting, least):
    class Unsure(Oracle):
        def forward(self, samples):
            output = super().forward(samples)
            wrong = torch.rand(len(output.logits), 1) < 0.2
            return replace(output, logits=torch.where(wrong, output.logits.roll(1, 1), output.logits))

    scene = scene_with(tmp_path, room, BlockSettings())
    once = Predictor(Unsure(), CrseSettings(voxel_size=0.05), ROOM_LABELS, GroupingSettings(), CPU)
    before, after = (
        each.predict_scene(scene).label == scene.truth.label for each in (once, replace(once, voting=voting))
    )
    assert before.mean() < 0.82 and after.mean() > least


def test_learned_scores_rank_first_the_masks_that_fit(tmp_path, room):
    class Confused(Oracle):
        """Its errors have a pattern that the rule cannot know: parts of objects point to a false centre."""

        def forward(self, samples):
            output = super().forward(samples)
            (sample,) = samples
            astray = torch.as_tensor(sample.offset[:, 2] > 0.1) & (torch.rand(999) < 0.5)[sample.instance]
            shift = astray[:, None] * torch.randn(999, 3)[sample.instance] * 2
            return replace(output, cues=output.cues._replace(offset=output.cues.offset + shift))

    model = CrseSettings(voxel_size=0.05)
    grouping = GroupingSettings()
    scenes = [prepare(tmp_path, *generate_room(1, 0.05), room.views, BlockSettings())]
    batches = Batches(SceneCache(scenes, None, 1e9), ROOM_LABELS, model, TrainingSettings(epochs=None, steps=160))
    ranker = fit_ranker(Predictor(Confused(), model, ROOM_LABELS, grouping, CPU), batches)

    scene = scene_with(tmp_path / "other", room, BlockSettings())
    rows = []
    for _ in range(8):  # one draw of the errors gives too few masks
        decoder = decoder_for(scene)
        found, clustering = decoder.propose(vote(Confused(), scene, WHOLE_BLOCKS, CPU, decoder=decoder))
        fit = mask_targets(found, scene.sample(np.arange(len(scene.xyz))), batches.has_objects)[0]
        rows.append([fit, ranker.scores(found, clustering, grouping), scores_by_rule(found, grouping)])
    _, learned, ruled = np.corrcoef(np.concatenate(rows, 1))[0]
    assert learned > 0.8 > ruled + 0.2  # about 0.88 and 0.50, over seeds


def test_overlapping_cubes_sum_their_votes_with_every_member_counted_once(tmp_path, room):
    scene = scene_with(tmp_path, room, BlockSettings("cubes"))
    table = torch.randn(99_999, 5)
    scene.targets["label"] = np.arange(len(scene.xyz))
    sums = torch.zeros(len(scene.xyz), 5)

    def network(samples):  # each point gets one of two opinions, by the parity of its cube's size
        logits = torch.cat([table[s.label] * (1 + len(s.xyz) % 2) for s in samples])
        return output_by_point(logits)

    for block in range(len(scene.blocks)):
        members = scene.blocks.members[scene.blocks.span(block)]
        sums[members] += (table[members] * (1 + min(len(members), 1024) % 2)).softmax(1)
    best = (sums / sums.sum(1, keepdim=True)).topk(3)
    votes = vote(network, scene, BackboneInputs(max_points=1024), CPU)
    assert np.allclose(votes.probability, best.values, atol=1e-5)
    assert (votes.ranked == best.indices.numpy()).mean() > 0.999


def test_a_patch_is_cut_around_its_point(tmp_path, room):
    scene = scene_with(tmp_path, room, BlockSettings(), patch_size=16)
    sample = scene.sample(np.random.default_rng(0).permutation(len(scene.xyz))[:2000])
    seen = sample.links.count > 0
    assert np.quantile(np.abs(sample.patches[seen, 8, 8] - 255 * sample.rgb[seen]), 0.75) < 12
    assert not sample.patches[~seen].any()


def test_large_patches_make_small_batches():
    block = Blocks(np.array([0, 20_000]), np.arange(20_000), np.ones(20_000, bool))
    usual, large = (
        next(prediction_batches(block, BackboneInputs(patch_size=size, max_points=256))) for size in (32, 128)
    )
    assert (len(usual), len(large)) == (64, 4)


def test_cubes_that_hold_a_point_or_two_are_refused():
    xyz = np.random.default_rng(0).random((10_000, 3))
    with pytest.raises(InputError, match=r"raise the model's blocks\.size"):
        next(prediction_batches(make_blocks(xyz, BlockSettings("cubes", size=0.01, stride=0.005)), WHOLE_BLOCKS))
