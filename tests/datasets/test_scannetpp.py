import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.checks import colour_error
from support.files import image_file, write, write_colmap
from support.trees import depth_bin, reader, write_dslr, write_iphone, write_scannetpp_scene, write_splits, write_video

from pipeline.datasets.scannetpp.depth_stream import DepthStream
from pipeline.errors import InputError
from pipeline.lifting.images import open_image
from pipeline.lifting.projection import link_points
from pipeline.lifting.recorded import select_recorded
from pipeline.records.views import UV_STEPS
from pipeline.settings.preparation import ProjectionSettings, ViewSettings

SCENE = "1234567e10"
ENCODINGS = ["whole", "lz4", "deflate"]


def views_of(root, **settings):
    dataset = reader("scannetpp", root, **settings)
    return select_recorded(dataset.scan(SCENE), dataset.frames(SCENE), ViewSettings()).views


def test_labels_are_mapped_to_the_top_100_and_shared_vertices_keep_both(tmp_path, room):
    mapping = "table,,\nchair,,\narmchair,chair,\nbook,None,\ngizmo,,\nwall,,\n"
    objects = [
        ("wall", [9]),
        ("table", [0, 1, 2, 3]),
        ("armchair", [2, 3]),
        ("book", [4]),
        ("gizmo", [5]),
        ("sofa", [6]),
    ]
    write_scannetpp_scene(tmp_path, SCENE, replace(room, objects=objects), mapping, mask=[1])
    dataset = reader("scannetpp", tmp_path)
    labels = dataset.label_set("scannetpp")
    truth = dataset.truth(SCENE, labels, len(room.scan.xyz))
    table, chair = map(labels.names.index, ("table", "chair"))
    assert truth.accepted[1:3].tolist() == [[table, -1, -1], [table, chair, -1]]
    assert truth.label[:7].tolist() == [table, table, chair, chair, -1, -1, -1]
    assert truth.instance[[0, 2, 4, 9]].tolist() == [1, 2, 0, 0]
    assert np.flatnonzero(~truth.scored).tolist() == [1]


def test_a_fourth_label_is_lost_and_the_downloads_own_class_list_wins(tmp_path, room):
    names = ["lamp", "bed", "sofa", "door"]
    write_scannetpp_scene(tmp_path, SCENE, replace(room, objects=[(name, [0]) for name in names]))
    write(tmp_path / "metadata/semantic_benchmark/top100.txt", "\n".join(names))
    write(tmp_path / "metadata/semantic_benchmark/top100_instance.txt", "sofa\n")
    dataset = reader("scannetpp", tmp_path)
    labels = dataset.label_set("scannetpp")
    assert labels.has_objects == [False, False, True, False]
    assert dataset.truth(SCENE, labels, len(room.scan.xyz)).accepted[0].tolist() == [0, 1, 2]


def test_own_split_lists_win_and_ids_stay_strings(tmp_path):
    write_splits(tmp_path / "splits", nvs_sem_val=[SCENE], sem_test=["b"])
    assert reader("scannetpp", tmp_path).split("val").scenes == [SCENE]
    write_splits(tmp_path, val=["0012345678"])
    assert [reader("scannetpp", tmp_path).split(name).scenes for name in ("val", "test")] == [["0012345678"], []]


def test_colmap_and_nerfstudio_give_the_same_cameras_and_links(tmp_path, rooms):
    def rigid(view):  # a tracked pose drifts from a rotation, which a quaternion cannot carry
        pose = view.pose.copy()
        pose[:3, :3] = Rotation.from_matrix(pose[:3, :3]).as_matrix()
        return replace(view, pose=pose)

    room = replace(rooms[0], views=list(map(rigid, rooms[0].views)))
    folder = write_scannetpp_scene(tmp_path, SCENE, room)
    write_dslr(folder, room.views)
    from_colmap = views_of(tmp_path)
    shutil.rmtree(folder / "dslr/colmap")
    from_json = views_of(tmp_path)
    for a, b, original in zip(from_colmap, from_json, room.views, strict=True):
        assert np.allclose(a.pose, original.pose) and np.allclose(b.pose, original.pose)
        assert a.color_camera == b.color_camera
    a, b = (link_points(room.scan.xyz, views, ProjectionSettings()).count for views in (from_colmap, from_json))
    assert (a == b).mean() > 0.9999


