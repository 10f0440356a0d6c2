"""Tell whether a picture, a sound or a file was recorded. Without their bytes, different ones look the same."""

from __future__ import annotations

import re

from spinwatch.dialects.values import as_items, as_text, is_table
from spinwatch.text.basics import parse_json

# An address, a file's id, or base64 up to the end of its string.
_CONTENT = re.compile(r'''"\w{1,12}://|"file_id": ?"|(?:"|"b'|;base64,)[\w+/=-]{64,}+'?"''')
_MEDIA = r"\w{0,12}?(?:image|audio|video|screenshot|blob|binary|document)"
_MEDIA_TYPE = re.compile(_MEDIA)
_MENTIONS_MEDIA = re.compile(rf'"type": ?"{_MEDIA}')


def shows_its_content(part: object) -> bool:
    """Whether a part has its bytes or their address, so that an equal part is the same thing."""
    return _CONTENT.search(as_text(part) or "") is not None


def lacks_media(result: str) -> bool:
    """Whether a tool's result consists of content blocks, of which one is media that was not recorded."""
    if not result.startswith(("[", "{")) or not _MENTIONS_MEDIA.search(result):
        return False
    blocks = filter(is_table, as_items(parse_json(result)))
    return any(_MEDIA_TYPE.match(str(block.get("type"))) and not shows_its_content(block) for block in blocks)
