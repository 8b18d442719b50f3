"""Seeded damage to every format whose parser is ours: a clear error or data, under a cap on memory and time."""

import resource
import signal
import struct
import sys
from contextlib import contextmanager
from dataclasses import replace

import lz4.block
import numpy as np
import psutil
import pytest
from PIL import Image
from support.files import (
    deflate,
    image_file,
    matrix_text,
    write,
    write_annotation,
    write_frames,
    write_photos,
    write_ply,
    write_sens,
)
from support.scan_files import QUARTERS, Gltf, write_pcd

from pipeline.datasets.captures.layouts import require_capture
from pipeline.datasets.class_names import class_names
from pipeline.datasets.formats.segments import read_groups
from pipeline.datasets.formats.text import read_integers, read_list, read_matrix, read_table
from pipeline.datasets.scannetpp.depth_stream import DepthStream
from pipeline.datasets.scans.readers import read_scan_file
from pipeline.errors import InputError

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning"),
]
TRIES = 150
INSERTS = b"\xff\xff\xff\x7f", b"\xff" * 8, bytes(8), b"99999999999", b"-1", b"1e999", b"nan", b"\n", b'"', b" "


@contextmanager
def capped(megabytes=600, seconds=60):
    def too_slow(*_):
        raise SystemExit("the reader hangs")

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGALRM, too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (megabytes << 20), limits[1]))
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def damaged(data, rng):
    """Half of the damage falls near the start, where the sizes are."""
    at, insert = rng.integers(min(len(data), rng.choice([500, len(data)]))), INSERTS[rng.integers(len(INSERTS))]
    return [
        data[:at],
        data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :],
        data[:at] + insert + data[at + len(insert) :],
        data[:at] + insert + data[at:],
        data[:at] + data[at + rng.integers(1, 20) :],
    ][rng.integers(5)]


def frames_in(path):
    return [frame.load() for frame in require_capture(path).frames()]


def depth_stream(path):
    return [DepthStream(path).read(number) for number in range(2)]


def samples(folder, room):
    """Each kind's file, and what reads it."""
    scan, views = room.scan, room.views[:2]
    xyz, rgb, depth = scan.xyz[:40], scan.rgb[:40], np.arange(192 * 256, dtype="<u2") // 99
    polygons, record = [[0, 1, 2], [3, 4, 5, 6], [7, 8, 9]], lz4.block.compress(depth.tobytes(), store_size=False)
    write_frames(folder / "frames", views, "cpp")
    write_annotation(folder / "segs.json", folder / "groups.json", 40, [("chair", range(9)), ("wall", range(9, 30))])
    obj = "".join(f"v {x} {y} {z}\nvt 0 1\n" for x, y, z in xyz) + "f 1/1 2/2 3/3\nf -1 -2 -3 -4\n"
    material = "newmtl a\nKd 1 0.5 0\nmap_Kd -s 1 1 a.png\n"
    write(folder / "b.obj", f"mtllib b.mtl\n{obj}")
    write(folder / "a.png", image_file(QUARTERS, "PNG"))
    gltf = Gltf()
    gltf.add_square(gltf.textured(QUARTERS))

    def groups(_):
        return read_groups(folder / "segs.json", folder / "groups.json", 40)

    def photos(layout, name):
        return write_photos(folder / layout, views, layout) / name, lambda _: frames_in(folder / layout)

    return {
        "sens": (write_sens(folder / "a.sens", views), frames_in),
        "depth.bin of records": (write(folder / "a.bin", 2 * (struct.pack("<I", len(record)) + record)), depth_stream),
        "depth.bin of one stream": (
            write(folder / "b.bin", deflate(np.float32(depth / 1000).tobytes() * 2)),
            depth_stream,
        ),
        "pose": (write(folder / "pose.txt", matrix_text(views[0].pose)), read_matrix),
        "_info.txt": (folder / "frames/_info.txt", lambda _: frames_in(folder / "frames")),
        "depth image": (folder / "frames/frame-000000.depth.pgm", lambda _: frames_in(folder / "frames")),
        "colmap text": photos("colmap_text", "sparse/0/images.txt"),
        "colmap binary": photos("colmap_binary", "sparse/0/images.bin"),
        "transforms.json": photos("nerfstudio", "transforms.json"),
        "segments": (folder / "segs.json", groups),
        "annotation": (folder / "groups.json", groups),
        "label table": (
            write(folder / "a.tsv", "id\traw\n" + "3\tchair\n" * 9),
            lambda path: read_table(path, ["raw", "id"]),
        ),
        "labels": (write(folder / "labels.txt", "12\n" * 50), read_integers),
        "class list": (
            write(folder / "classes.txt", "wall\nfloor\n" * 9),
            lambda path: read_list(path, by_position=True),
        ),
        "binary ply": (write_ply(folder / "a.ply", xyz, rgb, polygons), read_scan_file),
        "text ply": (write_ply(folder / "b.ply", xyz, rgb, polygons, "ascii"), read_scan_file),
        "obj": (write(folder / "a.obj", obj), read_scan_file),
        "xyz": (write(folder / "a.xyz", "".join(f"{x} {y} {z} 1 2 3\n" for x, y, z in xyz)), read_scan_file),
        "csv": (write(folder / "a.csv", ",x,y,z\n" + "".join(f"1,{x},{y},{z}\n" for x, y, z in xyz)), read_scan_file),
        "mtl": (write(folder / "b.mtl", material), lambda _: read_scan_file(folder / "b.obj")),
        "pcd": (write_pcd(folder / "a.pcd", xyz), read_scan_file),
        "glb": (gltf.write(folder / "a.glb"), read_scan_file),
        "labels table": (write(folder / "labels.csv", "id,name\n1,wall\n2,floor\n"), class_names),
    }


