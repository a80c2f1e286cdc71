//! Lets clap read a command line as GDB's users write it: `-ex`, `-nx`, and options on either side of a subcommand.

use std::ffi::OsString;

use clap::Parser;

const SINGLE_DASH: [&str; 4] = ["-ex", "-nx", "-args", "-core"];

pub fn parse<P: Parser>(arguments: Vec<OsString>) -> P {
    let arguments = normalise(&P::command(), arguments);
    P::try_parse_from(&arguments).unwrap_or_else(|error| {
        // `--help` and `--version` arrive here too.
        if error.use_stderr() {
            super::usage_error::clear_earlier_passes(&arguments);
        }
        error.exit()
    })
}

/// Touches nothing from the program's name on.
fn normalise(command: &clap::Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let takes_next_word = |word: &str| {
        let mut options = [command].into_iter().chain(command.get_subcommands()).flat_map(clap::Command::get_arguments);
        options.any(|option| {
            let is_it = option.get_long().is_some_and(|long| word == format!("--{long}"))
                || option.get_short().is_some_and(|short| word == format!("-{short}"));
            is_it && option.get_action().takes_values() && !option.is_require_equals_set()
        })
    };
    let (mut index, mut may_be_subcommand) = (1, true);
    while let Some(mut word) =
        arguments.get(index).map(|word| word.to_string_lossy().into_owned()).filter(|word| word != "--")
    {
        if SINGLE_DASH.contains(&word.split('=').next().unwrap_or_default()) {
            word.insert(0, '-');
            arguments[index] = word.clone().into();
        }
        if !word.starts_with('-') {
            if !std::mem::take(&mut may_be_subcommand) || command.find_subcommand(&word).is_none() {
                break;
            }
            arguments[1..=index].rotate_right(1);
        }
        may_be_subcommand &= word != "--args";
        index += 1 + usize::from(takes_next_word(&word));
    }
    arguments
}
