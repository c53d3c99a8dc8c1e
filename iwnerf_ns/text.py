"""Other people's text, such as labels and file names, made safe to show."""

import sys
import unicodedata

BIDI_CONTROLS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
"""They reorder whatever follows them on the line."""


def is_showable(char: str) -> bool:
    """Anything but control characters, line breaks and bytes that were not text. Joiners and wide spaces are fine."""
    return unicodedata.category(char) not in ("Cc", "Cs", "Zl", "Zp") and char not in BIDI_CONTROLS


def showable(text: str) -> str:
    return "".join(char if is_showable(char) else " " for char in text)


def say(*lines: str) -> None:
    for line in lines:
        print(showable(line), flush=True)


def warn(line: str) -> None:
    print(f"warning: {showable(line)}", file=sys.stderr, flush=True)
