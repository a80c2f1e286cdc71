//! Tells that a core file was cut short, of which GDB may say only "file format not recognized".

use std::fs::File;
use std::io::Read;
use std::path::Path;

use indicatif::HumanCount;
use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};

/// Holds the headers of the 65,530 mappings that Linux allows a process.
const HEADERS: u64 = 4 << 20;

/// Why the file is incomplete, if it is known to be.
pub fn why_incomplete(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    let file = path.is_file().then(|| File::open(path).ok())??;
    (&file).take(HEADERS).read_to_end(&mut start).ok()?;
    let (size, whole) = (file.metadata().ok()?.len(), least_size(&start)?);
    let advice = "check `ulimit -c` and the free space where it was written";
    (size < whole)
        .then(|| format!("it is cut short, at {} of at least {} bytes; {advice}", HumanCount(size), HumanCount(whole)))
}

fn least_size(start: &[u8]) -> Option<u64> {
    if start.is_empty() {
        return Some(size_of::<FileHeader64<Endianness>>() as u64);
    }
    let header = FileHeader64::<Endianness>::parse(start).ok()?;
    let endian = header.endian().ok()?;
    let tables = [
        (header.e_phoff(endian), u64::from(header.e_phnum(endian)) * u64::from(header.e_phentsize(endian))),
        (header.e_shoff(endian), u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian))),
    ];
    let segments = header.program_headers(endian, start).unwrap_or_default().iter();
    let parts = segments.map(|segment| segment.file_range(endian)).chain(tables);
    parts.filter(|&(_, length)| length > 0).map(|(offset, length)| offset.saturating_add(length)).max()
}
