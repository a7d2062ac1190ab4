"""A netlist's lines, ready for ngspice: its files joined, and the spellings that it misreads put right."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from streamfesn.errors import InputError
from streamfesn.files.text import decoded

UNCLEAR_COMMA = r"[1-9]\d{0,2},\d{3}(?!\d)"  # as in 4,700. That of 4,7k is a decimal mark
COMMA_CAUSE = "the comma may part thousands or decimals; write 4700 or 4.7"

_SCALES = {"t": 12, "g": 9, "meg": 6, "k": 3, "m": -3, "u": -6, "n": -9, "p": -12, "f": -15}
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(meg|[tgkmunpf])?(?:ohms?|hz|sec|[fhsrvaω])?")
_INFIX = re.compile(r"(?<![\w.])(?<![vV]\()(\d+)(meg|[gkmunprv])(\d+)(?=(?:ohms?|[fhs])?\b)", re.IGNORECASE)
_PLAIN_SIGNS = str.maketrans({"µ": "u", "μ": "u", "\udcb5": "u", "\xa0": " "})
_COMMENT = re.compile(r"^\s*[*#].*|;.*|(?:^|\s)(?:\$(?:\s|$)|//).*")
_INCLUDE = re.compile(r"""\.(inc\w*|lib)\s+(?:"(.+)"|'(.+)'|(.+?))(?:\s+(\w+))?""", re.IGNORECASE)
_OUTPUTS = re.compile(r"\.(ac|dc|op|noise|tf|print|plot|probe|save|meas\w*|four|wave|backanno)\b.*")
_WORD = re.compile(r"(?:\{[^}]*\}|'[^']*'|\S)+")
_RATINGS = re.compile(r'\s(?:v|irms|ipk|pwr|tol|mfg|pn|type)\s*=\s*(?:"[^"]*"|\S+)', re.IGNORECASE)
_BARE_RATINGS = re.compile(r"[\s/_]+[\d./]+k?[vw%](?=\s|$)", re.IGNORECASE)  # as in 1u 16V
_MISREAD = {  # by ngspice, without a word
    r"[rcl]\S* \S+ \S+ [\d.]\S*\s+[\d.]": "the part has two values",
    rf"[rclvi]\S* \S+ \S+ {UNCLEAR_COMMA}": COMMA_CAUSE,
    r"c\S* \S+ \S+ ([\d.]+e-\d+|0?\.00\d+)f\b": "F is femto to SPICE; for farads, leave it out",
    r"[vi].*\bsine?\s*\((\s*[^\s,()]+[\s,]){6}\s*[^\s)0]": "ngspice cannot end a sine after some cycles",
}
_PARASITIC = re.compile(r"\s(rser|lser|rpar|cpar)\s*=\s*(\{[^}]*\}|\S+)", re.IGNORECASE)


class Line(NamedTuple):
    text: str
    place: str = ""  # its file and number

    @property
    def words(self) -> list[str]:
        return _WORD.findall(self.text.lower())


def spice_number(text: str) -> float:
    """Read `4.7k`, `4k7`, `10nF` or `1meg`. As in SPICE, `m` is milli in either case."""
    match = _NUMBER.fullmatch(_with_points(text.translate(_PLAIN_SIGNS)).strip().lower())
    if not match:
        raise InputError(f"{text!r} is no SPICE number, such as 4.7k or 10n")
    return float(float(match[1]) * 10.0 ** _SCALES.get(match[2], 0))


def read_text(path: Path) -> list[str]:
    """Bytes that are not UTF-8 pass through as they are, but for the micro sign of Windows."""
    text = "".join(decoded([path.read_bytes()], errors="surrogateescape"))
    if "\0" in text:
        raise InputError(f"{path} is not plain text; if it is UTF-16 without a mark, save it as UTF-8")
    return re.split(r"\r\n?|\n", text)


def read_netlist(path: Path) -> list[Line]:
    """The circuit and its `.tran`, without the netlist's own scripts and outputs."""
    title, *rest = read_text(path)
    lines = list(_included(path, _joined(path, ["", *rest]), (path.resolve(),)))
    first = Line(title.translate(_PLAIN_SIGNS)).words
    nodes = {node for line in lines for node in line.words[1:4]}
    is_part = len(first) > 3 and first[0][0].isalpha() and {*first[1:3]} <= nodes
    if is_part or (first and first[0].startswith(".") and first[0] != ".title"):  # it has no title
        lines = list(_included(path, _joined(path, [title, *rest]), (path.resolve(),)))
    lines = [line._replace(text=_respelt(line.text)) for line in lines]
    for line, (pattern, cause) in product(lines, _MISREAD.items()):
        if re.match(pattern, line.text, re.IGNORECASE):
            raise InputError(f"{line.place}: {line.text[:100]}: {cause}")
    return lines


