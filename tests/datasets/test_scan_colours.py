import numpy as np
import pytest
from support.files import image_file, write, write_ply
from support.scan_files import CORNER_COLOURS, QUARTERS, RGB, SQUARE, SQUARE_OBJ, XYZ, colours_by_corner

from pipeline.datasets.scans.colours import eight_bit
from pipeline.datasets.scans.readers import read_scan_file
from pipeline.errors import InputError

RED, GREEN, BLUE, YELLOW = CORNER_COLOURS
PLY_SQUARE = "".join(f"{x} {y} {z} 255 255 255\n" for x, y, z in SQUARE)


def text_ply(face_properties, faces, comment=""):
    """A square with white vertices, as MeshLab writes one whose colour is elsewhere."""
    vertex = "".join(f"property float {name}\n" for name in "xyz")
    vertex += "".join(f"property uchar {name}\n" for name in ("red", "green", "blue"))
    face = "property list uchar int vertex_indices\n" + "".join(f"property {each}\n" for each in face_properties)
    header = f"ply\nformat ascii 1.0\n{comment}element vertex 4\n{vertex}element face {len(faces)}\n{face}end_header\n"
    return header + PLY_SQUARE + "\n".join(faces)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("full", "kind"),
    [(1, "f4"), (255, "f8"), (255, "u2"), (255, "i4"), (1023, "u2"), (4095, "u2"), (4095, "f4"), (65535, "u2")],
)
def test_the_range_that_values_plainly_use_is_found(full, kind, seed):
    rng = np.random.default_rng(seed)
    rgb = rng.integers(0, rng.integers(90, 256), (2000, 3))  # a dim or a bright room
    stored = rgb / 255 * full
    if "f" in kind and full <= 255:
        stored[:10] = rng.uniform(1, 5) * full
        rgb[:10] = 255
    else:
        stored = stored.round()
    assert np.abs(eight_bit(stored.astype(kind)) - rgb).max() <= 1


def test_a_dark_scan_of_16_bits_stays_dark_and_signed_bytes_are_unsigned():
    assert (eight_bit(np.uint16(RGB // 20) * 256) == RGB // 20).all()
    assert (eight_bit(RGB.view(np.int8)) == RGB).all()


def test_splats_and_packed_values_give_their_colour(tmp_path):
    harmonics = {f"f_dc_{k}": np.float32((RGB[:, k] / 255 - 0.5) / 0.28209479) for k in range(3)}
    assert (read_scan_file(write_ply(tmp_path / "a.ply", XYZ, **harmonics)).rgb == RGB).all()
    assert (read_scan_file(write_ply(tmp_path / "a.ply", XYZ, 0 * RGB, **harmonics)).rgb == RGB).all()
    packed = np.int32(RGB) @ np.int32([1 << 16, 1 << 8, 1])
    assert (
        read_scan_file(write_ply(tmp_path / "a.ply", XYZ, rgba=packed, encoding="binary_big_endian")).rgb == RGB
    ).all()


def test_the_faces_of_a_ply_may_hold_its_colour(tmp_path):
    text = text_ply(["uchar red", "uchar green", "uchar blue"], ["3 0 1 3 255 0 0", "3 1 2 3 0 0 255"])
    file = read_scan_file(write(tmp_path / "a.ply", text))
    assert colours_by_corner(file)[1:3] == [BLUE, RED]
    assert file.rgb[[0, 2]].tolist() == [RED, BLUE]


def test_a_ply_names_its_missing_texture_and_colours_its_vertices_from_it(tmp_path, caplog):
    faces = ["4 0 1 2 3 8 0 0 1 0 1 1 0 1", "3 0 0 0 0"]  # the second has no texture coordinates
    path = write(tmp_path / "a.ply", text_ply(["list uchar float texcoord"], faces, "comment TextureFile tiles.png\n"))
    assert not read_scan_file(path).texture and "tiles.png, which is missing" in caplog.text
    write(tmp_path / "tiles.png", image_file(QUARTERS, "PNG"))
    file = read_scan_file(path)
    assert colours_by_corner(file) == CORNER_COLOURS and file.rgb.tolist() == [BLUE, YELLOW, GREEN, RED]


def test_some_vertices_of_an_obj_may_have_colour_and_the_rest_a_material(tmp_path):
    write(tmp_path / "a.mtl", "newmtl Material #1\nKd 0 0 1\nnewmtl Material #2\nKd 0 1 0\n")
    lines = ["v 0 0 0 1 0 0", "v 1 0 0 1 0 0", "v 0 1 0 1.02 0 0", "v 5 0 0", "v 6 0 0", "v 5 1 0", "v 9 9 9"]
    lines += ["mtllib a.mtl", "usemtl Material #1", "f 1 2 3", "f 4 5 6"]
    file = read_scan_file(write(tmp_path / "a.obj", "\n".join(lines)))
    assert file.rgb.tolist() == [RED] * 3 + [BLUE] * 3 + [[128] * 3]
    assert file.as_stored().has_colour


@pytest.mark.parametrize(
    ("before", "options", "wanted"),
    [
        ("mtllib a.mtl", "", CORNER_COLOURS),
        ("mtllib a.mtl\nusemtl renamed", "-bm 1 -clamp off ", CORNER_COLOURS),
        ("mtllib gone.mtl a.mtl\nusemtl only # wood", "-o 0.5 0 0 ", [GREEN, RED, YELLOW, BLUE]),
    ],
)
def test_an_obj_shows_its_only_material(tmp_path, before, options, wanted):
    write(tmp_path / "tiles.png", image_file(QUARTERS, "PNG"))
    write(tmp_path / "a.mtl", f"newmtl only\nmap_Kd {options}tiles.png\n")
    assert colours_by_corner(read_scan_file(write(tmp_path / "a.obj", f"{before}\n{SQUARE_OBJ}"))) == wanted


def test_an_obj_names_what_is_missing_and_what_leads_out(tmp_path, caplog):
    path = write(tmp_path / "scan/a.obj", f"mtllib a.mtl\n{SQUARE_OBJ}")
    write(tmp_path / "scan/a.mtl", "newmtl only\nKd 0 1 0\nmap_Kd tiles.png\n")
    assert read_scan_file(path).rgb.tolist() == [GREEN] * 4 and "tiles.png, which is missing" in caplog.text
    write(tmp_path / "tiles.png", image_file(QUARTERS, "PNG"))
    write(tmp_path / "scan/a.mtl", "newmtl only\nmap_Kd ../tiles.png\n")
    with pytest.raises(InputError, match=r"\.\./tiles\.png, which leads out"):
        read_scan_file(path)
