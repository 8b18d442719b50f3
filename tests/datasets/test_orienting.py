"""A scan that is plausible stays as it is; one that is clearly not is mended with a warning; any other is stopped."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.places import as_cloud, attic, box, file_of, furnished, hall, house, joined, scan_of, stairwell, tabletop
from support.rooms import Y_UP

from pipeline.datasets.scans.readers import read_scan_file
from pipeline.datasets.scans.tidying import tidied
from pipeline.datasets.synthetic.rooms import walk_through
from pipeline.errors import InputError
from pipeline.geometry.poses import look_at, unproject
from pipeline.records.views import Camera, Frame, Photo
from pipeline.settings.datasets import ScanSettings

AUTO = ScanSettings()
Z_DOWN = np.diag([1, -1, -1])
FOOT = 0.3048


def up_of(scan):
    """In the file's frame."""
    return scan.axes[:, 2] / scan.units_per_metre


def wall_with_a_cupboard():
    parts = box((0, 0, 0), (3, 0.01, 2.4)), box((0.5, 0, 0.3), (2, 0.7, 1))
    return as_cloud(joined(*parts), 0.06)


PLAUSIBLE = {
    "three storeys": lambda: house(3),
    "seven storeys": lambda: as_cloud(house(7)),
    "a hall": lambda: hall(24, 16, 8),
    "a short hall": lambda: hall(14, 10, 7),
    "an empty sports hall": lambda: box((0, 0, 0), (44, 24, 8)),
    "a tall closet": lambda: joined(box((0, 0, 0), (1.4, 2, 3.4)), box((0, 0, 0), (0.5, 0.6, 0.85))),
    "a stairwell": stairwell,
    "an attic": attic,
    "a tabletop": tabletop,
    "a tabletop at its height": lambda: scan_of(tabletop().xyz + np.array([0, 0, 0.75])),
    "a wall with a cupboard": wall_with_a_cupboard,
    "half a room": lambda: as_cloud(furnished().part(furnished().xyz[:, 0] < 2)),
    "a room up to its tables": lambda: furnished().part(furnished().xyz[:, 2] < 0.9),
    "a sparse room": lambda: as_cloud(furnished(), 0.18),
}


@pytest.mark.parametrize("name", PLAUSIBLE)
def test_a_plausible_scan_stays_as_it_is(name, caplog):
    clean = PLAUSIBLE[name]()
    assert np.array_equal(tidied(file_of(clean), AUTO).xyz, clean.xyz) and not caplog.text


@pytest.mark.parametrize("place", [furnished, tabletop, lambda: house(3)], ids=["room", "tabletop", "house"])
@pytest.mark.parametrize(
    "turn", [Z_DOWN, Y_UP, Rotation.from_euler("y", 8, degrees=True).as_matrix()], ids=["z-down", "y-up", "askew"]
)
def test_a_turned_scan_is_set_upright_with_a_warning(place, turn, caplog):
    clean = place()
    assert up_of(tidied(file_of(clean, clean.xyz @ turn.T), AUTO)) @ turn[:, 2] > 0.999
    assert "not z-up" in caplog.text and "--up" in caplog.text


def test_a_formats_promise_decides_what_the_scan_leaves_open(caplog):
    clean = wall_with_a_cupboard()
    scan = tidied(file_of(clean, clean.xyz @ Y_UP.T / FOOT, up="y", metres=FOOT), AUTO)
    assert np.allclose(scan.xyz, clean.xyz, atol=1e-5) and "states a unit of 0.3048 m" in caplog.text
    assert "--up" not in caplog.text


def test_a_room_that_breaks_its_formats_promise_is_read_as_it_is(caplog):
    clean = furnished()
    scan = tidied(file_of(clean, clean.xyz.astype(float) * 1000, up="y", metres=1.0), AUTO)
    assert np.ptp(scan.xyz - clean.xyz, axis=0).max() < 1e-4
    assert "not y-up" in caplog.text and "millimetres" in caplog.text


def test_a_scan_that_could_stand_either_way_is_stopped():
    empty = box((0, 0, 0), (6, 5, 2.5))
    turn = Rotation.from_euler("zxz", (30, 90, 40), degrees=True)
    with pytest.raises(InputError, match=r"not clear which way is up.*--up"):
        tidied(file_of(empty, turn.apply(empty.xyz)), AUTO)


@pytest.mark.parametrize(("metres", "name"), [(FOOT, "feet"), (0.0254, "inches"), (0.01, "centimetres")])
def test_tables_and_walls_give_a_rooms_unit(metres, name, caplog):
    table = box((1, 1, 0.7), (3, 2.5, 0.75))
    clean = joined(furnished(), table)
    scan = tidied(file_of(clean, clean.xyz @ Y_UP.T / metres), AUTO)
    assert np.allclose(scan.xyz, clean.xyz, atol=1e-4) and f"read as {name}" in caplog.text


