"""Checks the installed GDB's ROCgdb surface, through MI, against the programs in this folder.

../selftest runs this. SELFTEST_GDB names another GDB, SELFTEST_TRACE=1 shows the dialogue.
"""
import functools
import itertools
import math
import os
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from mi import Gdb

TESTS = Path(__file__).resolve().parent
PREFIX = os.environ["SOFTGPU_PREFIX"]
GDB = os.environ.get("SELFTEST_GDB", f"{PREFIX}/bin/rocgdb")
WORK = tempfile.TemporaryDirectory()
EXTRA_COMMANDS = ["lane-info", "agent-info", "queue-info", "dispatch-info", "catch-hiperr"]
INACTIVE = "warning: Current lane is inactive.\n"
passed = failed = 0


def check(got, want):
    """WANT is a value, or a compiled pattern that must be found in GOT."""
    global passed, failed
    if want.search(str(got)) if isinstance(want, re.Pattern) else got == want:
        passed += 1
    else:
        failed += 1
        print(f"FAIL checks.py:{sys._getframe(1).f_lineno}: got {got!r}, want {want!r}")


like = re.compile


@functools.cache
def program(source, level="-O0", architecture="gfx942"):
    path = f"{WORK.name}/{source}{level}-{architecture}"
    options = ["-g", "-w", level, f"--offload-arch={architecture}"]
    subprocess.run([f"{PREFIX}/bin/hipcc", *options, TESTS / f"{source}.hip", "-o", path], check=True)
    return path


def line(mark, source="lanes"):
    lines = (TESTS / f"{source}.hip").read_text().splitlines()
    return str(next(n for n, text in enumerate(lines, 1) if text.endswith("// " + mark)))


def go_to(gdb, mark, condition=None, source="lanes", resume="-exec-continue"):
    """Runs to a marked line, and leaves no breakpoint behind."""
    option = f'-c "{condition}"' if condition else ""
    number = gdb(f"-break-insert -f {option} {source}.hip:{line(mark, source)}")["bkpt"]["number"]
    stop = gdb.run(resume)
    stop["console"] = gdb.console
    gdb(f"-break-delete {number}")
    return stop


def start(gdb, mark, condition=None, source="lanes"):
    stop = go_to(gdb, mark, condition, source, "-exec-run")
    gdb("-gdb-set scheduler-locking step")
    return stop


def by_name(items):
    return {item["name"]: item.get("value") for item in items}


def functions(gdb):
    return [frame["func"] for frame in gdb("-stack-list-frames")["stack"]]


def wave(gdb, position):
    return next(t["id"] for t in gdb("-thread-info")["threads"] if t["target-id"].endswith(position))


def x_of(i):
    return (10 if i % 2 else 20) + i


def test_without_process():
    with Gdb(GDB, program("lanes")) as gdb:
        for command in EXTRA_COMMANDS:
            check(gdb(f"-info-gdb-mi-command {command}"), {"command": {"exists": "true"}})
        check(gdb("-agent-info"), {"agents": []})
        check(gdb("-queue-info"), {"queues": []})
        check(gdb("-dispatch-info"), {"dispatches": []})
        check(gdb.cli("info agents"), "No agents are currently active.\n")
        check(gdb.cli("info dispatches 7"), "No active dispatches match '7'.\n")
        check(gdb("-lane-info"), {"msg": "No thread selected."})
        check(gdb.value("$_lane"), "0")
        gdb("-gdb-set amdgpu precise-memory on")
        text = "AMDGPU precise memory access reporting is on (currently %s).\n"
        check(gdb("-gdb-show amdgpu precise-memory"),
              {"value": "on", "verbose": text % "disabled", "effective-value": "off"})
        check(gdb.cli("show amdgpu version"), like(r"^ROCdbgapi 0\.\d+\.\d+ \(.*\)\nLoaded from `/.*dbgapi.*'\n$"))
        start(gdb, "branch")
        check(gdb("-gdb-show amdgpu precise-memory"),
              {"value": "on", "verbose": text % "enabled", "effective-value": "on"})
        gdb("-gdb-set amdgpu precise-alu-exceptions on")
        check(gdb.log, "warning: AMDGPU precise ALU exceptions reporting could not be enabled.\n")
        check(gdb("-gdb-show amdgpu precise-alu-exceptions")["effective-value"], "off")


