"""Keeps chapters within what a file's lists can hold. FFmpeg would wrap their count, and cut a character in two.

An MP4 has a chapter track, and an MP3 a frame for each chapter. Beside those, each has a list that counts in one byte.
"""

import re

MOST_LISTED = 255
LONGEST_MP4_TITLE = 255  # bytes, in the Nero list
ID3_CONTENTS = re.compile(rb"CTOC(?=.{4}\0\0toc\0)", re.DOTALL)  # the frame's name, size, flags and identifier


def mp4_options(chapter_count: int) -> dict[str, str]:
    """The muxer's options, which leave out a Nero list that cannot hold every chapter."""
    return {"movflags": "+disable_chpl"} if chapter_count > MOST_LISTED else {}


def mp4_title(title: str) -> str:
    """As many of a chapter title's characters as the Nero list holds."""
    return title.encode("utf-8", "replace")[:LONGEST_MP4_TITLE].decode("utf-8", "ignore")


def without_id3_contents(head: bytes | bytearray) -> bytes:
    """An MP3's start, with its table of contents renamed. Players skip a frame whose name starts with X."""
    return ID3_CONTENTS.sub(b"XTOC", head, count=1)
