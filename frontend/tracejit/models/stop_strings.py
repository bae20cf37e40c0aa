"""Turns stop strings into an automaton that reads tokens, so that a graph can match text without a tokenizer."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE}
_BYTES |= {chr(256 + place): byte for place, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}
"""The alphabet of byte-level tokenizers."""


def _spellings(tokenizer: Any) -> dict[int, bytes]:
    """What each token adds to a text. In bytes, as it may be part of a character."""
    decoder = tokenizer.decoder
    kinds = b"" if decoder is None else decoder.__getstate__()

    def spelled(token: str) -> bytes:
        if b'"ByteLevel"' in kinds and all(each in _BYTES for each in token):
            return bytes(_BYTES[each] for each in token)
        if b'"ByteFallback"' in kinds and re.fullmatch("<0x[0-9a-fA-F]{2}>", token):
            return bytes.fromhex(token[3:5])
        # A text's first token would lose its space.
        return (f" {token}" if decoder is None else decoder.decode(["a", token])[1:]).encode()

    return {number: spelled(token) for token, number in tokenizer.get_vocab().items()}


def _by_bytes(strings: list[bytes]) -> NDArray[np.int32]:
    """As `automaton`, for single bytes. A state is the longest start of a string that the text ends with."""
    starts = sorted({string[:size] for string in strings for size in range(len(string))})
    states = {start: state for state, start in enumerate(starts)}
    table = np.zeros((len(starts), 256), np.int32)
    for start, state in states.items():
        for byte in set(b"".join(strings)):
            text = start + bytes([byte])
            following = next(states[text[cut:]] for cut in range(len(text) + 1) if text[cut:] in states)
            table[state, byte] = 2 * following + text.endswith(tuple(strings))
    return table


@functools.lru_cache(4)
def _by_tokens(strings: tuple[str, ...], tokenizer: Any, words: int, tokenizer_size: int) -> NDArray[np.int32]:
    """`tokenizer_size` only tells the cache of added tokens."""
    steps, spellings = _by_bytes([each.encode() for each in strings]), _spellings(tokenizer)
    texts = [spellings.get(word, b"") for word in range(words)]
    sizes, joined = np.array(list(map(len, texts))), np.frombuffer(b"".join(texts), np.uint8)
    firsts, table = sizes.cumsum() - sizes, np.tile(2 * np.arange(len(steps), dtype=np.int32)[:, None], words)
    for place in range(sizes.max()):
        longer = np.flatnonzero(sizes > place)
        entries = table[:, longer]
        table[:, longer] = steps[entries // 2, joined[firsts[longer] + place]] | entries % 2
    return table


def automaton(strings: Any, tokenizer: Any, words: int) -> NDArray[np.int32]:
    """`(states, words)`: twice the next state, plus 1 if a string ends within that token. It starts in state 0."""
    listed = [strings] if isinstance(strings, str) else strings
    if not isinstance(listed, list | tuple) or not all(isinstance(each, str) and each for each in listed):
        raise ValueError(f"stop_strings must be a string or a list of strings, none of them empty, not {strings!r}")
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "get_vocab_size"):
        raise TypeError(f"stop_strings needs tokenizer=, from tokenizers or transformers, not {tokenizer!r:.60}")
    return _by_tokens(tuple(listed), backend, words, backend.get_vocab_size())