def test_lanes():
    with Gdb(GDB, program("lanes")) as gdb:
        stop = start(gdb, "odd", "i >= 160")
        thread = stop["thread-id"]
        ids = r"\d+:\d+:\d+:\d+"
        check(list(stop)[:8], ["reason", "disp", "bkptno", "hit-lanes", "frame", "thread-id", "lane-id",
                               "stopped-threads"])
        check("core" in stop, False)
        check(stop["hit-lanes"], " ".join(map(str, range(1, 32, 2))))
        check(stop["lane-id"], "1")
        check(stop["console"],
              like(rf"\[Switching to thread {thread}, lane 1 \(AMDGPU Lane {ids}/1 \(1,0,0\)\[65,0,0\]\)\]\n"))
        check(stop["console"], like(rf'Thread {thread} "scale" hit Breakpoint 1, with lanes \[1 3 5 .* 31\], scale \('))
        check(list(gdb(f"-thread-info {thread}")["threads"][0]), ["id", "target-id", "name", "frame", "state"])

        lanes = gdb("-lane-info")["lanes"]
        check("".join(lane["state"] for lane in lanes), "IA" * 16 + "U" * 32)
        check([lane["id"] for lane in lanes if "frame" in lane], stop["hit-lanes"].split())
        check(lanes[3]["target-id"], like(rf"^AMDGPU Lane {ids}/3 \(1,0,0\)\[67,0,0\]$"))
        check((lanes[3]["frame"]["level"], lanes[3]["frame"]["line"]), ("0", line("odd")))
        check([lane["id"] for lane in gdb('-lane-info "0-1 4"')["lanes"]], ["0", "1", "4"])
        check(gdb("-lane-info 64"), {})
        check(gdb("-lane-info --thread 1"), {})
        check(gdb("-lane-info -1"), {"msg": "negative value"})
        check(gdb("-lane-info 1 2"), {"msg": "Invalid MI command"})
        check(len(gdb.cli("info lanes").splitlines()), 1 + 32)
        check(len(gdb.cli("info lanes -active").splitlines()), 1 + 16)
        check(gdb.cli("info lanes -all 0-1 40"),
              like(r"Id +State +Target Id +Frame *\n +0 +I .*\(inactive\)\n\* 1 +A .*\n +40 +U .*\(unused\)\n"))
        check(gdb.cli("info lanes 64"), "No lanes match '64'.\n")

        reply = gdb(f"-thread-select -l 5 {thread}")
        check((list(reply), reply["lane-id"], gdb.log), (["new-thread-id", "lane-id", "frame"], "5", ""))
        for expression, value in {"i": "165", "$_lane": "5", "$_lane_count": "32", "$_wave_id": '"(1,0,0)/1"',
                                  "$_dispatch_pos": '"(1,0,0)/1"', "$_thread_workgroup_pos": '"1"',
                                  "$_lane_workgroup_pos": '"[69,0,0]"',
                                  '$_streq($_lane_workgroup_pos, "[69,0,0]")': "true",
                                  "threadIdx": "{x = 69, y = 0, z = 0}", "blockIdx.x * blockDim.x + threadIdx.x": "165",
                                  "gridDim.x": "2", "warpSize": "64", "$_agent": "void"}.items():
            check(gdb.value(expression), value)
        gdb(f"-thread-select -l 4 {thread}")
        check(gdb.log, INACTIVE)
        check(gdb(f"-thread-select -l 64 {thread}"), {"msg": "Lane 64 does not exist on this thread."})
        check(gdb("-thread-select -l 1"), {"msg": "-thread-select: USAGE: [-l lanenum] threadnum."})

        check("lane-id" in gdb("-thread-select 1"), False)
        check([gdb.value(name) for name in ("$_lane", "$_lane_count", "$_wave_id", "$_dispatch_pos")],
              ["0", "0", "void", '""'])
        check(gdb.value("1", "--lane 0"), "Lane 0 does not exist on this thread.")
        check((gdb.value("i", f"--thread {thread} --lane 8"), gdb.log, gdb.events), ("168", "", []))
        check(gdb("-thread-info")["current-thread-id"], "1")
        check(gdb(f"-thread-select {thread}")["lane-id"], "8")
        check(gdb.value("$_lane", f"--thread {wave(gdb, '(0,0,0)/0')}"), "0")
        check(gdb.value("i", "--lane 1 --lane 2"), "Duplicate '--lane' option")
        check(gdb.value("i", "--lane x"), "Invalid value for the '--lane' option")
        check(gdb("-exec-continue --all --lane 1"), {"msg": "Cannot specify --lane together with --all"})

        focus = rf"\(AMDGPU Lane {ids}/7 \(1,0,0\)\[71,0,0\]\)\]\n"
        check(gdb.cli("lane 7"), like(rf"^\[Switching to thread {thread}, lane 7 {focus}#0  scale "))
        check(list(gdb.event("=thread-selected").items())[:2], [("id", thread), ("lane-id", "7")])
        check(gdb.cli("lane"), like(rf"^\[Current lane is 7, thread {thread} {focus}$"))
        check(gdb.cli("thread"), like(rf"^\[Current thread is {thread}, lane 7 {focus}$"))
        check(gdb.cli("lane apply 0 2-3 output i"),
              like(r"^\nLane 0 \(AMDGPU Lane .*\):\n160\nLane 2 .*\n162\nLane 3 .*\n163$"))
        check(gdb.cli("lane apply all -active -q output i"), "".join(map(str, range(161, 192, 2))))
        check(gdb.cli("lane apply 1 3 -s output nothing"), "")
        check(gdb.value("$_lane"), "7")


