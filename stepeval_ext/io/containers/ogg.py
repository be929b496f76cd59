"""Ogg, whose pages show where one stream ends and the next begins."""

from itertools import pairwise

from stepeval_ext.io.containers.errors import TruncatedError

MARK = b"OggS"
_HEADER = 27
_FIRST_PAGE = 2


def streams(data: bytes) -> list[bytes]:
    # Servers that stream often leave out the flag on the last page, so only a cut page counts.
    starts, position = [0], 0
    while position < len(data) and MARK.startswith(data[position : position + len(MARK)]):
        header = data[position : position + _HEADER]
        body = position + _HEADER + header[-1]
        end = body + sum(data[position + _HEADER : body])
        if end > len(data):
            raise TruncatedError("it ends inside a page")
        if position and header[5] & _FIRST_PAGE:
            starts.append(position)
        position = end
    return [data[start:end] for start, end in pairwise([*starts, len(data)])]
