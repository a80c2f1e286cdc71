//! What is kept of one program's sessions for its next.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Folders;

const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedState {
    pub breakpoints: Vec<SavedBreakpoint>,
    pub watches: Vec<String>,
    pub history: Vec<String>,
    pub layout: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedBreakpoint {
    pub location: String,
    pub condition: Option<String>,
    pub enabled: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u64,
    remembered: T,
}

impl SavedState {
    /// What was saved for `program`, or nothing if it is new to us.
    pub fn load(folders: &Folders, program: &Path) -> Result<SavedState> {
        read(&file_for(folders, program)?)
    }

    /// Saves what this session changed since it started with `loaded`. What other sessions saved meanwhile is kept,
    /// and so is a file that this release cannot read.
    pub fn save_changes(&self, loaded: &SavedState, folders: &Folders, program: &Path) -> Result<()> {
        let path = file_for(folders, program)?;
        let folder = path.parent().expect("the file is inside the state folder");
        let cannot_write = || format!("cannot write {}", path.display());
        let lock = DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| fs::File::open(folder));
        let lock = lock.with_context(cannot_write)?;
        // Not every file system has locks.
        lock.lock().ok();
        let mut saved = read(&path)?;
        merge(&mut saved.breakpoints, &loaded.breakpoints, &self.breakpoints);
        merge(&mut saved.watches, &loaded.watches, &self.watches);
        merge(&mut saved.history, &loaded.history, &self.history);
        if self.layout != loaded.layout {
            saved.layout.clone_from(&self.layout);
        }
        saved.write(&path, folder).with_context(cannot_write)
    }

    fn write(&self, path: &Path, folder: &Path) -> Result<()> {
        let contents = Versioned { format: FORMAT, remembered: self };
        // A temporary file is readable by its owner alone, and stays so when renamed.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(&contents)?)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}

/// Applies the change from `before` to `after` to a list that another session may have changed too.
fn merge<T: Clone + PartialEq>(saved: &mut Vec<T>, before: &[T], after: &[T]) {
    if saved == before {
        *saved = after.to_vec();
    } else {
        saved.retain(|item| after.contains(item) || !before.contains(item));
        let added: Vec<_> = after.iter().filter(|item| !before.contains(item) && !saved.contains(item)).collect();
        saved.extend(added.into_iter().cloned());
    }
}

/// The program's own path is repeated under the state folder, so a person can find its file.
fn file_for(folders: &Folders, program: &Path) -> Result<PathBuf> {
    let program = fs::canonicalize(program)
        .or_else(|_| std::path::absolute(program))
        .with_context(|| format!("cannot locate `{}`", program.display()))?;
    let mut path = folders.state.join("programs");
    path.extend(program.components().filter(|part| matches!(part, Component::Normal(_))));
    Ok(path.join("remembered.json"))
}

fn read(path: &Path) -> Result<SavedState> {
    let name = path.display();
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(SavedState::default()),
        result => result.with_context(|| format!("cannot read {name}"))?,
    };
    let damaged = || format!("{name} is damaged and was left as it is; mend or delete it");
    let Versioned::<serde_json::Value> { format, remembered } = serde_json::from_slice(&bytes).with_context(damaged)?;
    ensure!(
        format <= FORMAT,
        "{name} has format {format}, newer than this wavebreak's {FORMAT}; upgrade, or delete it"
    );
    serde_json::from_value(remembered).with_context(damaged)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn scratch() -> (tempfile::TempDir, Folders) {
        let home = tempfile::tempdir().unwrap();
        let folders = Folders { config: home.path().join("config"), state: home.path().join("state") };
        (home, folders)
    }

    fn example() -> SavedState {
        SavedState {
            breakpoints: vec![SavedBreakpoint {
                location: "a b.hip:3".into(),
                condition: Some("i == \"é\"".into()),
                enabled: false,
            }],
            watches: vec!["out[i]".into()],
            history: vec!["info threads".into()],
            layout: BTreeMap::from([("tree".into(), -4)]),
        }
    }

    #[test]
    fn each_program_has_its_own_private_file() {
        let (_home, folders) = scratch();
        let program = Path::new("/absent/one/app");
        example().save_changes(&SavedState::default(), &folders, program).unwrap();
        assert_eq!(SavedState::load(&folders, program).unwrap(), example());
        let same_name = SavedState::load(&folders, Path::new("/absent/two/app"));
        assert_eq!(same_name.unwrap(), SavedState::default());
        let file = fs::metadata(file_for(&folders, program).unwrap()).unwrap();
        assert_eq!(file.permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn two_sessions_keep_each_others_changes() {
        let (_home, folders) = scratch();
        let program = Path::new("/absent/app");
        let with = |locations: &[&str]| {
            let at = |place: &&str| SavedBreakpoint { location: (*place).into(), condition: None, enabled: true };
            SavedState { breakpoints: locations.iter().map(at).collect(), ..example() }
        };
        let loaded = with(&["kept", "first_deletes", "second_deletes"]);
        loaded.save_changes(&SavedState::default(), &folders, program).unwrap();
        with(&["kept", "second_deletes", "first_adds"]).save_changes(&loaded, &folders, program).unwrap();
        with(&["kept", "first_deletes", "second_adds"]).save_changes(&loaded, &folders, program).unwrap();
        assert_eq!(SavedState::load(&folders, program).unwrap(), with(&["kept", "first_adds", "second_adds"]));
    }

    #[test]
    fn a_link_shares_its_targets_file() {
        let (home, folders) = scratch();
        let (program, link) = (home.path().join("app"), home.path().join("link"));
        fs::write(&program, "").unwrap();
        std::os::unix::fs::symlink(&program, &link).unwrap();
        example().save_changes(&SavedState::default(), &folders, &link).unwrap();
        assert_eq!(SavedState::load(&folders, &program).unwrap(), example());
    }

    #[test]
    fn the_first_format_stays_readable() {
        let (home, _) = scratch();
        let path = home.path().join("remembered.json");
        let saved = r#"{"format": 1, "remembered": {"watches": ["out[i]"], "layout": {"tree": -4},
            "breakpoints": [{"location": "a b.hip:3", "condition": "i == \"é\"", "enabled": false}],
            "history": ["info threads"]}}"#;
        fs::write(&path, saved).unwrap();
        assert_eq!(read(&path).unwrap(), example());
    }

    #[test]
    fn a_newer_or_damaged_file_is_reported_and_kept() {
        let (_home, folders) = scratch();
        let program = Path::new("/absent/app");
        example().save_changes(&SavedState::default(), &folders, program).unwrap();
        let path = file_for(&folders, program).unwrap();
        for (contents, cause) in [
            (r#"{"format": 2, "remembered": 7}"#, "newer"),
            (r#"{"format": 1, "remembered": {"watches": 7}}"#, "damaged"),
            (r#"{"format": 1, "remem"#, "damaged"),
        ] {
            fs::write(&path, contents).unwrap();
            let loading = SavedState::load(&folders, program).unwrap_err();
            assert!(loading.to_string().contains(cause), "{loading}");
            assert!(example().save_changes(&SavedState::default(), &folders, program).is_err());
            assert_eq!(fs::read_to_string(&path).unwrap(), contents);
        }
    }
}
