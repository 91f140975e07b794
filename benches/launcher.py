"""Runs the commands that come on stdin, a JSON array a line, and answers each with what it printed and cost.

On Linux a child's peak memory starts at its parent's, so the measured processes are started from this small one.
"""

import json
import os
import sys
import time
from tempfile import TemporaryFile


def main() -> None:
    for line in sys.stdin:
        command = json.loads(line)
        with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
            streams = [(os.POSIX_SPAWN_DUP2, out.fileno(), 1), (os.POSIX_SPAWN_DUP2, err.fileno(), 2)]
            start = time.perf_counter()
            _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ, file_actions=streams), 0)
            seconds = time.perf_counter() - start
            out.seek(0)
            err.seek(0)
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            print(json.dumps([status, out.read(), err.read(), seconds, peak]), flush=True)


if __name__ == "__main__":
    main()
