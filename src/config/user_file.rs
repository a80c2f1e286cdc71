//! Reading a file that a person typed, and pointing at a line of it.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};

const MAX_MEBIBYTES: u64 = 4;

/// Reads a config file, theme or script as UTF-8, without its byte order mark. Every line ends in `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let limit = MAX_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= limit, "cannot read {name}: it is larger than the limit of {MAX_MEBIBYTES} MiB");
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = line_at(&bytes, error.valid_up_to());
        anyhow!("{name}:{line}: this is not UTF-8 text; save the file as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// A file's text with the name to give it in messages.
pub struct UserFile {
    pub name: String,
    pub text: String,
}

impl UserFile {
    pub fn read(path: &Path) -> Result<UserFile> {
        Ok(UserFile { name: path.display().to_string(), text: read_text(path)? })
    }

    /// `FILE:LINE` for a range of the text's bytes.
    pub fn origin(&self, span: Range<usize>) -> String {
        let line = line_at(self.text.as_bytes(), span.start);
        format!("{}:{line}", self.name)
    }

    pub fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        anyhow!("{}: {message}", self.origin(span))
    }

    pub fn toml_error(&self, error: &toml::de::Error) -> Error {
        self.error(error.span().unwrap_or_default(), error.message().trim_end())
    }
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &bytes[..offset.min(bytes.len())]).count()
}
