//! Actions that move through a recording, or through the live session's past.

use anyhow::{Context, Result};

use super::{Action, ActionGroup};
use crate::procedures::prefetch;
use crate::ui::App;

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Recordings and the past",
    pane: None,
    actions: &[
        Action::new("seek", "Go to a stop; in a live session, `end` is the present", |app, to| {
            app.engine.seek(to.parse()?)
        })
        .takes("N|start|end|next|previous")
        .keys(&["<=previous", ">=next", "{=start", "}=end"]),
        Action::new("play", "Play the recording, or pause it", play).keys(&["p"]),
        Action::new("speed", "Set how fast a recording plays", speed)
            .takes("FACTOR|faster|slower")
            .keys(&[")=faster", "(=slower"]),
        Action::new("capture", "Fetch everything about this stop into the recording", |app, _| {
            app.request("capturing", async |gdb| prefetch::fetch_everything(&gdb).await)
        }),
    ],
};

fn play(app: &mut App, _: &str) -> Result<()> {
    if std::mem::take(&mut app.engine.is_playing) { Ok(()) } else { app.engine.play() }
}

fn speed(app: &mut App, text: &str) -> Result<()> {
    let speed = match text {
        "faster" => app.engine.speed * 2.0,
        "slower" => app.engine.speed / 2.0,
        _ => text
            .trim_end_matches('x')
            .parse()
            .ok()
            .filter(|speed: &f64| *speed > 0.0)
            .with_context(|| format!("`{text}` is not a speed, such as 2 or 0.5"))?,
    };
    app.engine.speed = speed.clamp(1.0 / 64.0, 256.0);
    app.show_message(format!("Recordings play at {}× speed.", app.engine.speed));
    Ok(())
}
