"""What lies around a room changes nothing about it, and nothing that belongs to a building is left out."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.places import as_cloud, box, dome, file_of, furnished, ground, hall, joined, moved, scan_of, tabletop

from pipeline.datasets.scans.tidying import kept_vertices, tidied
from pipeline.geometry.surface import face_areas
from pipeline.records.scans import Scan
from pipeline.settings.datasets import ScanSettings


def scatter(count, spread, centre=0):
    return scan_of(np.random.default_rng(0).normal(centre, spread, (count, 3)))


SURROUNDINGS = {
    "far points": lambda: scatter(300, 1000),
    "a fifth of all points": lambda: scatter(2500, 300),
    "one point": lambda: scatter(1, 1, 30),
    "a clump through a window": lambda: scatter(400, 0.1, 25),
    "missed rays": lambda: scatter(3000, 0, -500),
    "a floater": lambda: box((40, 0, 0), (40.2, 0.2, 0.2)),
    "a ground quad": lambda: ground(200, height=-0.01),
    "a fine ground": lambda: ground(200, steps=150, height=-0.01),
    "a dome": lambda: dome(100),
    "a sky box": lambda: box((-90, -90, -90), (90, 90, 90)),
    "ground, dome and far points": lambda: joined(ground(200), dome(100), scatter(300, 1000)),
}


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_the_room_comes_out_as_it_does_alone(name, caplog):
    room = furnished()
    file = file_of(joined(room, SURROUNDINGS[name]()))
    scan = tidied(file, ScanSettings())
    assert np.array_equal(scan.xyz, room.xyz) and np.array_equal(scan.faces, room.faces)
    assert np.array_equal(np.flatnonzero(scan.finite), np.arange(len(room.xyz)))
    assert np.array_equal(kept_vertices(file, ScanSettings()), scan.finite)
    assert "They get no label" in caplog.text


@pytest.mark.parametrize("as_mesh", [True, False])
def test_a_fine_ground_is_cut_back_to_the_room_in_any_frame(as_mesh):
    whole = joined(furnished(), ground(200, steps=150))
    turn = Rotation.random(rng=0).as_matrix()
    scan = tidied(file_of(whole if as_mesh else as_cloud(whole), whole.xyz @ turn.T), ScanSettings())
    assert scan.finite[: len(furnished().xyz)].all() and np.ptp(scan.xyz, axis=0).max() < 6
    assert (turn.T @ scan.axes)[2, 2] > 0.999


@pytest.mark.parametrize("degrees", [0, 45])
def test_a_ground_that_is_the_only_floor_is_kept_under_the_room(degrees):
    room, quad = furnished(), ground(200)
    quad = scan_of(Rotation.from_euler("z", degrees, degrees=True).apply(quad.xyz), quad.faces)
    scan = tidied(file_of(joined(room.part(room.xyz[:, 2] > 0.02), quad)), ScanSettings())
    footprint = np.ptp(room.xyz, axis=0)[:2].prod()
    assert 0.99 * footprint < face_areas(scan)[-2:].sum() < 2.1 * footprint


def corridor():
    """Its points thin out with the distance, as a laser scanner's do."""
    xyz = as_cloud(box((4, 1, 0), (64, 3, 2.4)), 0.1).xyz
    return scan_of(xyz[np.random.default_rng(0).random(len(xyz)) < 4 / xyz[:, 0]])


CONTENT = {
    "a second room far away": lambda: joined(furnished(), moved(furnished(3), (80, 0, 0))),
    "a sparse second room": lambda: joined(as_cloud(furnished()), as_cloud(box((30, 0, 0), (35, 4, 2.5)), 0.25)),
    "a second room of eight vertices": lambda: joined(furnished(), box((60, 0, 0), (65, 4, 2.5))),
    "a long corridor": lambda: joined(as_cloud(furnished()), corridor()),
    "a hall": lambda: joined(hall(60, 45, 9), moved(furnished(), (20, 20, 0))),
    "a hall with one corner furnished": lambda: joined(box((0, 0, 0), (60, 45, 9)), furnished()),
    "a hall as a cloud": lambda: as_cloud(hall(60, 45, 9), 0.6),
    "a tabletop": tabletop,
}


@pytest.mark.parametrize("name", CONTENT)
def test_no_part_of_a_building_is_left_out(name):
    assert kept_vertices(file_of(CONTENT[name]()), ScanSettings()).all()


def test_a_part_keeps_its_textures_and_its_place_in_the_file():
    uv = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
    sheet = np.array([[0, 1, 1], [1, 1, 1]])
    quad = ground(1)
    scan = Scan(quad.xyz, quad.rgb, quad.faces, finite=np.arange(5) > 0, uv=uv, sheet=sheet, texels=quad.rgb[:2])
    part = scan.part(np.arange(4) != 2)
    assert part.finite.tolist() == [False, True, True, False, True]
    assert np.array_equal(part.xyz[part.faces], scan.xyz[scan.faces[1:]])
    assert np.array_equal(part.uv, uv[1:]) and np.array_equal(part.sheet, sheet[1:])
