"""Reduce a word to its stems, without case, accents or inflection.

Batteries → batteri    CAFÉ → cafe    Straße → strass    доставки → доставк
"""

import re
import threading
import unicodedata
from collections.abc import Callable
from typing import Any

import Stemmer

from ..cache import Memo

LONGEST_WORD = 200
"""Longer words are kept whole and unanalysed, so that time stays linear in the input."""
_MOST_STEMS = 100_000

# Most scripts point to one Snowball language. Latin does not, so it follows `language=`.
_BY_SCRIPT = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "HEBREW": None,
    "LATIN": "english",
    "TAMIL": "tamil",
}
# The scripts that a language is written in, if not Latin alone.
_SCRIPTS = {language: [script] for script, language in _BY_SCRIPT.items()} | {
    "nepali": ["DEVANAGARI"],
    "persian": ["ARABIC"],
    "serbian": ["CYRILLIC", "LATIN"],
    "yiddish": ["HEBREW"],
}

_CODES = {
    "ar": "arabic", "ca": "catalan", "da": "danish", "de": "german", "el": "greek",
    "en": "english", "es": "spanish", "eu": "basque", "fi": "finnish", "fr": "french",
    "ga": "irish", "hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian",
    "it": "italian", "lt": "lithuanian", "ne": "nepali", "nl": "dutch", "no": "norwegian",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "sr": "serbian", "sv": "swedish",
    "ta": "tamil", "tr": "turkish", "yi": "yiddish",
    # These need no stemmer, and the Latin words among them are mostly English.
    **dict.fromkeys(["zh", "chinese", "ja", "japanese", "ko", "korean", "th", "thai"], "english"),
}  # fmt: skip

# Only the accents of European alphabets; Thai and Hindi marks are vowels. й is a letter apart.
_ACCENT = re.compile("(?<!и)\u0306|[\u0300-\u0305\u0307-\u036f]")
_STROKED = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


def _unaccented(word: str) -> str:
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare).translate(_STROKED)


def snowball_name(language: str | None) -> str | None:
    """The stemmer for a language's name or ISO 639-1 code."""
    name = _CODES.get(str(language).lower(), str(language).lower())
    if language is not None and name not in Stemmer.algorithms():
        raise ValueError(
            f"language={language!r} has no Snowball stemmer. Use None for no stemming, "
            f"or one of: {', '.join(Stemmer.algorithms())}."
        )
    return None if language is None else name


def language_of(stemmer: Any, language: str | None) -> str | None:
    """The named language, or else English, once a PyStemmer object is seen to agree with it."""
    name = snowball_name(language or "english")
    words = ["generously", "häuser", "chevaux", "niños", "fietsen", "доставки"]
    if stemmer.stemWords(words) != Stemmer.Stemmer(name).stemWords(words):
        raise ValueError(f'stemmer= does not stem {name}. Name its language: language="german".')
    return name


class _Stemmers(threading.local):
    """The stemming function for each script. A PyStemmer instance must stay on one thread."""

    def __init__(self, languages: dict[str, str | None]) -> None:
        self.by_script: dict[str, Callable[[str], str]] = {
            script: Stemmer.Stemmer(language, 0).stemWord
            for script, language in languages.items()
            if language
        }


class Stemming:
    """Stems words of one script as `language`, and others by their script. None stems nothing."""

    def __init__(self, language: str | None) -> None:
        languages: dict[str, str | None] = {}
        if language is not None:
            languages = _BY_SCRIPT | dict.fromkeys(_SCRIPTS.get(language, ["LATIN"]), language)
        self._stemmers = _Stemmers(languages)
        self._non_ascii = Memo(self._beyond_ascii, _MOST_STEMS)

    def trim(self, most: int) -> None:
        """Free the cached stems, if there are more than `most`."""
        if len(self._non_ascii) > most:
            self._non_ascii = Memo(self._beyond_ascii, _MOST_STEMS)

    def stems(self, word: str) -> tuple[str, ...]:
        """The main stem, then those of other usual spellings: Kündigung, Kuendigung."""
        return (self.stem(word),) if word.isascii() else self._non_ascii[word]

    def stem(self, word: str) -> str:
        """The main stem."""
        if not word.isascii():
            return self._non_ascii[word][0]
        return word.lower() if len(word) > LONGEST_WORD else self._snowball(word.lower(), "LATIN")

    def terms(self, spellings: list[str]) -> list[str]:
        """The main stem of each word. A spelling that "=" or "~" marks is a term as it stands."""
        latin = self._stemmers.by_script.get("LATIN", str)
        # Most are plain letters, for which the way through `stem` costs as much as Snowball.
        return [
            latin(word.lower()) or word.lower()
            if word.isalpha() and word.isascii() and len(word) <= LONGEST_WORD
            else (word if word[0] in "=~" else self.stem(word))
            for word in spellings
        ]

    def _beyond_ascii(self, word: str) -> tuple[str, ...]:
        """The stems of a word with letters outside ASCII, under each way of typing its accents."""
        if len(word) > LONGEST_WORD:
            return (word.casefold(),)
        word = word.casefold()
        if word.isascii():  # Straße
            return (self._snowball(word, "LATIN"),)
        word = unicodedata.normalize("NFC", word)
        script = unicodedata.name(word[0], "").partition(" ")[0]
        stems = (
            self._snowball(_unaccented(word), script),
            # Some suffix rules see only accented spellings: French -ée, Spanish -ación.
            _unaccented(self._snowball(word, script)),
            self._snowball(_unaccented(word.translate(_SPELT_OUT)), script),
        )
        return tuple(dict.fromkeys(stems))

    def _snowball(self, word: str, script: str) -> str:
        """The Snowball stem of a lower-case word. A word with digits stays as it is."""
        if not word.isalpha() and any(map(str.isdigit, word)):
            return word
        return self._stemmers.by_script.get(script, str)(word) or word
