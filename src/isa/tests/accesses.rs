//! Memory instructions and the addresses that they touch.

use crate::isa::{Access, Bank, Register, RegisterFile, Space, touches_memory};

const RAW: [u32; 4] = [0x7000_0000, 0, 0x1000, 0x2_0000];

/// The registers that `accesses.txt` describes, with this descriptor in `s[8:11]`.
pub struct Wave(pub [u32; 4]);

impl RegisterFile for Wave {
    fn scalar(&self, Register { bank, index }: Register) -> Option<u32> {
        match (bank, index) {
            (Bank::Scalar, 8..12) => Some(self.0[usize::from(index) - 8]),
            (Bank::Scalar, _) => Some(u32::from(index) << 12),
            (Bank::M0, _) => Some(0x40),
            _ => None,
        }
    }

    fn vector(&self, register: Register, lane: usize) -> Option<u32> {
        Some(u32::from(register.index) << 8 | lane as u32)
    }
}

fn summary(text: &str) -> String {
    let Some(access) = Access::decode(text) else {
        return "none".to_owned();
    };
    let wave = Wave(RAW);
    let address = match (access.address(1, &wave), access.second_address(1, &wave)) {
        (Some(first), Some(second)) => format!("{first:x}+{second:x}"),
        (Some(only), None) => format!("{only:x}"),
        _ if access.is_dropped(1, &wave) => "dropped".to_owned(),
        _ => "unknown".to_owned(),
    };
    let destination = access.destination.map(|to| format!(" {to}")).unwrap_or_default();
    let lost = if access.overwrites_address() { "!" } else { "" };
    format!("{:?} {:?} {} {address}{destination}{lost}", access.kind, access.space, access.bytes)
}

pub fn table() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = include_str!("../../../tests/data/isa/accesses.txt").lines();
    rows.filter(|row| !row.starts_with('#')).map(|row| {
        let (_architectures, rest) = row.split_once(" | ").unwrap();
        rest.split_once(" | ").unwrap()
    })
}

#[test]
fn decodes_every_form() {
    for (text, expected) in table() {
        assert_eq!(summary(text), expected, "{text}");
        assert_eq!(touches_memory(text), expected != "none", "{text}");
    }
}

#[test]
fn a_vector_offset_is_unsigned_and_carries_into_the_base() {
    struct Negative;
    impl RegisterFile for Negative {
        fn scalar(&self, register: Register) -> Option<u32> {
            Some([0x10, 0x7f00][usize::from(register.index)])
        }
        fn vector(&self, _: Register, _: usize) -> Option<u32> {
            Some((-4_i32).cast_unsigned())
        }
    }
    let address = |text| Access::decode(text).unwrap().address(0, &Negative);
    assert_eq!(address("global_load_dword v1, v0, s[0:1]"), Some(0x7f01_0000_000c));
    assert_eq!(address("ds_read_b32 v1, v0 offset:8"), Some(4));
}

#[test]
fn buffers_follow_their_descriptor() {
    let address = |text, lane, words| Access::decode(text).unwrap().address(lane, &Wave(words));
    let indexed = "buffer_load_dword v0, v1, s[8:11], 0 idxen offset:4";
    let records_of_16 = [0x10_0000, 16 << 16, 0x102, 0];
    assert_eq!(address(indexed, 1, records_of_16), Some(0x10_1014));
    assert_eq!(address(indexed, 2, records_of_16), None);

    // The lanes' words are interleaved, 64 to a row.
    let spill = "buffer_store_dword v0, off, s[8:11], s1 offset:8";
    let records_by_lane = [0x10_0000, 1 << 31 | 16 << 16, u32::MAX, 0xe0_0000];
    assert_eq!(address(spill, 3, records_by_lane), Some(0x10_1000 + 2 * 256 + 3 * 4));

    // The stack of gfx90a, and that of a wave of 32 lanes on gfx1030.
    for (format, lanes) in [(0xe0_0000, 64), (0x30c0_0000, 32)] {
        let address = address(spill, 3, [0x10_0000, 1 << 31, u32::MAX, format]).unwrap();
        assert_eq!(Access::decode(spill).unwrap().resolve(address), (Space::Private, 0x1000 / lanes + 8));
    }

    let raw = "buffer_load_b32 v0, v1, s[8:11], null offen";
    assert_eq!(address(raw, 3, [0x10_0000, 0, 0x104, 3 << 28]), Some(0x10_0103));
    assert_eq!(address(raw, 4, [0x10_0000, 0, 0x104, 3 << 28]), None);
    assert_eq!(address(raw, 4, [0x10_0000, 0, 1, 2 << 28]), Some(0x10_0104));
    assert_eq!(address(raw, 4, [0x10_0000, 0, 0, 2 << 28]), None);
}

#[test]
fn flat_addresses_pick_their_space() {
    assert_eq!(Space::Generic.resolve(1 << 48 | 16), (Space::Local, 16));
    assert_eq!(Space::Generic.resolve(2 << 48 | 16), (Space::Private, 16));
    assert_eq!(Space::Generic.resolve(3 << 48), (Space::Global, 3 << 48));
    assert_eq!(Space::Global.resolve(1 << 48), (Space::Global, 1 << 48));
}
