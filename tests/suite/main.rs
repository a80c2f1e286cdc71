//! The end-to-end suite. Each test names the tools that it needs, and is ignored with the reason
//! where they are missing; see [`support`].

mod architectures;
mod as_alone;
mod breakpoints;
mod buffers;
mod cases;
mod causes;
mod check_lds;
mod check_memory;
mod check_values;
mod core_files;
mod debuggers;
mod doctor;
mod faults;
mod files;
mod follow;
mod generated;
mod habits;
mod hangs;
mod hold;
mod host;
mod job_recording;
mod jobs;
mod kernels;
mod launches;
mod layers;
mod layout;
mod library_code;
mod limits;
mod manual;
mod misbehaving_gdb;
mod misbehaving_program;
mod no_python;
mod nodes;
mod outputs;
mod planted_bugs;
mod python;
mod quoting;
mod random_walk;
mod ranks;
mod recordings;
mod registers_and_memory;
mod remote;
mod samples;
mod screens;
mod secrets;
mod slurm;
mod sources;
mod stored;
mod stress;
mod support;
mod terminal;
mod triage;
mod unseen;
mod values;
mod walkthroughs;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    // `nohup` and a script's `&` start us with these ignored, and wavebreak would inherit that.
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
        // SAFETY: the default is no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let mut tests: Vec<Trial> = Vec::new();
    tests.extend(faults::tests());
    tests.extend(cases::tests());
    tests.extend(buffers::tests());
    tests.extend(causes::tests());
    tests.extend(habits::tests());
    tests.extend(hangs::tests());
    tests.extend(check_memory::tests());
    tests.extend(check_values::tests());
    tests.extend(jobs::tests());
    tests.extend(follow::tests());
    tests.extend(nodes::tests());
    tests.extend(ranks::tests());
    tests.extend(slurm::tests());
    tests.extend(outputs::tests());
    tests.extend(triage::tests());
    tests.extend(generated::tests());
    tests.extend(hold::tests());
    tests.extend(host::tests());
    tests.extend(kernels::tests());
    tests.extend(launches::tests());
    tests.extend(layers::tests());
    tests.extend(layout::tests());
    tests.extend(library_code::tests());
    tests.extend(recordings::tests());
    tests.extend(doctor::tests());
    tests.extend(check_lds::tests());
    tests.extend(core_files::tests());
    tests.extend(no_python::tests());
    tests.extend(registers_and_memory::tests());
    tests.extend(samples::tests());
    tests.extend(stored::tests());
    tests.extend(stress::tests());
    tests.extend(remote::tests());
    tests.extend(terminal::tests());
    tests.extend(misbehaving_gdb::tests());
    tests.extend(misbehaving_program::tests());
    tests.extend(files::tests());
    tests.extend(architectures::tests());
    tests.extend(as_alone::tests());
    tests.extend(breakpoints::tests());
    tests.extend(secrets::tests());
    tests.extend(sources::tests());
    tests.extend(unseen::tests());
    tests.extend(limits::tests());
    tests.extend(manual::tests());
    tests.extend(planted_bugs::tests());
    tests.extend(python::tests());
    tests.extend(quoting::tests());
    tests.extend(random_walk::tests());
    tests.extend(support::tests());
    tests.extend(values::tests());
    tests.extend(walkthroughs::tests());
    libtest_mimic::run(&Arguments::from_args(), tests).exit_code()
}
