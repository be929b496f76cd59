"""What libsndfile gets wrong without a word, put right before it reads a file.

It trusts sizes that a streaming writer never filled in, reads only the first of several files that
were joined end to end, and reads a file that was cut short as if it were whole.
"""

import re

from stepeval_ext.io.containers import mpeg, ogg, sized

_FLAC_START = re.compile(rb"(?=fLaC[\x00\x80]\x00\x00\x22)")


def split_and_repair(data: bytes) -> list[bytes]:
    """The file, or the files joined in it, each with a true header. Raises TruncatedError."""
    if data.startswith(ogg.MARK):
        return ogg.streams(data)
    if _FLAC_START.match(data):
        return [file for file in _FLAC_START.split(data) if file]
    if mpeg.starts_like_mp3(data):
        return [mpeg.with_true_length(data)]
    return sized.with_true_sizes(data)
