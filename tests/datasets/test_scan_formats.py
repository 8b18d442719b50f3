import numpy as np
import pytest
import trimesh
from PIL import Image
from support.files import image_file, write, write_ply
from support.scan_files import CORNER_COLOURS, QUARTERS, RGB, XYZ, colours_by_corner

from pipeline.datasets.scans.readers import read_scan_file
from pipeline.errors import InputError
from pipeline.geometry.surface import sample_surface

# Vertices and faces, or the reason for refusing.
SAMPLES = {
    "laspy/extrabytes.las": (1065, 0),
    "laspy/plane.laz": (28185, 0),
    "laspy/simple.las": (1065, 0),
    "laspy/simple.laz": (1065, 0),
    "open3d/TUM_color.png": "not a mesh or a point cloud",
    "open3d/TUM_depth.png": "not a mesh or a point cloud",
    "open3d/frag_115.ply": (64365, 127229),
    "open3d/fragment.pcd": (113662, 0),
    "open3d/test_sample_custom.ply": (7, 0),
    "pcl/capture0001.pcd": (307200, 0),
    "pcl/region_growing_tutorial.pcd": (108104, 0),
    "pcl/room_scan1.pcd": (112586, 0),
    "pcl/table_scene_mug_stereo_textured.pcd": (307200, 0),
    "pye57/testWithNormals.e57": (2, 0),
    "pye57/translationWithoutRotation.e57": (4, 0),
    "trimesh/BoxInterleaved.glb": (24, 12),
    "trimesh/cube_blender_uv.ply": (24, 12),
    "trimesh/cube_blender_uv_meshlab.ply": (24, 12),
    "trimesh/cubevc.glb": (54, 48),
    "trimesh/empty.ply": "has no vertices",
    "trimesh/fuze uv.jpg": "not a mesh or a point cloud",
    "trimesh/fuze.obj": (502, 1000),
    "trimesh/fuze.obj.mtl": "not a mesh or a point cloud",
    "trimesh/fuze.ply": (502, 1000),
    "trimesh/fuze_ascii.ply": (502, 1000),
    "trimesh/metadata.ply": (4, 2),
    "trimesh/nested.glb": (72, 36),
    "trimesh/no_indices_3storybuilding.glb": (216, 72),
    "trimesh/plane.ply": (4, 2),
    "trimesh/points_agisoft.xyz": (100, 0),
    "trimesh/points_ascii.ply": (5, 0),
    "trimesh/points_ascii_with_lists.ply": (5, 0),
    "trimesh/points_bin.ply": (5, 0),
    "trimesh/points_cloudcompare.xyz": (101, 0),
    "trimesh/points_emptyascii.ply": (12, 0),
    "trimesh/points_emptyface.ply": (1024, 0),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_other_libraries_sample_files_load_or_are_refused_for_the_true_reason(real_data, name):
    path = real_data / "formats" / name
    if isinstance(SAMPLES[name], str):
        with pytest.raises(InputError, match=SAMPLES[name]):
            read_scan_file(path)
        return
    file = read_scan_file(path)
    assert (len(file.xyz), len(file.faces)) == SAMPLES[name]
    if path.suffix in (".ply", ".obj", ".glb"):
        scene = trimesh.load_scene(path, process=False)
        assert np.allclose([file.xyz.min(0), file.xyz.max(0)], scene.to_geometry().bounds, atol=1e-5)


def test_three_files_of_one_textured_bottle_give_the_same_colours(real_data):
    scans = [
        read_scan_file(real_data / "formats/trimesh" / name).as_stored()
        for name in ("fuze.obj", "fuze.ply", "fuze_ascii.ply")
    ]
    colours = np.array([sample_surface(scan, 0.002, np.random.default_rng(0))[1].mean(0) for scan in scans])
    assert np.ptp(colours, axis=0).max() < 2 and colours[0, 0] > 2 * colours[0, 1]


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_may_mix_polygons_and_end_in_a_line_break(tmp_path, encoding):
    path = write_ply(tmp_path / "a.ply", XYZ, RGB, [[0, 1, 2, 3], [0, 1, 4], [0, 1, 2, 3, 4], [4, 3, 2]], encoding)
    file = read_scan_file(write(path, path.read_bytes() + b"\r\n"))
    assert (file.xyz == XYZ).all()
    assert file.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 1, 4], [0, 1, 2], [0, 2, 3], [0, 3, 4], [4, 3, 2]]


