//! Reads some registers of a wave that is being stepped. The answers are not kept.

use futures_util::future::join_all;
use itertools::Itertools;

use crate::gdb::Debugger;
use crate::isa::{Bank, Register, RegisterValues, Registers};
use crate::protocol::*;

/// Those that cannot be read are left out.
pub async fn read_registers(
    gdb: &Debugger,
    wave: ThreadId,
    registers: impl IntoIterator<Item = Registers>,
) -> RegisterValues {
    let is_readable = |register: &Register| !matches!(register.bank, Bank::Scc | Bank::FlatScratch | Bank::XnackMask);
    let registers: Vec<_> = registers.into_iter().flat_map(Registers::iter).filter(is_readable).collect();
    // The halves of `exec` and `vcc` come in one answer.
    let names: Vec<_> = registers.iter().map(|register| register.whole_name()).unique().collect();
    let ask = |name| gdb.ask(Evaluate { context: Context::of(wave), expression: format!("${name}") });
    let texts = join_all(names.iter().map(ask)).await;
    let value = |register: Register| {
        let text = texts[names.iter().position(|name| *name == register.whole_name())?].as_ref().ok()?;
        if !register.bank.is_vector() {
            return Some((register, vec![parse_integer(text)?]));
        }
        let Contents::Words(words) = Contents::read(text.as_str().into()) else { return None };
        Some((register, words.iter().map(|&word| word.into()).collect()))
    };
    registers.into_iter().filter_map(value).collect()
}