def test_second_run():
    with Gdb(GDB, program("lanes")) as gdb:
        for mark in ("branch", "cube", "branch"):
            gdb("-gdb-set scheduler-locking off")
            start(gdb, mark, "$_lane == 7")
            for thread in gdb("-thread-info")["threads"]:
                if found := re.match(r"AMDGPU Wave (\S+) (\S+)/", thread["target-id"]):
                    lane = gdb(f"-lane-info --thread {thread['id']} 0")["lanes"][0]
                    check(lane["target-id"].split("[")[0], "AMDGPU Lane %s/0 %s" % found.groups())
            gdb.cli("kill")


def test_breakpoints():
    with Gdb(GDB, program("lanes")) as gdb:
        never = gdb(f"-break-insert -f lanes.hip:{line('never')}")["bkpt"]["number"]
        stop = start(gdb, "branch", "i == 0 || (i >= 2 && i <= 4) || i == 10")
        check((stop["hit-lanes"], stop["lane-id"]), ("0 2-4 10", "0"))
        stop = go_to(gdb, "leaf", "v == 5")
        check((stop["hit-lanes"], stop["lane-id"], by_name(stop["frame"]["args"])["v"]), ("5", "5", "5"))
        check(stop["console"], like(r"(?s)\[Switching to thread \d+, lane 5 .*, with lane 5, leaf \(v=5, "))
        check([by_name(lane["frame"]["args"])["v"] for lane in gdb("-lane-info")["lanes"]], [str(n) for n in range(64)])
        number = gdb("-break-insert -c threadIdx.z==1&&$_lane<14 lanes.hip:" + line("cube"))["bkpt"]["number"]
        for _ in range(6):
            check(gdb.run("-exec-continue")["hit-lanes"], "12-13")
        check(gdb(f"-break-info {number}")["BreakpointTable"]["body"][0]["times"], "6")
        check(gdb(f"-break-info {never}")["BreakpointTable"]["body"][0]["times"], "0")
        check(gdb.run("-exec-continue")["reason"], "exited-normally")


