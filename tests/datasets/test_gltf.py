import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from support.files import image_file, write
from support.scan_files import CORNER_COLOURS, QUARTERS, SQUARE, SQUARE_FACES, SQUARE_GLTF_UV, Gltf, colours_by_corner

from pipeline.datasets.scans.readers import read_scan_file
from pipeline.errors import InputError

RED, GREEN, BLUE, YELLOW = CORNER_COLOURS
HALF, QUARTER = 188, 137  # half and a quarter of the light, in sRGB


@pytest.fixture
def gltf():
    return Gltf()


@pytest.fixture
def read(gltf, tmp_path):
    return lambda name="a.glb", **more: read_scan_file(gltf.write(tmp_path / "scan" / name, **more))


def transform(**values):
    return {"KHR_texture_transform": values}


def test_quantised_positions_and_texture_coordinates(gltf, read):
    uv = gltf.accessor(np.uint16(SQUARE_GLTF_UV * 4095), normalized=True)
    positions = gltf.accessor(np.int16(SQUARE * 32767), normalized=True)
    material = gltf.textured(QUARTERS, extensions=transform(scale=[65535 / 4095] * 2))
    gltf.add_square(material, POSITION=positions, TEXCOORD_0=uv)
    file = read()
    assert (file.xyz == SQUARE).all() and colours_by_corner(file) == CORNER_COLOURS
    assert (file.up, file.metres) == ("y", 1)


def test_a_texture_is_scaled_then_turned_then_moved(gltf, read):
    """The extension's own example, in which the bottom left quarter is shown turned, and then the whole image."""
    placing = {"offset": [0, 1], "rotation": np.pi / 2}
    gltf.add_square(gltf.textured(QUARTERS, extensions=transform(scale=[0.5, 0.5], **placing)))
    assert colours_by_corner(read()) == [BLUE] * 4
    gltf.tree["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"]["extensions"] = transform(**placing)
    assert colours_by_corner(read()) == [BLUE, RED, YELLOW, GREEN]


@pytest.mark.parametrize("info", [{"texCoord": 1}, {"extensions": transform(texCoord=1)}])
def test_a_texture_may_use_the_second_coordinates(gltf, read, info):
    gltf.add_square(gltf.textured(QUARTERS, **info), TEXCOORD_0=0 * SQUARE_GLTF_UV, TEXCOORD_1=SQUARE_GLTF_UV)
    assert colours_by_corner(read()) == CORNER_COLOURS


@pytest.mark.parametrize(
    ("wrap", "wanted"),
    [(10497, CORNER_COLOURS), (33648, [GREEN, RED, YELLOW, BLUE]), (33071, [GREEN, GREEN, YELLOW, YELLOW])],
    ids=["repeat", "mirror", "clamp"],
)
def test_coordinates_past_the_edge_follow_the_sampler(gltf, read, wrap, wanted):
    gltf.add_square(gltf.textured(QUARTERS), TEXCOORD_0=SQUARE_GLTF_UV + np.float32([1, 0]))
    gltf.tree["textures"][0]["sampler"] = gltf.add("samplers", {"wrapS": wrap})
    assert colours_by_corner(read()) == wanted


def test_colours_are_linear_and_count_for_each_primitive_that_has_them(gltf, read):
    half = np.full((4, 3), 0.5, np.float32)
    white = np.full((2, 2, 3), 255, np.uint8)
    gltf.add_mesh(
        gltf.primitive(None, SQUARE_FACES, POSITION=SQUARE, COLOR_0=half),
        gltf.primitive(gltf.plain([1, 0.5, 0, 1]), SQUARE_FACES, POSITION=SQUARE, COLOR_0=half),
        gltf.primitive(gltf.plain([0, 0.25, 1, 1]), SQUARE_FACES, POSITION=SQUARE),
        gltf.primitive(None, SQUARE_FACES, POSITION=SQUARE),
        gltf.primitive(mode=0, POSITION=SQUARE, COLOR_0=gltf.accessor(np.uint16(half * 65535), normalized=True)),
        gltf.primitive(gltf.textured(white), SQUARE_FACES, POSITION=SQUARE, TEXCOORD_0=SQUARE_GLTF_UV, COLOR_0=half),
    )
    file = read()
    grey = [HALF] * 3
    assert np.allclose(file.rgb[::4], [grey, [HALF, QUARTER, 0], [0, QUARTER, 255], [128] * 3, grey, grey], atol=1)
    assert (len(file.xyz), len(file.faces)) == (24, 10)


