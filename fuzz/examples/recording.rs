//! Any bytes as a recording, packed or not, or as another tool's log. Seeking back and forth ends where opening did.
#![no_main]

use wavebreak_fuzz::journal::Recording;
use wavebreak_fuzz::replay::{Player, SeekTarget};
use wavebreak_fuzz::session::Session;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut player) = Player::open(bytes.into()) else { return };
    // A replay reads only the answers that are shown.
    if let Ok(chunk) = Recording::new(bytes.into()).and_then(|recording| recording.chunk(0)) {
        let mut session = Session::default();
        chunk.entries().flatten().filter_map(|entry| session.apply(&entry)).for_each(|it| _ = it.answer.is_ok());
    }
    let state = |player: &Player| {
        let session = player.session();
        (session.now, session.stops, session.current_target().threads.wave_groups().waves)
    };
    let opened = state(&player);
    for position in [player.first_stop_of_interest(), SeekTarget::Previous, SeekTarget::Next] {
        player.seek(position).ok();
    }
    player.play(player.duration() / 2);
    player.seek(SeekTarget::End).expect("every recording has an end");
    assert_eq!(state(&player), opened);
});
