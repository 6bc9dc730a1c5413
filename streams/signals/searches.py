"""Splits text into words, and gives each search a key under which the live signals count its clicks."""

import re
import unicodedata
from functools import lru_cache

import numpy as np

from streams.jit.kernels import Bytes, Flags, Longs, kernel, step
from streams.jit.strings import NO_KEY, mix, read_only
from streams.visitors.views import Views

SEARCH_REACH = 8  # a search counts for this many events after it

_WORD = re.compile(r"\w+")
# Only on Latin and Greek letters: in other scripts a mark makes another letter.
_ACCENTS = re.compile("(?<=[a-z\u03b1-\u03c9])[\u0300-\u036f]+")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_NO_KEYS = np.empty(0, np.int64)


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def words_of(text: str) -> list[str]:
    """Return the words of a search or a title, without case, accents or punctuation."""
    if not (text := folded(text)).isascii():
        letters = unicodedata.normalize("NFD", text).translate(_PLAIN_LETTERS)
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", letters))
    return _WORD.findall(text)


def query_of(views: Views, event: int) -> str:
    start, size = views.events["query_at"][event], views.events["query_size"][event]
    return views.text[start : start + size].tobytes().decode()


@kernel
def _sum_word_hashes(text: Bytes) -> int:
    """Hash words that each end in a space, whatever their order. Snapshots hold these keys."""
    key = word = 0
    for byte in text:
        key, word = (key + mix(word), 0) if byte == 32 else (key, word * 257 + byte)
    return key


@lru_cache(1 << 14)
def search_key(query: str) -> int:
    return _sum_word_hashes(read_only("".join(f"{word} " for word in words_of(query)).encode(), np.uint8))


@kernel
def _flag_needed(views: Views, needed: Flags) -> None:
    """Flag the searches of each view's session, back to SEARCH_REACH before the view's own event."""
    for view in views.rows:
        first = view.end - view.session_events
        for place in range(view.end - 1, first - 1, -1):
            event = views.kept[place]
            needed[event] = views.events[event].query_size > 0
            if event == view.event:
                first = place - SEARCH_REACH
            if place <= first:
                break


def search_keys(views: Views) -> Longs:
    """Return a key for each of the views' events that `latest_search` can find. Most batches have none."""
    if not views.events["query_size"].any():
        return _NO_KEYS
    _flag_needed(views, needed := np.zeros(len(views.events), np.bool_))
    keys = np.zeros(len(needed), np.int64)
    keys[needed] = [search_key(query_of(views, event)) for event in np.flatnonzero(needed).tolist()]
    return keys


@step
def latest_search(views: Views, keys: Longs, first: int, last: int) -> int:
    """Return the key of the newest search among `kept[first : last + 1]` that is within reach, or NO_KEY."""
    for place in range(last, max(first - 1, last - SEARCH_REACH - 1), -1):
        if views.events[views.kept[place]].query_size:
            return int(keys[views.kept[place]])
    return NO_KEY


def compile_searches(views: Views) -> None:
    """Compile the kernels that only a batch with a search would call."""
    _flag_needed(views, np.zeros(len(views.events), np.bool_))
    search_key("")
