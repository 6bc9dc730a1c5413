"""Read the entries of a product feed in RSS or Atom, as Google Merchant Center defines it."""

from collections.abc import Iterator
from io import BufferedReader
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from streams.clicks.json_records import MAX_RECORD_BYTES
from streams.errors import NextclickError

_ENTRIES = ("item", "entry")
_GOOGLE = "{http://base.google.com/ns/1.0}"
_BLOCK_BYTES = 1 << 16


def is_xml(file: BufferedReader) -> bool:
    return file.peek(256).lstrip().startswith((b"<?xml", b"<rss", b"<feed"))


def _local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _object_of(element: Element) -> dict[str, Any]:
    """Return an element's children by name. Repeats make a list, and Google's names override the feed's."""
    by_tag: dict[str, list[Any]] = {}
    for child in sorted(element, key=lambda child: child.tag.startswith(_GOOGLE)):
        value = _object_of(child) if len(child) else (child.text or child.get("href", "")).strip()
        by_tag.setdefault(child.tag, []).append(value)
    return {tag.rpartition("}")[2]: own if len(own) > 1 else own[0] for tag, own in by_tag.items()}


def xml_entries(file: BufferedReader) -> Iterator[dict[str, Any]]:
    """Yield each entry as an object, and hold only one in memory."""
    parser: Any = XMLPullParser(["start", "end"])
    parents: list[Element] = []
    pending = 0  # bytes since the last entry
    try:
        while block := file.read(_BLOCK_BYTES):
            if not parents and b"<!ENTITY" in block:
                raise NextclickError("the XML declares entities; write their text in place")
            if (pending := pending + len(block)) > MAX_RECORD_BYTES + _BLOCK_BYTES:
                raise NextclickError(
                    f"no <item> or <entry> ends within the limit of {MAX_RECORD_BYTES:,} bytes"
                )
            parser.feed(block)
            for event, element in parser.read_events():
                if event == "start":
                    parents.append(element)
                elif _local_name(parents.pop()) in _ENTRIES and 0 < len(parents) <= 2:
                    yield _object_of(element)
                    parents[-1].remove(element)
                    pending = 0
        parser.close()
    except (ParseError, LookupError) as error:
        raise NextclickError(f"the XML cannot be read: {error}") from None
