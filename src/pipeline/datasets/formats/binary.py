"""Fixed records in binary files."""

import struct
from typing import Any, BinaryIO


def unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    data = file.read(struct.calcsize(layout))
    if len(data) < struct.calcsize(layout):
        raise ValueError("it ends early")
    return struct.unpack(layout, data)