@pytest.mark.parametrize(
    ("place", "factor"),
    [
        (furnished, 0.3),
        (furnished, 0.05),
        (furnished, 9),
        (tabletop, 60),
        (tabletop, 1000),
        (lambda: box((0, 0, 0), (6, 5, 2.5)), 1 / FOOT),
    ],
)
def test_a_scan_in_no_known_unit_is_stopped_until_the_unit_is_set(place, factor):
    clean = place()
    file = file_of(clean, clean.xyz * factor)
    with pytest.raises(InputError, match=r"not in metres.*--units \(for a dataset, `scan.units`\)"):
        tidied(file, AUTO)
    assert np.allclose(tidied(file, ScanSettings(units=1 / factor)).xyz, clean.xyz, atol=1e-4)


def sideways(view):
    """As a phone that is held upright stores a frame."""
    camera = view.depth_camera
    camera = Camera(camera.fy, camera.fx, camera.cy, camera.width - 1 - camera.cx, camera.height, camera.width)
    roll = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    return replace(view, pose=view.pose @ roll, depth_camera=camera, depth=np.rot90(view.depth))


def as_frame(view):
    return Frame(view.name, view.pose, lambda: view)


def test_sideways_frames_leave_a_room_upright(caplog):
    room = furnished()
    frames = [as_frame(sideways(frame.load())) for frame in walk_through(room, 48)[:4]]
    assert np.array_equal(tidied(file_of(room), AUTO, frames).xyz, room.xyz) and not caplog.text


def test_photos_with_wrong_poses_leave_an_empty_room_upright():
    empty = box((0, 0, 0), (6, 5, 2.5))
    upside_down = look_at(np.array([1, 1, 1.5]), np.array([4, 4, 1.5])) * (1, -1, -1, 1)
    frames = [Frame("0", upside_down, lambda: Photo(Camera(1.0, 1.0, 0.0, 0.0, 1, 1), b""))]
    assert np.array_equal(tidied(file_of(empty), AUTO, frames).xyz, empty.xyz)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spread", [(0, 0, 0), (9, 0, 0), (3, 0, 2), (90, 90, 0), (1, 1, 1), (1e6, 1, 1e-6)])
def test_a_shapeless_cloud_is_stopped_or_maps_back_to_its_file(spread):
    xyz = np.random.default_rng(0).random((600, 3)) * spread
    try:
        scan = tidied(file_of(scan_of(xyz), xyz), AUTO)
    except InputError as error:
        assert "--up" in str(error) or "--units" in str(error)
    else:
        assert np.allclose(scan.xyz @ scan.axes.T + scan.origin, xyz, atol=1e-4)


@pytest.mark.parametrize(
    "misread",
    [
        lambda view: view,
        sideways,
        lambda view: replace(view, pose=view.pose * (1, -1, -1, 1)),
        lambda view: replace(view, pose=np.linalg.inv(view.pose), depth=view.depth * 5),
    ],
    ids=["as declared", "sideways", "opengl", "inverted, in another depth unit"],
)
def test_cameras_set_a_fragment_upright_however_they_are_declared(misread):
    view = walk_through(furnished(), 8)[1].load()
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xz", (140, 30), degrees=True).as_matrix()
    view = replace(view, pose=turn @ view.pose)
    xyz = unproject(view.depth / 1000, view.depth_camera, view.pose)[view.depth > 0][::9]
    scan = tidied(file_of(scan_of(xyz)), AUTO, [as_frame(misread(view))])
    assert up_of(scan) @ turn[:3, 2] > 0.99


@pytest.mark.parametrize(
    ("name", "up"),
    [
        ("captures/polycam-room/poly.glb", (0, 1, 0)),
        ("captures/scanner-app/export.obj", (0, 1, 0)),
        ("formats/pcl/room_scan1.pcd", (0, 0, 1)),
        ("formats/pcl/capture0001.pcd", (0, -1, 0)),
        ("formats/pcl/table_scene_mug_stereo_textured.pcd", (0.02, -0.83, -0.55)),
        ("formats/open3d/fragment.pcd", (0, -1, 0)),
        ("tabletop/val/test00.ply", (0, 0, 1)),
    ],
)
def test_real_scans_are_set_upright_in_metres(real_data, name, up):
    scan = tidied(read_scan_file(real_data / name), AUTO)
    assert scan.units_per_metre == pytest.approx(1) and up_of(scan) @ up > 0.99
