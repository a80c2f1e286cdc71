"""Runs in GDB during the random walk, and tells its state by a way that shares nothing with MI."""

import json

import gdb


def forget_addresses() -> None:
    """A breakpoint at an address in a library would fail the next run."""
    for breakpoint in gdb.breakpoints():
        if breakpoint.visible and (breakpoint.location or "").startswith("*"):
            breakpoint.delete()


def revive() -> None:
    if not gdb.selected_inferior().pid:
        forget_addresses()
        gdb.execute("tbreak reduce")
        gdb.execute("run")


def focus() -> dict[str, int | None]:
    try:
        thread = gdb.selected_thread()
    except SystemError:  # The selected wave has ended.
        thread = None
    if thread is None:
        return {"thread": None}
    is_wave = gdb.selected_frame().architecture().name().startswith("amdgcn")
    return {
        "thread": thread.global_num,
        "frame": gdb.selected_frame().level(),
        "lane": int(gdb.parse_and_eval("$_lane")) if is_wave else None,
    }


counters: dict[int, str] = {}


def note_program_counter() -> None:
    counters[gdb.selected_thread().global_num] = hex(gdb.newest_frame().pc())


def program_counters() -> dict[int, str]:
    """This tells no front end, and puts the selection back."""
    counters.clear()
    gdb.execute("thread apply all -q python note_program_counter()", to_string=True)
    return counters


def describe(breakpoint: gdb.Breakpoint) -> dict[str, object]:
    # Python still lists a location whose code has been unloaded, which GDB itself calls pending.
    addresses = [location.address for location in breakpoint.locations]  # type: ignore[attr-defined]
    listed = gdb.execute(f"info breakpoints {breakpoint.number}", to_string=True)
    return {
        "id": breakpoint.number,
        "enabled": breakpoint.enabled,
        "temporary": breakpoint.temporary,
        "condition": breakpoint.condition,
        "hits": breakpoint.hit_count,
        "addresses": [hex(address) for address in addresses if f"{address:016x}" in listed],
    }


class Truth(gdb.Command):
    """An `info` command, because wavebreak takes those to change nothing and so asks nothing again."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        truth: dict[str, object] = {
            "breakpoints": [describe(breakpoint) for breakpoint in gdb.breakpoints() if breakpoint.visible]
        }
        try:
            truth.update(focus=focus(), threads=program_counters())
        except gdb.error as error:
            # One thread can stop just as another ends the process. GDB then cannot tell where any stands.
            if "No such process" not in str(error):
                raise
        with open("truth.jsonl", "a") as file:
            print(json.dumps(truth), file=file)


Truth("info truth", gdb.COMMAND_STATUS)
