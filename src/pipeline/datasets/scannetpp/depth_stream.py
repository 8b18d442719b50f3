"""The `depth.bin` of ScanNet++'s phone stream. It has no header, and comes in three encodings."""

import os
import zlib
from pathlib import Path

import lz4.block
import numpy as np

from pipeline.errors import reading
from pipeline.lifting.images import to_millimetres
from pipeline.records import Array

DEPTH_SHAPE = (192, 256)
FRAME_BYTES = 4 * 192 * 256  # as floats
MAX_RECORD_BYTES = 2 * FRAME_BYTES
SIZE_BYTES = 4  # before each record


class DepthStream:
    """One deflate stream of floats in metres, or a sized record for each frame: LZ4 of millimetres, or deflate."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            self.records = self._list_records() if self._begins_with_a_record() else None
        self._rewind()

    def read(self, number: int) -> Array:
        with reading(f"frame {number} of {self.path}"):
            if self.records is None:
                return self._inflate_to(number)
            if number >= len(self.records):
                raise ValueError(f"the file ends after {len(self.records)} frames")
            offset, size = self.records[number]
            with self.path.open("rb") as file:
                file.seek(offset)
                return _decode_record(file.read(size))

    def _begins_with_a_record(self) -> bool:
        with self.path.open("rb") as file:
            size = int.from_bytes(file.read(SIZE_BYTES), "little")
            try:
                _decode_record(file.read(min(size, MAX_RECORD_BYTES)))
            except (ValueError, zlib.error):
                return False
        return True

    def _list_records(self) -> list[tuple[int, int]]:
        """The offset and size of each."""
        records: list[tuple[int, int]] = []
        with self.path.open("rb") as file:
            end = os.fstat(file.fileno()).st_size
            while file.tell() < end:
                size = int.from_bytes(file.read(SIZE_BYTES), "little")
                if not 0 < size <= min(end - file.tell(), MAX_RECORD_BYTES):
                    raise ValueError(f"it is cut or damaged at frame {len(records)}")
                records.append((file.tell(), size))
                file.seek(size, os.SEEK_CUR)
        return records

    def _rewind(self) -> None:
        self.inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self.consumed_bytes = 0
        self.next_frame = 0

    def _inflate_to(self, number: int) -> Array:
        if number < self.next_frame:
            self._rewind()
        with self.path.open("rb") as file:
            while self.next_frame <= number:
                file.seek(self.consumed_bytes)
                packed = file.read(MAX_RECORD_BYTES)
                data = self.inflater.decompress(packed, FRAME_BYTES)
                if len(data) < FRAME_BYTES:
                    raise ValueError(f"the file ends inside frame {self.next_frame}")
                self.consumed_bytes += len(packed) - len(self.inflater.unconsumed_tail)
                self.next_frame += 1
        return _from_floats(data)


def _decode_record(record: bytes) -> Array:
    try:
        data = lz4.block.decompress(record, uncompressed_size=FRAME_BYTES // 2)
        return np.frombuffer(data, "<u2").reshape(DEPTH_SHAPE).copy()
    except (lz4.block.LZ4BlockError, ValueError):
        return _from_floats(zlib.decompressobj(-zlib.MAX_WBITS).decompress(record, FRAME_BYTES + 1))


def _from_floats(data: bytes) -> Array:
    return to_millimetres(np.frombuffer(data, "<f4").reshape(DEPTH_SHAPE))
