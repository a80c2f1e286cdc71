//! Queries that only a core file needs.

use crate::isa;
use crate::protocol::*;

queries! {
    /// The process's mappings, from the core's segments. `info proc mappings` has only those of files.
    pub struct ListCoreMappings {
        pub thread: ThreadId,
    }

    /// Whether the instruction at a wave's pc, or the one before it, is a trap.
    pub struct IsAtTrap {
        pub thread: ThreadId,
        pub pc: Address,
    }
}

impl Query for ListCoreMappings {
    type Answer = Mappings;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let options = format!("--thread {}", self.thread);
        ["maintenance info sections ALLOC", "info proc mappings"].map(|command| console(&options, command)).into()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Mappings> {
        let files = Mappings::parse(&nth(replies, 1).map(Reply::text).unwrap_or_default());
        core_mappings(&nth(replies, 0)?.text(), &files).ok_or(Unavailable::because("GDB listed no segments"))
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

/// A line reads `[9] 0x1000->0x2000 at 0x00004000: load3 ALLOC LOAD READONLY HAS_CONTENTS`.
fn core_mappings(sections: &str, files: &Mappings) -> Option<Mappings> {
    let segment = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let (start, end) = words.get(1)?.split_once("->")?;
        let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let range = number(start)?..number(end)?;
        let name = files.at(range.start).map(|file| file.name.clone()).unwrap_or_default();
        // A core does not say which mappings were shared. Those of a memfd or of /dev/shm are there to be.
        let sharing = if name.ends_with("(deleted)") || name.starts_with("/dev/") { 's' } else { 'p' };
        let writing = if words.contains(&"READONLY") { '-' } else { 'w' };
        words.get(4)?.starts_with("load").then(|| Mapping {
            range,
            permissions: Some(format!("r{writing}-{sharing}")),
            name,
        })
    };
    let segments = Mappings::from_iter(sections.split_once("Core file:")?.1.lines().filter_map(segment));
    // `gcore` leaves out the mappings whose files have their contents.
    let omitted = files.iter().filter(|file| segments.at(file.range.start).is_none());
    segments.iter().next().is_some().then(|| segments.iter().chain(omitted).cloned().collect())
}

impl Query for IsAtTrap {
    type Answer = bool;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let at =
            |start: u64| format!("-data-disassemble --thread {} -s {start:#x} -e {:#x} -- 0", self.thread, start + 1);
        [self.pc.0.saturating_sub(4), self.pc.0.min(u64::MAX - 1)].map(at).into()
    }

    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        nth(replies, 1)?;
        Ok(replies.iter().any(|reply| isa::is_trap(&reply.get("asm_insns").get("").get("inst").text())))
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_get_the_names_of_their_files() {
        let sections = "Exec file: `app', file type elf64-x86-64.\n [0] 0x500->0x600 at 0x00000500: .text ALLOC LOAD CODE\n\
             Core file: `core', file type elf64-x86-64.\n [7] 0x1000->0x2000 at 0x00004000: load1 ALLOC LOAD HAS_CONTENTS\n \
             [8] 0x3000->0x4000 at 0x00005000: load2 ALLOC READONLY\n";
        let files =
            Mappings::parse("0x1000 0x2000 0x1000 0x0 /dev/dri/renderD128\n0x8000 0x9000 0x1000 0x0 /lib/libc.so");
        let mappings = core_mappings(sections, &files).unwrap();
        let seen = |address| mappings.at(address).map(|one| (one.permissions.as_deref(), &*one.name));
        assert_eq!(seen(0x1fff), Some((Some("rw-s"), "/dev/dri/renderD128")));
        assert_eq!(seen(0x3000), Some((Some("r--p"), "")));
        assert_eq!(seen(0x8000), Some((None, "/lib/libc.so")));
        assert_eq!((seen(0x500), seen(0x2000)), (None, None));
    }
}
