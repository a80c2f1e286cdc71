"""Runs in a GDB behind a launcher, and carries terminals and interrupts over the launcher's three pipes.

A frame is a line that begins with MARK. On standard error, `INFERIOR TEXT` is a program's output, escaped as in MI.
On standard input, `INFERIOR HEX` is its input, and a frame with nothing in it interrupts GDB.
"""

import os
import queue
import signal
import sys
import termios
import threading
import types
from fcntl import ioctl
from struct import pack
from typing import Any, Callable, Dict, Iterator

MARK = b"\x1e"
ESCAPES = ((b"\\", b"\\\\"), (b"\n", b"\\n"), (b"\r", b"\\r"), (b"\0", b"\\000"), (MARK, b"\\036"))
# Even if every byte is escaped, the frame is one write that a pipe keeps whole.
PIECE = 1000

keyboards: Dict[int, "queue.Queue[bytes]"] = {}


def start(work: Callable[..., None], *arguments: Any) -> None:
    """GDB's signals must reach its main thread, and a new thread inherits this mask."""
    usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.Signals)
    threading.Thread(target=work, args=arguments, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def lines_of(descriptor: int) -> Iterator[bytes]:
    rest = b""
    for data in iter(lambda: os.read(descriptor, 1 << 16), b""):
        *lines, rest = (rest + data).split(b"\n")
        yield from lines


def relay(launcher: int, commands: "queue.Queue[bytes]") -> None:
    """Takes our frames out of GDB's input, which a busy GDB does not read."""
    for line in lines_of(launcher):
        if line == MARK:
            os.kill(os.getpid(), signal.SIGINT)
        elif line.startswith(MARK):
            inferior, _, digits = line[1:].partition(b" ")
            keyboards[int(inferior)].put(bytes.fromhex(digits.decode()))
        else:
            commands.put(line + b"\n")
    commands.put(b"")


def feed(descriptor: int, pieces: "queue.Queue[bytes]") -> None:
    for piece in iter(pieces.get, b""):
        write_all(descriptor, piece)
    os.close(descriptor)


def forward(inferior: int, terminal: int) -> None:
    """Goes on reading after the link has dropped, so that the program never blocks."""
    for data in iter(lambda: os.read(terminal, PIECE), b""):
        for byte, escape in ESCAPES:
            data = data.replace(byte, escape)
        try:
            write_all(2, b"%s%d %s\n" % (MARK, inferior, data))
        except OSError:
            pass


def open_terminal(inferior: int) -> None:
    """Prints the terminal's name. The program's side stays open, or reading would fail between two runs."""
    terminal, program_side = os.openpty()
    ioctl(terminal, termios.TIOCSWINSZ, pack("4H", 24, 120, 0, 0))
    keyboards[inferior] = queue.Queue()
    start(feed, terminal, keyboards[inferior])
    start(forward, inferior, terminal)
    print("terminal", os.ttyname(program_side))


def take_input() -> None:
    launcher, (reading_end, writing_end) = os.dup(0), os.pipe()
    commands: "queue.Queue[bytes]" = queue.Queue()
    start(feed, writing_end, commands)
    start(relay, launcher, commands)
    os.dup2(reading_end, 0)
    os.close(reading_end)


module = sys.modules["_wavebreak_link"] = types.ModuleType("_wavebreak_link")
vars(module).update(open_terminal=open_terminal)
take_input()
