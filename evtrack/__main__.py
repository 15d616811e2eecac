"""The `evtrack` command."""

import os
import signal


def main() -> None:
    # Until the commands are imported there is nothing to clean up, and a KeyboardInterrupt would print a traceback.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
    # As it compiles, Numba makes and drops thousands of error messages. Colouring them takes a twentieth of its time.
    os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")
    from evtrack import cli

    cli.main()


if __name__ == "__main__":
    main()