def test_an_obj_keeps_its_vertex_lines_and_finds_its_texture(tmp_path):
    write(tmp_path / "my tiles.png", image_file(QUARTERS, "PNG"))
    write(
        tmp_path / "a.mtl", "newmtl plain\nKd 1 0 1\nnewmtl tiles\nKd 1 1 1\nmap_Kd -s 1 1 1 C:\\scans\\my tiles.png\n"
    )
    lines = [
        "mtllib a.mtl",
        "v 9 9 9",
        "v 0 0 0",
        "v 1 0 0",
        "v 1 1 0",
        "v 0 1 0 # last",
        "vt 0 0",
        "vt 1 0",
        "vt 1 1",
        "vt 0 1",
    ]
    lines += ["vn 0 0 1", "usemtl tiles", "f -4/1/1 3/2/1 4/-2/1 5/4/1", "usemtl plain", "f 2//1 2//1 3//1"]
    path = write(tmp_path / "a.OBJ", "\r\n".join(lines))
    assert read_scan_file(path).xyz.tolist() == [[9, 9, 9], [0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    assert colours_by_corner(read_scan_file(path)) == CORNER_COLOURS


def test_a_glb_is_placed_by_its_nodes_and_textured(tmp_path):
    uv = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
    visual = trimesh.visual.TextureVisuals(
        uv, material=trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(QUARTERS))
    )
    square = trimesh.Trimesh(np.c_[uv, np.full(4, -7)], [[0, 1, 2], [0, 2, 3]], visual=visual, process=False)
    scene = trimesh.Scene()
    scene.add_geometry(square, transform=trimesh.transformations.translation_matrix((0, 0, 7)))
    scene.export(tmp_path / "a.glb")
    assert colours_by_corner(read_scan_file(tmp_path / "a.glb")) == CORNER_COLOURS
    write(tmp_path / "b.gltf", {"extensionsRequired": ["KHR_draco_mesh_compression"]})
    with pytest.raises(InputError, match="compressed with KHR_draco"):
        read_scan_file(tmp_path / "b.gltf")


def test_pcd_las_and_e57_keep_coordinates_and_colours(tmp_path):
    import laspy
    import pye57

    packed = RGB.astype(np.uint32) @ np.uint32([1 << 16, 1 << 8, 1])
    header = "VERSION .7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
    header += "WIDTH 5\nHEIGHT 1\nPOINTS 5\nDATA binary\n"
    write(tmp_path / "a.pcd", header.encode() + np.c_[np.float32(XYZ).view(np.uint32), packed].tobytes())
    cloud = laspy.create(point_format=2)
    cloud.x, cloud.y, cloud.z = XYZ.T
    cloud.red, cloud.green, cloud.blue = RGB.T.astype(np.uint16) * 257
    cloud.write(tmp_path / "a.laz")
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        names = "cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue"
        file.write_scan_raw(dict(zip(names, [*(XYZ - 1).T.copy(), *RGB.T.copy()], strict=True)), translation=np.ones(3))
    for name in "a.pcd", "a.laz", "a.e57":
        found = read_scan_file(tmp_path / name)
        assert np.allclose(found.xyz, XYZ) and (found.rgb == RGB).all(), name
        with pytest.raises(InputError, match=name):
            read_scan_file(write(tmp_path / "cut" / name, (tmp_path / name).read_bytes()[:-30]))


def test_a_file_past_the_limit_is_refused_from_its_header(tmp_path):
    header = "ply\nformat ascii 1.0\nelement vertex 50000001\n"
    header += "property float x\nproperty float y\nproperty float z\nend_header\n"
    with pytest.raises(InputError, match="over the limit of 50,000,000"):
        read_scan_file(write(tmp_path / "a.ply", header))


def test_a_text_pcd_may_have_any_spacing_padding_and_labels(tmp_path):
    header = "FIELDS x y z _ rgb label\nSIZE 4 4 4 1 4 4\nTYPE F F F U U U\nCOUNT 1 1 1 2 1 1\nPOINTS 2\nDATA ascii\n"
    file = read_scan_file(write(tmp_path / "a.pcd", header + "1  2\t3 0 0 16711680 7 \n4 5 6 0 0 255 8\n"))
    assert file.xyz.tolist() == [[1, 2, 3], [4, 5, 6]] and file.rgb.tolist() == [[255, 0, 0], [0, 0, 255]]
    assert file.properties["label"].tolist() == [7, 8]
