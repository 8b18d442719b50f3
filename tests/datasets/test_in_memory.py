import numpy as np
import pytest
import trimesh
from PIL import Image
from support.files import image_file, write
from support.scan_files import CORNER_COLOURS, QUARTERS, RGB, SQUARE, SQUARE_FACES, SQUARE_OBJ, XYZ, colours_by_corner

from pipeline.datasets.scans.in_memory import scan_file_of
from pipeline.errors import InputError

RED, GREEN, BLUE, YELLOW = CORNER_COLOURS


@pytest.fixture(scope="module")
def open3d():
    return pytest.importorskip("open3d", exc_type=ImportError)


@pytest.fixture
def textured_obj(tmp_path):
    write(tmp_path / "tiles.png", image_file(QUARTERS, "PNG"))
    write(tmp_path / "a.mtl", "newmtl tiles\nmap_Kd tiles.png\n")
    return write(tmp_path / "a.obj", f"mtllib a.mtl\nusemtl tiles\n{SQUARE_OBJ}")


def test_open3d_clouds_and_meshes_keep_their_points_and_colours(open3d):
    vectors = open3d.utility.Vector3dVector
    cloud = open3d.geometry.PointCloud(vectors(XYZ))
    assert scan_file_of(cloud).rgb is None
    mesh = open3d.geometry.TriangleMesh(vectors(XYZ), open3d.utility.Vector3iVector(np.int32(SQUARE_FACES)))
    cloud.colors = mesh.vertex_colors = vectors(RGB / 255)
    tensor = open3d.t.geometry
    for each in cloud, mesh, tensor.PointCloud.from_legacy(cloud), tensor.TriangleMesh.from_legacy(mesh):
        file = scan_file_of(each)
        assert (file.xyz == XYZ).all() and (file.rgb == RGB).all()
        assert file.faces.tolist() == (SQUARE_FACES.tolist() if "Mesh" in str(file.path) else [])
    assert not np.shares_memory(scan_file_of(cloud).xyz, np.asarray(cloud.points))
    for empty in open3d.geometry.PointCloud(), tensor.TriangleMesh():
        with pytest.raises(InputError, match="has no points"):
            scan_file_of(empty)


def test_a_texture_that_open3d_loaded_is_the_right_way_up(open3d, textured_obj):
    legacy = open3d.io.read_triangle_mesh(str(textured_obj), True)
    assert colours_by_corner(scan_file_of(legacy)) == CORNER_COLOURS
    assert colours_by_corner(scan_file_of(open3d.t.io.read_triangle_mesh(str(textured_obj)))) == CORNER_COLOURS


def test_trimesh_geometry_keeps_each_kind_of_colour(textured_obj):
    file = scan_file_of(trimesh.PointCloud(XYZ, RGB))
    assert (file.xyz == XYZ).all() and (file.rgb == RGB).all() and str(file.path) == "trimesh PointCloud"
    assert scan_file_of(trimesh.PointCloud(XYZ)).rgb is scan_file_of(trimesh.creation.box()).rgb is None
    assert (scan_file_of(trimesh.Trimesh(XYZ, SQUARE_FACES, vertex_colors=RGB, process=False)).rgb == RGB).all()
    by_face = trimesh.Trimesh(SQUARE, SQUARE_FACES, face_colors=[RED, BLUE], process=False)
    assert colours_by_corner(scan_file_of(by_face))[::3] == [BLUE, RED]
    assert colours_by_corner(scan_file_of(trimesh.load(textured_obj))) == CORNER_COLOURS


def test_a_trimesh_scene_is_placed_and_keeps_a_shared_texture_once():
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(QUARTERS))
    visual = trimesh.visual.TextureVisuals(SQUARE[:, :2], material)
    square = trimesh.Trimesh(SQUARE - (0, 0, 7), SQUARE_FACES, visual=visual, process=False)
    scene = trimesh.Scene()
    for height in 7, 9:
        scene.add_geometry(square, transform=trimesh.transformations.translation_matrix((0, 0, height)))
    scene.add_geometry(trimesh.PointCloud(XYZ, RGB))
    file = scan_file_of(scene)
    assert (file.xyz == np.r_[SQUARE, np.add(SQUARE, (0, 0, 2)), XYZ]).all() and (file.rgb[8:] == RGB).all()
    assert colours_by_corner(file) == CORNER_COLOURS and len(file.texture["texels"]) == 16 * 16


@pytest.mark.parametrize("geometry", [XYZ, None, trimesh.load_path(XYZ)])
def test_anything_else_is_refused(geometry):
    with pytest.raises(InputError, match="Give a path, an Open3D PointCloud"):
        scan_file_of(geometry)
