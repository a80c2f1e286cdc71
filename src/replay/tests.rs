use proptest::prelude::*;

use super::{Player, SeekTarget};
use crate::journal::{Encoder, Recording};
use crate::session::{Lookup, Session};

const STEPS: &[u8] = include_bytes!("../../samples/recordings/step.wbr");

fn entries(bytes: &[u8]) -> Vec<crate::journal::Entry> {
    let recording = Recording::new(bytes.into()).unwrap();
    std::sync::Arc::new(recording).read_ahead().flat_map(Result::unwrap).flatten().collect()
}

/// All that a viewer could tell two sessions apart by.
fn appearance(session: &Session) -> String {
    let target = session.current_target();
    let lookup = Lookup::new(session, session.current, false);
    let threads: Vec<_> = target.threads.iter().collect();
    let stack = target.focus.thread.map(|thread| lookup.get(crate::protocol::Backtrace { thread }));
    format!(
        "{:?}",
        (
            session.now,
            session.stops,
            target.focus,
            &target.stop,
            &target.breakpoints,
            threads,
            stack,
            session.console.tail(50)
        )
    )
}

#[test]
fn seeking_equals_playing_from_the_start() {
    let entries = entries(STEPS);
    let mut encoder = Encoder::with_frame_text(Vec::new(), 4096).unwrap();
    entries.iter().for_each(|entry| encoder.push(entry).unwrap());
    let player = std::cell::RefCell::new(Player::open(encoder.finish().unwrap()).unwrap());
    let stops = player.borrow().stops().len();
    let position = prop_oneof![
        (1..=stops).prop_map(SeekTarget::Stop),
        Just(SeekTarget::Start),
        Just(SeekTarget::End),
        Just(SeekTarget::Next),
        Just(SeekTarget::Previous)
    ];

    proptest!(crate::seeded(24), |(position in position, fraction in proptest::option::of(0.0..1.0f64))| {
        let mut player = player.borrow_mut();
        player.annotate(Default::default(), crate::journal::Note::Typed("the viewer's own".into()));
        let time = player.duration().mul_f64(fraction.unwrap_or(0.0));
        if fraction.is_some() || player.seek(position).is_err() {
            player.seek_time(time);
        }
        let mut played = Session::default();
        entries[..player.entries_folded()].iter().for_each(|entry| drop(played.apply(entry)));
        prop_assert!(appearance(&player.session()) == appearance(&played));
    });
}

#[test]
fn a_recording_cut_at_any_byte_opens_or_is_refused() {
    let entries = &entries(STEPS)[..60];
    let mut encoder = Encoder::with_frame_text(Vec::new(), 1024).unwrap();
    entries.iter().for_each(|entry| encoder.push(entry).unwrap());
    let whole = encoder.finish().unwrap();
    let mut kept = 0;
    for length in 0..=whole.len() {
        match Player::open(whole[..length].into()) {
            Ok(player) => {
                assert!(
                    player.notice.as_ref().is_some_and(|notice| notice.contains("cut off"))
                        && player.entries_folded() >= kept
                );
                kept = player.entries_folded();
            }
            Err(error) => assert!(kept == 0 && error.to_string().contains("cut off"), "at {length}: {error}"),
        }
    }
    assert_eq!(kept, entries.len());
}

#[test]
fn a_changed_byte_is_called_damage_or_changes_nothing() {
    let mut encoder = Encoder::with_frame_text(Vec::new(), 1024).unwrap();
    entries(STEPS)[..60].iter().for_each(|entry| encoder.push(entry).unwrap());
    let whole = encoder.finish().unwrap();
    let expected = appearance(&Player::open(whole.clone()).unwrap().session());
    for index in 0..whole.len() - 8 {
        let mut bytes = whole.clone();
        bytes[index] ^= 0x10;
        match Player::open(bytes) {
            Ok(player) if player.notice.as_ref().is_some_and(|notice| notice.contains("is damaged")) => {}
            Ok(player) => assert!(appearance(&player.session()) == expected, "at {index}"),
            Err(error) => assert!(error.to_string().contains("is damaged"), "at {index}: {error}"),
        }
    }
}
