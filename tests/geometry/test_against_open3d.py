"""Our normals, ray-casting and fusion against Open3D's, on synthetic rooms. Without Open3D these fail, not skip."""

import numpy as np
import open3d
import pytest
from support.rooms import generated_room

from pipeline.geometry.fusion import MAX_DEPTH, TRUNCATION, VOXEL, fuse
from pipeline.geometry.normals import estimate_normals
from pipeline.geometry.rendering import Renderer
from pipeline.records.scans import Points, Scan
from pipeline.records.views import Camera

CAMERA = Camera(fx=130.0, fy=140.0, cx=76.3, cy=62.1, width=160, height=120)  # off centre, with oblong pixels
# Open3D puts a pixel's centre at a half, and we at a whole number.
THEIR_INTRINSICS = np.array([[CAMERA.fx, 0, CAMERA.cx + 0.5], [0, CAMERA.fy, CAMERA.cy + 0.5], [0, 0, 1]])
NEIGHBOURS = 16

each_room = pytest.mark.parametrize("seed", [0, 1])


def their_mesh(scan):
    vertices = open3d.utility.Vector3dVector(scan.xyz.astype(np.float64))
    return open3d.geometry.TriangleMesh(vertices, open3d.utility.Vector3iVector(scan.faces))


def ray_caster(mesh):
    scene = open3d.t.geometry.RaycastingScene(nthreads=1)
    scene.add_triangles(open3d.t.geometry.TriangleMesh.from_legacy(mesh))
    return scene


def our_normals(scan):
    each = np.arange(len(scan.xyz), dtype=np.int32)
    return estimate_normals(scan, Points(scan.xyz, scan.rgb, each, each), NEIGHBOURS).direction.astype(np.float64)


@each_room
def test_a_clouds_normals_lie_along_open3ds(seed):
    scan = generated_room(seed).scan
    noise = np.random.default_rng(seed).normal(0, 0.005, scan.xyz.shape)  # also parts neighbours that tie
    xyz = (scan.xyz + noise).astype(np.float32)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz.astype(np.float64)))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(NEIGHBOURS + 1))  # it counts the point itself
    sines = np.linalg.norm(np.cross(our_normals(Scan(xyz, scan.rgb)), np.asarray(cloud.normals)), axis=1)
    assert sines.max() < 1e-3  # ours are float16


@each_room
def test_a_meshs_normals_face_the_same_side_as_open3ds(seed):
    scan = generated_room(seed).scan
    theirs = np.asarray(their_mesh(scan).compute_vertex_normals().vertex_normals)
    cosines = (our_normals(scan) * theirs).sum(1)
    assert cosines.min() > -1e-3
    assert np.median(cosines) > 0.99


@each_room
def test_ray_casting_gives_open3ds_depth_and_colour(seed):
    room = generated_room(seed)
    scan = room.scan
    scene = ray_caster(their_mesh(scan))
    renderer = Renderer(scan)
    for view in room.views:
        rays = scene.create_rays_pinhole(THEIR_INTRINSICS, np.linalg.inv(view.pose), CAMERA.width, CAMERA.height)
        hits = {name: values.numpy() for name, values in scene.cast_rays(rays).items()}
        is_hit = np.isfinite(hits["t_hit"])
        u, v = hits["primitive_uvs"][is_hit].T
        corners = scan.rgb[scan.faces[hits["primitive_ids"][is_hit]]]
        colours = np.einsum("cn,ncr->nr", np.stack([1 - u - v, u, v]), corners)

        rgb, depth = renderer.render(view.pose, CAMERA)
        assert is_hit.mean() > 0.5
        assert (np.abs(depth - np.where(is_hit, hits["t_hit"], 0)) < 1e-4).mean() > 0.999  # a ray may graze an edge
        assert (np.abs(rgb[is_hit] - colours).max(1) <= 1).mean() > 0.999


def their_fusion(frames):
    attributes = ["tsdf", "weight", "color"], 3 * [open3d.core.float32], [[1], [1], [3]]
    grid = open3d.t.geometry.VoxelBlockGrid(*attributes, voxel_size=VOXEL, block_resolution=8)
    reach = {"depth_scale": 1.0, "depth_max": MAX_DEPTH, "trunc_voxel_multiplier": TRUNCATION / VOXEL}
    for pose, _, depth, rgb in frames:
        camera = open3d.core.Tensor(THEIR_INTRINSICS), open3d.core.Tensor(np.linalg.inv(pose))
        depth_image = open3d.t.geometry.Image(depth)
        colour_image = open3d.t.geometry.Image(rgb.astype(np.float32) / 255)
        blocks = grid.compute_unique_block_coordinates(depth_image, *camera, **reach)
        grid.integrate(blocks, depth_image, colour_image, *camera, **reach)
    return grid.extract_triangle_mesh(weight_threshold=0.5).to_legacy()


def test_fusion_gives_open3ds_surface_and_colours():
    room = generated_room(0)
    renderer = Renderer(room.scan)
    frames = []
    for view in room.views[:3]:
        rgb, depth = renderer.render(view.pose, CAMERA)
        frames.append((view.pose, CAMERA, depth, rgb))
    ours = fuse(frames)
    theirs = their_fusion(frames)
    their_xyz = np.asarray(theirs.vertices, np.float32)

    nearest = ray_caster(theirs).compute_closest_points(ours.xyz)
    ours_to_theirs = np.linalg.norm(nearest["points"].numpy() - ours.xyz, axis=1)
    theirs_to_ours = ray_caster(their_mesh(ours)).compute_distance(their_xyz).numpy()
    for distances in ours_to_theirs, theirs_to_ours:
        assert np.median(distances) < VOXEL / 10
        assert np.quantile(distances, 0.9) < VOXEL / 3  # the two ways of meshing end a surface differently

    nearby_vertex = np.asarray(theirs.triangles)[nearest["primitive_ids"].numpy(), 0]
    their_rgb = 255 * np.asarray(theirs.vertex_colors)[nearby_vertex]
    assert np.median(np.abs(ours.rgb - their_rgb)) < 2