def test_variables():
    with Gdb(GDB, program("lanes")) as gdb:
        thread = start(gdb, "call_middle", "i == 5")["thread-id"]
        for i in (0, 5, 62):
            values = by_name(
                gdb(f"-stack-list-variables --thread {thread} --lane {i} --frame 0 --all-values")["variables"])
            check([values[name] for name in ("i", "n", "factor", "x", "table", "sum")],
                  [str(i), "192", "{a = 5, b = 2.5}", str(x_of(i)), "{%d, %d, %d, %d}" % tuple(range(i, i + 4)),
                   str(sum(range(i, i + i % 3)))])
            check([gdb.value(e) for e in ("out[i]", "tile[i]", "bias")], [str(5 * i), str(3 * i), "7"])

        reply = gdb("-var-create --lane 5 x * x")
        check(reply, {"name": "x", "numchild": "0", "value": "15", "type": "int", "thread-id": thread, "lane-id": "5",
                      "has_more": "0"})
        gdb("-var-create table * table")
        gdb(f"-thread-select -l 6 {thread}")
        gdb("-thread-select 1")
        children = gdb("-var-list-children --all-values table")["children"]
        check([(c["value"], c["lane-id"]) for c in children], [(str(n), "5") for n in range(5, 9)])
        check(gdb("-var-update *"), {"changelist": []})
        check(gdb("-var-assign table.1 77"), {"value": "77"})
        check(gdb(f"-thread-select {thread}")["lane-id"], "6")
        check([gdb.value("table[1]", f"--lane {i}") for i in (5, 6)], ["77", "7"])

        address = gdb.value("&x")
        check(address, like(r"^private_lane#0x[0-9a-f]+$"))
        offset = int(address.split("#")[1], 16)
        check(gdb.value("x = 1000", "--lane 5"), "1000")
        check(gdb.event("=memory-changed"),
              {"thread-id": thread, "lane-id": "5", "addr": f"private_lane#{offset:#018x}", "len": "0x4"})
        changes = gdb("-var-update --lane 6 --all-values x")["changelist"]
        check([change["value"] for change in changes], ["1000"])
        check([gdb.value(f"*(int *){address}", f"--lane {i}") for i in (5, 6)], ["1000", "26"])
        check(gdb(f"-data-read-memory-bytes {address} 4")["memory"][0]["contents"], "1a000000")

        check(gdb.cli("print local#0x10"), like(r"= \(void \*\) local#0x10\n"))
        check(gdb.value("*(int *)local#0x10"), "12")
        check(gdb.value("&tile[2]"), "local#0x8")
        check(gdb("-data-read-memory-bytes local#16 4")["memory"],
              [{"begin": "local#0x0000000000000010", "offset": "0x0000000000000000", "end": "local#0x0000000000000014",
                "contents": "0c000000"}])
        gdb("-data-write-memory-bytes local#16 2a000000")
        check([gdb.value("tile[4]", f"--thread {wave(gdb, p)}") for p in ("(0,0,0)/1", "(1,0,0)/0")], ["42", "300"])
        gdb.value("tile[4] = 1")
        check(gdb.event("=memory-changed"), {"thread-group": "i1", "addr": "local#0x0000000000000010", "len": "0x4"})
        check(gdb.value("*(int *)generic#(long)&out[9]"), "45")
        gdb.value("*(int *)generic#(long)&out[9] = 45")
        check(list(gdb.event("=memory-changed")), ["thread-group", "addr", "len"])
        gdb.value(f"*(int *)private_wave#{offset * 64 + 7 * 4} = -1")
        check(list(gdb.event("=memory-changed")), ["thread-id", "addr", "len"])
        check(gdb.value("x", "--lane 7"), "-1")
        check(gdb.value("generic#0x7f00"), "generic#0x7f00")
        check(gdb.value("global#0x7f00"), "0x7f00")
        check(gdb.value("*(int *)local#0x100000"), "Cannot access memory at address local#0x100000")
        check(gdb.value("local#1.5"), 'Non-integral right operand for "#" operator.')
        check(gdb.value("shared#0"), "Address space shared not recognised by the architecture")
        check(gdb.value("local#0", "--thread 1"), "Address space conversion is not supported by the architecture")

        # The program must see what was assigned: lane 5 gets x = 1000, and stores through another pointer.
        gdb(f"-thread-select -l 5 {thread}")
        gdb.run("-exec-step")
        check(gdb.value("slot"), like(r"^generic#0x[0-9a-f]+$"))
        check(gdb.value("ref + 0"), "1000")
        check(gdb.value(f"&ref == {address}"), "true")
        gdb.value(f"slot = (int *){gdb.value('&sum', f'--thread {thread} --frame 1')}")
        gdb.run("-exec-finish")
        check([gdb.value("sum"), gdb.value("slot")], [str(3 * 5 + 100 + 1000), "0"])
        go_to(gdb, "copied")
        for i, x, stored in ((5, 1000, 0), (6, x_of(6), 0), (191, x_of(191), 191 + 192)):
            r = 3 * i + 100
            check(gdb.value(f"host[{i}]"),
                  str(x + stored + (r + x) + (r + 1) + math.factorial(3 + i % 2) + (2 * i + 19) + 7))

        go_to(gdb, "cube")
        check(gdb.value("&second[0]"), "local#0x0")
        check(gdb("-var-update x")["changelist"][0]["in_scope"], "false")


