//! Finding theme files, following `inherits`, and turning their words into styles.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, bail};
use itertools::Itertools;
use ratatui::style::{Color, Style};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::palette::Palette;
use super::source::SourceColours;
use super::{ColourDepth, Role, Theme};
use crate::config::UserFile;

/// The names of the themes inside the program. The first is the default.
pub const BUILT_IN: &[&str] = &["dark", "light", "contrast", "ansi"];

const BUILT_IN_TEXTS: [&str; BUILT_IN.len()] = [
    include_str!("../../themes/dark.toml"),
    include_str!("../../themes/light.toml"),
    include_str!("../../themes/contrast.toml"),
    include_str!("../../themes/ansi.toml"),
];

pub(super) fn load(name_or_file: &str, user_folder: Option<&Path>, depth: ColourDepth) -> Result<Theme> {
    let place = find(name_or_file, Path::new(""), user_folder, None)?;
    let layers = lineage(place, user_folder)?;
    let mut palette = Palette::new(depth);
    for layer in layers.iter().rev() {
        for (name, text) in &layer.palette {
            layer.interpret(text, |value| palette.define(name, value))?;
        }
    }
    let mut theme = Theme { depth, styles: [Style::new(); Role::ALL.len()], heat: vec![Color::Reset], source: None };
    for layer in layers.iter().rev() {
        layer.apply(&palette, &mut theme)?;
    }
    Ok(theme)
}

enum ThemeLocation {
    BuiltIn(usize),
    File(PathBuf),
}

