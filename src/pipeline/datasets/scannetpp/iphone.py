"""ScanNet++'s phone stream: a video and `depth.bin`, or the frames that the toolkit extracts from them."""

import os
import re
import struct
import zlib
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import lz4.block
import numpy as np

from pipeline.datasets.formats.calibration import camera_from
from pipeline.datasets.formats.colmap import read_colmap
from pipeline.datasets.formats.frame_images import read_depth_image, read_photo
from pipeline.datasets.formats.text import read_json
from pipeline.errors import reading
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.records import Array
from pipeline.records.views import Camera, Frame, Photo, View

VIDEO_SIZE = (1920, 1440)  # what the intrinsics refer to
DEPTH_SHAPE = (192, 256)
FLOAT_BYTES = 4 * 192 * 256


@dataclass(frozen=True)
class Iphone:
    folder: Path

    def files(self) -> list[Path]:
        """Empty unless there are both images and poses."""
        images, depth, poses = self._images, self._depth, self._first("pose_intrinsic_imu.json", "colmap")
        return [images, poses, *([depth] if depth else [])] if images and poses else []

    def frames(self) -> list[Frame]:
        """A frame's number, not its place in a list, joins its pose to the video."""
        path = self.folder / "pose_intrinsic_imu.json"
        if path.is_file():
            with reading(path):
                shots = {
                    name: (
                        np.reshape(each["aligned_pose"], (4, 4)),
                        camera_from(np.array(each["intrinsic"]), VIDEO_SIZE, path),
                    )
                    for name, each in read_json(path).items()  # the key `pose` is ARKit's, and does not fit the mesh
                }
        else:
            shots = read_colmap(self.folder / "colmap")
        numbered = {int(re.findall(r"\d+", name)[-1]): shot for name, shot in shots.items()}
        if self._images == self.folder / "rgb":
            numbered = {number: shot for number, shot in numbered.items() if self._extracted("rgb", number).is_file()}
        return [
            Frame(str(number), numbered[number][0], partial(self._read, number, *numbered[number]))
            for number in sorted(numbered)
        ]

    def _read(self, number: int, pose: Array, camera: Camera) -> View | Photo:
        image, size = self._video.read(number) if self._video else read_photo(self._extracted("rgb", number))
        if self._depth is None:
            return Photo(camera.resized(*size), image)
        depth = self._stream.read(number) if self._stream else read_depth_image(self._extracted("depth", number))
        sensor = replace(camera, lens="pinhole").resized(depth.shape[1], depth.shape[0])
        return View(str(number), pose, camera.resized(*size), sensor, image, depth)

    def _first(self, *names: str) -> Path | None:
        return next((self.folder / name for name in names if (self.folder / name).exists()), None)

    def _extracted(self, part: str, number: int) -> Path:
        return self.folder / part / f"frame_{number:06d}.{'jpg' if part == 'rgb' else 'png'}"

    @cached_property
    def _images(self) -> Path | None:
        return self._first("rgb.mkv", "rgb.mp4", "rgb")

    @cached_property
    def _depth(self) -> Path | None:
        return self._first("depth.bin", "depth")

    @cached_property
    def _video(self) -> "Video | None":
        return Video(self._images) if self._images and self._images.is_file() else None

    @cached_property
    def _stream(self) -> "DepthStream | None":
        return DepthStream(self._depth) if self._depth and self._depth.is_file() else None


class Video:
    """Frames by number. Their time stamps are listed without decoding, so dropped frames shift nothing."""

    def __init__(self, path: Path) -> None:
        import av

        self.path, self.open = path, partial(av.open, str(path))
        with reading(path), self.open() as container:
            self.stamps = sorted(packet.pts for packet in container.demux(video=0) if packet.pts is not None)

    def read(self, number: int) -> tuple[bytes, tuple[int, int]]:
        with reading(f"frame {number} of {self.path}"), self.open() as container:
            if number >= len(self.stamps):
                raise ValueError(f"the video ends after {len(self.stamps)} frames")
            container.seek(self.stamps[number], stream=container.streams.video[0])
            frame = next(frame for frame in container.decode(video=0) if frame.pts == self.stamps[number])
            return to_jpeg(frame.to_ndarray(format="rgb24")), (frame.width, frame.height)


class DepthStream:
    """`depth.bin` has no header. It is one deflate stream of floats, or sized records of LZ4 or deflate."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            self.records = self._list_records()
        self._rewind()

    def read(self, number: int) -> Array:
        with reading(f"frame {number} of {self.path}"):
            if self.records is None:
                return self._inflate_to(number)
            if number >= len(self.records):
                raise ValueError(f"the file ends after {len(self.records)} frames")
            with self.path.open("rb") as file:
                file.seek(self.records[number][0])
                return _decode_record(file.read(self.records[number][1]))

    def _list_records(self) -> list[tuple[int, int]] | None:
        records: list[tuple[int, int]] = []
        with self.path.open("rb") as file:
            size = int.from_bytes(file.read(4), "little")
            try:
                _decode_record(file.read(min(size, 2 * FLOAT_BYTES)))
            except (ValueError, zlib.error):
                return None
            at, end = 0, os.fstat(file.fileno()).st_size
            while at < end:
                file.seek(at)
                (size,) = struct.unpack("<I", file.read(4).ljust(4, b"\xff"))
                if not 0 < size <= min(end - at - 4, 2 * FLOAT_BYTES):
                    raise ValueError(f"it is cut or damaged at frame {len(records)}")
                records.append((at + 4, size))
                at += 4 + size
        return records

    def _rewind(self) -> None:
        self.inflater, self.consumed, self.next_frame = zlib.decompressobj(-zlib.MAX_WBITS), 0, 0

    def _inflate_to(self, number: int) -> Array:
        if number < self.next_frame:
            self._rewind()
        with self.path.open("rb") as file:
            while self.next_frame <= number:
                file.seek(self.consumed)
                packed = file.read(2 * FLOAT_BYTES)
                data = self.inflater.decompress(packed, FLOAT_BYTES)
                if len(data) < FLOAT_BYTES:
                    raise ValueError(f"the file ends inside frame {self.next_frame}")
                self.consumed += len(packed) - len(self.inflater.unconsumed_tail)
                self.next_frame += 1
        return _from_floats(data)


def _decode_record(record: bytes) -> Array:
    try:
        data = lz4.block.decompress(record, uncompressed_size=FLOAT_BYTES // 2)
        return np.frombuffer(data, "<u2").reshape(DEPTH_SHAPE).copy()
    except (lz4.block.LZ4BlockError, ValueError):
        return _from_floats(zlib.decompressobj(-zlib.MAX_WBITS).decompress(record, FLOAT_BYTES + 1))


def _from_floats(data: bytes) -> Array:
    return to_millimetres(np.frombuffer(data, "<f4").reshape(DEPTH_SHAPE))
