"""Runs in GDB, and keeps what it starts off its standard input and output, which carry MI.

Only GDB can do this for command files, hooks and user-defined commands: the front end never sees their lines.
"""

import codecs
import os
import select
import signal
import sys
import threading
import time
from typing import IO, Callable, Optional

import gdb

SECONDS_TO_LEAVE = 3


def run_shell(script: str, source: Optional[IO[bytes]] = None) -> int:
    """Runs a script as GDB's `shell` does, but passes its output on as console text."""
    import subprocess  # Few sessions need it, and it takes a tenth of GDB's start.

    words = [os.environ.get("SHELL") or "/bin/sh", "-c", script]
    child = subprocess.Popen(words, stdin=source or subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True)
    assert child.stdout is not None
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with child.stdout as output:
        try:
            # A child in the background may hold the pipe open, so its end alone is not waited for.
            waiting = select.poll()
            waiting.register(output, select.POLLIN)
            while True:
                has_ended = child.poll() is not None
                is_ready = waiting.poll(0 if has_ended else 50)
                data = os.read(output.fileno(), 1 << 20) if is_ready else b""
                gdb.write(decoder.decode(data).replace("\0", ""))
                gdb.flush()
                if has_ended or (is_ready and not data):
                    break
            # With no timeout, the system would restart the wait after ctrl-c.
            status = child.wait(timeout=float("inf"))
        except KeyboardInterrupt:
            os.killpg(child.pid, signal.SIGINT)
            raise
    gdb.set_convenience_variable("_shell_exitcode", status if status >= 0 else None)
    gdb.set_convenience_variable("_shell_exitsignal", -status if status < 0 else None)
    return status if status >= 0 else 128 - status


def run_pipe(arguments: str) -> None:
    import tempfile

    delimiter = "|"
    if arguments.startswith("-d "):
        delimiter, _, arguments = arguments[3:].lstrip().partition(" ")
    command, _, script = arguments.partition(delimiter)
    if not command.strip() or not script.strip():
        raise gdb.GdbError("Usage: pipe [-d DELIM] COMMAND | SHELL_COMMAND")
    # Asked directly, GDB 18 gives the text as MI records: `~"$1 = 1\\n"`.
    on_console = 'interpreter-exec console "%s"' % command.replace("\\", "\\\\").replace('"', '\\"')
    with tempfile.TemporaryFile() as text:
        text.write((gdb.execute(on_console, to_string=True) or "").encode())
        text.seek(0)
        run_shell(script, text)


def replace_command(name: str, usage: str, run: Callable[[str], object]) -> None:
    """The aliases `!` and `|` follow their commands."""

    class Replacement(gdb.Command):
        __doc__ = usage

        def invoke(self, argument: str, from_tty: bool) -> None:
            try:
                run(argument)
            except (gdb.error, OSError) as error:
                raise gdb.GdbError(str(error))

    Replacement(name, gdb.COMMAND_SUPPORT, gdb.COMPLETE_FILENAME)


class ShellFunction(gdb.Function):
    """$_shell (COMMAND) runs a shell command, which gets no input, and gives its exit code."""

    def invoke(self, *arguments: gdb.Value) -> int:
        return run_shell(arguments[0].string())


def leave_with_the_front_end(commands: int) -> None:
    """While it runs the program in the foreground, GDB does not see its input end, and both would live on."""
    waiting = select.poll()
    waiting.register(commands, select.POLLRDHUP)
    waiting.poll()
    time.sleep(SECONDS_TO_LEAVE)
    os.kill(os.getpid(), signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGURG)  # See ignore_sigterm.py.


def buffer_output() -> None:
    """PYTHONUNBUFFERED, which many containers set, makes GDB write its notices with one system call for each byte."""
    import ctypes

    libc, size, fully_buffered = ctypes.CDLL(None), ctypes.c_size_t(1 << 16), 0
    libc.malloc.restype = ctypes.c_void_p
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), ctypes.c_void_p(libc.malloc(size)), fully_buffered, size)


# An init file can send all output to a log, and MI with it.
if gdb.parameter("logging redirect"):
    gdb.execute("set logging enabled off")
    gdb.execute("set logging redirect off")
gdb.set_convenience_variable("_wavebreak_pid", os.getpid())
sys.stdin = open(os.devnull)
replace_command("shell", "Run a shell command, which gets no input.\nUsage: shell COMMAND", run_shell)
replace_command("make", "Run make, which gets no input.\nUsage: make [ARGS]", lambda words: run_shell("make " + words))
replace_command("pipe", "Send a command's output to a shell.\nUsage: pipe [-d DELIM] COMMAND | SHELL_COMMAND", run_pipe)
ShellFunction("_shell")

# GDB's signals must reach its main thread, and a new thread inherits this mask.
usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.Signals)
threading.Thread(target=leave_with_the_front_end, args=(os.dup(0),), daemon=True).start()
signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)

if os.environ.get("PYTHONUNBUFFERED"):
    buffer_output()
