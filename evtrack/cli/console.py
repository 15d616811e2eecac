"""Messages and progress bars. They go to standard error, so that standard output can be piped."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


def say(message: str) -> None:
    print(_harmless(message), file=sys.stderr, flush=True)


def show(lines: Iterable[str]) -> None:
    """A command's result, on standard output."""
    print(*map(_harmless, lines), sep="\n", flush=True)


def _harmless(line: str) -> str:
    """A file's own text may be quoted in it, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in line)


def complain(message: str) -> None:
    say(f"evtrack: {message}")


def show_warning(message: Warning | str, *place: Any, **more: Any) -> None:
    say(f"evtrack: warning: {message}")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share done. The bar shows only on a terminal, and only once that is called."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(escape(title), total=1)

    def advance(share: float) -> None:
        bar.start()
        bar.update(task, completed=share)

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