def with_parasitics(line: Line) -> list[Line]:
    """LTspice's `Rser=` and its kin, as parts of their own."""
    given = {kind.lower(): value for kind, value in _PARASITIC.findall(line.text)}
    if not given or line.text[0].lower() not in "clv":
        return [line]
    name, plus, minus, rest = [*_PARASITIC.sub("", line.text).split(None, 3), ""][:4]
    texts, node = [], plus
    for kind, value in given.items():
        if re.fullmatch(r"[0.]+[a-zA-Z]*", value):
            continue
        ends = (plus, minus) if kind.endswith("par") else (node, node := f"{name}_{kind}")
        texts.append(f"{kind}_{name} {' '.join(ends)} {value}")
    return [line._replace(text=text) for text in (*texts, f"{name} {node} {minus} {rest}")]


def _joined(path: Path, texts: list[str]) -> list[Line]:
    lines: list[Line] = []
    for number, written in enumerate(texts, 1):
        text = _COMMENT.sub("", written).strip()
        if text.startswith("+") and lines:
            lines[-1] = lines[-1]._replace(text=f"{lines[-1].text} {text[1:]}")
        elif text.strip("\x1a"):  # old libraries end in DOS's end-of-file mark
            lines.append(Line(text, f"{path.name} line {number}"))
    return lines


def _included(path: Path, lines: list[Line], parents: tuple[Path, ...]) -> Iterator[Line]:
    in_script = False
    for line in lines:
        card = line.words[0]
        if card == ".end":
            return
        if in_script or card == ".control":
            in_script = card != ".endc"
            if card == "tran" and not any(other.words[0] == ".tran" for other in lines):
                yield line._replace(text=f".{line.text}")
        elif match := _INCLUDE.fullmatch(line.text):
            yield from _library(path, line, match, parents)
        elif card != ".title" and not _OUTPUTS.fullmatch(card):
            yield line


def _library(path: Path, line: Line, match: re.Match[str], parents: tuple[Path, ...]) -> Iterator[Line]:
    written = Path((match[2] or match[3] or match[4]).replace("\\", "/"))
    # A path of the designer's own computer is looked for beside the netlist, and in any case of letters.
    beside = (file for file in path.parent.iterdir() if file.name.lower() == written.name.lower())
    found = path.parent / written if (path.parent / written).is_file() else next(beside, None)
    if found is None and written.stem == "standard":  # LTspice names its stock libraries, used or not
        return
    if found is None:
        raise InputError(f"{line.place}: there is no file {written}; put it beside {path.name}")
    if parents.count(found.resolve()) > bool(match[5]):  # one section of a library may call another
        raise InputError(f"{line.place}: {written} includes itself")
    lines = _joined(found, read_text(found))
    if section := match[5]:
        heads = [each.words[:2] for each in lines]
        if [".lib", section.lower()] not in heads:
            raise InputError(f"{line.place}: {written} has no section {section}")
        lines = lines[heads.index([".lib", section.lower()]) + 1 :]
        lines = lines[: next((i for i, each in enumerate(lines) if each.words[0] == ".endl"), None)]
    yield from _included(found, lines, (*parents, found.resolve()))


def _respelt(text: str) -> str:
    text = text.translate(_PLAIN_SIGNS)
    kind, words = text[0].lower(), text.split(None, 3)
    if kind in "rclvi" and len(words) == 4:
        value = _RATINGS.sub("", re.sub(rf"^(?!{UNCLEAR_COMMA})(\d+),(\d)", r"\1.\2", words[3]))
        value = _BARE_RATINGS.sub("", value) if kind in "rcl" else value
        value = re.sub(r"^(\d+)M(\d)", r"\1meg\2", value) if kind == "r" else value  # 4M7 is no milliohm
        name = re.sub(r"[^\w]", "_", words[0], flags=re.ASCII) if kind in "rcl" else words[0]
        return " ".join([name, *words[1:3], _with_points(value)])
    if words[0].lower() in (".param", ".tran"):
        return _with_points(text)
    head, equals, values = text.partition("=")
    return head + equals + (_with_points(values) if kind == "x" else values)


def _with_points(text: str) -> str:
    """`4k7` as `4.7k`, which ngspice knows only in some places, and elsewhere reads as 4k."""
    return _INFIX.sub(lambda m: f"{m[1]}.{m[3]}{'' if m[2].lower() in 'rv' else m[2]}", text)
