//! The fuzzy picker for the program's files and functions.

use anyhow::Result;
use crossterm::event::KeyEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{centred, popup};
use crate::inspect::{kernels, known};
use crate::protocol::{Fact, Functions, SourceFiles, SourceLine, Unavailable, bare_name, without_parameters};
use crate::session::Lookup;
use crate::theme::Role;
use crate::ui::widgets::{Cursor, Editor, draw_hint, fuzzy, put, take_top};
use crate::ui::{App, DrawContext, PaneId};

pub struct Picker {
    editor: Editor,
    pub(super) cursor: Cursor,
    /// The matches, with the text that they are for.
    found: Option<(String, Vec<Entry>)>,
}

#[derive(Clone)]
struct Entry {
    name: String,
    place: SourceLine,
    is_function: bool,
}

impl Picker {
    pub fn new(start: &str) -> Self {
        let mut editor = Editor::default();
        editor.set(start);
        Self { editor, cursor: Cursor::default(), found: None }
    }

    pub fn key(&mut self, key: KeyEvent) {
        self.editor.key(key);
        self.cursor = Cursor::default();
    }

    pub fn accept(&self, app: &mut App) -> Result<()> {
        let (text, index) = (self.editor.text().to_owned(), self.cursor.index);
        app.when_known(move |app, lookup| {
            let entry = search(lookup, &text)?
                .into_iter()
                .nth(index)
                .ok_or_else(|| Unavailable::because(format!("no file or function matches `{text}`")))?;
            app.panes.source.open(entry.place);
            app.show(PaneId::Source);
            Ok(())
        })
    }

    pub fn draw(&mut self, cx: &DrawContext, screen: Rect, buf: &mut Buffer) {
        let mut inside = popup(
            cx,
            "Open a file or function",
            centred(screen, (screen.width * 9 / 10).min(90), (screen.height * 7 / 10).min(20)),
            buf,
        );
        self.editor.draw(cx.span(Role::Prompt, " › "), true, take_top(&mut inside, 1), buf);
        if self.found.as_ref().is_none_or(|(text, _)| text != self.editor.text()) {
            match search(cx.lookup, self.editor.text()) {
                Ok(entries) => self.found = Some((self.editor.text().to_owned(), entries)),
                Err(unavailable) => return draw_hint(cx, unavailable, inside, buf),
            }
        }
        let entries = self.found.as_ref().map_or(&[][..], |(_, entries)| entries);
        if entries.is_empty() {
            return draw_hint(
                cx,
                format!("Nothing matches. {} lists all kernels.", cx.key("pane kernels")),
                inside,
                buf,
            );
        }
        for (row, index) in inside.rows().zip(self.cursor.window(entries.len(), inside.height)) {
            let Entry { name, place, is_function } = &entries[index];
            let (role, detail) = match is_function {
                true => (Role::Function, place.to_string()),
                false => (
                    Role::Path,
                    place.file.path().parent().map(|folder| folder.display().to_string()).unwrap_or_default(),
                ),
            };
            put(buf, row, &Line::from(vec![cx.span(role, format!(" {name:30.60}  ")), cx.span(Role::Dim, detail)]));
            if index == self.cursor.index {
                buf.set_style(row, cx.style(Role::Selection));
            }
        }
    }
}

/// `name:12` opens a file at a line.
fn search(lookup: &Lookup, text: &str) -> Fact<Vec<Entry>> {
    let (pattern, line) =
        text.rsplit_once(':').and_then(|(name, line)| Some((name, line.parse().ok()?))).unwrap_or((text, 1));
    let files = lookup.latest(SourceFiles).map(|(files, _)| files.clone());
    // GDB filters by the first letter, which keeps a big program's list within bounds and still allows loose matches.
    let functions = lookup.latest(Functions { containing: pattern.chars().take(1).collect() });
    if functions.as_ref().is_err_and(|unavailable| *unavailable == Unavailable::Pending) {
        return Err(Unavailable::Pending);
    }
    let files = files.or_else(|unavailable| {
        if unavailable == Unavailable::Pending { Err(unavailable) } else { Ok(lookup.session.source_files()) }
    })?;
    let files = files.into_iter().map(|file| Entry {
        name: file.file_name().into(),
        place: SourceLine { file, line },
        is_function: false,
    });
    let functions = functions.into_iter().flat_map(|(functions, _)| functions);
    let functions = functions.map(|(name, place)| Entry {
        name: without_parameters(name).into(),
        place: place.clone(),
        is_function: true,
    });
    let mut entries: Vec<_> = files.chain(functions).collect();
    // GDB has a kernel among the functions only once its code has loaded.
    let kernels = known(kernels::listed(lookup))?.unwrap_or_default().iter();
    let unloaded = kernels.filter(|kernel| !entries.iter().any(|entry| bare_name(&entry.name) == bare_name(kernel)));
    let entry = |name: &String| {
        Some(Entry { name: name.clone(), place: kernels::known_line(lookup, name)?, is_function: true })
    };
    entries.extend(unloaded.filter_map(entry).collect::<Vec<_>>());
    entries.sort_by_key(|entry| {
        ["/usr/", "/opt/"].iter().any(|system| entry.place.file.path().starts_with(system))
            || entry.place.file.path().is_relative()
    });
    let names: Vec<_> = entries.iter().map(|entry| &*entry.name).collect();
    Ok(fuzzy(pattern.trim(), &names, 0).into_iter().take(500).map(|index| entries[index].clone()).collect())
}
