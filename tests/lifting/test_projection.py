from dataclasses import replace

import numpy as np
import pytest

from pipeline.datasets.captures.frame_folder import read_frame_folder
from pipeline.datasets.scans.ply import read_ply
from pipeline.geometry.poses import look_at, project, unproject
from pipeline.lifting.projection import link_points
from pipeline.lifting.recorded import select_recorded
from pipeline.lifting.undistortion import pinhole_over, pixels_under, usable_under
from pipeline.lifting.visibility import through_lens
from pipeline.records.views import UV_STEPS, Camera, View
from pipeline.settings.preparation import ProjectionSettings, ViewSettings

CAMERA = Camera(100.0, 100.0, 49.5, 49.5, 100, 100)


def facing_a_wall(x=0.0):
    pose, depth = np.eye(4), np.full((100, 100), 2000, np.uint16)
    pose[0, 3], depth[:10] = x, 0
    return View("wall", pose, CAMERA, CAMERA, b"", depth)


def test_a_point_is_seen_within_the_tolerance_of_a_valid_depth():
    xyz = np.float32(
        [[0, 0, 2], [0.5, 0, 2.04], [0, 0, 2.06], [0, 0, 1.94], [0, 0, 2.2], [0, 0, -2], [1.1, 0, 2], [0, -0.9, 2]]
    )
    links = link_points(xyz, [facing_a_wall()], ProjectionSettings())
    assert links.count.tolist() == [1, 1, 0, 0, 0, 0, 0, 0]
    assert np.allclose(links.uv / UV_STEPS, [[0.5, 0.5], [0.5 + 0.5 / 2.04, 0.5]], atol=2e-5)
    assert link_points(xyz, [facing_a_wall()], ProjectionSettings(0.1)).count.tolist() == [1, 1, 1, 1, 0, 0, 0, 0]


def test_central_pooling_keeps_the_view_in_whose_middle_a_point_lies():
    xyz, views = (
        np.float32([[0.1, 0, 2], [9, 0, 2], [0.45, 0, 2], [-0.4, 0, 2]]),
        [facing_a_wall(x) for x in (-0.5, 0, 0.5)],
    )
    assert link_points(xyz, views, ProjectionSettings()).view.tolist() == [0, 1, 2] * 3
    central = link_points(xyz, views, ProjectionSettings(pooling="central"))
    assert (central.count.tolist(), central.view.tolist()) == ([1, 0, 1, 1], [1, 2, 0])


def test_lenses_follow_opencv():
    x, y = np.array([0.6]), np.array([-0.8])
    bent = np.pi / 4 * (1 + 0.1 * (np.pi / 4) ** 2 - 0.02 * (np.pi / 4) ** 8)
    fisheye = replace(CAMERA, lens="fisheye", distortion=(0.1, 0, 0, -0.02))
    assert np.allclose(through_lens(fisheye, x, y), [[49.5 + 60 * bent, 49.5 - 80 * bent]])
    radial = replace(CAMERA, lens="opencv", distortion=(0.1, 0.05, 0.01, 0.02))
    assert np.allclose(through_lens(radial, x, y), [[49.5 + 69 - 0.96 + 3.44, 49.5 - 92 + 2.28 - 1.92]])


def test_projecting_undoes_unprojecting():
    rng = np.random.default_rng(0)
    for _ in range(20):
        pose = look_at(*rng.normal(size=(2, 3)))
        depth = rng.uniform(0.3, 9, (100, 100))
        points = unproject(depth, CAMERA, pose).reshape(-1, 3)
        behind = 2 * pose[:3, 3] - points
        landed, found, row, column = project(np.concatenate([points, behind]), CAMERA, pose)
        assert np.array_equal(landed, np.arange(depth.size)) and np.array_equal(100 * row + column, landed)
        assert np.allclose(found, depth.ravel(), atol=1e-4)


@pytest.mark.parametrize("lens", ["pinhole", "opencv", "fisheye"])
def test_no_ray_of_a_usable_pixel_meets_a_masked_one(lens):
    rng = np.random.default_rng(0)
    camera = replace(CAMERA, lens=lens, distortion=(0.1 * (lens != "pinhole"), 0, 0, 0))
    for _ in range(10):
        size = rng.integers(20, 400)
        usable = rng.random((size, size)) > 10 / size**2
        pinhole = pinhole_over(camera).resized(*2 * [rng.integers(20, 200)])
        kept = usable_under(pinhole, camera, usable)
        finer = pixels_under(pinhole.resized(5 * pinhole.width, 5 * pinhole.height), camera, usable)
        assert finer[kept.repeat(5, 0).repeat(5, 1)].all() and kept.mean() > 0.5


def test_coverage_selection_sees_with_20_views_what_32_even_ones_see(real_data):
    scan, frames = (
        read_ply(real_data / "kitchen-capture/mesh.ply").as_stored(),
        read_frame_folder(real_data / "kitchen-capture/frames"),
    )

    def coverage(count, select):
        views = select_recorded(scan, frames, ViewSettings(count, select)).views
        return (link_points(scan.xyz, views, ProjectionSettings()).count > 0).mean()

    assert coverage(20, "coverage") >= max(0.9, coverage(32, "uniform"), coverage(20, "uniform") + 0.03)
