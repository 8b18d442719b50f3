from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from support.scenes import ROOM_LABELS, prepare

from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.ops.lift import DeviceLinks, lift_points
from pipeline.records.samples import Sample
from pipeline.records.views import Links
from pipeline.settings.models import CrseSettings, GacnetSettings
from pipeline.settings.preparation import BlockSettings
from pipeline.settings.training import TrainingSettings
from pipeline.training.batches import Batches
from pipeline.training.composition import overlaid, pasted
from pipeline.training.scene_cache import SceneCache

CRSE = CrseSettings(voxel_size=0.1)
EVERYTHING = {"mix": 0.5, "elastic": 1, "paste": 3, "view_dropout": 0.5}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    from support.rooms import generated_room

    return [
        prepare(
            tmp_path_factory.mktemp("scene"), *generate_room(seed, 0.1), generated_room(seed).views, BlockSettings()
        )
        for seed in range(3)
    ]


def batches(paths, model=CRSE, **settings):
    return Batches(SceneCache(paths, model.inputs.patch_size, 1e9), ROOM_LABELS, model, TrainingSettings(**settings))


def lifted(sample):
    return lift_points(torch.as_tensor(sample.maps), DeviceLinks.of(sample.links, "cpu")).numpy()


def cloud(xyz, instance):
    xyz = np.float32(xyz)
    none = np.zeros(0, np.uint16)
    links = Links(np.zeros(len(xyz), np.uint16), none, none.reshape(0, 2))
    ids = np.full(len(xyz), instance, np.int32)
    return Sample(xyz, 0 * xyz, 0 * xyz, links, label=ids, instance=ids, offset=xyz.mean(0) - xyz)


def box(side, height):
    """Its sides and top, in cells of 2 cm."""
    cells = np.mgrid[0:side, 0:side, 0:height].reshape(3, -1).T
    is_outside = np.isin(cells[:, :2], (0, side - 1)).any(1) | (cells[:, 2] == height - 1)
    return (cells[is_outside] - (side / 2, side / 2, 0)) * 0.02


@pytest.mark.parametrize("model", [CRSE, GacnetSettings(voxel_size=0.1, rgb="patches", patch_size=16)])
def test_whatever_is_done_an_object_has_one_class_and_one_centre_and_a_position_repeats(paths, model):
    for position in range(12):
        sample, again = (batches(paths, model, **EVERYTHING).sample(position) for _ in range(2))
        assert np.array_equal(sample.xyz, again.xyz) and np.array_equal(sample.links.view, again.links.view)
        assert {len(rows) for rows in sample.columns.values()} == {len(sample.links.count)}
        assert sample.links.count.sum() == len(sample.links.view) and (sample.links.view < len(sample.maps)).all()
        for number in set(sample.instance) - {0}:
            own = sample.instance == number
            assert len(set(sample.label[own])) == 1 and (sample.xyz + sample.offset)[own].std(0).max() < 0.06


def test_overlaid_points_keep_their_own_image_features(paths):
    first, second = (batches(paths, augment=False, crop_points=900).sample(position) for position in range(2))
    second = replace(second, maps=-second.maps)
    both = overlaid([first, second])
    assert np.allclose(lifted(both), np.concatenate([lifted(first), lifted(second)]))
    assert len(set(both.instance) - {0}) == len(set(first.instance) - {0}) + len(set(second.instance) - {0})


def test_a_mixed_sample_is_no_larger_than_the_largest_block(paths):
    mixed = batches(paths, mix=1)
    assert max(len(mixed.sample(position).xyz) for position in range(6)) <= len(mixed.largest().xyz)


def test_the_largest_sample_allows_for_pasted_objects(paths):
    source = batches(paths, paste=6)
    sizes = [len(source.sample(position).xyz) for position in range(12)]
    assert len(batches(paths).largest().xyz) < max(sizes) <= len(source.largest().xyz)


def test_pasted_objects_land_beside_or_on_others_but_never_in_them_or_on_the_ceiling():
    floor = np.mgrid[-40:40, -40:40, 0:1].reshape(3, -1).T * 0.02
    room = overlaid([cloud(floor, 0), cloud(floor + np.array([0, 0, 2.5]), 0), cloud(box(20, 15), 1)])
    bottoms = []
    for seed in range(30):
        sample = pasted(room, [cloud(box(8, 6), 1)], 0.02, np.random.default_rng(seed))
        xyz = sample.xyz[sample.instance == 2]
        assert len(xyz) == len(box(8, 6)) and KDTree(box(20, 15)).query(xyz)[0].min() < 0.4
        assert not ((np.abs(xyz[:, :2] + 0.01) < 0.17).all(1) & (xyz[:, 2] < 0.27)).any()
        assert (sample.xyz[:, 2] > 2).sum() == len(floor)
        bottoms.append(round(float(xyz[:, 2].min()), 3))
    assert set(bottoms) == {0, 0.28}


def test_pasting_favours_the_rare_classes(paths):
    def counts(**settings):
        source = batches(paths, **settings)
        return sum(np.bincount(source.sample(position).label, minlength=14) for position in range(45))[2:]

    plain = counts()
    more = counts(paste=6)
    gain = (more / plain.clip(1))[np.argsort(plain)][np.sort(plain) > 45 * 20]
    assert gain[:2].mean() > 1.5 * gain[-2:].mean() >= 1.4


def test_dropping_views_leaves_anything_from_none_to_all(paths):
    whole = batches(paths[:1]).sample(0).links
    fewer = batches(paths[:1], view_dropout=1)
    kept = set()
    for position in range(30):
        links = fewer.sample(position).links
        stays = np.isin(whole.view, links.view)
        assert np.array_equal(links.uv, whole.uv[stays])
        assert np.array_equal(
            np.arange(len(links.count)).repeat(links.count), np.arange(len(whole.count)).repeat(whole.count)[stays]
        )
        kept.add(len(set(links.view)))
    assert {0, len(set(whole.view))} < kept


@pytest.mark.parametrize("kept", [[], [1], [0, 2], range(99)])
def test_a_sample_keeps_its_image_features_without_the_views_that_it_does_not_use(paths, kept):
    whole = batches(paths, augment=False).sample(0)
    sample = replace(whole, links=whole.links.in_views(np.isin(np.arange(len(whole.maps)), kept)))
    slim = sample.with_used_views()
    assert len(slim.maps) == max(1, len(set(sample.links.view))) and np.array_equal(lifted(slim), lifted(sample))
    assert np.array_equal(lifted(overlaid([sample, whole])), np.concatenate([lifted(sample), lifted(whole)]))
