//! Saves a region of memory as a NumPy array or as CSV.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use crate::gdb::Debugger;
use crate::inspect::memory::element::{ElementType, NumberFormat, bits_of};
use crate::inspect::memory::pages::{Pages, context_for};
use crate::inspect::memory::region::Region;
use crate::output::{Draft, FileKind, OutputFile};
use crate::protocol::*;
use crate::session::Lookup;

/// The bytes pass through MI, as text, and into the recording.
const MAX_BYTES: u64 = 64 << 20;
const CHUNK: u64 = 64 << 10;

/// A file that takes the place of `path` only when it is complete.
pub struct MemoryExport {
    region: Region,
    is_csv: bool,
    path: PathBuf,
    file: BufWriter<Draft>,
    written: u64,
}

impl MemoryExport {
    pub fn create(path: &Path, region: Region) -> Result<Self> {
        let is_csv = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "csv" => true,
            Some(extension) if extension == "npy" => false,
            _ => bail!("cannot save {}: the name must end in .npy or .csv", path.display()),
        };
        let count =
            region.count.context("nothing says where this memory ends; give a count, as in `:memory out as 1024`")?;
        ensure!(
            count * region.element.bytes <= MAX_BYTES,
            "{} is more than the {} MiB that can be saved; give a smaller count, or use GDB's `dump binary memory`",
            region.shape(),
            MAX_BYTES >> 20
        );
        let kind = if is_csv { FileKind::Csv } else { FileKind::Npy };
        let mut file = BufWriter::new(OutputFile::new(path, kind).draft()?);
        let region = Region { columns: region.columns.filter(|columns| count % columns == 0), ..region };
        if !is_csv {
            file.write_all(&npy_header(region))?;
        }
        Ok(Self { region, is_csv, path: path.into(), file, written: 0 })
    }

    /// Reads from the program, until the user interrupts. Gives what to tell the user.
    pub async fn fill_live(mut self, gdb: &Debugger, context: Context) -> Result<String> {
        let (interrupts, size) = (gdb.interrupts(), self.region.element.bytes);
        let context = Some(context_for(context, self.region.start.space));
        while self.written < self.region.len() {
            ensure!(gdb.interrupts() == interrupts, "interrupted, so {} was not written", self.path.display());
            let (start, length) =
                (self.region.pointer(self.written), CHUNK.min((self.region.len() - self.written) * size));
            let read = gdb.ask(ReadBytes { context, start, length, keep: false }).await?;
            let mut elements = read.from(0).chunks_exact(size as usize);
            for _ in 0..length / size {
                self.push(elements.next().map(bits_of))?;
            }
        }
        self.finish()
    }

    /// Reads the pages that a recording holds.
    pub fn fill_recorded(mut self, lookup: &Lookup, context: Context) -> Result<String> {
        let mut pages = Pages::new(lookup, context);
        while self.written < self.region.len() {
            let pointer = self.region.pointer(self.written);
            let cell = pages.cell(pointer, self.region.element.bytes);
            let cell = cell.and_then(|cell| if cell.stale { Err(Unavailable::Running) } else { Ok(cell) });
            self.push(cell.with_context(|| format!("cannot save the memory at {pointer}"))?.bits)?;
        }
        self.finish()
    }

    fn push(&mut self, bits: Option<u64>) -> Result<()> {
        let Region { element, columns, .. } = self.region;
        let Some(bits) = bits else {
            let (index, pointer) = (self.region.subscript(self.written), self.region.pointer(self.written));
            bail!("element {index} at {pointer} cannot be read, so {} was not written", self.path.display());
        };
        self.written += 1;
        let written = if self.is_csv {
            let separator = if self.written.is_multiple_of(columns.unwrap_or(1)) { '\n' } else { ',' };
            write!(self.file, "{}{separator}", element.value(bits))
        } else if element.kind == NumberFormat::BFloat {
            self.file.write_all(&((bits as u32) << 16).to_le_bytes())
        } else {
            self.file.write_all(&bits.to_le_bytes()[..element.bytes as usize])
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn finish(self) -> Result<String> {
        let draft = self.file.into_inner().map_err(|error| error.into_error());
        draft.and_then(Draft::finish).with_context(|| format!("cannot write {}", self.path.display()))?;
        let widened = if self.region.element.kind == NumberFormat::BFloat && !self.is_csv {
            ", as f32: NumPy has no bf16"
        } else {
            ""
        };
        Ok(format!("Saved {} to {}{widened}.", self.region.shape(), self.path.display()))
    }
}

/// Version 1.0 of the format: a Python dictionary, padded so that the data is aligned to 64 bytes.
fn npy_header(region: Region) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let ElementType { kind, bytes } = region.element;
    let (letter, bytes) = match kind {
        NumberFormat::Hex | NumberFormat::Unsigned => ('u', bytes),
        NumberFormat::Signed => ('i', bytes),
        NumberFormat::Float => ('f', bytes),
        NumberFormat::BFloat => ('f', 4),
    };
    let count = region.len();
    let shape = region.columns.map_or(format!("({count},)"), |columns| format!("({}, {columns})", count / columns));
    let fields = format!("{{'descr': '<{letter}{bytes}', 'fortran_order': False, 'shape': {shape}, }}");
    let length = (MAGIC.len() + 2 + fields.len() + 1).next_multiple_of(64) - MAGIC.len() - 2;
    [MAGIC, &(length as u16).to_le_bytes(), format!("{fields:0$}\n", length - 1).as_bytes()].concat()
}
