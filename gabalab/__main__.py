"""The `gabalab` program."""

import gc
import sys


def run() -> None:
    # The libraries make half a million lasting objects. Searching them for cycles, while they are imported and again
    # on exit, would be a fifth of a short command.
    gc.set_threshold(100_000)
    from gabalab.cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
