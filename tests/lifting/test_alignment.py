"""Home-made depth maps (pengsongyou/openscene#73) and phone poses (OpenMask3D/openmask3d#16)."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.files import write_photos

from pipeline.datasets.captures.layouts import require_capture
from pipeline.datasets.synthetic.rooms import generate_room, walk_through
from pipeline.geometry.fusion import fuse
from pipeline.geometry.neighbours import tree_of
from pipeline.geometry.poses import unproject
from pipeline.geometry.surface import face_normals, sample_surface
from pipeline.lifting.alignment import Aligner, MisalignedError
from pipeline.lifting.images import open_image, to_jpeg, to_millimetres
from pipeline.records.scans import Scan
from pipeline.records.views import Camera, Frame, Photo, View
from pipeline.settings.datasets import FrameSettings

FLIP = np.diag([1.0, -1, -1, 1])
TURN = np.eye(4)
TURN[:3, :3] = Rotation.from_euler("z", 40, degrees=True).as_matrix()
NOTHING = Scan(np.zeros((0, 3), np.float32), np.zeros((0, 3), np.uint8))
POSES = {
    "opengl": lambda pose: pose @ FLIP,
    "opencv-inverted": np.linalg.inv,
    "opengl-inverted": lambda pose: np.linalg.inv(pose @ FLIP),
}


@pytest.fixture(scope="module")
def room():
    scan = generate_room(3, spacing=0.08)[0]
    return scan, [frame.load() for frame in walk_through(scan, 16)]


@pytest.fixture(scope="module", params=["generated", "real"])
def capture(request):
    if request.param == "generated":
        return request.getfixturevalue("room")
    from pipeline.datasets.scans.ply import read_ply

    folder = request.getfixturevalue("real_data") / "kitchen-capture"
    return read_ply(folder / "mesh.ply").as_stored(), [frame.load() for frame in require_capture(folder).frames()[::2]]


def frames_of(views, pose=lambda pose: pose, depth=lambda depth: depth, photos=False):
    shots = [
        Photo(v.color_camera, v.image) if photos else replace(v, depth=depth(v.depth).astype(np.uint16)) for v in views
    ]
    return [Frame(view.name, pose(view.pose), lambda shot=shot: shot) for view, shot in zip(views, shots, strict=True)]


def reference(scan, kind):
    plain = replace(scan, rgb=np.full_like(scan.rgb, 128))
    return {"frames alone": NOTHING, "photos on a plain scan": plain, "cloud": Scan(scan.xyz, scan.rgb)}.get(kind, scan)


@pytest.mark.parametrize("convention", POSES)
@pytest.mark.parametrize("kind", ["mesh", "cloud", "photos", "photos on a plain scan", "frames alone"])
def test_another_convention_is_named_and_then_works_when_declared(capture, kind, convention):
    scan, views = reference(capture[0], kind), capture[1]
    frames = frames_of(views, POSES[convention], photos="photos" in kind)
    with pytest.raises(MisalignedError, match=rf"--poses .* to {convention}\.") as raised:
        Aligner(scan, frames, FrameSettings()).placed()
    assert open_image(raised.value.overlay).size == (8 * 240, 540)
    placed = Aligner(scan, frames, FrameSettings(convention)).placed()
    assert np.allclose([frame.pose for frame in placed], [view.pose for view in views], atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda depth: depth * 5.0, "hold 5000 units"),
        (lambda depth: (depth / 1000).round(), "depth unit"),
        (lambda depth: depth / 10, "hold 100 units"),
        (lambda depth: depth.astype(np.int64) * 1000, "no one depth unit"),
        (
            lambda depth: (depth - depth[depth > 0].min().clip(max=depth)) / np.ptp(depth[depth > 0]) * 65534,
            "depth unit",
        ),
    ],
    ids=["TUM", "metres", "centimetres", "overflowed", "stretched"],
)
def test_a_wrong_depth_unit_is_named(capture, spoil, cause):
    scan, views = capture
    assert Aligner(scan, frames_of(views), FrameSettings()).fit > 0.85
    with pytest.raises(MisalignedError, match=rf"depth agrees at \d+%.*{cause}"):
        Aligner(scan, frames_of(views, depth=spoil), FrameSettings()).placed()


@pytest.mark.parametrize("kind", ["mesh", "frames alone"])
def test_a_declared_depth_unit_gives_millimetres(capture, kind):
    scan, views = reference(capture[0], kind), capture[1]
    frames = frames_of(views, depth=lambda depth: depth * 5.0)
    with pytest.raises(MisalignedError, match="depth unit is wrong"):
        Aligner(scan, frames, FrameSettings()).placed()
    assert (Aligner(scan, frames, FrameSettings(depth_scale=5000)).placed()[3].load().depth == views[3].depth).all()


@pytest.mark.parametrize("photos", [False, True])
def test_a_scan_that_was_turned_without_its_poses_stops_the_run(capture, photos):
    frames = frames_of(capture[1], lambda pose: TURN @ pose, photos=photos)
    with pytest.raises(MisalignedError, match=r"moved.* without its poses"):
        Aligner(capture[0], frames, FrameSettings()).placed()
    assert len(Aligner(capture[0], frames, FrameSettings(min_agreement=0)).placed()) == len(frames)


def moving(scan, shift=(0, 0, 0), degrees=0):
    """A function that turns a pose about the upright through the scan's middle, and shifts it."""
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    middle = np.median(scan.xyz, 0)
    motion[:3, 3] = middle - motion[:3, :3] @ middle + shift
    return lambda pose: motion @ pose


