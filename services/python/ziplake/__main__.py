"""The `ziplake` command."""

import signal
import sys

from ziplake._ziplake import run_command


def main() -> int:
    # Python's own handler would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    program = "ziplake" if sys.argv[0].endswith("__main__.py") else sys.argv[0]
    return run_command([program, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
