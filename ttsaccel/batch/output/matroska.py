"""Writes a picture's aspect ratio into the header of a finished Matroska file, which PyAV cannot do before 19.

The picture's track is given a name that ends in `ROOM`, and the display size takes that room.
"""

import zlib
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

ROOM = " " * 48
SEGMENT = b"\x18\x53\x80\x67"  # the elements' identifiers
TRACKS = b"\x16\x54\xae\x6b"
TRACK_ENTRY = b"\xae"
NAME = b"\x53\x6e"
VIDEO = b"\xe0"
DISPLAY_WIDTH = b"\x54\xb0"
DISPLAY_HEIGHT = b"\x54\xba"
DISPLAY_UNIT = b"\x54\xb2"
RATIO_UNIT = b"\x03"  # the display size is no count of pixels
CHECKSUM = b"\xbf"
VOID = b"\xec"


class Element(NamedTuple):
    """An element, with its offsets in the file."""

    identifier: bytes
    start: int
    body: int
    end: int


def children(head: bytearray, start: int, end: int) -> Iterator[Element]:
    """An identifier or a size is one byte longer than the number of zero bits that it starts with."""
    while start < end:
        size_start = start + 9 - head[start].bit_length()
        size_length = 9 - head[size_start].bit_length()
        body = size_start + size_length
        size = int.from_bytes(head[size_start:body]) - (1 << 7 * size_length)
        yield Element(bytes(head[start:size_start]), start, body, body + size)
        start = body + size


def child(head: bytearray, parent: Element, identifier: bytes) -> Element:
    return next(found for found in children(head, parent.body, parent.end) if found.identifier == identifier)


def children_but(head: bytearray, parent: Element, *identifiers: bytes) -> bytes:
    kept = [found for found in children(head, parent.body, parent.end) if found.identifier not in identifiers]
    return b"".join(head[found.start : found.end] for found in kept)


def encoded(identifier: bytes, body: bytes) -> bytes:
    return identifier + (len(body) + (1 << 28)).to_bytes(4) + body


def with_aspect_ratio(original: bytes | bytearray, ratio: Fraction) -> bytes:
    """Return a file's start, of the same length, with this ratio of shown width to height for its first track."""
    head = bytearray(original)
    segment = child(head, Element(b"", 0, 0, len(head)), SEGMENT)
    tracks = child(head, segment, TRACKS)
    entry = child(head, tracks, TRACK_ENTRY)
    name = child(head, entry, NAME)

    video = children_but(head, child(head, entry, VIDEO), DISPLAY_WIDTH, DISPLAY_HEIGHT, DISPLAY_UNIT)
    video += encoded(DISPLAY_WIDTH, ratio.numerator.to_bytes(4))
    video += encoded(DISPLAY_HEIGHT, ratio.denominator.to_bytes(4))
    video += encoded(DISPLAY_UNIT, RATIO_UNIT)
    body = children_but(head, entry, NAME, VIDEO) + encoded(VIDEO, video)
    own_name = bytes(head[name.body : name.end - len(ROOM)])
    if own_name:
        body += encoded(NAME, own_name)
    spare = entry.end - entry.body - len(body) - len(encoded(VOID, b""))
    head[entry.body : entry.end] = body + encoded(VOID, bytes(spare))

    checksum = child(head, tracks, CHECKSUM)
    head[checksum.body : checksum.end] = zlib.crc32(head[checksum.end : tracks.end]).to_bytes(4, "little")
    return bytes(head)
