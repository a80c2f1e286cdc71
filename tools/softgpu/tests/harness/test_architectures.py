"""What differs on gfx90a and gfx1100.  The other files test gfx942."""
import re

from debugger import batch
from runner import BIN, SOURCES, background, build, expect, run, test
from test_native import passes

ARCHITECTURES = ("gfx90a", "gfx1100")
TARGETS = [f"--offload-arch={name}" for name in ARCHITECTURES]


@test(name=["arithmetic", "reduction", "services"])
def architectures_compute(name):
    for architecture in ARCHITECTURES:
        passes(build(name, "-O2", *TARGETS), SOFTGPU_ARCH=architecture)


@test()
def architectures_gfx1100_runs_waves_of_64_lanes():
    # HIP's headers refuse such waves after gfx9.
    program = build("divergent", "-O2", "--offload-arch=gfx1100", "-mwavefrontsize64", "-D__GFX9__")
    output = batch(program, "tbreak divergent", "run", "p sizeof($exec)", "p sizeof($v0)", "delete",
                   "continue", SOFTGPU_ARCH="gfx1100")
    expect(output, "= 8$", "= 256$", "^ok$")


@test()
def architectures_are_followed_by_the_tools():
    for architecture, name, lanes, target in [("gfx90a", "MI210", 64, r"gfx90a:sramecc\+:xnack\+"),
                                              ("gfx1100", "RX 7900 XTX", 32, "gfx1100")]:
        output = run(BIN / "rocminfo", SOFTGPU_ARCH=architecture, HSA_XNACK=1).stdout
        expect(output, name, rf"Wavefront Size: +{lanes}\(", f"amdgcn-amd-amdhsa--{target} *$")
        command = run(BIN / "hipcc", "-###", "-c", SOURCES / "saxpy.hip", SOFTGPU_ARCH=architecture).stdout
        assert set(re.findall(r'"-target-cpu" "(gfx\w+)"', command)) == {architecture}, command
    expect(run(build("reduction", "-O2", *TARGETS)).stdout, "no kernel image is available")
    refused = run(BIN / "rocminfo", SOFTGPU_ARCH="gfx803")
    assert refused.returncode == 2 and "It must be gfx942, gfx90a or gfx1100" in refused.stdout, refused


def on_faults(architecture, level, *commands, **knobs):
    return batch(build("faults", level, *TARGETS), *commands, SOFTGPU_ARCH=architecture, **knobs)


@test()
def architectures_have_their_own_registers():
    commands = ["run", "p $trapsts", "p sizeof($exec)", "p sizeof($v0)", "p sizeof($a0)", "p $s105", "ptype $status"]
    output = on_faults("gfx90a", "-O0", *commands)
    expect(output, "SIGSEGV", r"EXCP.MEM_VIOL .*XNACK_ERROR", "= 8$", "= 256$", "= void$", "ALLOW_REPLAY")
    assert "SCRATCH_EN" not in output, output
    output = on_faults("gfx1100", "-O0", *commands)
    expect(output, "SIGSEGV", r"EXCP.MEM_VIOL UTC_ERROR", "= 4$", "= 128$", "= 1$", r"= \d+$", "NO_VGPRS @24")


@test()
def architectures_gfx1100_lacks_precise_memory_and_xnack():
    commands = ["set amdgpu precise-memory on", "run host", "show amdgpu precise-memory"]
    expect(on_faults("gfx1100", "-O0", *commands, HSA_XNACK=1), "could not be enabled", "SIGSEGV", "currently disabled")
    expect(on_faults("gfx90a", "-O0", *commands, HSA_XNACK=1), "^ok$")


@test()
def architectures_gfx1100_hangs_at_a_clause_with_an_old_driver():
    program = build("reduction", "-O2", *TARGETS)
    interrupt = ("python import os, threading; "
                 "threading.Timer(0.5, os.kill, [gdb.selected_inferior().pid, 2]).start()")
    output = batch(program, "set amdgpu precise-memory on", "tbreak reduce_in_lds", "run", interrupt, "continue",
                   "thread apply all -q -s x/i $pc", SOFTGPU_ARCH="gfx1100", SOFTGPU_OLD_DRIVER=1)
    expect(output, "SIGINT", "=> .*s_clause")


@test()
def architectures_gfx1100_loses_a_fault_with_its_vector_registers():
    output = on_faults("gfx1100", "-O2", "run")
    expect(output, "Memory access fault by GPU", "SIGABRT")
    assert "SIGSEGV" not in output, output
    expect(on_faults("gfx1100", "-O2", "tbreak store", "run", "set scheduler-locking on", "stepi 20"), "SIGSEGV")


@test()
def architectures_gfx90a_has_no_ids_for_waves_from_before_an_attach():
    for architecture, knobs, ids in [("gfx90a", {}, r"1:2:\?:1 \(\?,\?,\?\)/\?"),
                                     ("gfx90a", {"HSA_ENABLE_DEBUG": 1}, r"1:2:1:1 \(0,0,0\)/0"),
                                     ("gfx1100", {}, r"1:2:1:1 \(0,0,0\)/0")]:
        program = build("spin", "-O0", *TARGETS)
        with background(program, SOFTGPU_ARCH=architecture, **knobs) as process:
            assert process.stdout.readline() == "spinning\n"
            output = batch(program, f"attach {process.pid}", "info threads", "info dispatches")
            expect(output, "AMDGPU Wave " + ids)
            assert ("AMDGPU Dispatch" in output) == ("?" not in ids), output
