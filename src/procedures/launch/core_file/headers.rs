//! What the headers of a core file say: whose it is, what it maps, and whether it was cut short.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indicatif::HumanCount;
use object::elf::{self, FileHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadRef};

/// LLVM's AMDGPUUsage, "Core file note".
const NT_AMDGPU_CORE_STATE: u32 = 33;
/// Where `pr_pid` is in a 64-bit `elf_prpsinfo`.
const PID_OFFSET: usize = 24;

type Header = FileHeader64<Endianness>;

pub struct CoreFile {
    pub path: PathBuf,
    pub modified: SystemTime,
    /// The ROCm runtime wrote it, and it has only the waves and the GPU's memory.
    pub is_gpu_half: bool,
    pub has_gpu_state: bool,
    pub pid: Option<u32>,
    pub mappings: Vec<Range<u64>>,
}

impl CoreFile {
    /// `None` for anything but a 64-bit core file.
    pub fn read(path: &Path) -> Option<Self> {
        let file = open(path)?;
        let modified = file.metadata().ok()?.modified().ok()?;
        let data = &ReadCache::new(file);
        let header = Header::parse(data).ok()?;
        let endian = header.endian().ok().filter(|&endian| header.e_type(endian) == elf::ET_CORE)?;
        let segments = header.program_headers(endian, data).ok()?;
        let mappings = segments
            .iter()
            .filter(|segment| segment.p_type(endian) == elf::PT_LOAD)
            .map(|segment| segment.p_vaddr(endian)..segment.p_vaddr(endian).saturating_add(segment.p_memsz(endian)));
        let is_gpu_half = header.e_machine(endian) == elf::EM_AMDGPU;
        let mut core = Self {
            path: path.into(),
            modified,
            is_gpu_half,
            has_gpu_state: is_gpu_half,
            pid: None,
            mappings: mappings.collect(),
        };
        // The runtime gives its note an alignment that no reader of ELF takes.
        for segment in segments.iter().filter(|_| !is_gpu_half) {
            let Ok(contents) = (segment.p_type(endian) == elf::PT_NOTE).then(|| segment.data(endian, data)).transpose()
            else {
                continue;
            };
            let notes = object::read::elf::NoteIterator::<Header>::new(endian, 4, contents.unwrap_or_default()).ok()?;
            for note in notes.map_while(Result::ok) {
                match (note.name(), note.n_type(endian)) {
                    (b"AMDGPU", kind) if kind.0 == NT_AMDGPU_CORE_STATE => core.has_gpu_state = true,
                    (b"CORE", elf::NT_PRPSINFO) => {
                        core.pid =
                            note.desc().get(PID_OFFSET..).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes)
                    }
                    _ => {}
                }
            }
        }
        Some(core)
    }
}

/// Opening a pipe would wait for its writer.
fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

/// Why the file is incomplete, if it is known to be. GDB may say only "file format not recognized".
pub fn why_incomplete(path: &Path) -> Option<String> {
    let data = &ReadCache::new(open(path)?);
    let size = data.len().ok()?;
    let whole = if size == 0 { size_of::<Header>() as u64 } else { least_size(data)? };
    let advice = "check `ulimit -c` and the free space where it was written";
    (size < whole)
        .then(|| format!("it is cut short, at {} of at least {} bytes; {advice}", HumanCount(size), HumanCount(whole)))
}

fn least_size(data: &ReadCache<File>) -> Option<u64> {
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let tables = [
        (header.e_phoff(endian), u64::from(header.e_phnum(endian)) * u64::from(header.e_phentsize(endian))),
        (header.e_shoff(endian), u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian))),
    ];
    let segments = header.program_headers(endian, data).unwrap_or_default().iter();
    let parts = segments.map(|segment| segment.file_range(endian)).chain(tables);
    parts.filter(|&(_, length)| length > 0).map(|(offset, length)| offset.saturating_add(length)).max()
}
