"""Help pages that name what to type, not Python's types."""

import re
from typing import Any

from typer.core import TyperCommand

PLACEHOLDERS = {"int": "N", "float": "NUMBER", "path": "PATH"}
TYPE_NAME = re.compile(r" <(\w+).*>$")


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = ["[OPTIONS]"]
        for argument in self._parameters(ctx, "argument"):
            name = _argument_name(argument)
            pieces.append((name if argument.required else f"[{name}]") + ("" if argument.nargs == 1 else "..."))
        return pieces

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [(_argument_name(one), one.help or "") for one in self._parameters(ctx, "argument")]
        records = filter(None, (option.get_help_record(ctx) for option in self._parameters(ctx, "option")))
        options = [(TYPE_NAME.sub(_placeholder, name), text) for name, text in records]
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _parameters(self, ctx: Any, kind: str) -> list[Any]:
        return [parameter for parameter in self.get_params(ctx) if parameter.param_type_name == kind]


def _argument_name(argument: Any) -> str:
    return (argument.metavar or argument.name).strip("[].").upper()


def _placeholder(match: re.Match[str]) -> str:
    return " " + PLACEHOLDERS.get(match[1].lower(), "TEXT")
