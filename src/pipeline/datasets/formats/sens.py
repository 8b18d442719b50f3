"""ScanNet's .sens recordings, read by seeking: only the frames that are asked for are ever decoded."""

import os
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pipeline.datasets.formats.binary import unpack
from pipeline.datasets.formats.calibration import (
    MAX_DEPTH_PIXELS,
    MAX_PHOTO_PIXELS,
    camera_from,
    photo_size,
    require_frame_count,
    require_size,
)
from pipeline.errors import reading
from pipeline.lifting.images import to_jpeg, to_millimetres
from pipeline.records import Array
from pipeline.records.views import Frame, View

VERSION = 4
RAW, ZLIB = 0, 1  # depth codecs; colour is RAW, or a PNG or JPEG file
FRAME_BYTES = 96


@dataclass(frozen=True)
class _Header:
    color_matrix: Array
    depth_matrix: Array
    color_codec: int
    depth_codec: int
    color_size: tuple[int, int]
    depth_size: tuple[int, int]
    depth_shift: float


def read_sens(path: Path) -> list[Frame]:
    with reading(path), path.open("rb", buffering=0) as file:
        header, count = _read_header(file)
        end, frames = os.fstat(file.fileno()).st_size, []
        for index in range(count):
            if file.tell() + FRAME_BYTES > end:
                raise ValueError(f"it ends before frame {index} of {count}")
            *pose, _, _, color_bytes, depth_bytes = unpack(file, "<16f4Q")
            if file.tell() + color_bytes + depth_bytes > end:
                raise ValueError(f"it ends inside frame {index} of {count}")
            matrix = np.reshape(pose, (4, 4))
            load = partial(_read_frame, path, header, index, matrix, file.tell(), color_bytes, depth_bytes)
            frames.append(Frame(str(index), matrix, load))
            file.seek(color_bytes + depth_bytes, os.SEEK_CUR)
    return frames


def _read_header(file: BinaryIO) -> tuple[_Header, int]:
    version, name_bytes = unpack(file, "<IQ")
    if version != VERSION or name_bytes > 4096:
        raise ValueError(f"it is not a .sens file of version {VERSION}")
    file.seek(name_bytes, os.SEEK_CUR)
    color, _, depth, _ = np.reshape(unpack(file, "<64f"), (4, 4, 4))  # depth is already in the colour camera's frame
    color_codec, depth_codec, *sizes, shift, count = unpack(file, "<2i4IfQ")
    if color_codec not in (0, 1, 2) or depth_codec not in (RAW, ZLIB):
        raise ValueError(f"colour codec {color_codec} with depth codec {depth_codec} is not supported")
    if not 0 < shift < 1e6:
        raise ValueError("its depth shift is out of range")
    require_size((sizes[0], sizes[1]), MAX_PHOTO_PIXELS, f"The colour of {file.name}")
    require_size((sizes[2], sizes[3]), MAX_DEPTH_PIXELS, f"The depth of {file.name}")
    require_frame_count(count, file.name)
    return _Header(color, depth, color_codec, depth_codec, (sizes[0], sizes[1]), (sizes[2], sizes[3]), shift), count


def _read_frame(
    path: Path, header: _Header, index: int, pose: Array, at: int, color_bytes: int, depth_bytes: int
) -> View:
    source, (width, height) = f"frame {index} of {path}", header.depth_size
    with reading(source), path.open("rb") as file:
        file.seek(at)
        image, packed = file.read(color_bytes), file.read(depth_bytes)
        if header.color_codec == RAW:
            image = to_jpeg(np.frombuffer(image, np.uint8).reshape(*header.color_size[::-1], 3))
        if not packed:
            packed = bytes(2 * width * height)
        elif header.depth_codec == ZLIB:
            inflater = zlib.decompressobj()
            packed = inflater.decompress(packed, 2 * width * height + 1)
            if not inflater.eof:
                raise ValueError("its depth map is damaged")
        depth = to_millimetres(np.frombuffer(packed, "<u2").reshape(height, width), header.depth_shift)
        color_camera = camera_from(header.color_matrix, photo_size(image, source), source)
    return View(str(index), pose, color_camera, camera_from(header.depth_matrix, (width, height), source), image, depth)
