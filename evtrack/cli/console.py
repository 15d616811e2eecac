"""Messages and progress bars. They go to standard error, so that standard output can be piped."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from evtrack.cli.assumptions import Assumptions
from evtrack.errors import EvtrackWarning
from evtrack.files import output_errors

_assumptions = Assumptions()


@contextmanager
def reporting() -> Iterator[None]:
    """Prints warnings, and what was assumed or repaired in every recording that is opened in the block.

    Assumptions come once the work begins, with its first message or progress, so that a refusal stays one line.
    """
    from evtrack.ingest.opening import OPEN_LISTENERS

    global _assumptions
    _assumptions = Assumptions()
    OPEN_LISTENERS.append(_assumptions.watch)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", EvtrackWarning)
            warnings.showwarning = _show_warning
            yield
        _report_assumptions(is_final=True)
    finally:
        OPEN_LISTENERS.remove(_assumptions.watch)
        _assumptions = Assumptions()


def add_assumptions(source: object, lines: Iterable[str]) -> None:
    """For a recording that another process, or an earlier run, has read."""
    _assumptions.add(source, lines)


def omit_assumptions() -> None:
    """For a command whose result already lists them."""
    _assumptions.take(is_final=True)


def say(message: str) -> None:
    _report_assumptions()
    tell(message)


def tell(message: str) -> None:
    """As `say`, without the assumptions that are waiting."""
    # Work goes on if its messages cannot be written.
    with suppress(OSError):
        print(_harmless(message), file=sys.stderr, flush=True)


def show(lines: Iterable[str]) -> None:
    """A command's result, on standard output."""
    _report_assumptions()
    with output_errors("standard output"):
        print(*map(_harmless, lines), sep="\n", flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def complain(message: str) -> None:
    tell(f"evtrack: {message}")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share done. The bar shows only on a terminal, and only once that is called."""
    has_begun = False
    with _bar(title) as draw:

        def advance(share: float) -> None:
            nonlocal has_begun
            if not has_begun:
                has_begun = True
                _report_assumptions()
            draw(share)

        yield advance


@contextmanager
def _bar(title: str) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(escape(title), total=1)

    def draw(share: float) -> None:
        bar.start()
        bar.update(task, completed=share)

    try:
        yield draw
    finally:
        if bar.live.is_started:
            bar.stop()


def _report_assumptions(is_final: bool = False) -> None:
    for line in _assumptions.take(is_final):
        complain(f"note: {line}")


def _show_warning(message: Warning | str, *place: Any, **more: Any) -> None:
    if _assumptions.is_new(str(message)):
        complain(f"warning: {message}")


def _harmless(line: str) -> str:
    """A file's own text may be quoted in it, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\t" else " " for letter in line)
