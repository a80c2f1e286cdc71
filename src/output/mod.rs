//! Writes the files that users name. It never destroys what wavebreak could not have written there itself.
//!
//! A file is replaced only if it is empty, or is of the same kind and holds no other program's findings.
//! Pipes, terminals and our own descriptors are written to as they are.

mod kind;
#[cfg(test)]
mod tests;

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempPath;

pub use kind::FileKind;

/// Where some output goes.
#[derive(Clone, Debug)]
pub struct OutputFile {
    path: PathBuf,
    kind: FileKind,
    /// Whose findings may be replaced.
    program: Option<String>,
}

/// What is at the path now.
enum Existing {
    Nothing,
    /// An earlier output, with its links resolved.
    Replaceable(PathBuf, Permissions),
    /// Our standard output or error, which may be a file that other text goes to as well.
    OwnStream(File),
    Stream,
}

/// Output that is being written. It takes the place of an earlier file only when it is finished.
pub struct Draft {
    file: File,
    /// The temporary name and the final one. A stream has neither.
    names: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    pub fn new(path: impl Into<PathBuf>, kind: FileKind) -> Self {
        Self { path: path.into(), kind, program: None }
    }

    /// Allows it to replace earlier findings about this program.
    pub fn about(self, program: &str) -> Self {
        Self { program: Some(program.into()), ..self }
    }

    /// Fails if what is there now must not be replaced.
    pub fn check(&self) -> Result<()> {
        self.existing().map(drop).with_context(|| self.cannot_write())
    }

    pub fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        let mut draft = self.draft()?;
        draft.write_all(contents.as_ref()).and_then(|()| draft.finish()).with_context(|| self.cannot_write())
    }

    pub fn draft(&self) -> Result<Draft> {
        let open = || {
            let (path, permissions) = match self.existing()? {
                Existing::OwnStream(file) => return Ok(Draft { file, names: None }),
                Existing::Stream => {
                    return Ok(Draft { file: File::options().append(true).open(&self.path)?, names: None });
                }
                Existing::Nothing => (self.path.clone(), None),
                Existing::Replaceable(path, permissions) => (path, Some(permissions)),
            };
            let is_private = self.kind == FileKind::Recording;
            let mut builder = tempfile::Builder::new();
            builder.prefix(".wavebreak-").permissions(Permissions::from_mode(if is_private { 0o600 } else { 0o666 }));
            let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            let temporary = match builder.tempfile_in(folder) {
                // The file may be writable although its folder is not.
                Err(_) if permissions.is_some() => builder.tempfile()?,
                created => created.map_err(without_path)?,
            };
            if let Some(permissions) = permissions.filter(|_| !is_private) {
                temporary.as_file().set_permissions(permissions).ok();
            }
            let (file, name) = temporary.into_parts();
            anyhow::Ok(Draft { file, names: Some((name, path)) })
        };
        open().with_context(|| self.cannot_write())
    }

    /// For output that must be usable at any moment: the file is replaced at once, and then grows.
    pub fn create(&self) -> Result<File> {
        let Draft { file, names } = self.draft()?;
        let Some((temporary, path)) = names else { return Ok(file) };
        if temporary.persist(&path).is_ok() {
            Ok(file)
        } else {
            File::create(path).with_context(|| self.cannot_write())
        }
    }

    /// Call at the start of a run. It removes an earlier run's result, which must not pass for this run's.
    pub fn clear(&self) -> Result<()> {
        let clear = || {
            if let Existing::Replaceable(path, _) = self.existing()? {
                // A link must keep its target.
                if self.path.is_symlink() || fs::remove_file(&path).is_err() {
                    File::create(path)?;
                }
            }
            anyhow::Ok(())
        };
        clear().with_context(|| self.cannot_write())
    }

    /// Like [`Self::clear`], but leaves `contents` for the case that the run is killed. It also finds a bad path
    /// before a long run. A full disk is no reason not to run, since the verdict is printed too.
    pub fn reserve(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        self.clear()?;
        if matches!(self.existing()?, Existing::OwnStream(_) | Existing::Stream) {
            return Ok(());
        }
        self.write(contents).or_else(|error| if is_out_of_space(&error) { Ok(()) } else { Err(error) })
    }

    fn existing(&self) -> Result<Existing> {
        let metadata = match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Existing::Nothing),
            metadata => metadata?,
        };
        if let Some(stream) = own_stream(&metadata) {
            return Ok(Existing::OwnStream(stream));
        }
        let is_descriptor = ["/dev/fd", "/proc/self/fd"].iter().any(|folder| self.path.starts_with(folder));
        if is_descriptor || metadata.file_type().is_fifo() || metadata.file_type().is_char_device() {
            return Ok(Existing::Stream);
        }
        ensure!(metadata.is_file(), "it is {}", if metadata.is_dir() { "a folder" } else { "not a regular file" });
        ensure!(!metadata.permissions().readonly(), "it is read-only");
        let file = File::open(&self.path)?;
        let is_being_recorded = matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock));
        ensure!(!is_being_recorded, "a session that still runs is writing it");
        if metadata.len() > 0 {
            // Any text could be a summary, but ours lies beside its report.
            let is_stray = self.kind == FileKind::Summary && !self.path.with_extension("json").exists();
            let Some(earlier) = self.kind.recognise(&file)?.filter(|_| !is_stray) else {
                bail!("it exists, and is not {}; remove it, or choose another name", self.kind.description());
            };
            if let Some(other) = earlier.findings_about.filter(|other| !self.is_about(other)) {
                bail!("it holds findings about another program, {other}; remove it, or choose another name");
            }
        }
        Ok(Existing::Replaceable(self.path.canonicalize()?, metadata.permissions()))
    }

    fn is_about(&self, other: &str) -> bool {
        let file = |program: &str| fs::canonicalize(program).ok().or_else(|| which::which(program).ok());
        self.program.as_deref().is_some_and(|own| own == other || file(own).is_some_and(|own| Some(own) == file(other)))
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.path.display())
    }
}

impl Draft {
    pub fn finish(self) -> io::Result<()> {
        let Some((temporary, path)) = self.names else { return Ok(()) };
        // A file that is mounted into a container cannot be renamed over.
        temporary.persist(&path).or_else(|failure| fs::copy(&failure.path, &path).map(drop))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A full disk, a quota or `ulimit -f`.
pub fn is_out_of_space(error: &anyhow::Error) -> bool {
    let kind = error.root_cause().downcast_ref::<io::Error>().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge))
}

/// `tempfile` adds the temporary file's name, which means nothing to the user.
fn without_path(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string().split(" at path ").next().unwrap_or_default())
}

fn own_stream(wanted: &Metadata) -> Option<File> {
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let is_wanted =
        |file: &File| file.metadata().is_ok_and(|own| (own.dev(), own.ino()) == (wanted.dev(), wanted.ino()));
    streams.into_iter().flatten().map(File::from).find(is_wanted)
}