def shaking(metres):
    """A function that gives each pose an error of its own."""
    rng = np.random.default_rng(0)

    def shake(pose):
        error = np.eye(4)
        error[:3, :3] = Rotation.from_rotvec(rng.normal(0, metres / 2, 3)).as_matrix()
        error[:3, 3] = rng.normal(0, metres, 3)
        return pose @ error

    return shake


@pytest.mark.parametrize("kind", ["mesh", "cloud"])
@pytest.mark.parametrize(("shift", "degrees"), [(0.3, 0), (-1.0, 0), (0, 5), (0, -10), (0.5, 20)])
def test_a_moved_scan_is_refused_with_the_size_of_its_motion(room, kind, shift, degrees):
    frames = frames_of(room[1], moving(room[0], (shift, 0, 0), degrees))
    with pytest.raises(MisalignedError, match="moved without its poses") as raised:
        Aligner(reference(room[0], kind), frames, FrameSettings()).placed()
    found = re.search(r"moved by (\S+) m and turned by (\d+) degrees", str(raised.value))
    assert float(found[1]) == pytest.approx(abs(shift), abs=0.15)
    assert int(found[2]) == pytest.approx(abs(degrees), abs=1)


@pytest.mark.parametrize(("shift", "degrees"), [(0.3, 0), (0, 10)])
def test_photos_of_a_moved_scan_are_refused_with_the_size_of_its_motion(room, shift, degrees):
    frames = frames_of(room[1], moving(room[0], (shift, 0, 0), degrees), photos=True)
    with pytest.raises(MisalignedError, match=f"turned by {degrees} degrees") as raised:
        Aligner(room[0], frames, FrameSettings()).placed()
    assert float(re.search(r"moved by (\S+) m", str(raised.value))[1]) == pytest.approx(shift, abs=0.1)


@pytest.mark.parametrize(
    ("kind", "factor"), [("frames alone", 1.3), ("frames alone", 0.85), ("mesh", 1.07), ("cloud", 0.94)]
)
def test_a_depth_scale_that_is_a_little_wrong_is_named_and_then_works(room, kind, factor):
    scan = reference(room[0], kind)
    frames = frames_of(room[1], depth=lambda depth: depth * factor)
    with pytest.raises(MisalignedError, match="--depth-scale") as raised:
        Aligner(scan, frames, FrameSettings()).placed()
    scale = float(re.search(r"hold (\S+) units", str(raised.value))[1])
    assert scale == pytest.approx(1000 * factor, rel=0.03)
    assert len(Aligner(scan, frames, FrameSettings(depth_scale=scale)).placed()) == len(frames)


@pytest.mark.parametrize("min_agreement", [0, 0.49])
def test_a_lowered_minimum_accepts_frames_that_a_motion_would_mend(room, min_agreement):
    frames = frames_of(room[1], moving(room[0], degrees=10))
    assert len(Aligner(room[0], frames, FrameSettings(min_agreement=min_agreement)).placed()) == len(frames)


