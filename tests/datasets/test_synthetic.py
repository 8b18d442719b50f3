import numpy as np
import pytest
from support.checks import colour_error

from pipeline.datasets.readers import open_dataset
from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.settings.datasets import DatasetSettings


def test_rooms_repeat_and_have_a_long_tail():
    assert (generate_room(3, 0.1)[0].xyz == generate_room(3, 0.1)[0].xyz).all()
    shares = np.bincount(np.concatenate([generate_room(seed, 0.1)[1].label for seed in range(12)]))
    assert len(shares) == 14 and (shares > 0).all()
    assert shares.max() > 0.3 * shares.sum() and (shares < 0.01 * shares.sum()).sum() >= 3


def test_the_frames_show_the_room(room):
    assert colour_error(room.scan, room.views) < 5


@pytest.mark.parametrize(
    ("split", "facts"),
    [
        ("train", (53397, 19, 65, 2.3969, 1.8702, 0.7026, 130.70, 4.0926)),
        ("val", (52897, 9, 33, 2.7748, 2.1721, 0.7228, 165.04, 1.9574)),
    ],
)
def test_the_hard_rooms_are_those_that_the_recorded_scores_come_from(split, facts):
    dataset = open_dataset(DatasetSettings("synthetic", hard=True))
    scene = dataset.split(split).scenes[0]
    scan, truth = dataset.scan(scene), dataset.truth(scene, dataset.label_set("synthetic"), 0)
    counts = len(scan.xyz), len(set(truth.instance)), len(dataset.frames(scene))
    assert (*counts, *scan.xyz.mean(0), scan.rgb.mean(), truth.label.mean()) == pytest.approx(facts, rel=1e-3)
