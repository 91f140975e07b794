"""The prompt of `ziplake sql`, on a real terminal."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import contextmanager

from driver import PATIENCE, USERS
from engines import ROOT

LOCAL_MODES = 3


class Terminal:
    def __init__(self, side):
        self.side, self.unread = side, ""

    def type(self, keys):
        os.write(self.side, keys.encode())

    def shows(self, text):
        while text not in self.unread:
            assert select.select([self.side], [], [], PATIENCE)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.side, 4096).decode(errors="replace")
        self.unread = self.unread.partition(text)[2]

    def answers(self, keys, text):
        self.type(keys)
        self.shows(text)
        self.shows("ziplake> ")


@contextmanager
def prompt(ziplake):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 200, 0, 0))
    # Or else Ctrl-C would discard output that is not read yet.
    modes = termios.tcgetattr(theirs)
    modes[LOCAL_MODES] |= termios.NOFLSH
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    environment = ziplake.environment | {"TERM": "xterm", "XDG_STATE_HOME": str(ziplake.folder)}
    command = ["setsid", "--ctty", *ziplake.program, "sql", "-o", "csv"]
    with subprocess.Popen(command, env=environment, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            terminal = Terminal(ours)
            terminal.shows("ziplake> ")
            yield terminal
            terminal.type("\x04")
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_it_completes_remembers_and_goes_on_after_an_error(ziplake):
    ziplake("ingest", USERS, ROOT / "examples/users.jsonl", "--key", "id")
    with prompt(ziplake) as terminal:
        terminal.answers("SELECT nmae FROM shop.users;\r", "there is no column")
        terminal.answers("\\d shop.users\r", "id,bigint,key")
        terminal.answers("SELECT max(name) FROM shop.u\t__h\t u\rWHERE u.ci\t = 'Turin';\r", "Chiara")
    with prompt(ziplake) as terminal:
        terminal.answers("\x1b[A\r", "Chiara")


def test_ctrl_c_cancels_a_query_and_not_the_prompt(ziplake):
    ziplake("ingest", USERS, ROOT / "examples/users.jsonl", "--key", "id")
    with prompt(ziplake) as terminal:
        # Once it gives rows, the query is certain to run.
        terminal.type("SELECT value * 1111 FROM generate_series(1, 1000000000000000);\r")
        terminal.shows("7777")
        terminal.answers("\x03", "cancelled")
        terminal.answers("SELECT 6 * 7;\r", "\n42")