def test_calls():
    with Gdb(GDB, program("lanes")) as gdb:
        thread = start(gdb, "call_middle", "i == 9")["thread-id"]
        frame = gdb.run("-exec-step")["frame"]
        check((frame["func"], frame["line"], by_name(frame["args"])["v"]), ("middle", line("middle"), "9"))
        gdb.run("-exec-step")
        check(gdb.run("-exec-finish")["return-value"], "{a = 109, b = 4.5}")
        check(gdb.run("-exec-next")["frame"]["line"], line("call_leaf"))
        gdb.run("-exec-step")
        check(functions(gdb), ["leaf", "middle", "scale"])
        frames = gdb("-stack-list-arguments --lane 4 --all-values")["stack-args"]
        check([by_name(frame["args"]).get("v") for frame in frames], ["4", "4", None])
        check(gdb.value("x", f"--thread {thread} --lane 9 --frame 2"), "19")
        stop = gdb.run("-exec-finish")
        check((stop["reason"], stop["return-value"], stop["lane-id"]), ("function-finished", "127", "9"))
        check(gdb.run("-exec-finish")["return-value"], "128")
        check(gdb("-exec-finish"), {"msg": '"finish" not meaningful in the outermost frame.'})

        # At every instruction of a recursion, prologues and epilogues too, the stack must make sense.
        check(gdb.run("-exec-next")["frame"]["line"], line("call_factorial"))
        depths, wrong = [0], []
        gdb.cli("maint set lane-divergence-support off")
        while max(depths) == 0 or depths[-1] > 0:
            gdb.run("-exec-step-instruction --lane 1")
            stack = functions(gdb)
            depth = len(stack) - 1
            frames = gdb("-stack-list-arguments --all-values")["stack-args"]
            ns = [by_name(frame["args"])["n"] for frame in reversed(frames)]
            want = ["192", "4", "3", "2", "1"][:depth + 1]
            if stack != ["factorial"] * depth + ["scale"] or ns not in (want, want[:-1] + ["<optimized out>"]):
                wrong.append((stack, ns))
            if depth != depths[-1]:
                depths.append(depth)
        check((depths, wrong), ([0, 1, 2, 3, 4, 3, 2, 1, 0], []))
        gdb.cli("maint set lane-divergence-support on")

        go_to(gdb, "by_value", "big.word[0] == 3")
        check([gdb.value(e) for e in ("big.word[19]", "counted.n", "aligned")], ["22", "3", "25"])
        gdb.run("-exec-step")
        check(functions(gdb), ["leaf", "by_value", "scale"])
        check(gdb.value("aligned", f"--thread {thread} --frame 1"), "25")
        check(gdb.value("leaf(1, p)"), like("not support function calls"))
        check(gdb("-exec-return"), {"msg": "Cannot force return from a function on a wave."})


def test_unwinding():
    """After every instruction, the backtrace must match the calls and returns seen so far."""
    for architecture, level in itertools.product(("gfx942", "gfx90a", "gfx1100"), ("-O0", "-O2")):
        with Gdb(GDB, program("deep", level, architecture), SOFTGPU_ARCH=architecture) as gdb:
            gdb("-break-insert -t -f deep")
            gdb.run("-exec-run")
            returns, deepest, wrong = [], 0, []
            gdb.cli("maint set lane-divergence-support off")
            while "s_endpgm" not in (text := gdb("-data-disassemble -s $pc -e $pc+1 -- 0")["asm_insns"][0])["inst"]:
                pc = int(gdb.run("-exec-step-instruction")["frame"]["addr"], 16)
                if "s_swappc" in text["inst"]:
                    returns.insert(0, int(text["address"], 16) + 4)
                elif returns and pc == returns[0]:
                    returns.pop(0)
                deepest = max(deepest, len(returns))
                callers = [int(frame["addr"], 16) for frame in gdb("-stack-list-frames")["stack"]]
                while callers and callers[0] == pc and len(callers) > len(returns):  # inlined functions too
                    callers.pop(0)
                if callers != returns:
                    wrong.append((text, callers, returns[:]))
            check((architecture, deepest >= 6, wrong[:1]), (architecture, True, []))


