//! Compiles the probe, which the program embeds. It is no package of its own, because cargo would leave that out of
//! a published crate.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=probe");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let library = PathBuf::from(variable("OUT_DIR")).join("libwavebreak-probe.so");
    // ROCm runs on x86-64 only. Elsewhere the file is empty, and wavebreak says that it has no probe.
    let mut bytes = Vec::new();
    if variable("CARGO_CFG_TARGET_ARCH") == "x86_64" && variable("CARGO_CFG_TARGET_OS") == "linux" {
        compile(&variable("RUSTC"), &variable("TARGET"), &library);
        bytes = fs::read(&library).expect("rustc wrote the probe");
        hide_exported_functions(&mut bytes);
    }
    fs::write(&library, bytes).expect("OUT_DIR can be written");
}

fn compile(rustc: &str, target: &str, library: &Path) {
    let mut command = Command::new(rustc);
    command.args(["probe/lib.rs", "--crate-name=probe", "--crate-type=cdylib", "--edition=2024", "--target", target]);
    command.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Ccodegen-units=1", "-Cstrip=debuginfo"]);
    command.args(["-Cforce-unwind-tables", "-Ctarget-feature=-crt-static", "-Crelro-level=off"]);
    // Linked against no C library, it asks for no symbol version, and so loads with any glibc. Each segment that it
    // does without saves every process of a job a system call.
    command.args(["-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-z,noseparate-code,-z,norelro,-z,now,-Bsymbolic"]);
    command.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = command.arg("-o").arg(library).status().expect("rustc starts");
    assert!(status.success(), "cannot compile the probe");
}

/// Without this, `break open` and `break hipMalloc` would stop twice for each call, and first in the probe.
///
/// GDB finds symbols through the section headers, which the loader never reads.
fn hide_exported_functions(elf: &mut [u8]) {
    const SHT_SYMTAB: usize = 2;
    const SHT_RELA: usize = 4;
    const SHT_DYNSYM: usize = 11;
    const GLOBAL_FUNCTION: u8 = 0x12;
    const SECTION_BYTES: usize = 64;
    const SYMBOL_BYTES: usize = 24;
    let read = |elf: &[u8], at: usize, bytes: usize| {
        elf[at..at + bytes].iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte))
    };
    let (sections, count) = (read(elf, 0x28, 8), read(elf, 0x3c, 2));
    for section in (0..count).map(|index| sections + index * SECTION_BYTES) {
        let (start, size) = (read(elf, section + 0x18, 8), read(elf, section + 0x20, 8));
        match read(elf, section + 4, 4) {
            // Only the null symbol is left.
            SHT_DYNSYM => elf[section + 0x20..][..8].copy_from_slice(&(SYMBOL_BYTES as u64).to_le_bytes()),
            // These refer to the other symbols, and GDB would warn that they are missing.
            SHT_RELA => elf[section + 0x20..][..8].fill(0),
            SHT_SYMTAB => {
                let symbols = elf[start..start + size].chunks_exact_mut(SYMBOL_BYTES);
                // A symbol with no name is ignored.
                symbols.filter(|symbol| symbol[4] == GLOBAL_FUNCTION).for_each(|symbol| symbol[..4].fill(0));
            }
            _ => {}
        }
    }
}
