//! Faults and hangs that look alike get their own causes, and advice that mends them.

use serde_json::{Value, json};

use crate::faults::check;
use crate::support::*;

const PROGRAM: &str = "tests/programs/causes.hip";
const UNTRACKED: &[&str] = &["--track-allocations=off"];

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu => a_bad_call_has_its_line_and_its_lanes, a_call_that_ends_a_function_is_found,
            a_host_table_of_virtual_functions_is_named, an_overflow_is_told_from_a_bad_index,
            without_debug_information_an_overflow_is_not_ruled_out, memory_mapped_for_the_gpu_alone_is_good,
            an_overrun_of_pinned_memory_is_no_host_pointer, an_abort_after_a_wave_has_stopped_says_so,
            a_fault_in_hips_own_kernel_is_the_hosts_call;
        Need::Knobs => a_pointer_of_another_gpu_is_named, an_abort_after_a_copys_fault_names_the_copy,
            the_causes_hold_on_other_gpus, a_slow_start_is_no_wait;
        Need::EndlessKernel => a_host_thread_in_hip_is_preferred;
    ]
}

fn triage(level: &str, options: &[&str], kind: &str) -> Value {
    let run = wavebreak().args(["triage", "--json"]).args(options).arg(compile_with(PROGRAM, &["-g", level]));
    run.arg(kind).run().assert_code(1).json()
}

fn fault(level: &str, options: &[&str], kind: &str) -> Value {
    triage(level, options, kind)["faults"][0].take()
}

fn a_bad_call_has_its_line_and_its_lanes() {
    let call = json!({"/kernel": "dispatch", "/certainty": "exact", "/lanes": "60-63",
        "/instructions/0/line": mark(PROGRAM, "dispatch")});
    let to_host = json!({"/cause": "host-pointer", "/sentences/0": {"regex": "the host's `twice`"},
        "/next/0": {"regex": "address in device code"}});
    for (level, options) in [("-O0", &["--xnack", "on"][..]), ("-O2", &["--precise-memory=off"])] {
        let fault = fault(level, options, "host-call");
        [&call, &to_host].into_iter().for_each(|expected| check(&fault, expected));
    }
    let wild = fault("-O2", &[], "data-call");
    [call, json!({"/cause": "wild-pointer", "/address": "0x123456789000"})].iter().for_each(|it| check(&wild, it));
}

fn a_call_that_ends_a_function_is_found() {
    let expected =
        json!({"/kernel": "relay", "/cause": "null-pointer", "/instructions/0/line": mark(PROGRAM, "forward")});
    check(&fault("-O2", &[], "tail-call"), &expected);
}

fn a_host_table_of_virtual_functions_is_named() {
    let program = compile_with("tests/cases/reported/host_vtable.hip", &["-O2", "-g"]);
    let report = wavebreak().args(["triage", "--json", "--xnack", "off"]).arg(program).run().json();
    check(
        &report["faults"][0],
        &json!({"/cause": "host-pointer", "/next/0": {"regex": "construct the object in a kernel"}}),
    );
}

fn an_overflow_is_told_from_a_bad_index() {
    let index = "^Check the index into the local array";
    for (kind, cause, advice) in [
        ("deep", "stack-overflow", "^Check that the recursion ends"),
        ("big-frame", "stack-overflow", "^Move `(first|second)` to global memory, or raise hipLimitStackSize above 6,"),
        ("index-in-recursion", "out-of-bounds", index),
        ("own-array", "out-of-bounds", index),
    ] {
        for level in ["-O0", "-O2"] {
            let fault = fault(level, &[], kind);
            check(&fault, &json!({"/cause": cause, "/next/0": {"regex": advice}}));
            assert_eq!(fault["next"].as_array().unwrap().len(), 1, "{fault:#}");
        }
    }
}

fn without_debug_information_an_overflow_is_not_ruled_out() {
    let program = compile_with("tests/cases/reported/big_frame_indirect.hip", &["-O2"]);
    let report = wavebreak().args(["triage", "--json"]).arg(program).run().json();
    let expected =
        json!({"/headline": {"regex": "^Bad write to the stack"}, "/next/1": {"regex": "hipLimitStackSize"}});
    check(&report["faults"][0], &expected);
}

