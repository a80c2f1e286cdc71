//! What clang emits for six architectures, optimised and not.

use itertools::Itertools;

use crate::isa::*;

macro_rules! objects {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../tests/data/isa/", $name, ".txt")))),*]
    };
}

pub(super) const OBJECTS: [(&str, &str); 12] = objects![
    "gfx90a-O0",
    "gfx90a-O2",
    "gfx942-O0",
    "gfx942-O2",
    "gfx950-O0",
    "gfx950-O2",
    "gfx1030-O0",
    "gfx1030-O2",
    "gfx1100-O0",
    "gfx1100-O2",
    "gfx1201-O0",
    "gfx1201-O2"
];

pub(super) fn function<'a>(object: &'a str, name: &str) -> Vec<(u64, &'a str)> {
    let heading = format!("<{name}>:");
    let body = object.lines().skip_while(|line| !line.ends_with(&heading)).skip(1);
    body.map_while(|line| line.split_once(' '))
        .map(|(address, text)| (u64::from_str_radix(address, 16).unwrap(), text))
        .collect()
}

fn text_at<'a>(listing: &Listing<'a>, address: u64) -> &'a str {
    listing.iter().find(|line| line.0 == address).unwrap().1
}

#[test]
fn every_instruction_parses_and_every_access_decodes() {
    for (name, object) in OBJECTS {
        for (_, text) in ["calls", "spin", "gather"].iter().flat_map(|kernel| function(object, kernel)) {
            assert!(Instruction::parse(text).is_some(), "{name}: {text}");
            let is_access = text.contains("_load_") || text.contains("_store_");
            assert_eq!(Access::decode(text).is_some(), is_access, "{name}: {text}");
        }
    }
}

#[test]
fn branches_go_where_the_disassembler_says() {
    for (name, object) in OBJECTS {
        for kernel in ["calls", "spin"] {
            let listing = function(object, kernel);
            for &(address, text) in &listing {
                let expected = text
                    .split_once("+0x")
                    .map(|(_, offset)| listing[0].0 + u64::from_str_radix(offset.trim_end_matches('>'), 16).unwrap());
                assert_eq!(branch_target(address, text), expected, "{name}: {text}");
            }
        }
    }
}

#[test]
fn calls_resolve_through_spills() {
    for (name, object) in OBJECTS {
        let expected = ["twice", "thrice", "twice"].map(|callee| function(object, callee)[0].0);
        let callees = call_targets(&function(object, "calls")).iter().map(|call| call.1).collect_vec();
        assert_eq!(callees, expected, "{name}");
    }
}

#[test]
fn a_polling_loop_holds_its_load_but_not_the_store_after_it() {
    for (name, object) in OBJECTS {
        let listing = function(object, "spin");
        let last = |part| listing.iter().rfind(|line| line.1.contains(part)).unwrap().0;
        let body = enclosing_loop(&listing, last("s_sleep")).unwrap();
        assert_eq!(*body.end(), last("s_cbranch_execnz"), "{name}");
        assert!(listing.iter().any(|line| body.contains(&line.0) && line.1.starts_with("flat_load")), "{name}");
        assert_eq!(enclosing_loop(&listing, last("_store_")), None, "{name}");
    }
}

#[test]
fn a_store_that_nothing_waits_for_is_blamed_at_the_end() {
    for (name, object) in OBJECTS {
        let listing = function(object, "gather");
        let end = listing.iter().find(|line| ends_wave(line.1)).unwrap().0;
        let store = listing.iter().rfind(|line| line.1.contains("_store_")).unwrap();
        let found = outstanding(&listing, end);
        assert_eq!(found.candidates[0].address, store.0, "{name}");
        assert!(!found.elsewhere, "{name}");
        let registers = Access::decode(store.1).unwrap().address_registers();
        assert!(survives(&listing, store.0, end, &registers), "{name}");
    }
}

#[test]
fn a_load_is_blamed_after_its_wait_ahead_of_loads_from_the_stack() {
    for (name, object) in OBJECTS {
        let listing = function(object, "gather");
        let is_element =
            |text| Access::decode(text).is_some_and(|access| access.kind == AccessKind::Read && access.bytes == 4);
        let load = listing.iter().rposition(|line| is_element(line.1)).unwrap();
        let waits = |text: &str| text.contains("vmcnt(0)") || text.contains("loadcnt");
        let wait = (load..).find(|&index| waits(listing[index].1)).unwrap();
        for pc in [wait, wait + 1] {
            let best = outstanding(&listing, listing[pc].0).candidates[0];
            assert_eq!(best.address, listing[load].0, "{name}: {}", text_at(&listing, best.address));
            assert!(best.awaited && !best.routine, "{name}");
        }
    }
}
