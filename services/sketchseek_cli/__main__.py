"""The process entry point of `sketchseek` and of `python -m sketchseek_cli`."""

import gc
import sys


def run_program() -> None:
    """Run the command line, and exit with its status.

    Importing creates no garbage, so the collector is disabled meanwhile and then skips those objects, also at exit.
    """
    gc.disable()
    from sketchseek_cli.main import main

    gc.freeze()
    gc.enable()
    sys.exit(main())


if __name__ == "__main__":
    run_program()
