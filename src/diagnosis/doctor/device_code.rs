//! Lists the code objects in a program's `.hip_fatbin` section, which holds one offload bundle for each source file.

use std::io::Read;

use bstr::ByteSlice;
use object::Object;

use crate::inspect::memory::element::bits_of;
use crate::isa::Architecture;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const ZSTD: u64 = 1;
/// The most that is unpacked of all bundles together.
const MAX_UNPACKED: u64 = 512 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceCode {
    pub objects: Vec<CodeObject>,
    /// Why there may be more.
    pub unread: Option<WhyUnread>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhyUnread {
    UnknownFormat,
    Zlib,
    OffloadImages,
    TooLarge,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CodeObject {
    /// `gfx942:xnack+`, `gfx11-generic` or `amdgcnspirv`.
    pub target: String,
    /// `None` if it is not an ELF file.
    pub has_debug_info: Option<bool>,
}

impl DeviceCode {
    pub fn read(section: &[u8]) -> Self {
        let mut code = Self::default();
        let mut budget = MAX_UNPACKED;
        let mut rest = section;
        // Zeros pad each bundle to the start of the next.
        while let Some(start) = rest.find_not_byteset([0]) {
            let bundle = &rest[start..];
            let length = if bundle.starts_with(COMPRESSED) {
                code.read_compressed(bundle, &mut budget)
            } else {
                code.read_plain(bundle)
            };
            let Some(length) = length else {
                code.unread.get_or_insert(WhyUnread::UnknownFormat);
                break;
            };
            rest = &bundle[length..];
        }
        code
    }

    /// Gives the bundle's length.
    fn read_plain(&mut self, bundle: &[u8]) -> Option<usize> {
        let mut header = bundle.strip_prefix(PLAIN)?;
        let mut end = 0;
        for _ in 0..number(&mut header, 8)? {
            let mut size = || usize::try_from(number(&mut header, 8)?).ok();
            let (offset, length, name_length) = (size()?, size()?, size()?);
            let name = header.split_off(..name_length)?.to_str_lossy();
            let contents = bundle.get(offset..)?.get(..length)?;
            end = end.max(offset + length);
            // As in `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`.
            if let Some(at) = name.find("-gfx").or(name.find("-amdgcnspirv")) {
                let has_debug_info = object::File::parse(contents).ok().map(|file| file.has_debug_symbols());
                self.objects.push(CodeObject { target: name[at + 1..].to_owned(), has_debug_info });
            }
        }
        Some(end.max(bundle.len() - header.len()))
    }

    fn read_compressed(&mut self, bundle: &[u8], budget: &mut u64) -> Option<usize> {
        let mut header = bundle.strip_prefix(COMPRESSED)?;
        let (version, method) = (number(&mut header, 2)?, number(&mut header, 2)?);
        if method != ZSTD {
            self.unread = Some(WhyUnread::Zlib);
            return None;
        }
        // The sizes and a hash follow. The frame itself tells where it ends.
        let packed = header.get(*[12, 16, 24].get(version.checked_sub(1)? as usize)?..)?;
        let packed_length = zstd::zstd_safe::find_frame_compressed_size(packed).ok()?;
        let mut decoder = zstd::Decoder::with_buffer(&packed[..packed_length]).ok()?;
        decoder.window_log_max(MAX_UNPACKED.ilog2()).ok()?;
        let mut plain = Vec::new();
        *budget -= decoder.take(*budget).read_to_end(&mut plain).ok()? as u64;
        self.read_plain(&plain)?;
        Some(bundle.len() - packed.len() + packed_length)
    }
}

fn number(bytes: &mut &[u8], size: usize) -> Option<u64> {
    bytes.split_off(..size).map(bits_of)
}

impl CodeObject {
    /// Whether a GPU of this architecture can run it, with XNACK in the right mode.
    pub fn runs_on(&self, architecture: &str) -> bool {
        Architecture::runs(architecture, self.target.split(':').next().unwrap_or_default())
    }

    /// The XNACK mode that it was built for. `None` runs in either.
    pub fn xnack(&self) -> Option<bool> {
        self.target.split_once(":xnack").map(|(_, sign)| sign.starts_with('+'))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn bundle(target: &str) -> Vec<u8> {
        let name = format!("hipv4-amdgcn-amd-amdhsa--{target}");
        let numbers = [1, 56 + name.len() as u64, 4, name.len() as u64].map(u64::to_le_bytes).concat();
        [PLAIN, &numbers, name.as_bytes(), b"code"].concat()
    }

    fn compressed(version: u8, method: u8, plain: &[u8]) -> Vec<u8> {
        let sizes = vec![1; [12, 16, 24][usize::from(version) - 1]];
        [COMPRESSED, &[version, 0, method, 0], &sizes, &zstd::encode_all(plain, 1).unwrap()].concat()
    }

    #[test]
    fn reads_each_version_of_the_compressed_form_and_says_what_it_cannot_read() {
        let parts = [1, 2, 3].map(|version| compressed(version, 1, &bundle(&format!("gfx110{version}"))));
        let section = [bundle("gfx90a:xnack-"), parts.join(&[0; 9][..]), compressed(2, 0, b"")].join(&0);
        let code = DeviceCode::read(&section);
        let targets: Vec<_> = code.objects.iter().map(|object| &*object.target).collect();
        assert_eq!(targets, ["gfx90a:xnack-", "gfx1101", "gfx1102", "gfx1103"]);
        assert_eq!(code.unread, Some(WhyUnread::Zlib));
    }

    #[test]
    fn a_generic_target_suits_its_family_alone() {
        let suits = |target: &str, gpu| CodeObject { target: target.into(), has_debug_info: None }.runs_on(gpu);
        assert!(suits("gfx9-4-generic:xnack-", "gfx950") && suits("gfx10-3-generic", "gfx1032"));
        assert!(!suits("gfx9-generic", "gfx90a") && !suits("gfx12-generic", "gfx1250") && !suits("gfx1100", "gfx1101"));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn a_damaged_bundle_invents_no_code(is_compressed: bool, at in 0..80usize, byte: u8) {
            let mut section = if is_compressed { compressed(2, 1, &bundle("gfx942")) } else { bundle("gfx942") };
            let at = at % section.len();
            section[at] = byte;
            prop_assert!(DeviceCode::read(&section).objects.len() <= 1);
        }
    }
}
