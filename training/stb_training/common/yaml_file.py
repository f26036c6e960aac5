"""Reads YAML files as people really save them, into plain values only."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import yaml

from stb_env.errors import StbError
from stb_training.common.parsing import read_scalar

MAX_BYTES = 2**20
MAX_VALUES = 20_000

_PLAIN_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map", "int", "float", "bool", "null")
}
_CODE_FENCE = re.compile(r"^```\w*", re.MULTILINE)  # comes along with a pasted snippet
# What word processors and web pages put in place of spaces and quotes.
_LOOKALIKES = str.maketrans(
    {"\t": "  ", "\xa0": " ", "\u202f": " ", "\ufeff": None, "\u200b": None, "\x1a": None}
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2018\u2019", "'")
)


def read_yaml(path: Path) -> dict[str, Any]:
    """A mapping. A key given twice is an error, and no tag builds an object."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StbError(f"cannot read {path}: {error.strerror}") from error
    if len(raw) > MAX_BYTES:
        raise StbError(f"{path} is larger than {MAX_BYTES >> 20} MiB, so it is not a config")
    try:
        text = _CODE_FENCE.sub("", _decode(raw).translate(_LOOKALIKES))
        documents = yaml.compose_all(text, yaml.BaseLoader)
        reader = _Reader(path)
        values = [value for node in documents if (value := reader.value(node)) is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise StbError(f"{path}{line}: this is not valid YAML ({error.problem})") from error
    except (yaml.YAMLError, UnicodeError, RecursionError) as error:
        raise StbError(f"{path} is not a YAML text file") from error
    if len(values) != 1 or not isinstance(values[0], dict):
        found = "is empty" if not values else "holds something else"
        raise StbError(f"{path} should hold one set of 'key: value' lines, but {found}")
    return values[0]


def _decode(raw: bytes) -> str:
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:  # configs that users have stored may be in Windows' code page
        return raw.decode("cp1252", errors="replace")


class _Reader:
    """PyYAML's own constructor reads `3e-4` as text and `010` as 8, and lets a key repeat."""

    def __init__(self, path: Path) -> None:
        self._path, self._values = path, 0

    def value(self, node: yaml.Node) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise StbError(f"{self._path} holds more than {MAX_VALUES:,} values")
        if node.tag not in _PLAIN_TAGS:
            raise self._error(node, f"the tag {node.tag} is not allowed; configs hold plain values")
        if isinstance(node, yaml.ScalarNode):
            # Commas may group digits or part a list; only the key can tell.
            is_text = node.tag.endswith(":str") and (node.style or "," in node.value)
            return node.value if is_text else read_scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item) for item in node.value]
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, "a key must be a name")
            key, value = key_node.value, self.value(value_node)
            if key in own:
                raise self._error(key_node, f"the key {key!r} is given twice")
            if key != "<<":
                own[key] = value
                continue
            sources = value if isinstance(value, list) else [value]
            if not all(isinstance(source, dict) for source in sources):
                raise self._error(key_node, "<< merges a mapping, or a list of mappings")
            for source in reversed(sources):  # of a list, the first wins
                merged |= source
        return merged | own

    def _error(self, node: yaml.Node, problem: str) -> StbError:
        return StbError(f"{self._path}, line {node.start_mark.line + 1}: {problem}")