/// Finds a theme. The theme that inherits is skipped, so that the user's `dark` can inherit the built-in one.
fn find(
    name: &str,
    beside: &Path,
    user_folder: Option<&Path>,
    child_theme: Option<&ThemeLocation>,
) -> Result<ThemeLocation> {
    let path = Path::new(name);
    if name.contains('/') || has_extension(path, "toml") || has_extension(path, "tmTheme") {
        return Ok(ThemeLocation::File(beside.join(path)));
    }
    let mut users = user_folder
        .into_iter()
        .flat_map(|folder| ["toml", "tmTheme"].map(|extension| folder.join(format!("{name}.{extension}"))));
    let is_child_theme = |path: &Path| matches!(child_theme, Some(ThemeLocation::File(child_theme)) if child_theme.canonicalize().ok() == path.canonicalize().ok());
    if let Some(path) = users.find(|path| path.exists() && !is_child_theme(path)) {
        return Ok(ThemeLocation::File(path));
    }
    match BUILT_IN.iter().position(|own| own.eq_ignore_ascii_case(name)) {
        Some(index) => Ok(ThemeLocation::BuiltIn(index)),
        None => {
            let folder = user_folder.map(|folder| format!(" or one in {}", folder.display()));
            bail!(
                "there is no theme `{name}`; give a file, or the name of a built-in theme ({}){}",
                BUILT_IN.join(", "),
                folder.unwrap_or_default()
            )
        }
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// A theme and its ancestors, nearest first. The last is always built in, so every role has a style.
fn lineage(mut place: ThemeLocation, user_folder: Option<&Path>) -> Result<Vec<ThemeFile>> {
    let mut layers = Vec::new();
    let mut seen = Vec::new();
    loop {
        let layer = ThemeFile::read(&place)?;
        if let ThemeLocation::File(path) = &place {
            seen.push(path.canonicalize().ok());
        }
        let parent = match (&layer.inherits, &place) {
            (None, ThemeLocation::BuiltIn(_)) => None,
            (None, ThemeLocation::File(_)) => {
                let is_light = layer.source.as_ref().is_some_and(SourceColours::is_for_light_background);
                Some(find(if is_light { "light" } else { "dark" }, &layer.folder, None, None)?)
            }
            (Some(name), _) => {
                // Built-in themes stay as shipped, whatever the user has done to their parents.
                let user_folder = user_folder.filter(|_| matches!(place, ThemeLocation::File(_)));
                let parent = find(name.get_ref(), &layer.folder, user_folder, Some(&place))
                    .map_err(|error| layer.file.error(name.span(), error))?;
                if matches!(&parent, ThemeLocation::File(path) if seen.contains(&path.canonicalize().ok())) {
                    let message = format!("inheriting `{name}` makes a cycle");
                    return Err(layer.file.error(name.span(), message));
                }
                Some(parent)
            }
        };
        layers.push(layer);
        match parent {
            Some(parent) => place = parent,
            None => return Ok(layers),
        }
    }
}

type ThemeText = Spanned<String>;

/// One file's contents. Colours stay as names until the palettes of all themes that inherit from it are known.
struct ThemeFile {
    file: UserFile,
    folder: PathBuf,
    inherits: Option<ThemeText>,
    source: Option<SourceColours>,
    heat: Vec<ThemeText>,
    palette: Vec<(String, ThemeText)>,
    roles: Vec<(Role, ThemeText)>,
}

impl ThemeFile {
    fn read(place: &ThemeLocation) -> Result<ThemeFile> {
        let (file, folder) = match place {
            ThemeLocation::BuiltIn(index) => {
                let name = format!("built-in theme {}", BUILT_IN[*index]);
                (UserFile { name, text: BUILT_IN_TEXTS[*index].to_owned() }, Path::new(""))
            }
            ThemeLocation::File(path) => (UserFile::read(path)?, path.parent().unwrap_or(path)),
        };
        let mut layer = ThemeFile {
            file,
            folder: folder.to_owned(),
            inherits: None,
            source: None,
            heat: Vec::new(),
            palette: Vec::new(),
            roles: Vec::new(),
        };
        match place {
            ThemeLocation::File(path) if has_extension(path, "tmTheme") => {
                layer.source = Some(SourceColours::load(path)?);
            }
            _ => {
                let text = layer.file.text.clone();
                let table = DeTable::parse(&text).map_err(|error| layer.file.toml_error(&error))?;
                layer.take_table("", table.get_ref())?;
            }
        }
        Ok(layer)
    }

    /// Flattens tables, so `wave.faulted`, `"wave.faulted"` and `[roles.wave]` all mean the same.
    fn take_table(&mut self, prefix: &str, table: &DeTable) -> Result<()> {
        for (key, value) in table {
            let name = format!("{prefix}{}", key.get_ref().to_lowercase());
            match value.get_ref() {
                DeValue::Table(table) => self.take_table(&format!("{name}."), table)?,
                _ => self.take_value(&name, value)?,
            }
        }
        Ok(())
    }

    fn take_value(&mut self, name: &str, value: &Spanned<DeValue>) -> Result<()> {
        match name.split_once('.').unwrap_or((name, "")) {
            ("inherits", "") => self.inherits = Some(self.text(value)?),
            ("heat", "") => self.heat = self.list(value)?,
            ("source", "") => {
                let colours = SourceColours::load(&self.folder.join(self.text(value)?.get_ref()));
                let at_line = |error| self.file.error(value.span(), format!("{error:#}"));
                self.source = Some(colours.map_err(at_line)?);
            }
            ("palette", name) if !name.is_empty() => {
                self.palette.push((name.to_owned(), self.text(value)?));
            }
            ("roles", name) if !name.is_empty() => {
                let role = Role::ALL.into_iter().find(|role| role.name() == name);
                let role = role.ok_or_else(|| self.unknown_role(name, value.span()))?;
                self.roles.push((role, self.text(value)?));
            }
            _ => {
                let known = "inherits, source, heat, [palette] and [roles]";
                let message = format!("unknown key `{name}`; a theme has {known}");
                return Err(self.file.error(value.span(), message));
            }
        }
        Ok(())
    }

    fn unknown_role(&self, name: &str, span: Range<usize>) -> Error {
        let names = Role::ALL.map(Role::name);
        let shared = |own: &&str| own.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
        let nearest = names.into_iter().max_set_by_key(shared);
        let advice = match nearest[..] {
            [role] if name.starts_with(&format!("{role}.")) => {
                format!("write one string, as in {role} = \"bold red on black\"")
            }
            _ => format!("try {}", nearest.join(", ")),
        };
        self.file.error(span, format!("unknown role `{name}`; {advice}"))
    }

    fn text(&self, value: &Spanned<DeValue>) -> Result<ThemeText> {
        match value.get_ref().as_str() {
            Some(text) => Ok(Spanned::new(value.span(), text.to_owned())),
            None => Err(self.file.error(value.span(), "expected a string in quotes")),
        }
    }

    fn list(&self, value: &Spanned<DeValue>) -> Result<Vec<ThemeText>> {
        match value.get_ref().as_array() {
            Some(items) if !items.is_empty() => items.iter().map(|item| self.text(item)).collect(),
            _ => Err(self.file.error(value.span(), "expected a list of one or more colours")),
        }
    }

    fn apply(&self, palette: &Palette, theme: &mut Theme) -> Result<()> {
        for (role, text) in &self.roles {
            theme.styles[*role as usize] = self.interpret(text, |words| palette.style(words))?;
        }
        if !self.heat.is_empty() {
            theme.heat =
                self.heat.iter().map(|text| self.interpret(text, |word| palette.colour(word))).try_collect()?;
        }
        if self.source.is_some() {
            theme.source.clone_from(&self.source);
        }
        Ok(())
    }

    /// Reads a value in any letter case, and names its line if that fails.
    fn interpret<T>(&self, text: &ThemeText, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        read(text.get_ref().to_lowercase().trim()).map_err(|error| self.file.error(text.span(), error))
    }
}
