//! Hands our own input and output to the program, past GDB, whose three streams carry MI.
//!
//! The program gets the very descriptors that we got, so a file, pipe or terminal behaves as without a debugger.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_getfd};
use tokio::process::Command;

/// A POSIX shell need not take a higher number in a redirection.
const HIGHEST_PORTABLE: RawFd = 9;

/// Keeps a program with no terminal off MI's two pipes.
pub const REMOTE_REDIRECTION: &str = "</dev/null >&2";

/// Where the program's input and output go.
#[derive(Default)]
pub enum ProgramStreams {
    /// Each inferior gets a terminal of its own, whose output is journalled.
    #[default]
    Terminal,
    Inherited(InheritedStreams),
    /// Behind a launcher, all its output comes on GDB's standard error, which goes to this descriptor.
    RemoteErrors(OwnedFd),
}

impl ProgramStreams {
    /// The program reads our standard input, and writes to these two.
    pub fn passed_on(is_remote: bool, output: BorrowedFd, errors: BorrowedFd) -> io::Result<Self> {
        Ok(if is_remote {
            Self::RemoteErrors(errors.try_clone_to_owned()?)
        } else {
            Self::Inherited(InheritedStreams::new(output, errors)?)
        })
    }
}

pub struct InheritedStreams {
    /// The program's three streams, each with the number that it has inside GDB.
    passed: Vec<(OwnedFd, RawFd)>,
    /// Keeps those numbers from being given to one of the pipes that starting GDB makes.
    _reserved: Vec<OwnedFd>,
}

impl InheritedStreams {
    fn new(output: BorrowedFd, errors: BorrowedFd) -> io::Result<Self> {
        let (mut numbers, mut reserved) = (Vec::new(), Vec::new());
        // A descriptor that we inherited, such as MPI's, must reach the program under its own number.
        for number in 3.. {
            let free = fcntl_dupfd_cloexec(io::stdin(), number)?;
            // SAFETY: if the copy did not get this number, it is open, and only its flags are read.
            if fcntl_getfd(unsafe { BorrowedFd::borrow_raw(number) })?.contains(FdFlags::CLOEXEC) {
                numbers.push(number);
            }
            reserved.push(free);
            if numbers.len() == 3 {
                break;
            }
        }
        let lend = |(stream, &number)| Ok((fcntl_dupfd_cloexec(stream, numbers[2] + 1)?, number));
        let passed =
            [io::stdin().as_fd(), output, errors].into_iter().zip(&numbers).map(lend).collect::<io::Result<_>>()?;
        Ok(Self { passed, _reserved: reserved })
    }

    /// `self` must live until the command is spawned.
    pub fn pass_to(&self, gdb: &mut Command) {
        let moves: Vec<_> = self.passed.iter().map(|(stream, number)| (stream.as_raw_fd(), *number)).collect();
        // GDB starts the program through $SHELL, and csh and fish would not read the redirection.
        gdb.env("SHELL", if moves[2].1 > HIGHEST_PORTABLE { "bash" } else { "/bin/sh" });
        // GDB then stays in our session, so that the program has our terminal as its `/dev/tty`.
        if is_in_foreground() {
            gdb.process_group(0);
        }
        // SAFETY: `dup2` is safe between fork and exec, and both descriptors of each pair are open.
        unsafe {
            gdb.pre_exec(move || {
                moves.iter().try_for_each(|&(from, to)| {
                    Ok(rustix::io::dup2(
                        BorrowedFd::borrow_raw(from),
                        &mut ManuallyDrop::new(OwnedFd::from_raw_fd(to)),
                    )?)
                })
            });
        }
    }

    pub fn redirection(&self) -> String {
        let [input, output, errors] = [0, 1, 2].map(|index| self.passed[index].1);
        format!("<&{input} >&{output} 2>&{errors} {input}<&- {output}>&- {errors}>&-")
    }
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp()))
}