def test_stepping():
    for lane, taken, turns in ((2, "even", 2), (3, "odd", 0), (7, "odd", 1)):
        with Gdb(GDB, program("lanes")) as gdb:
            start(gdb, "branch", "i == 0")
            lines = []
            while line("call_factorial") not in lines:
                stop = gdb.run(f"-exec-next --lane {lane}")
                lines.append(stop["frame"]["line"])
                if (stop["reason"], stop["lane-id"], gdb.log) != ("end-stepping-range", str(lane), ""):
                    check((stop, gdb.log), "a plain step")
            marks = {line(m): m for m in ("odd", "even", "joined", "loop", "never", "after_loop", "call_middle")}
            check([marks[n] for n in lines if n in marks],
                  [taken, "joined", *["loop"] * turns, "after_loop", "call_middle"])

    with Gdb(GDB, program("lanes")) as gdb:
        start(gdb, "branch", "i == 3")
        gdb.cli("maint set lane-divergence-support off")
        check((gdb.run("-exec-next")["frame"]["line"], gdb.log), (line("even"), INACTIVE))


def test_agents_queues_dispatches():
    with Gdb(GDB, program("lanes")) as gdb:
        thread = start(gdb, "cube")["thread-id"]
        info = gdb(f"-thread-info {thread}")["threads"][0]
        agent, queue, dispatch = re.search(r"(\d+):(\d+):(\d+):", info["target-id"]).groups()
        check(info["name"], like(r"^a_rather_lo-[0-9a-f]{4}$"))
        check(gdb("-lane-info 23")["lanes"][0]["target-id"], like(r"\[3,2,1\]$"))

        reply = gdb("-agent-info")
        row = next(a for a in reply["agents"] if a["id"] == f"1.{agent}")
        check(list(row), ["id", "state", "target-id", "architecture", "name", "cores", "threads", "location"])
        check((reply["current-agent-id"], row["state"], row["architecture"]), (agent, "A", "gfx942"))
        check(row["location"], like(r"^[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d$"))
        check(gdb(f"-agent-info {agent}"), {"agents": [row]})
        check(gdb("-agent-info 2.*"), {"agents": []})
        check(list(gdb("-agent-info --thread 1")), ["agents"])

        reply = gdb("-queue-info")
        row = next(q for q in reply["queues"] if q["id"] == f"1.{queue}")
        check(list(row), ["id", "target-id", "type", "read", "write", "size", "addr"])
        check((reply["current-queue-id"], row["type"]), (queue, "HSA"))
        check(row["target-id"], like(rf"^AMDGPU Queue {agent}:{queue} \(QID \d+\)$"))

        reply = gdb("-dispatch-info")
        [row] = reply["dispatches"]
        check(list(row), ["id", "target-id", "grid", "workgroup", "fence", "address-spaces", "kernel-desc",
                          "kernel-args", "completion", "kernel-function"])
        check((reply["current-dispatch-id"], row["id"], row["grid"], row["workgroup"]),
              (dispatch, f"1.{dispatch}", "[4,6,6]", "[4,3,2]"))
        check(row["address-spaces"], like(r"^Shared\(32\), Private\(\d+\)$"))
        check(gdb.cli("info symbol " + row["kernel-function"]),
              like(r"a_rather_long_kernel_name<int>\(int\*\) in section"))
        check(gdb.value(f"*(int **){row['kernel-args']} == out"), "true")
        check(gdb.cli("info dispatches"),
              like(rf"Id +Target Id +Grid +Workgroup +Fence +Kernel Function *\n\* {dispatch} .*a_rather"))

        gdb("-break-insert -f each")
        thread = gdb.run("-exec-continue")["thread-id"]
        while gdb(f"-thread-info {thread}")["threads"][0]["frame"]["arch"] != "amdgcn:gfx942":
            thread = gdb.run("-exec-continue")["thread-id"]
        check(gdb(f"-thread-info {thread}")["threads"][0]["name"], "each")