@pytest.mark.parametrize("kind", ["mesh", "cloud", "photos", "frames alone"])
def test_noisy_poses_pass(room, kind):
    frames = frames_of(room[1], shaking(0.05), photos=kind == "photos")
    aligner = Aligner(reference(room[0], kind), frames, FrameSettings())
    assert len(aligner.placed()) == 16 and aligner.fit < 0.9


@pytest.mark.parametrize("kind", ["mesh", "cloud"])
def test_drift_passes(room, kind):
    frames = frames_of(room[1], moving(room[0], (0.04, 0.04, 0.04), 1))
    assert len(Aligner(reference(room[0], kind), frames, FrameSettings()).placed()) == 16


def test_a_scan_without_its_furniture_passes_unless_it_is_moved_too(room):
    scan, views = room
    above_floor = scan.xyz[:, 2] > 0.05
    off_walls = ((scan.xyz > scan.xyz.min(0) + 0.1) & (scan.xyz < scan.xyz.max(0) - 0.1))[:, :2].all(1)
    bare = scan.part(~(above_floor & off_walls))
    aligner = Aligner(bare, frames_of(views), FrameSettings())
    assert len(aligner.placed()) == 16 and aligner.fit < 0.9
    with pytest.raises(MisalignedError, match=r"moved.* without its poses"):
        Aligner(bare, frames_of(views, moving(scan, degrees=10)), FrameSettings()).placed()


def test_a_large_thing_that_was_moved_is_not_taken_for_the_whole_scan():
    """A view along a floor, of a cupboard and a narrower strip of wall. The cupboard has since been pushed back."""
    camera = Camera(64.0, 64.0, 31.5, 23.5, 64, 48)
    below = (np.arange(48)[:, None] - camera.cy) / camera.fy
    floor = 0.15 / below.clip(min=1e-6)
    is_cupboard = np.arange(64) < 48
    metres = np.minimum(floor, np.where(is_cupboard, 2.0, 3.0))
    xyz = unproject(np.minimum(floor, np.where(is_cupboard, 2.4, 3.0)), camera, np.eye(4)).reshape(-1, 3)
    view = View("0", np.eye(4), camera, camera, to_jpeg(np.zeros((48, 64, 3), np.uint8)), to_millimetres(metres))
    aligner = Aligner(Scan(np.float32(xyz), np.zeros(xyz.shape, np.uint8)), frames_of([view]), FrameSettings())
    assert len(aligner.placed()) == 1 and aligner.fit < 0.7


def behind_slats():
    """A view of a far wall through a row of slats, as through a shelf or railings, and the cloud of its depth."""
    rng = np.random.default_rng(0)
    camera = Camera(260.0, 260.0, 159.5, 119.5, 320, 240)
    is_slat = np.broadcast_to(np.arange(320) % 20 < 7, (240, 320))
    metres = np.where(is_slat, 3.0, 5.0) + np.linspace(0, 1, 240)[:, None]
    rgb = np.uint8(np.where(is_slat[..., None], 60, 190) + rng.integers(-20, 20, (240, 320, 3)))
    view = View("slats", np.eye(4), camera, camera, to_jpeg(rgb), to_millimetres(metres))
    return view, unproject(metres, camera, view.pose).astype(np.float32), rgb


@pytest.mark.parametrize("step", [2, 4, 6])
@pytest.mark.parametrize("photos", [False, True])
def test_a_frame_agrees_with_a_cloud_of_its_own_depth(step, photos):
    view, xyz, rgb = behind_slats()
    cloud = Scan(xyz[::step, ::step].reshape(-1, 3), rgb[::step, ::step].reshape(-1, 3))
    aligner = Aligner(cloud, frames_of([view], photos=photos), FrameSettings())
    assert len(aligner.placed()) == 1 and aligner.fit > (0.6 if photos else 0.9)


