"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import gc
import io
import os
import sys
from contextlib import ExitStack
from difflib import get_close_matches

import typer

from evtrack.cli import (
    bench,
    doctor,
    evaluating,
    exporting,
    files,
    live,
    simulating,
    stopping,
    tracking,
    training,
    window,
)
from evtrack.cli.console import complain, reporting, show
from evtrack.cli.help import Command
from evtrack.errors import EvtrackError, SettingsError

COMMANDS = (
    window.gui,
    window.demo,
    files.info,
    tracking.track,
    files.convert,
    exporting.export,
    exporting.render,
    live.cameras,
    live.record,
    live.serve,
    simulating.simulate,
    training.train,
    evaluating.eval,
    bench.bench,
    doctor.doctor,
)
COMMAND_NAMES = tuple(command.__name__ for command in COMMANDS)
TRACKING_COMMANDS = ("gui", "demo", "track")
HELP_OPTIONS = ("-h", "--help")

app = typer.Typer(
    help="Drag a box round an object in an event-camera recording, and track it. Without a command, the window opens.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": HELP_OPTIONS},
)
for command in COMMANDS:
    app.command(cls=Command)(command)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Show the version and exit.")) -> None:
    if version:
        from importlib import metadata

        show([f"evtrack {metadata.version('evtrack')}"])
        raise typer.Exit


def run(arguments: list[str]) -> int:
    """Returns the exit status. A mistake of the user's is one line on standard error."""
    try:
        return _run_command(_with_command(arguments))
    except KeyboardInterrupt:
        return stopping.INTERRUPTED
    except BrokenPipeError:
        # As with `| head`.
        return 1
    except EvtrackError as error:
        complain(str(error))
        return 1
    except Exception as error:
        # Imports and compiled code make other errors of a KeyboardInterrupt.
        if stopping.was_interrupted():
            return stopping.INTERRUPTED
        if not isinstance(error, OSError):
            raise
        complain(f"{error.filename or 'Cannot go on'}: {error.strerror or error}; check the paths and the disk.")
        return 1
    finally:
        gc.unfreeze()


def main(arguments: list[str] | None = None) -> None:
    status = stopping.INTERRUPTED
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names may have letters that the console's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        stopping.handle_stop_signals()
        status = run(sys.argv[1:] if arguments is None else arguments)
        stopping.ignore_stop_signals()
    except KeyboardInterrupt:
        stopping.ignore_stop_signals()
    if stopping.was_interrupted():
        # A signal can cut off a `with` as it ends. Its context manager then cleans up when it is collected.
        gc.collect()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            # Python would try again at exit, complain, and change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    # Or Python would search all of PyTorch's objects for garbage, several times, as it ends. Triton would
    # report its frozen objects as leaks.
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()
    sys.exit(status)


def _with_command(arguments: list[str]) -> list[str]:
    """Without a command the window opens, so the first word may be a source."""
    first = arguments[0] if arguments else "-"
    if first in (*COMMAND_NAMES, *HELP_OPTIONS, "--version"):
        return arguments
    if first.startswith("-") or os.path.exists(first):  # noqa: PTH110
        return ["gui", *arguments]
    if first == "help":
        return [*arguments[1:2], "--help"]
    from evtrack.ingest.live.addresses import is_live

    if is_live(first):
        return ["gui", *arguments]
    similar = get_close_matches(first.lower(), COMMAND_NAMES, 1, 0.65)
    advice = f"did you mean evtrack {similar[0]}?" if similar else "check the path, or see evtrack --help."
    raise SettingsError(f"{first} is neither a file nor a command; {advice}")


def _run_command(arguments: list[str]) -> int:
    # Reporting loads the readers, which help does without.
    only_informs = arguments[0] == "--version" or not set(HELP_OPTIONS).isdisjoint(arguments)
    try:
        with ExitStack() as stack:
            if not only_informs and arguments[0] in TRACKING_COMMANDS:
                from evtrack.pipeline.precompiling import precompiling

                stack.enter_context(precompiling())
            if not only_informs:
                stack.enter_context(reporting())
            return app(arguments, prog_name="evtrack", standalone_mode=False) or 0
    except typer.Abort as error:
        # Typer takes any EOFError for an unanswered prompt, and no command has one.
        raise error.__cause__ or error from None
    except typer.TyperException as error:
        page = f"evtrack {arguments[0]} --help" if arguments[0] in COMMAND_NAMES[1:] else "evtrack --help"
        complain(f"{error.format_message().removesuffix('.')}. See {page}.")
        return 2