def test_watchpoints_and_faults():
    with Gdb(GDB, program("faults")) as gdb:
        gdb("-gdb-set amdgpu precise-memory on")
        thread = start(gdb, "start", "i == 3", "faults")["thread-id"]
        go_to(gdb, "twice", "v == 4", "faults")
        check(functions(gdb), ["twice", "apply", "faulty"])
        gdb(f"-stack-select-frame --thread {thread} 2")
        gdb.cli("watch -location out[3]")
        stop = gdb.run("-exec-continue")
        check((stop["reason"], stop["value"]["new"], stop["lane-id"]), ("watchpoint-trigger", "9", "3"))
        gdb("-break-delete")
        stop = gdb.run("-exec-continue")
        check((stop["signal-name"], stop["frame"]["func"], stop["lane-id"]), ("SIGSEGV", "store", "40"))
        check(by_name(stop["frame"]["args"]), {"where": "0x0", "v": "40"})
        check(gdb.value("result", f"--thread {thread} --frame 1"), "83")

    with Gdb(GDB, program("faults")) as gdb:
        stop = gdb.run("-exec-run")
        check(gdb.console,
              like(r"(?s)received signal SIGSEGV.*Warning: precise memory violation.*"
                   r"\[Switching to thread \d+, lane 40 "))
        check(by_name(stop["frame"]["args"]), {"where": "0x0", "v": "40"})
        check(gdb.cli(f"gcore {WORK.name}/core"), like("Saved corefile"))


def test_watching_a_local():
    for command in ("watch result", "watch -location result"):
        with Gdb(GDB, program("faults")) as gdb:
            gdb("-exec-arguments harmless")
            start(gdb, "write", "i == 3", "faults")
            gdb.cli(command)
            gdb.cli("lane 50")
            stop = gdb.run("-exec-continue")
            check((stop["reason"], stop["value"]), ("watchpoint-trigger", {"old": "9", "new": "-3"}))
            check(gdb.run("-exec-continue")["reason"], "exited-normally")
            check(gdb("-break-list")["BreakpointTable"]["body"], [])


def test_optimized():
    with Gdb(GDB, program("faults", "-O2")) as gdb:
        gdb("-gdb-set amdgpu precise-memory on")
        gdb("-break-insert -f twice")
        gdb.run("-exec-run")
        check(functions(gdb)[::len(functions(gdb)) - 1], ["twice", "faulty"])
        check([gdb.value("v", f"--lane {lane}") for lane in (0, 9)], ["1", "10"])
        stop = gdb.run("-exec-continue")
        check((stop["signal-name"], functions(gdb)), ("SIGSEGV", ["store", "faulty"]))
        check(gdb.value("v", "--lane 50"), like("^(50|<optimized out>)$"))


def test_non_stop_and_two_inferiors():
    with Gdb(GDB, program("lanes")) as gdb:
        gdb("-gdb-set non-stop on")
        gdb("-add-inferior")
        gdb(f"-file-exec-and-symbols --thread-group i2 {program('lanes')}")
        gdb(f'-break-insert -f -c "i == 70 || i == 100" lanes.hip:{line("joined")}')
        gdb("-exec-run --all")
        stops = [gdb.wait() for _ in range(4)]
        check(sorted(stop["hit-lanes"] for stop in stops), ["4", "4", "6", "6"])
        check([stop["stopped-threads"] for stop in stops], [[stop["thread-id"]] for stop in stops])
        check(sorted(gdb.value("x", f"--thread {stop['thread-id']}") for stop in stops), ["120", "120", "90", "90"])
        check([row["id"].split(".")[0] for row in gdb("-dispatch-info")["dispatches"]], ["1", "2"])
        stop = gdb.run(f"-exec-next --thread {stops[0]['thread-id']} --lane 9")
        check((stop["reason"], stop["lane-id"]), ("end-stepping-range", "9"))


