"""Datasets in the layouts in which they are downloaded."""

import struct
from dataclasses import replace

import av
import lz4.block
import numpy as np
from PIL import Image

from pipeline.datasets.readers import open_dataset
from pipeline.lifting.images import open_image, to_jpeg
from pipeline.settings.datasets import DatasetSettings
from support.files import deflate, image_file, intrinsics, write, write_annotation, write_colmap, write_ply, write_sens

SCANNET_IDS = {  # the table's id, then the NYU40 id
    "wall": (1, 1), "chair": (2, 5), "floor": (3, 2), "table": (4, 7), "door": (5, 8), "sofa": (6, 6),
    "cabinet": (7, 3), "shelf": (8, 15), "bed": (11, 4), "picture": (15, 11), "monitor": (19, 40),
    "refrigerator": (27, 24), "lamp": (28, 35), "plant": (40, 40), "bin": (56, 39), "rack": (87, 39),
}  # fmt: skip


def reader(kind, root, **settings):
    return open_dataset(DatasetSettings(kind, str(root), **settings))


def write_splits(root, **splits):
    for name, scenes in splits.items():
        write(root / f"{name}.txt", "".join(f"{scene}\n" for scene in scenes))


def write_scannet_scene(root, scene, room, held_out=False):
    folder = root / ("scans_test" if held_out else "scans") / scene
    write_ply(folder / f"{scene}_vh_clean_2.ply", room.scan.xyz, room.scan.rgb, room.scan.faces)
    write(folder / f"{scene}.txt", "sceneType = Living room / Lounge\n")
    if not held_out:
        segments, annotation = folder / f"{scene}_vh_clean_2.0.010000.segs.json", folder / f"{scene}.aggregation.json"
        write_annotation(segments, annotation, len(room.scan.xyz), room.objects)
    if room.views:
        write_sens(folder / f"{scene}.sens", room.views)
    table = root / "scannetv2-labels.combined.tsv"
    if not table.exists():
        rows = [
            f"{a}\t{name}\t{name}\t1\t{b}\t{name.replace('frig', 'fridg')}\t\t" for name, (a, b) in SCANNET_IDS.items()
        ]
        write(table, "\r\n".join(["id\traw_category\tcategory\tcount\tnyu40id\tnyu40class\tmpcat40\tindex", *rows]))
    return folder


def write_s3dis_room(root, area, name, room, aligned=False):
    folder = root / area / name
    for number, (label, members) in enumerate(room.objects, 1):
        rows = np.concatenate([room.scan.xyz[members], room.scan.rgb[members]], 1)
        layout = " ".join(["%.3f"] * 3 + ["%d" if aligned else "%.6f"] * 3) + "\n"
        write(
            folder / "Annotations" / f"{label.split()[-1]}_{number}.txt", "".join(layout % tuple(row) for row in rows)
        )
    if not aligned:
        write(root / area / f"{area}_alignmentAngle.txt", f"## angles\n## room degrees\n{name} 90\n")
    return folder


def write_scannetpp_scene(root, scene, room, mapping="", mask=()):
    folder = root / "data" / scene
    count = len(room.scan.xyz)
    write_ply(folder / "scans/mesh_aligned_0.05.ply", room.scan.xyz, room.scan.rgb, room.scan.faces)
    write_annotation(folder / "scans/segments.json", folder / "scans/segments_anno.json", count, room.objects)
    write(folder / "scans/mesh_aligned_0.05_mask.txt", "".join(f"{index}\n" for index in mask))
    table = root / "metadata/semantic_benchmark/map_benchmark.csv"
    kept = sorted({*SCANNET_IDS, "kitchen cabinet", "kitchen counter", "tv", "container"})
    write(table, "class,semantic_map_to,instance_map_to\n" + (mapping or "".join(f"{name},,\n" for name in kept)))
    return folder


