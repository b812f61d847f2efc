"""The scripts that are indexed as characters and pairs, because spaces do not mark their words."""

_HAN = [(0x3005, 0x3007), (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3347F)]
_KANA = [(0x3041, 0x30FF), (0x31F0, 0x31FF)]
# Korean has spaces, but glues particles to its nouns: 도서관에서는.
_HANGUL = [(0x1100, 0x11FF), (0xAC00, 0xD7FF)]
# Thai and Lao, Myanmar, Khmer, Bopomofo.
_OTHER = [(0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3105, 0x312F)]
UNSPACED_RANGES = _HAN + _KANA + _HANGUL + _OTHER


def _character_class(ranges: list[tuple[int, int]]) -> str:
    return "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges)


HAN = _character_class(_HAN)
KANA = _character_class(_KANA)
UNSPACED = _character_class(UNSPACED_RANGES)
