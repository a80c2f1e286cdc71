//! A stack frame. The innermost one tells where a thread is.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::mi::Value;
use crate::protocol::{Address, OsText, PROBE_FUNCTION_PREFIX, without_parameters};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: OsText,
    pub line: u32,
}

impl SourceLine {
    pub fn read(tuple: Value) -> Option<Self> {
        let file = OsText::read(tuple.get("fullname")).or_else(|| OsText::read(tuple.get("file")))?;
        // Line 0 is the compiler's word for code that belongs to no line.
        Some(Self { file, line: tuple.get("line").parse().filter(|&line| line > 0)? })
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file.file_name(), self.line)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub address: Address,
    pub function: Option<String>,
    pub source: Option<SourceLine>,
    /// The library or code object, given where there is no debug information.
    pub library: Option<String>,
    /// `gfx942`, for device code only.
    pub gpu_architecture: Option<String>,
}

impl Frame {
    pub fn read(tuple: Value) -> Option<Self> {
        tuple.exists().then(|| Self {
            address: tuple.get("addr").parse().unwrap_or_default(),
            function: tuple.get("func").string().filter(|name| name != "??").map(without_probe_prefix),
            source: SourceLine::read(tuple),
            library: tuple.get("from").string(),
            gpu_architecture: tuple.get("arch").text().strip_prefix("amdgcn:").map(str::to_owned),
        })
    }

    pub fn on_gpu(&self) -> bool {
        self.gpu_architecture.is_some()
    }

    /// The function without its parameters.
    pub fn name(&self) -> &str {
        self.function.as_deref().map_or("??", without_parameters)
    }

    /// `stencil.hip:23`, or the function and address where there is no line.
    pub fn place(&self) -> String {
        match (&self.source, &self.function) {
            (Some(source), _) => source.to_string(),
            (None, Some(_)) => format!("{} {}", self.name(), self.address),
            (None, None) => self.address.to_string(),
        }
    }
}

/// The probe's frame is named as the HIP function that it passes on, which in a stripped runtime has no frame.
fn without_probe_prefix(function: String) -> String {
    function.strip_prefix(PROBE_FUNCTION_PREFIX).map(str::to_owned).unwrap_or(function)
}

/// A frame without its address, so that it is equal wherever on its line a thread is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodePlace {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl From<&Frame> for CodePlace {
    fn from(frame: &Frame) -> Self {
        Self {
            function: frame.function.is_some().then(|| frame.name().to_owned()),
            file: frame.source.as_ref().map(|source| source.file.to_string()),
            line: frame.source.as_ref().map(|source| source.line),
        }
    }
}

impl fmt::Display for CodePlace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{}:{line}", file.rsplit('/').next().unwrap_or(file)),
            _ => formatter.write_str(self.function.as_deref().unwrap_or("an unknown place")),
        }
    }
}