def fisheye_of(view):
    """The view's image as an equidistant lens with k1 = 0.05 would take it, and that camera."""
    source = view.color_camera
    camera = replace(source, lens="fisheye", fx=source.fx * 1.2, fy=source.fy * 1.2, distortion=(0.05, 0.0, 0.0, 0.0))
    rows, columns = np.indices((camera.height, camera.width))
    a, b = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy
    angles = np.linspace(0, 1.5, 1000)
    bent = np.hypot(a, b).clip(1e-9)
    widening = np.tan(np.interp(bent, angles * (1 + 0.05 * angles**2), angles)) / bent
    u = (a * widening * source.fx + source.cx).round().astype(int).clip(0, source.width - 1)
    v = (b * widening * source.fy + source.cy).round().astype(int).clip(0, source.height - 1)
    return to_jpeg(np.asarray(open_image(view.image))[v, u]), camera


def write_dslr(folder, views, undistorted=False, colmap=True, blurred=()):
    shots = {
        f"DSC{n:05d}.JPG": (v.image, v.color_camera) if undistorted else fisheye_of(v) for n, v in enumerate(views)
    }
    poses = dict(zip(shots, (view.pose for view in views), strict=True))
    _, camera = next(iter(shots.values()))
    for name, (image, _) in shots.items():
        write(folder / "dslr" / ("resized_undistorted_images" if undistorted else "resized_images") / name, image)
    if colmap and not undistorted:
        write_colmap(folder / "dslr/colmap", "OPENCV_FISHEYE", camera, poses)

    frames = []
    for number, (name, pose) in enumerate(poses.items()):
        matrix = (pose * (1, -1, -1, 1))[[1, 0, 2, 3]] * [[1], [1], [-1], [1]]
        frames.append({"file_path": name, "transform_matrix": matrix.tolist(), "is_bad": number in blurred})
    shift = 0 if undistorted else 0.5
    content = {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx + shift, "cy": camera.cy + shift}
    content |= {"w": camera.width, "h": camera.height, "k1": camera.distortion[0], "frames": frames[1:]}
    content |= {"test_frames": [frames[0], frames[0] | {"file_path": "DSC99999.JPG"}]}
    write(folder / "dslr/nerfstudio" / f"transforms{'_undistorted' * undistorted}.json", content)


def depth_bin(depths, encoding):
    floats = [(depth / 1000).astype("<f4").tobytes() for depth in depths]
    if encoding == "whole":
        return deflate(b"".join(floats))
    packed = (
        map(deflate, floats)
        if encoding == "deflate"
        else (lz4.block.compress(d.tobytes(), store_size=False) for d in depths)
    )
    return b"".join(struct.pack("<I", len(record)) + record for record in packed)


def write_iphone(folder, views, encoding="lz4"):
    """`views` must have one camera for colour and depth. With the encoding `extracted`, frames are separate files."""
    folder = folder / "iphone"
    quarter_turn = np.eye(4)[[1, 0, 2, 3]] * [[-1], [1], [1], [1]]
    matrix = intrinsics(views[0].color_camera.resized(1920, 1440))[:3, :3].tolist()
    records = [
        {"pose": (quarter_turn @ v.pose).tolist(), "aligned_pose": v.pose.tolist(), "intrinsic": matrix} for v in views
    ]
    write(folder / "pose_intrinsic_imu.json", {f"frame_{number:06d}": each for number, each in enumerate(records)})
    depths = [np.asarray(Image.fromarray(view.depth).resize((256, 192), Image.Resampling.NEAREST)) for view in views]
    if encoding == "extracted":
        for number, (view, depth) in enumerate(zip(views, depths, strict=True)):
            write(folder / f"rgb/frame_{number:06d}.jpg", view.image)
            write(folder / f"depth/frame_{number:06d}.png", image_file(depth, "PNG"))
        return depths
    write(folder / "depth.bin", depth_bin(depths, encoding))
    pictures = [np.asarray(open_image(view.image)) for view in views]
    write_video(folder / "rgb.mkv", pictures)
    return depths


def write_video(path, pictures):
    """Lossy, and with frames that are stored out of order."""
    height, width, _ = pictures[0].shape
    with av.open(str(path), "w") as container:
        options = {"g": "4", "bf": "2", "b": "40M"}
        stream = container.add_stream("mpeg4", rate=60, options=options, width=width, height=height)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
