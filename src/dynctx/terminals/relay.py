"""Running a shell on a terminal of our own, and passing everything between it and the user's."""

import os
import pty
import select
import signal
import sys
import termios
import tty
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from dynctx.terminals.recorder import Recorder

_KEYBOARD = 0
_SCREEN = 1
_READ_SIZE = 65536
_IDLE_SECONDS = 0.05


def relay(command: Sequence[str], environment: Mapping[str, str], recorder: Recorder) -> int:
    """Run a shell on a new terminal while recording it, and return its exit code.

    `pty.spawn` is not used, because it would not pass on the window's size.
    """
    settings = termios.tcgetattr(_KEYBOARD)
    size = termios.tcgetwinsize(_KEYBOARD)
    pid, terminal = pty.fork()
    if pid == 0:
        try:
            termios.tcsetattr(_KEYBOARD, termios.TCSANOW, settings)
            termios.tcsetwinsize(_KEYBOARD, size)
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the shell would inherit that.
                signal.signal(ignored, signal.SIG_DFL)
            os.execvpe(command[0], list(command), environment)
        finally:
            os._exit(127)
    signal.signal(signal.SIGWINCH, lambda *_: termios.tcsetwinsize(terminal, termios.tcgetwinsize(_KEYBOARD)))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    tty.setraw(_KEYBOARD, termios.TCSANOW)
    try:
        with suppress(OSError):  # How Linux says that the other side has closed.
            _copy(pid, terminal, recorder)
    finally:
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        recorder.close()
        os.close(terminal)
        with suppress(termios.error):
            termios.tcsetattr(_KEYBOARD, termios.TCSADRAIN, settings)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return code if code >= 0 else 128 - code


def _copy(pid: int, terminal: int, recorder: Recorder) -> None:
    """Pass keys to the terminal and its output to the screen, until the shell ends or either side closes."""
    os.set_blocking(terminal, False)  # A long paste must not block us while the shell waits to echo it.
    typed = b""
    while True:
        to_write = [terminal] if typed else []
        readable, writable, _ = select.select([_KEYBOARD, terminal], to_write, [], _IDLE_SECONDS)
        if _KEYBOARD in readable:
            if not (keys := os.read(_KEYBOARD, _READ_SIZE)):
                return
            typed += keys
        if writable:
            with suppress(BlockingIOError):
                typed = typed[os.write(terminal, typed) :]
        if terminal in readable:
            if not (output := os.read(terminal, _READ_SIZE)):
                return
            _show(recorder.feed(output))
        elif not readable:
            _show(recorder.pause())
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:  # It has ended, but a job holds the terminal.
                return


def _show(data: bytes) -> None:
    while data:
        data = data[os.write(_SCREEN, data) :]
