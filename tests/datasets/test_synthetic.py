import numpy as np
from support.checks import colour_error

from pipeline.datasets.synthetic.rooms import generate_room


def test_rooms_repeat_and_have_a_long_tail():
    assert (generate_room(3, 0.1)[0].xyz == generate_room(3, 0.1)[0].xyz).all()
    shares = np.bincount(np.concatenate([generate_room(seed, 0.1)[1].label for seed in range(12)]))
    assert len(shares) == 14 and (shares > 0).all()
    assert shares.max() > 0.3 * shares.sum() and (shares < 0.01 * shares.sum()).sum() >= 3


def test_the_frames_show_the_room(room):
    assert colour_error(room.scan, room.views) < 5
