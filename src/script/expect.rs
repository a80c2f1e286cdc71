//! How `:expect`, `:expect-not` and `:wait` look for text on the screen.

use ratatui::buffer::Buffer;

use crate::journal::MessageKind;
use crate::screenshot;
use crate::ui::App;

/// Whether `screen`, which the app has just drawn, holds the text.
///
/// After `echo done`, the command's own echo holds `done`, so a check for that could never fail. An echo or a caption
/// counts only if the text plainly asks for it: with the prompt, or as a whole.
pub fn screen_holds(app: &mut App, screen: &Buffer, text: &str) -> bool {
    if !screenshot::text(screen).contains(text) {
        return false;
    }
    let session = app.session();
    let echoes = session.console.lines().filter(|line| line.message_kind == MessageKind::Typed);
    let commands = echoes.filter_map(|line| Some(line.text.split_once(") ")?.1));
    if text.contains("gdb)") || commands.chain(app.caption.as_deref()).any(|whole| whole.trim() == text) {
        return true;
    }
    let mut without_echo = Buffer::empty(screen.area);
    app.draw_without_echo(&mut without_echo);
    screenshot::text(&without_echo).contains(text)
}