def test_damage_gives_a_clear_error_or_data(tmp_path, room, caplog):
    caplog.set_level("ERROR", "pipeline")  # warnings quote damaged names, which pytest's workers cannot send
    rng = np.random.default_rng(0)
    for kind, (path, read) in samples(tmp_path, room).items():
        whole, refusals = path.read_bytes(), []
        read(path)
        with capped():
            for _ in range(TRIES):
                try:
                    read(write(path, damaged(whole, rng)))
                except InputError as error:
                    refusals.append(str(error))
        write(path, whole)
        assert refusals and all(str(tmp_path) in message or "--labels" in message for message in refusals), kind


def test_input_past_a_limit_is_refused_before_it_is_decoded(tmp_path, room):
    recording = write_sens(tmp_path / "a.sens", room.views[:1]).read_bytes()
    sizes = struct.pack("<4IfQ", 320, 240, 320, 240, 1000, 1)
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    write_frames(tmp_path / "frames", room.views[:1])
    with capped(150, 10):
        for header, message in [
            ((320, 240, 5000, 5000, 1000, 1), "limit is 20,000,000 pixels"),
            ((9000, 9000, 320, 240, 1000, 1), "limit is 80,000,000 pixels"),
            ((320, 240, 320, 240, 1000, 200_001), "limit is 200,000"),
        ]:
            with pytest.raises(InputError, match=message):
                frames_in(write(tmp_path / "a.sens", recording.replace(sizes, struct.pack("<4IfQ", *header))))
        write(tmp_path / "frames/color/0.jpg", (tmp_path / "huge.png").read_bytes())
        with pytest.raises(InputError, match="9000x9000"):
            frames_in(tmp_path / "frames")


def test_input_at_the_limits_on_frames_and_pixels_is_read_under_a_cap(tmp_path, room):
    view = room.views[0]
    header = write_sens(tmp_path / "a.sens", [view]).read_bytes()[: 12 + 6 + 256 + 28]
    write(
        tmp_path / "a.sens",
        header + struct.pack("<Q", 200_000) + (np.eye(4, dtype="<f4").tobytes() + bytes(32)) * 200_000,
    )
    large = replace(
        view,
        image=image_file(np.zeros((7700, 10_300), np.uint8), "JPEG"),
        color_camera=view.color_camera.resized(10_300, 7700),
        depth=np.ones((3870, 5160), np.uint16),
        depth_camera=view.depth_camera.resized(5160, 3870),
    )
    write_sens(tmp_path / "b.sens", [large])
    with capped():
        assert len(require_capture(tmp_path / "a.sens").frames()) == 200_000
        assert frames_in(tmp_path / "b.sens")[0].depth.sum() == 3870 * 5160


@pytest.mark.parametrize(("name", "line"), [("a.xyz", b"1 2 3\n"), ("a.csv", b"1,2,3\r"), ("a.obj", b"v 1 2 3\n")])
def test_a_text_scan_past_the_limit_is_refused_before_it_is_parsed(tmp_path, monkeypatch, name, line):
    monkeypatch.setattr("pipeline.datasets.scans.base.MAX_POINTS", 1_000_000)
    path = write(tmp_path / name, line * 12_000_000)
    with capped(60, 10), pytest.raises(InputError, match="over the limit of 1,000,000"):
        read_scan_file(path)
    path.unlink()


def test_the_limit_counts_points_and_not_titles_or_empty_lines(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.datasets.scans.base.MAX_POINTS", 10)
    assert len(read_scan_file(write(tmp_path / "a.csv", "Office\nx,y,z\n" + "1,2,3\r\n\r\n" * 10)).xyz) == 10
    with pytest.raises(InputError, match="over the limit of 10"):
        read_scan_file(write(tmp_path / "a.csv", "x,y,z\n" + "1,2,3\n" * 10 + "1,2,3"))


def test_huge_declared_sizes_reserve_no_memory(tmp_path):
    pcd = write_pcd(tmp_path / "a.pcd", np.zeros((3, 3))).read_bytes()
    write(tmp_path / "a.pcd", pcd.replace(b"POINTS 3", b"POINTS 49000000"))
    write(tmp_path / "b.pcd", pcd.replace(b"COUNT 1 1 1", b"COUNT 1 1 900000000"))
    instanced = Gltf()
    instanced.add_square()
    instanced.tree["accessors"][0] = {"componentType": 5126, "type": "VEC3", "count": 30_000_000}
    instanced.place({"mesh": 0})
    instanced.write(tmp_path / "a.glb")
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    corner = np.zeros(3, np.float32)
    ply = write_ply(tmp_path / "a.ply", np.eye(3), faces=[[0, 1, 2]], s=corner, t=corner).read_bytes()
    write(
        tmp_path / "a.ply", ply.replace(b"element vertex", b"comment TextureFile huge.png\n" * 14 + b"element vertex")
    )
    refusals = {"a.pcd": "ends early", "b.pcd": "ends early", "a.glb": "60,000,000 points", "a.ply": "1,134,000,000"}
    with capped(150, 10):
        for name, message in refusals.items():
            with pytest.raises(InputError, match=message):
                read_scan_file(tmp_path / name)
