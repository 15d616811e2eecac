"""What the operator may state about a file, in place of what it says or evtrack assumes."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

import msgspec
from msgspec import Meta, Struct

from evtrack.errors import RecordingError, SettingsError

ChipName: TypeAlias = Literal[
    "dvs128", "dvs640", "dvs1280", "davis128", "davis208", "davis240", "davis346", "davis640", "dvxplorer"
]
HELP = {
    "sensor": "width and height, such as 346x260",
    "time-unit": "s, ms, us or ns",
    "time-offset-us": "a whole number added to every time, in place of the file's own offset",
    "time-jumps": "sort, to put a table's rows in time order, or reset, to take each jump back for a clock reset",
    "columns": "the order of a table's columns, such as x,y,p,t, with - for one to skip",
    "datasets": "the datasets or fields that hold t, x, y and polarity, in that order, separated by commas",
    "camera": "a camera's, a topic's or a table's name, or its number counted from 1",
    "chip": f"one of {', '.join(get_args(ChipName))}",
    "flip-x": "yes or no",
    "flip-y": "yes or no",
    "invert-polarity": "yes or no",
}
SWITCH_WORDS = {"": True, "yes": True, "true": True, "on": True, "1": True} | dict.fromkeys(
    ("no", "false", "off", "0"), False
)


class ReadOptions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    sensor: tuple[int, int] | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    time_offset_us: Annotated[int, Meta(gt=-(2**60), lt=2**60)] | None = None
    columns: str | None = None
    datasets: tuple[str, str, str, str] | None = None
    camera: str | None = None
    chip: ChipName | None = None
    flip_x: bool = False
    flip_y: bool = False
    invert_polarity: bool = False
    time_jumps: Literal["sort", "reset"] | None = None

    def as_text(self) -> dict[str, str]:
        """The options that are set, as `parse_options` takes them."""
        texts = {}
        for name, value in msgspec.to_builtins(self).items():
            separator = "x" if name == "sensor" else ","
            text = "yes" if value is True else separator.join(map(str, value)) if isinstance(value, tuple) else value
            texts[name.replace("_", "-")] = str(text)
        return texts


class NeedsOption(RecordingError):
    """A file can be read in several ways that give different results. The message names the option that decides."""

    usual: Mapping[str, str]
    """The fields of ReadOptions that choose the commonest way."""
    overruling: Mapping[str, str]
    """Those that choose the next commonest, where the events rule that way out."""

    @classmethod
    def usually(cls, message: str, overruling: Mapping[str, str] | None = None, /, **usual: str) -> Self:
        error = cls(message)
        error.usual, error.overruling = usual, overruling or {}
        return error


def parse_options(options: Mapping[str, Any] | Iterable[str]) -> ReadOptions:
    """From keyword arguments, or from texts such as `sensor=346x260` and `flip-y`."""
    pairs = options.items() if isinstance(options, Mapping) else (text.partition("=")[::2] for text in options)
    fields: dict[str, Any] = {}
    for key, value in pairs:
        name = key.strip().lower().replace("_", "-")
        if name not in HELP:
            raise SettingsError(f"There is no reading option {key!r}; choose from {', '.join(HELP)}.")
        if name == "camera" and isinstance(value, int):
            value = str(value)
        field = {name.replace("-", "_"): _from_text(name, value.strip()) if isinstance(value, str) else value}
        try:
            msgspec.convert(field, ReadOptions, strict=False)
        except msgspec.ValidationError as error:
            raise SettingsError(f"{name} cannot be {value!r}; give {HELP[name]}.") from error
        fields |= field
    return msgspec.convert(fields, ReadOptions, strict=False)


def _from_text(name: str, text: str) -> Any:
    if name == "sensor":
        return re.split(r"\s*[x×,]\s*", text.lower())
    if name == "datasets":
        return [part.strip() for part in text.split(",")]
    if HELP[name] == "yes or no":
        return SWITCH_WORDS.get(text.lower(), text)
    return text if name == "camera" else text.lower().replace("µ", "u")


def choose(names: list[str], wanted: str | None, what: str) -> int:
    """The index of the `camera` option among `names`: by whole name, by number, or by a unique part of a name."""
    if wanted is None:
        return 0
    exact = [index for index, name in enumerate(names) if name.strip("/").lower() == wanted.strip("/").lower()]
    numbered = [index for index in range(len(names)) if wanted == str(index + 1)]
    matches = exact or numbered or [index for index, name in enumerate(names) if wanted.lower() in name.lower()]
    if len(matches) != 1:
        raise SettingsError(f"camera={wanted} does not name one of the file's {what}; choose from {', '.join(names)}.")
    return matches[0]