@pytest.mark.parametrize("undistorted", [False, True])
def test_photos_line_up_with_depth_cast_from_the_mesh(tmp_path, rooms, undistorted):
    room = rooms[0]
    write_dslr(write_scannetpp_scene(tmp_path, SCENE, room), room.views, undistorted, blurred=[2])
    views = views_of(tmp_path)
    assert [view.name for view in views] == [f"DSC0000{number}.JPG" for number in range(len(room.views)) if number != 2]
    assert colour_error(room.scan, views) < colour_error(room.scan, room.views) + 1.5


def test_anonymised_pixels_are_never_linked(tmp_path, room):
    folder = write_scannetpp_scene(tmp_path, SCENE, room)
    write_dslr(folder, room.views[:1])
    mask = np.full((240, 320), 255, np.uint8)
    mask[:, :100] = 200
    write(folder / "dslr/resized_anon_masks/DSC00000.png", image_file(mask, "PNG"))
    columns = link_points(room.scan.xyz, views_of(tmp_path), ProjectionSettings()).uv[:, 0] / UV_STEPS * 320
    assert 99 < columns.min() < 103


@pytest.mark.parametrize("encoding", [*ENCODINGS, "extracted"])
def test_the_phone_stream_uses_the_aligned_pose_and_the_right_frames(tmp_path, room, encoding):
    depths = write_iphone(write_scannetpp_scene(tmp_path, SCENE, room), room.views, encoding)
    frames = reader("scannetpp", tmp_path).frames(SCENE)
    for number in 4, 1, 5, 0, 2:
        view, wanted = frames[number].load(), room.views[number]
        assert np.allclose(view.pose, wanted.pose) and (view.depth == depths[number]).all()
        assert np.abs(np.asarray(open_image(view.image), int) - np.asarray(open_image(wanted.image))).mean() < 4
    assert colour_error(room.scan, views_of(tmp_path)) < 6


@pytest.mark.parametrize("encoding", ["lz4", "extracted", "no depth"])
def test_the_phone_streams_anonymised_pixels_are_never_linked(tmp_path, room, encoding):
    folder = write_scannetpp_scene(tmp_path, SCENE, room)
    write_iphone(folder, room.views, encoding)
    edges = 40 + 30 * np.arange(len(room.views))
    masks = [np.broadcast_to(np.uint8(255 * (np.arange(320) >= edge))[:, None], (240, 320, 3)).copy() for edge in edges]
    if encoding == "extracted":
        for number, mask in enumerate(masks):
            write(folder / f"iphone/rgb_masks/frame_{number:06d}.png", image_file(mask[..., 0], "PNG"))
    else:
        write_video(folder / "iphone/rgb_mask.mkv", masks)
    if encoding == "no depth":
        (folder / "iphone/depth.bin").unlink()
    links = link_points(room.scan.xyz, views_of(tmp_path), ProjectionSettings())
    past_the_edge = links.uv[:, 0] / UV_STEPS * 320 - edges[links.view]
    assert all(0 <= past_the_edge[links.view == view].min() < 10 for view in range(len(edges)))
    assert any("rgb_mask" in path.name for path in reader("scannetpp", tmp_path).files(SCENE).frames)


def test_colmap_poses_join_the_video_by_frame_number(tmp_path, room):
    folder, views = write_scannetpp_scene(tmp_path, SCENE, room), room.views * 2
    depths = write_iphone(folder, views)
    poses = {f"video/frame_{number:06d}.jpg": views[number].pose for number in (10, 0)}
    write_colmap(folder / "iphone/colmap", "OPENCV", views[0].color_camera.resized(1920, 1440), poses)
    (folder / "iphone/pose_intrinsic_imu.json").unlink()
    for view, number in zip(views_of(tmp_path), (0, 10), strict=True):
        assert np.allclose(view.pose, views[number].pose) and (view.depth == depths[number]).all()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_cut_depth_stream_names_the_file_and_frame(tmp_path, encoding):
    depths = np.random.default_rng(0).integers(500, 4000, (3, 192, 256), np.uint16)
    with pytest.raises(InputError, match=r"depth\.bin.*frame 2"):
        DepthStream(write(tmp_path / "depth.bin", depth_bin(depths, encoding)[:-5000])).read(2)


def test_a_camera_that_was_asked_for_must_exist(tmp_path, room):
    write_dslr(write_scannetpp_scene(tmp_path, SCENE, room), room.views)
    with pytest.raises(InputError, match="no posed iphone images"):
        views_of(tmp_path, images="iphone")