def test_loose_points_beside_faces_are_judged_as_a_cloud():
    view, xyz, rgb = behind_slats()
    scan = Scan(xyz[::4, ::4].reshape(-1, 3), rgb[::4, ::4].reshape(-1, 3), np.int32([[0, 1, 80]]))
    assert Aligner(scan, frames_of([view]), FrameSettings()).fit > 0.9


@pytest.mark.parametrize("shift", [(0, 0, 0.4), (0.3, 0.3, -0.3)])
def test_a_shifted_cloud_is_not_blamed_on_the_depth(shift):
    view, xyz, rgb = behind_slats()
    cloud = Scan(xyz[::2, ::2].reshape(-1, 3) + np.float32(shift), rgb[::2, ::2].reshape(-1, 3) * 0)
    with pytest.raises(MisalignedError, match=r"moved.* without its poses"):
        Aligner(cloud, frames_of([view]), FrameSettings()).placed()


def test_frames_alone_may_hide_things_from_each_other():
    """Two frames of the middle of a wall, each with a post close to its camera that the other cannot see."""
    camera = Camera(64.0, 64.0, 31.5, 23.5, 64, 48)
    depth = np.full((48, 64), 6000, np.uint16)
    depth[:, 20:44] = 500
    poses = [np.eye(4), np.eye(4)]
    poses[1][0, 3] = 1.2
    image = to_jpeg(np.zeros((48, 64, 3), np.uint8))
    views = [View(str(number), pose, camera, camera, image, depth) for number, pose in enumerate(poses)]
    aligner = Aligner(NOTHING, frames_of(views), FrameSettings())
    assert len(aligner.placed()) == 2 and aligner.fit == 1


def test_frames_alone_whose_depth_was_squeezed_into_8_bits_are_refused(capture):
    frames = frames_of(capture[1][:8], depth=lambda depth: depth / depth.max() * 255)
    with pytest.raises(MisalignedError, match="depth"):
        Aligner(NOTHING, frames, FrameSettings()).placed()
    assert len(Aligner(NOTHING, frames, FrameSettings(min_agreement=0)).placed()) == len(frames)


@pytest.mark.parametrize("pose_unit", [1, 1000])
def test_poses_follow_a_scan_in_millimetres_in_either_unit(capture, pose_unit):
    scan, views = capture
    in_file = replace(scan, axes=1000 * TURN[:3, :3], origin=np.array([4e6, 0, 0]))

    def to_file(pose):
        pose = TURN @ pose
        pose[:3, 3] = (pose[:3, 3] + (4000, 0, 0)) * pose_unit
        return pose

    placed = Aligner(in_file, frames_of(views, to_file), FrameSettings()).placed()
    assert np.allclose([frame.pose for frame in placed], [view.pose for view in views], atol=1e-6)


@pytest.mark.parametrize(
    ("layout", "world"), [("colmap_text", None), ("colmap_binary", None), ("nerfstudio", None), ("nerfstudio", TURN)]
)
def test_posed_photos_give_the_same_cameras_in_every_layout(tmp_path, capture, layout, world):
    scan, views = capture[0], capture[1][:10]
    frames = require_capture(write_photos(tmp_path, views, layout, world)).frames()
    placed = Aligner(scan, frames, FrameSettings()).placed()
    assert np.allclose([frame.pose for frame in placed], [view.pose for view in views], atol=2e-3)
    assert placed[0].load().camera == views[0].color_camera


def test_fused_frames_lie_on_the_surface_face_the_cameras_and_keep_its_colour():
    scan = generate_room(3, spacing=0.08)[0]
    views = [frame.load() for frame in walk_through(scan, 12)]
    mesh = fuse((v.pose, v.depth_camera, v.depth / 1000, np.asarray(open_image(v.image))) for v in views)
    xyz, rgb, _ = sample_surface(scan, 0.008, np.random.default_rng(0))
    distance, nearest = tree_of(xyz).query(mesh.xyz[::20])
    assert np.quantile(distance, 0.95) < 0.015 and np.median(np.abs(mesh.rgb[::20] - rgb[nearest].astype(int))) < 5
    on_floor = (mesh.xyz[mesh.faces][..., 2] < 0.02).all(1)
    upward = face_normals(mesh)[on_floor, 2]
    assert on_floor.sum() > 10_000 and upward.sum() > 0.98 * np.abs(upward).sum()
