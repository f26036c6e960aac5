"""Reads values as people type them, on the command line and in config files."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from typing import Any

from stb_env.errors import StbError
from stb_env.utils.checks import short_repr

_WHOLE = re.compile(
    r"[-+]?\d[\d_]{0,99}|(?!\d,\d+$)[1-9]\d{0,2}(,\d{3}){1,9}"
)  # 1,000 may mean 1.0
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
    """A number, a truth value or None where `text` spells one; else the text."""
    word = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    if _WHOLE.fullmatch(word):
        return int(re.sub("[_,]", "", word))
    if _OTHER_BASE.fullmatch(word):
        return int(word, 0)
    if _DECIMAL.fullmatch(word):
        return float(word.replace("_", ""))
    return None if word in _NOTHING else _WORDS.get(word, text.strip())


def read_numbers(name: str, text: str, ranges: bool = True) -> list[int]:
    """`1,4,5,8`, `1 4 5 8`, `[1, 4]`, `6+3` or, with `ranges`, `1-9` and `1..9`."""
    plain = unicodedata.normalize("NFKC", text).strip().strip("[](){}")
    plain = re.sub(r"\s*(\.\.+|[-\u2010-\u2015\u2212]|\bto\b)\s*", "-", plain)
    numbers: list[int] = []
    for word in filter(None, re.split(r"[\s,;+&]+|\band\b", plain)):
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
    """The value of a config key or rule flag that was typed as text."""
    if name in _CHOICES:
        text = unicodedata.normalize("NFKC", text).lower()
    if name == "net_arch":
        return read_numbers(name, text, ranges=False)
    if name == "tiles":
        return read_scalar(text) if _DECIMAL.fullmatch(text.strip()) else read_numbers(name, text)
    if name == "points" and read_scalar(text) is not None:
        return read_numbers(name, text)
    if name == "init":
        return text.strip() or None
    if name == "opponents":
        return read_names(text)
    if name == "out_of_box" and _DECIMAL.fullmatch(
        percent := text.strip().removesuffix("%").strip()
    ):
        return float(percent.replace("_", "")) / (100 if "%" in text else 1)
    return read_scalar(text)


def read_names(text: str) -> str | list[str]:
    """One name, or several with commas between them."""
    names = [name.strip() for name in text.split(",")]
    return names[0] if len(names) == 1 else names


def read_assignment(setting: str, reserved: Collection[str] = ()) -> tuple[str, str]:
    """The key and the value's text in a `--set KEY=VALUE`."""
    key, equals, text = setting.partition("=")
    key = key.strip().replace("-", "_")
    if not (equals and key):
        raise StbError(f"--set takes KEY=VALUE, as in n_envs=64, not {short_repr(setting)}")
    if key in reserved:
        raise StbError(f"{key} is not a setting that --set takes")
    return key, text
