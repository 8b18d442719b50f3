from dataclasses import replace

import numpy as np
import pytest
import torch
from support.scenes import ROOM_LABELS, prepare

from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.devices import choose_backend
from pipeline.inference.candidates import find_candidates
from pipeline.inference.grouping import group_objects, scores_by_rule
from pipeline.inference.predictor import Predictor
from pipeline.inference.scene import Scene
from pipeline.inference.turning import Turning
from pipeline.inference.voting import Votes, vote
from pipeline.models.base import ObjectCues, Output, joined
from pipeline.scoring.scorer import Scorer
from pipeline.settings.models import CrseSettings, GroupingSettings, TrainingSettings, VotingSettings
from pipeline.settings.preparation import BlockSettings
from pipeline.training.batches import Batches, SceneCache
from pipeline.training.ranking import fit_ranker, mask_targets

CPU = choose_backend("cpu", "fp32")


class Oracle(torch.nn.Module):
    """Knows the truth, but like a real network it numbers objects afresh in each block."""

    largest = 0

    def forward(self, samples):
        self.largest = max(self.largest, *(len(sample.xyz) for sample in samples))
        label, offset = (joined([getattr(sample, name) for sample in samples], "cpu") for name in ("label", "offset"))
        embedding = torch.cat([3 * torch.randn(99, 8)[sample.instance] for sample in samples])
        logits = 9.0 * torch.nn.functional.one_hot(label.long(), 14)
        return Output(torch.arange(len(label)), logits, logits, ObjectCues(offset, embedding, 9.0 * (label > 1) - 4))


def scene_with(folder, room, blocks, cut_size=None):
    return Scene.load(prepare(folder, *generate_room(0, spacing=0.05), room.views, blocks), cut_size)


def test_a_room_ten_times_the_budget_is_labelled_in_order_and_its_objects_stay_whole(tmp_path, room):
    scene, network = scene_with(tmp_path, room, BlockSettings(max_points=2500)), Oracle()
    prediction = Predictor(network, CrseSettings(voxel_size=0.05), ROOM_LABELS, GroupingSettings(), CPU).predict(scene)
    assert network.largest == 2500 <= len(scene.xyz) / 10
    assert (prediction.label == scene.truth.label).all()
    scorer = Scorer(ROOM_LABELS)
    scorer.add(scene.truth, prediction)
    assert scorer.scores()["instance"]["ap"] == 1


def test_turned_looks_come_back_to_the_scans_own_frame(tmp_path, room):
    scene = scene_with(tmp_path, room, BlockSettings(max_points=20_000))
    votes = vote(Turning(Oracle(), 4), scene, CPU, None)
    assert (votes.ranked[:, 0] == scene.truth.label).all() and votes.cues.shape[1] == 3 + 4 * 8 + 1
    assert np.allclose(votes.cues[:, :3], scene.targets["offset"], atol=1e-4)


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
    before, after = (each.predict(scene).label == scene.truth.label for each in (once, replace(once, voting=voting)))
    assert before.mean() < 0.82 and after.mean() > least


def test_learned_scores_rank_first_the_masks_that_fit(tmp_path, room):
    class Confused(Oracle):
        """Its errors have a pattern that the rule cannot know: parts of objects point to a false centre."""

        def forward(self, samples):
            output, (sample,) = super().forward(samples), samples
            astray = torch.as_tensor(sample.offset[:, 2] > 0.1) & (torch.rand(999) < 0.5)[sample.instance]
            shift = astray[:, None] * torch.randn(999, 3)[sample.instance] * 2
            return replace(output, objects=replace(output.objects, offset=output.objects.offset + shift))

    model, scenes = (
        CrseSettings(voxel_size=0.05),
        [prepare(tmp_path, *generate_room(1, 0.05), room.views, BlockSettings())],
    )
    batches = Batches(SceneCache(scenes, None, 1e9), ROOM_LABELS, model, TrainingSettings(epochs=None, steps=1))
    by_rule, scene = (
        Predictor(Confused(), model, ROOM_LABELS, GroupingSettings(), CPU),
        scene_with(tmp_path / "other", room, BlockSettings()),
    )
    ranker, sample = fit_ranker(by_rule, batches), scene.sample(np.arange(len(scene.xyz)))
    found = find_candidates(
        scene.xyz, vote(Confused(), scene, CPU, None), batches.has_objects, GroupingSettings(), 0.05
    )
    fit = mask_targets(found, sample, batches.has_objects)[0]
    learned, ruled = (
        np.corrcoef(scorer(found, GroupingSettings()), fit)[0, 1] for scorer in (ranker.scores, scores_by_rule)
    )
    assert learned > 0.9 > ruled + 0.1


