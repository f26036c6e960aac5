"""Reads values as people type them, on the command line and in YAML files."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from stb_env.errors import StbError
from stb_env.utils.checks import short_repr

MAX_BYTES = 2**20
MAX_VALUES = 20_000

_INTEGER = re.compile(r"[-+]?\d[\d_]{0,99}")
_GROUPED = re.compile(r"(?!\d,\d+$)[1-9]\d{0,2}(,\d{3}){1,9}")  # not 1,000, which may mean 1.0
_AMBIGUOUS = re.compile(r"(?!1\.)[1-9]\d{0,2}\.000")  # a point may group digits too
_OTHER_BASE = re.compile(r"0x[0-9a-f]{1,99}|0o[0-7]{1,99}")  # as YAML writes them
_DECIMAL = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
_NOTHING = ("", "~", "null", "none")
_CHOICES = (
    *("algorithm", "policy", "optimizer", "value_head", "backup", "device", "seat"),
    *("one_die", "flip", "scoring", "objective", "out_of_box_penalty"),
)
_LONGEST_RANGE = 1000


def read_scalar(text: str) -> Any:
    """Returns the number, truth value or None that `text` spells, or else the text."""
    word = text.strip().lower()
    if _AMBIGUOUS.fullmatch(word):
        raise StbError(f"{word} is ambiguous: write {word[:-4]} or {word.replace('.', '')}")
    if _INTEGER.fullmatch(word) or _GROUPED.fullmatch(word):
        return int(re.sub("[_,]", "", word))
    if _OTHER_BASE.fullmatch(word):
        return int(word, 0)
    if _DECIMAL.fullmatch(word):
        return float(word.replace("_", ""))
    if word in _NOTHING:
        return None
    return _WORDS.get(word, text.strip())


def read_numbers(name: str, text: str, ranges: bool = True) -> list[int]:
    """Reads `1,4,5,8`, `1 4 5 8`, `[1, 4]`, `6+3` or, with `ranges`, `1-9` and `1..9`."""
    plain = re.sub(r"\s*(\.\.|-)\s*", "-", text.strip().strip("[]()"))
    numbers: list[int] = []
    for word in re.findall(r"[^\s,+]+", plain):
        found = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", word)
        if not found:
            example = "1,4,5,8 or 1-9" if ranges else "6,3"
            raise StbError(f"{name} takes integers, such as {example}, not {short_repr(text)}")
        first, last = int(found[1]), int(found[2] or found[1])
        if found[2] and not ranges:
            numbers += [first, last]
        elif not 0 <= last - first < _LONGEST_RANGE:
            raise StbError(f"{name} has the range {word}, which runs backwards or is too long")
        else:
            numbers += range(first, last + 1)
    return numbers


def read_setting(name: str, text: str) -> Any:
    """Returns the value of a config key or rule flag that was typed as text."""
    text = text.strip()
    if name in _CHOICES:
        text = text.lower()
    if name == "net_arch":
        return read_numbers(name, text, ranges=False)
    if name == "tiles" and not _DECIMAL.fullmatch(text):
        return read_numbers(name, text)
    if name == "points" and text.lower() not in _NOTHING:
        return read_numbers(name, text)
    if name == "init":
        return text or None
    if name == "opponents":
        return read_names(text)
    if name == "out_of_box" and text.endswith("%") and _DECIMAL.fullmatch(text[:-1].strip()):
        return read_scalar(text[:-1]) / 100
    return read_scalar(text)


def read_names(text: str) -> str | list[str]:
    """Reads one name, or several with commas between them."""
    names = [name.strip() for name in text.split(",")]
    return names[0] if len(names) == 1 else names


def read_assignment(setting: str, reserved: Collection[str] = ()) -> tuple[str, str]:
    """Returns the key and the value's text in a `--set KEY=VALUE`."""
    key, equals, text = setting.partition("=")
    key = key.strip().replace("-", "_")
    if not (equals and key):
        raise StbError(f"--set takes KEY=VALUE, as in n_envs=64, not {short_repr(setting)}")
    if key in reserved:
        raise StbError(f"{key} is not a setting that --set takes")
    return key, text


def read_yaml(path: Path) -> dict[str, Any]:
    """Reads a file that holds one mapping of plain values."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StbError(f"cannot read {path}: {error.strerror}") from error
    if len(raw) > MAX_BYTES:
        raise StbError(f"{path} is larger than {MAX_BYTES >> 20} MiB, so it is not a config")
    # Bytes that do not decode are harmless in a comment, and are refused anywhere else.
    text = raw.decode(json.detect_encoding(raw), errors="replace")
    text = text.expandtabs(2).replace("\N{NO-BREAK SPACE}", " ")
    try:
        documents = [one for one in yaml.load_all(text, _Loader) if one is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise StbError(f"{path}{line}: this is not valid YAML ({error.problem})") from error
    except StbError as error:
        raise StbError(f"{path}: {error}") from error
    except (yaml.YAMLError, ValueError, LookupError, RecursionError) as error:
        raise StbError(f"{path} is not a YAML text file") from error
    if len(documents) != 1 or not isinstance(documents[0], dict):
        found = "holds something else" if documents else "is empty"
        raise StbError(f"{path} should hold one set of 'key: value' lines, but {found}")
    return documents[0]


class _Loader(yaml.SafeLoader):
    """PyYAML's own reads `3e-4` as text and `010` as 8, and lets a key repeat."""

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
        # Commas may group digits or separate a list. Only the key can tell, so that stays text.
        if kind is yaml.ScalarNode and implicit[0] and value != "<<" and "," not in value:
            return "!plain"
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def construct_document(self, node: yaml.Node) -> Any:
        nodes = [node]
        for each in nodes:  # aliases are followed, so this is the size that they expand to
            if len(nodes) > MAX_VALUES:
                raise StbError(f"it holds more than {MAX_VALUES:,} values")
            if isinstance(each, yaml.MappingNode):
                _check_keys([key for key, _ in each.value])
                nodes += [part for pair in each.value for part in pair]
            elif isinstance(each, yaml.SequenceNode):
                nodes += each.value
            elif "\N{REPLACEMENT CHARACTER}" in each.value:
                raise _error_at(each, "a character does not decode; save the file as UTF-8")
        return super().construct_document(node)


_Loader.add_constructor("!plain", lambda loader, node: read_scalar(node.value))


def _check_keys(keys: list[yaml.Node]) -> None:
    """Refuses a key that is given twice, and keeps names such as `no` or `012` as text."""
    seen = set()
    for key in keys:
        if not isinstance(key, yaml.ScalarNode):
            raise _error_at(key, "a key must be a name")
        if key.value in seen:
            raise _error_at(key, f"the key {short_repr(key.value)} is given twice")
        seen.add(key.value)
        if key.tag == "!plain":
            key.tag = _Loader.DEFAULT_SCALAR_TAG


def _error_at(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