def test_a_factor_tints_its_texture(gltf, read):
    gltf.add_square(gltf.textured(QUARTERS, factor=[0.5, 1, 0.25, 1]))
    assert colours_by_corner(read()) == [[HALF, 0, 0], GREEN, [0, 0, QUARTER], [HALF, 255, 0]]


@pytest.mark.parametrize(
    "material",
    [
        {"extensions": {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": {"index": 0}}}},
        {"emissiveTexture": {"index": 0}, "emissiveFactor": [1, 1, 1]},
    ],
)
def test_other_kinds_of_material_give_their_texture(gltf, read, material):
    gltf.textured(QUARTERS)
    gltf.add_square(gltf.add("materials", material))
    assert colours_by_corner(read()) == CORNER_COLOURS


def test_every_copy_of_a_shared_vertex_has_the_colour_of_its_face(gltf, read):
    positions = gltf.accessor(np.r_[SQUARE, SQUARE + 2])
    red = gltf.primitive(gltf.plain([1, 0, 0, 1]), SQUARE_FACES, POSITION=positions)
    blue = gltf.primitive(gltf.plain([0, 0, 1, 1]), SQUARE_FACES + 4, POSITION=positions)
    gltf.add_mesh(red, blue)
    assert read().rgb.tolist() == 2 * ([RED] * 4 + [BLUE] * 4)


def test_strips_fans_and_sparse_accessors(gltf, read):
    changes = {"count": 1, "indices": {"bufferView": gltf.view(b"\2"), "componentType": 5121}}
    changes["values"] = {"bufferView": gltf.view(np.float32([7, 8, 9]).tobytes())}
    strip = gltf.primitive(mode=5, POSITION=gltf.accessor(SQUARE, sparse=changes))
    gltf.add_mesh(strip, gltf.primitive(mode=6, POSITION=SQUARE), gltf.primitive(mode=1, POSITION=SQUARE))
    file = read()
    assert file.faces.tolist() == [[0, 1, 2], [3, 2, 1], [4, 5, 6], [4, 6, 7]]
    assert file.xyz[2].tolist() == [7, 8, 9] and len(file.xyz) == 8


def test_names_are_unescaped_and_a_missing_file_is_named(gltf, read, tmp_path, caplog):
    gltf.add_square(gltf.textured("my%20tiles%C3%A9.png"))
    assert read("my scan.gltf", uri="my%20scan.bin").rgb is None
    assert "my tilesé.png, which is missing" in caplog.text
    write(tmp_path / "scan/my tilesé.png", image_file(QUARTERS, "PNG"))
    assert colours_by_corner(read("my scan.gltf", uri="my%20scan.bin")) == CORNER_COLOURS
    with pytest.raises(InputError, match=r"gone\.bin, which is missing"):
        read("a.gltf", uri="gone.bin")


def test_neither_images_nor_buffers_come_from_outside_the_folder(gltf, read, tmp_path):
    write(tmp_path / "private.png", image_file(QUARTERS, "PNG"))
    gltf.add_square(gltf.textured("%2E%2E/private.png"))
    with pytest.raises(InputError, match=r"\.\./private\.png, which leads out"):
        read()
    write(tmp_path / "private.bin", gltf.data)
    gltf.tree["images"][0]["uri"] = "gone.png"
    with pytest.raises(InputError, match=r"private\.bin, which leads out"):
        read("a.gltf", uri="../private.bin")


@pytest.mark.parametrize("seed", range(5))
def test_any_tree_of_nodes_gives_the_vertices_of_trimesh_in_its_order(gltf, read, seed):
    rng = np.random.default_rng(seed)
    for count in 1, 2, 3:
        clouds = [rng.random((4, 3), np.float32) for _ in range(count)]
        gltf.add("meshes", {"primitives": [gltf.primitive(None, SQUARE_FACES, POSITION=xyz) for xyz in clouds]})
    for number in range(12):
        node = {"translation": rng.random(3).tolist(), "scale": (0.5 + rng.random(3)).tolist(), "children": []}
        node["rotation"] = Rotation.from_rotvec(rng.normal(size=3)).as_quat().tolist()
        node |= {"mesh": int(rng.integers(3))} if rng.random() < 0.7 else {}
        if number < 3:
            gltf.place(node)
        else:
            gltf.tree["nodes"][rng.integers(number)]["children"].append(gltf.add("nodes", node))
    file = read()
    scene = trimesh.load_scene(file.path, process=False)
    placed = map(scene.graph.get, scene.graph.nodes_geometry)
    wanted = [trimesh.transform_points(scene.geometry[name].vertices, matrix) for matrix, name in placed]
    assert np.allclose(file.xyz, np.concatenate(wanted), atol=1e-4)