def test_overlapping_cubes_sum_their_votes_with_every_member_counted_once(tmp_path, room):
    scene, table = scene_with(tmp_path, room, BlockSettings("cubes")), torch.randn(99_999, 5)
    scene.targets["label"], sums = np.arange(len(scene.xyz)), torch.zeros(len(scene.xyz), 5)

    def network(samples):  # each point gets one of two opinions, by the parity of its cube's size
        logits = torch.cat([table[s.label] * (1 + len(s.xyz) % 2) for s in samples])
        return Output(torch.arange(len(logits)), logits, logits)

    for block in range(len(scene.blocks)):
        members = scene.blocks.members[scene.blocks.span(block)]
        sums[members] += (table[members] * (1 + min(len(members), 1024) % 2)).softmax(1)
    best, votes = (sums / sums.sum(1, keepdim=True)).topk(3), vote(network, scene, CPU, 1024)
    assert (
        np.allclose(votes.probability, best.values, atol=1e-5) and (votes.ranked == best.indices.numpy()).mean() > 0.999
    )


def test_a_patch_is_cut_around_its_point(tmp_path, room):
    scene = scene_with(tmp_path, room, BlockSettings(), cut_size=16)
    sample = scene.sample(np.random.default_rng(0).permutation(len(scene.xyz))[:2000])
    seen = sample.links.count > 0
    assert np.quantile(np.abs(sample.patches[seen, 8, 8] - 255 * sample.rgb[seen]), 0.75) < 12
    assert not sample.patches[~seen].any()


def two_touching_slabs():
    xyz = np.float32(np.mgrid[0:40, 0:20, 0:1].reshape(3, -1).T * 0.021)
    side = (xyz[:, 0] > 0.41).astype(int)
    return xyz, side, np.array([xyz[side == each].mean(0) for each in (0, 1)])


def grouped(xyz, label, cues):
    ranked, probability = np.stack([label] * 3, 1), np.tile(np.float32([1, 0, 0]), (len(xyz), 1))
    votes = Votes(ranked, probability, cues, np.zeros(len(xyz), np.int32))
    return group_objects(xyz, votes, np.array([False, True, True]), GroupingSettings(), 0.02)


@pytest.mark.parametrize("by", ["centre", "embedding"])
def test_either_cue_parts_touching_objects_and_the_class_is_a_vote(by):
    (xyz, side, centres), rng = two_touching_slabs(), np.random.default_rng(0)
    offset = (centres[side] if by == "centre" else centres.mean(0)) - xyz + rng.normal(0, 0.02, xyz.shape)
    embedding = np.eye(8)[side] * 2 * (by == "embedding") + rng.normal(0, 0.1, (800, 8))
    objects = grouped(xyz, 1 + (rng.random(800) < 0.3), np.float32(np.column_stack([offset, embedding, np.ones(800)])))
    assert objects.label.tolist() == [1, 1]
    assert max((objects.instance == 1 + side).mean(), (objects.instance == 2 - side).mean()) > 0.99


def test_without_an_instance_head_objects_are_connected_stretches_of_a_class():
    xyz, side, _ = two_touching_slabs()
    assert sorted(grouped(xyz, 1 + side, None).label) == [1, 2]
    assert grouped(xyz + side[:, None], np.ones(800, int), None).label.tolist() == [1, 1]
    assert not grouped(xyz, 0 * side, None).instance.any()
    assert not grouped(xyz[:9], 1 + side[:9], None).instance.any()
