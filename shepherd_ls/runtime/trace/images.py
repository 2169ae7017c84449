"""Images as steps store them: base64 blocks of the Messages API.

An image that a model's server rejects would be sent again with every later request, so the limits
are checked before one joins a conversation. Only its header is parsed: the host decodes no pixels.
"""

from __future__ import annotations

import base64
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.trace.details import Json

LARGEST = 3_750_000
"""Five megabytes as base64."""
_LONGEST_SIDE = 8000
_DATA_URL = re.compile(r"data:[\w/+.-]*;base64,")
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)


def is_image(data: bytes) -> bool:
    return _SIGNATURE.match(data) is not None and b"\0" in data


def image_block(data: bytes, name: str) -> Json:
    """Raises UsageError if no model would take it."""
    import imagesize  # type: ignore[import-untyped]

    if not (found := _SIGNATURE.match(data)):
        raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
    if len(data) > LARGEST:
        raise UsageError(f"{name} is over {LARGEST:,} bytes, a model's limit. Scale it down.")
    width, height = imagesize.get(io.BytesIO(data))
    if min(width, height) <= 0:
        raise UsageError(f"{name} is a damaged image: it has no size. Save it again.")
    if max(width, height) > _LONGEST_SIDE:
        raise UsageError(
            f"{name} is {width} by {height} pixels, and a model takes {_LONGEST_SIDE} a side. "
            "Scale it down or crop it."
        )
    encoded = base64.b64encode(data).decode()
    source = {"type": "base64", "media_type": f"image/{found.lastgroup}", "data": encoded}
    return {"type": "image", "source": source}


def read_images(paths: Iterable[str | os.PathLike[str]], root: Path) -> list[Json]:
    """What the user attached: `data:` URLs, and files, whose paths may start at the workspace."""
    blocks = []
    for given in (os.fspath(each) for each in paths):
        if pasted := _DATA_URL.match(given):
            blocks.append(image_block(_decoded(given[pasted.end() :]), "The pasted image"))
            continue
        path = root / os.path.expanduser(given)
        if not os.path.isfile(path):
            raise UsageError(f"The image {given:.500} is not a file. Check its path.")
        try:
            with path.open("rb") as file:
                blocks.append(image_block(file.read(LARGEST + 1), given))
        except OSError as error:
            raise UsageError(
                f"Cannot read the image {given}: {error.strerror}. Check its permissions."
            ) from error
    return blocks


def data_url(block: Json) -> str:
    return "data:{media_type};base64,{data}".format_map(block["source"])


def _decoded(encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded)
    except ValueError as error:
        raise UsageError("The pasted image is not valid base64. Paste it again.") from error