fn the_causes_hold_on_other_gpus() {
    for (gpu, level) in [("gfx90a", "-O0"), ("gfx1100", "-O2")] {
        let program = compile_with(PROGRAM, &["-g", level, &format!("--offload-arch={gpu}")]);
        for (kind, cause) in [
            ("host-call", "host-pointer"),
            ("deep", "stack-overflow"),
            ("big-frame", "stack-overflow"),
            ("index-in-recursion", "out-of-bounds"),
        ] {
            let run =
                wavebreak().env("SOFTGPU_ARCH", gpu).args(["triage", "--json", "--rerun"]).arg(&program).arg(kind);
            let found = &run.run().json()["faults"][0];
            assert_eq!(found["cause"], cause, "{kind} on {gpu}: {found:#}");
        }
    }
}

fn a_pointer_of_another_gpu_is_named() {
    let expected = json!({"/cause": "other-gpu", "/buffer/name": "out", "/next/0": {"regex": "hipSetDevice"},
        "/buffer/allocated_at/line": mark(PROGRAM, "allocate")});
    check(&fault("-O2", &[], "other-gpu"), &expected);
    check(&fault("-O2", &[], "peer"), &json!({"/cause": "out-of-bounds", "/lanes": "24-63"}));
}

fn memory_mapped_for_the_gpu_alone_is_good() {
    for (options, certainty) in [(&[][..], "exact"), (UNTRACKED, "likely")] {
        let expected = json!({"/cause": "out-of-bounds", "/lanes": "24-63", "/lanes_certainty": certainty});
        check(&fault("-O2", options, "mapped"), &expected);
    }
}

fn an_overrun_of_pinned_memory_is_no_host_pointer() {
    check(&fault("-O2", UNTRACKED, "pinned"), &json!({"/cause": "out-of-bounds", "/lanes": "24-63"}));
}

fn an_abort_after_a_copys_fault_names_the_copy() {
    let expected = json!({"/cause": "abort", "/place/line": mark(PROGRAM, "copy"),
        "/headline": {"regex": "^Abort after a GPU fault, likely in hipMemcpy"},
        "/sentences/0": {"regex": "page at 0x.*Page not present"}, "/sentences/1": {"regex": "in the source of"},
        "/next/0": {"regex": "hipHostUnregister"}});
    check(&triage("-O2", &[], "copy")["crash"], &expected);
    let session = wavebreak().script("run\n:report").arg(compile_with(PROGRAM, &["-g", "-O2"])).arg("copy").run();
    check(&session.assert_code(0).reports()[0]["crash"], &expected);
    check(
        &triage("-O2", UNTRACKED, "copy")["crash"],
        &json!({"/headline": "Abort after a GPU fault that stopped no wave"}),
    );
}

fn an_abort_after_a_wave_has_stopped_says_so() {
    let run = wavebreak().script("run\ncontinue\n:report").arg(compile_with(PROGRAM, &["-g", "-O2"])).arg("mapped");
    check(
        &run.run().assert_code(0).reports()[0]["crash"],
        &json!({"/next/0": {"regex": "look at the wave that faults"}}),
    );
}

/// HIP checks a fill's range, so the debugger spoils the kernel's first argument, which is its pointer.
fn a_fault_in_hips_own_kernel_is_the_hosts_call() {
    let script = "tbreak __amd_rocclr_fillBufferAligned\nrun\n\
                  python import re; gdb.execute('set *(long *)%s = 0' % re.findall(r'0x\\w+', gdb.execute('info dispatches -full', to_string=True))[1])\n\
                  continue\n:report";
    let run = wavebreak().script(script).arg("--precise-memory").arg(compile_with(PROGRAM, &["-g", "-O2"])).arg("fill");
    let headline = format!("likely in hipMemset at causes.hip:{}$", mark(PROGRAM, "fill"));
    let outcome = run.run();
    check(
        &outcome.assert_code(0).assert_lacks("Build with -g").reports()[0],
        &json!({"/faults/0/headline": {"regex": headline}}),
    );
}

fn sampled_after(run: Run, kind: &str) -> Value {
    let mut run = run.args(["triage", "--json"]).arg(compile_with(PROGRAM, &["-g", "-O2"])).arg(kind).spawn();
    run.wait_for("begun");
    run.signal(Signal::INT);
    run.wait().assert_code(1).json()
}

fn a_slow_start_is_no_wait() {
    let report = sampled_after(wavebreak().env("SOFTGPU_BRINGUP_MS", "600000"), "start");
    check(&report, &json!({"/headline": {"regex": "^Still starting"}, "/hang/next/0": {"regex": "^Allow more time"}}));
}

fn a_host_thread_in_hip_is_preferred() {
    let expected = json!({"/headline": {"regex": "^A stream waits for a value"}, "/host/call": "hipDeviceSynchronize",
        "/host/place/line": mark(PROGRAM, "worker")});
    check(&sampled_after(wavebreak(), "worker"), &expected);
}
