//! Builds names and short files.

use core::ffi::CStr;

/// Text that needs no `malloc`. What does not fit is left out, and a zero byte always follows.
#[derive(Clone, Copy)]
pub struct Buffer<const SIZE: usize> {
    bytes: [u8; SIZE],
    length: usize,
}

impl<const SIZE: usize> Buffer<SIZE> {
    pub const fn new() -> Self {
        Self { bytes: [0; SIZE], length: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) -> &mut Self {
        if let Some(room) = self.bytes[..SIZE - 1].get_mut(self.length..self.length + bytes.len()) {
            room.copy_from_slice(bytes);
            self.length += bytes.len();
        }
        self
    }

    pub fn number(&mut self, value: u64) -> &mut Self {
        if value >= 10 {
            self.number(value / 10);
        }
        self.push(&[b'0' + (value % 10) as u8])
    }

    pub fn field(&mut self, name: &str, value: &[u8]) {
        self.push(name.as_bytes()).push(b"=").push(value).push(b"\0");
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}
