"""Text for a terminal, where a control character in a name could clear the screen or forge a line."""

import re
import sys

import msgspec

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # and changes of direction


def printable(text: str) -> str:
    """Control characters but tab and newline, written as JSON writes them. So JSON means what it did."""
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def print_json(data: object, *, indent: int = -1) -> None:
    """In UTF-8, whatever the locale."""
    text = msgspec.json.format(msgspec.json.encode(data), indent=indent).decode()
    sys.stdout.buffer.write(printable(text).encode() + b"\n")
