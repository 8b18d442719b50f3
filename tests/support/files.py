"""Writers for the formats that the product reads, made from the formats' descriptions and not from its readers."""

import io
import json
import struct
import zlib

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "u2": "ushort", "i4": "int"}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_ply(path, xyz, rgb=None, faces=(), encoding="binary_little_endian", **extra):
    columns = dict(zip("xyz", xyz.T, strict=True))
    if rgb is not None:
        columns |= dict(zip(("red", "green", "blue"), rgb.T, strict=True))
    columns |= extra
    header = ["ply", f"format {encoding} 1.0", f"element vertex {len(xyz)}"]
    header += [f"property {PLY_TYPES[values.dtype.str[1:]]} {name}" for name, values in columns.items()]
    if len(faces):
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    order = ">" if "big" in encoding else "<"
    vertices = np.rec.fromarrays(columns.values(), [(name, order + v.dtype.str[1:]) for name, v in columns.items()])
    if encoding == "ascii":
        rows = [*vertices.tolist(), *([len(face), *face] for face in faces)]
        body = "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()
    elif isinstance(faces, np.ndarray):
        layout = [("count", "u1"), ("corners", f"{order}i4", faces.shape[1:])]
        body = vertices.tobytes() + np.rec.fromarrays([np.full(len(faces), faces.shape[1]), faces], layout).tobytes()
    else:
        body = vertices.tobytes() + b"".join(struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces)
    return write(path, "\n".join([*header, "end_header\n"]).encode() + body)


def image_file(pixels, kind):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def deflate(data):
    return zlib.compress(data, 1, -zlib.MAX_WBITS)


def intrinsics(camera):
    return np.array([[camera.fx, 0, camera.cx, 0], [0, camera.fy, camera.cy, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def matrix_text(matrix):
    return "".join(" ".join(map(repr, row)) + "\n" for row in matrix.tolist())


def write_sens(path, views):
    color, depth = views[0].color_camera, views[0].depth_camera
    parts = [struct.pack("<IQ", 4, 6), b"sensor"]
    parts += [m.astype("<f4").tobytes() for m in (intrinsics(color), np.eye(4), intrinsics(depth), np.eye(4))]
    parts.append(struct.pack("<2i4IfQ", 2, 1, color.width, color.height, depth.width, depth.height, 1000, len(views)))
    for view in views:
        packed = zlib.compress(view.depth.astype("<u2").tobytes(), 1)
        parts += [view.pose.astype("<f4").tobytes(), struct.pack("<4Q", 0, 0, len(view.image), len(packed))]
        parts += [view.image, packed]
    return write(path, b"".join(parts))


def write_frames(folder, views, layout="python"):
    """Frames are numbered 0, 5, 10 and so on, which sorts wrongly as text where it is not padded."""
    color, depth = intrinsics(views[0].color_camera), intrinsics(views[0].depth_camera)
    for number, view in zip(range(0, 5 * len(views), 5), views, strict=True):
        name = {
            "python": f"{{}}/{number}.{{}}",
            "25k": f"{{}}/{number:06d}.{{}}",
            "cpp": f"frame-{number:06d}.{{}}.{{}}",
        }[layout]
        write(folder / name.format("color", "jpg"), view.image)
        write(folder / name.format("pose", "txt"), matrix_text(view.pose))
        if layout == "cpp":
            header = f"P5\n# 16 bit, shift 1000\n{view.depth.shape[1]} {view.depth.shape[0]}\n65535\n"
            write(folder / name.format("depth", "pgm"), header.encode() + view.depth.astype(">u2").tobytes())
        else:
            write(folder / name.format("depth", "png"), image_file(view.depth, "PNG"))
    if layout == "cpp":
        rows = {"Color": color, "Depth": depth}
        lines = [f"m_calibration{key}Intrinsic = {' '.join(map(str, value.flat))}\n" for key, value in rows.items()]
        write(folder / "_info.txt", "m_depthShift = 1000\n" + "".join(lines))
    else:
        name = "intrinsic/intrinsic_{}.txt" if layout == "python" else "intrinsics_{}.txt"
        write(folder / name.format("color"), matrix_text(color))
        write(folder / name.format("depth"), matrix_text(depth))


def write_annotation(segments, annotation, vertices, objects):
    """Segment ids are sparse, and object ids start at 0."""
    write(segments, {"segIndices": (7 * np.arange(vertices) + 3).tolist()})
    groups = [
        {"id": number, "objectId": number, "label": name, "segments": (7 * np.asarray(members) + 3).tolist()}
        for number, (name, members) in enumerate(objects)
    ]
    write(annotation, {"segGroups": groups})


def colmap_pose(pose):
    """World-to-camera w, x, y, z and translation."""
    inverse = np.linalg.inv(pose)
    return [*np.roll(Rotation.from_matrix(inverse[:3, :3]).as_quat(), 1).tolist(), *inverse[:3, 3].tolist()]


def write_colmap(folder, model, camera, poses):
    """Every other image has no keypoints, and so an empty second line."""
    values = [camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5, *camera.distortion * (model != "PINHOLE")]
    write(folder / "cameras.txt", f"# cameras\n7 {model} {camera.width} {camera.height} {' '.join(map(str, values))}\n")
    lines = [
        f"{number} {' '.join(map(str, colmap_pose(pose)))} 7 {name}\n{'1.5 2.5 -1' * (number % 2)}\n"
        for number, (name, pose) in enumerate(poses.items())
    ]
    write(folder / "images.txt", "".join(["# images\n", *lines]))


def write_photos(folder, views, layout, world=None):
    """`world` is what nerfstudio applied to COLMAP's poses."""
    camera, names = views[0].color_camera, [f"left/photo {number}.jpg" for number in range(len(views))]
    for name, view in zip(names, views, strict=True):
        write(folder / "images" / name, view.image)
    size, values = (camera.width, camera.height), (camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5)
    poses = dict(zip(names, (view.pose for view in views), strict=True))
    if layout == "colmap_text":
        write_colmap(folder / "sparse/0", "PINHOLE", camera, poses)
    elif layout == "colmap_binary":
        write(folder / "sparse/0/cameras.bin", struct.pack("<Q2I2Q4d", 1, 7, 1, *size, *values))
        images = [
            struct.pack(f"<I7dI{len(name) + 1}sQ2dq", n, *colmap_pose(pose), 7, name.encode(), 1, 1, 2, -1)
            for n, (name, pose) in enumerate(poses.items())
        ]
        write(folder / "sparse/0/images.bin", b"".join([struct.pack("<Q", len(views)), *images]))
    else:
        applied = np.eye(4) if world is None else world
        frames = [
            {"file_path": f"./images/{name}", "transform_matrix": (applied @ view.pose * (1, -1, -1, 1)).tolist()}
            for name, view in zip(names, views, strict=True)
        ]
        keys = dict(zip(("w", "h", "fl_x", "fl_y", "cx", "cy"), size + values, strict=True))
        write(folder / "transforms.json", keys | {"frames": frames, "applied_transform": applied[:3].tolist()})
    return folder