def test_running_and_attached_waves():
    with Gdb(GDB, program("spin")) as gdb:
        gdb("-gdb-set non-stop on")
        thread = start(gdb, "spin", source="spin")["thread-id"]
        gdb(f"-exec-continue --thread {thread}")
        check("".join(lane["state"] for lane in gdb(f"-lane-info --thread {thread}")["lanes"]), "R" * 40 + "U" * 24)
        check(gdb(f"-thread-select -l 3 {thread}"), {"new-thread-id": thread, "lane-id": "3"})
        check(gdb.log, "")
        stop = gdb.run(f"-exec-interrupt --thread {thread}")
        check((stop["signal-name"], stop["thread-id"], "lane-id" in stop), ("0", thread, True))
        check(gdb.value("i", f"--thread {thread} --lane 33"), "33")

    with subprocess.Popen([program("spin")], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with Gdb(GDB, program("spin")) as gdb:
                gdb.run(f"-target-attach {process.pid}")
                thread = wave(gdb, "(0,0,0)/0")
                check(gdb(f"-thread-info {thread}")["threads"][0]["name"], "spin")
                check(gdb.value("i", f"--thread {thread} --lane 33"), "33")
                gdb.value("*flag = 1", f"--thread {thread}")
                gdb("-target-detach")
            check(process.wait(20), 0)
        finally:
            process.kill()


def test_hip_errors():
    with Gdb(GDB, program("lanes")) as gdb:
        check(gdb("-catch-hiperr -c"), {"msg": "catch-hiperr: Option -c requires an argument"})
        check(gdb("-catch-hiperr")["bkpt"], {"number": "1", "type": "catchpoint", "disp": "keep", "enabled": "y",
                                             "what": "catch hiperr", "catch-type": "hiperr", "times": "0"})
        gdb('-catch-hiperr -c "$_hiperr == 2"')
        stop = gdb.run("-exec-run")
        check(list(stop)[:7], ["bkptno", "reason", "disp", "hiperr-code", "hiperr-name", "hiperr-str", "thread-id"])
        check((stop["hiperr-code"], stop["hiperr-name"]), ("101", "hipErrorInvalidDevice"))
        check(gdb.console, like(r"HIP API call failed with error hipErrorInvalidDevice \(101\): "))
        check((functions(gdb)[0], functions(gdb)[-1]), ("__hipOnError", "main"))
        check([gdb.value("$_hiperr", f"--thread 1 --frame {n}") for n in (0, 1)], ["101", "void"])
        check([b["times"] for b in gdb("-break-list")["BreakpointTable"]["body"]], ["1", "0"])


def test_upstream_mode():
    with Gdb(GDB, program("lanes"), SOFTGPU_UPSTREAM="1") as gdb:
        for command in EXTRA_COMMANDS:
            check(gdb(f"-info-gdb-mi-command {command}"), {"command": {"exists": "false"}})
        check(gdb("-gdb-show amdgpu precise-memory"), {"value": "off"})
        stop = start(gdb, "branch")
        check(("lane-id" in stop, "hit-lanes" in stop, stop["frame"]["arch"]), (False, False, "amdgcn:gfx942"))
        check("name" in gdb(f"-thread-info {stop['thread-id']}")["threads"][0], False)
        check(gdb.value("$_lane"), "void")
        check(gdb.value("1", "--lane 1"), like("Usage"))
        check(gdb.value("i"), like("^Cannot access memory"))
        check(gdb.value("local#0"), like("No symbol|Invalid character"))
        check(gdb.cli("info lanes"), like("Undefined info command"))
        check(gdb.run("-exec-next")["reason"], "end-stepping-range")
        check(gdb.run("-exec-continue")["reason"], "exited-normally")


for name, test in list(globals().items()):
    if name.startswith("test_") and (len(sys.argv) == 1 or name[5:] in sys.argv[1:]):
        try:
            test()
        except Exception:
            failed += 1
            print(f"FAIL {name[5:]}: {traceback.format_exc(limit=2)}")
print(f"{passed} passed, {failed} failed")
sys.exit(failed != 0 or passed == 0)
