"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import os
import signal
import sys
import warnings

import typer

from evtrack.cli import bench, evaluating, files, live, machine, simulating, tracking, training, window
from evtrack.cli.console import complain, show_warning
from evtrack.errors import EvtrackError, EvtrackWarning

COMMANDS = (
    window.gui,
    window.demo,
    files.info,
    tracking.track,
    files.convert,
    files.render,
    live.cameras,
    live.record,
    live.serve,
    simulating.simulate,
    training.train,
    evaluating.eval,
    bench.bench,
    machine.doctor,
)
INTERRUPTED = 130

app = typer.Typer(
    help="Drag a box round an object in an event-camera recording, and track it. Without a command, the window opens.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command()(command)


def run(arguments: list[str]) -> int:
    """Returns the exit status. A mistake of the user's is one line on standard error."""
    if not arguments or arguments[0] not in {"-h", "--help", *(command.__name__ for command in COMMANDS)}:
        arguments = ["gui", *arguments]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", EvtrackWarning)
            warnings.showwarning = show_warning
            return app(arguments, prog_name="evtrack", standalone_mode=False) or 0
    except EvtrackError as error:
        complain(str(error))
        return 1
    except typer.TyperException as error:
        complain(f"{error.format_message()} See evtrack {arguments[0]} --help.")
        return 2
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        # As with `| head`. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def main() -> None:
    # A polite kill then closes recordings and files as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
