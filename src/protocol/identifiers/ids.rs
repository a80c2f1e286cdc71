//! GDB's identifiers, and byte strings that survive a trip through JSON.

use std::ffi::OsStr;
use std::fmt;
use std::num::ParseIntError;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::mi;

macro_rules! numbered {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.strip_prefix($prefix).unwrap_or(text).parse().map(Self)
            }
        }
    )*};
}

numbered! {
    /// `i3` in MI, and `3` to the user.
    InferiorId "i";
    /// GDB's global thread number. Waves are threads too.
    ThreadId "";
    BreakpointId "";
}

impl InferiorId {
    pub const FIRST: Self = Self(1);

    /// MI's option that names this inferior. GDB makes it the current one, silently.
    pub fn option(self) -> String {
        format!("--thread-group i{self}")
    }
}

/// An address in global memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("{:#x}", self.0))
    }
}

impl FromStr for Address {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.strip_prefix("generic#").unwrap_or(text);
        u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).map(Self)
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

impl TryFrom<String> for Address {
    type Error = ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// A path or an argument on GDB's machine. It need not be UTF-8, and is stored with MI's escapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct OsText(Arc<[u8]>);

impl OsText {
    pub fn new(text: impl AsRef<OsStr>) -> Self {
        text.as_ref().as_bytes().into()
    }

    pub fn read(value: mi::Value) -> Option<Self> {
        value.bytes().map(|bytes| Self(bytes.into()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn file_name(&self) -> std::borrow::Cow<'_, str> {
        self.0.rsplit_str("/").next().unwrap_or_default().to_str_lossy()
    }
}

impl From<&[u8]> for OsText {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Display for OsText {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.as_bstr().fmt(formatter)
    }
}

impl From<OsText> for String {
    fn from(text: OsText) -> Self {
        mi::escape(&text.0)
    }
}

impl From<String> for OsText {
    fn from(escaped: String) -> Self {
        Self(mi::unescape(escaped.as_bytes()).into())
    }
}
