//! Writes the probe to a file that a program can load.
//!
//! The file stays, under a name that follows from its contents. A program that outlives wavebreak still starts
//! children with it, and GDB needs it to read a core file.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::Hasher;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use etcetera::BaseStrategy;
use rustix::fs::StatVfsMountFlags;

/// Empty where wavebreak was not built for x86-64.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libwavebreak-probe.so"));
const NO_LIBRARY: &str = "it exists only for x86-64, and this wavebreak was built for another processor";

/// Tried after the user's cache folder, which comes first because the nodes of a cluster often share it.
const LOCAL_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

fn file_name() -> String {
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(LIBRARY);
    format!("libwavebreak-probe-{:016x}.so", hasher.finish())
}

/// The path of the probe on this machine.
pub fn install() -> Result<PathBuf> {
    ensure!(!LIBRARY.is_empty(), NO_LIBRARY);
    let mut refusals = Vec::new();
    for folder in usual_folders(true) {
        match install_in(&folder) {
            Ok(path) => return Ok(path),
            Err(error) => refusals.push(format!("{error:#}")),
        }
    }
    bail!("no folder can hold it: {}", refusals.join("; "))
}

/// Where this user's files may go, best first.
pub fn usual_folders(with_cache: bool) -> Vec<PathBuf> {
    let home = etcetera::base_strategy::Xdg::new().ok().filter(|_| with_cache);
    let own_name = format!("wavebreak-{}", rustix::process::geteuid().as_raw());
    let local = LOCAL_FOLDERS.map(|folder| Path::new(folder).join(&own_name));
    home.map(|folders| folders.cache_dir().join("wavebreak")).into_iter().chain(local).collect()
}

/// This user's hidden folder inside one that has other uses.
pub fn own_folder_in(folder: &Path) -> PathBuf {
    folder.join(format!(".wavebreak-{}", rustix::process::geteuid().as_raw()))
}

/// Puts the probe in a folder of the caller's choice, such as one that other nodes share.
pub fn install_in(folder: &Path) -> Result<PathBuf> {
    ensure!(!LIBRARY.is_empty(), NO_LIBRARY);
    let write = || {
        let folder = std::path::absolute(folder)?;
        let is_separator = |byte: &u8| b":$".contains(byte) || byte.is_ascii_whitespace();
        ensure!(!folder.as_os_str().as_bytes().iter().any(is_separator), "LD_PRELOAD cannot name a space, `:` or `$`");
        make_private_folder(&folder)?;
        ensure!(!rustix::fs::statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
        let path = folder.join(file_name());
        if !fs::read(&path).is_ok_and(|bytes| bytes == LIBRARY) {
            // Another wavebreak's program may be loading it, so it is never written in place.
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(LIBRARY)?;
            draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
            draft.persist(&path)?;
        }
        Ok(path)
    };
    write().with_context(|| folder.display().to_string())
}

/// Makes a folder, or accepts one that is there, if only this user can change what is in it.
pub(super) fn make_private_folder(folder: &Path) -> Result<()> {
    const OTHERS_WRITE: u32 = 0o002;
    const GROUP_WRITE: u32 = 0o020;
    const STICKY: u32 = 0o1000;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let own = fs::symlink_metadata(folder)?;
    ensure!(own.is_dir() && own.uid() == rustix::process::geteuid().as_raw(), "it is not this user's own folder");
    ensure!(own.mode() & (GROUP_WRITE | OTHERS_WRITE) == 0, "other users can write there");
    for parent in folder.canonicalize()?.ancestors().skip(1) {
        let is_open = fs::metadata(parent)?.mode() & (OTHERS_WRITE | STICKY) == OTHERS_WRITE;
        ensure!(!is_open, "any user can replace what is in {}", parent.display());
    }
    Ok(())
}

/// POSIX scripts that do what [`install`] does, on the machine where they run in turn. The last prints `probe: PATH`.
///
/// Each becomes one argument of a shell, which Linux limits to 128 KiB. So the others collect the file in pieces.
pub fn install_scripts() -> Vec<String> {
    use base64::Engine;
    const PIECE_BYTES: usize = 48_000;
    let pieces = format!("pieces.{:016x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0));
    let append = |piece| {
        let text = base64::engine::general_purpose::STANDARD.encode(piece);
        in_each_folder(&format!(r#"{MAKE_FOLDER} echo {text} | base64 -d >>"$folder/{pieces}" && break;"#))
    };
    let locate = in_each_folder(&format!(
        r#"[ -O "$folder" ] && [ -O "$folder/{pieces}" ] && whole=$folder/{pieces} && break;"#
    ));
    let write = format!(
        r#"[ $(wc -c <"$whole") = {} ] && draft=$(mktemp "$folder/draft.XXXXXX") || continue;
        cat "$whole" >"$draft" && chmod 755 "$draft" && mv -f "$draft" "$file"; rm -f "$draft";"#,
        LIBRARY.len()
    );
    let install = in_each_folder(&format!("{MAKE_FOLDER} {write} {TRY_FILE}"));
    let remove = in_each_folder(&format!(r#"rm -f "$folder/{pieces}";"#));
    LIBRARY.chunks(PIECE_BYTES).map(append).chain([format!("whole=; {locate}; {install}; {remove}")]).collect()
}

/// A short script that prints the same if the probe is there already.
pub fn find_script() -> String {
    in_each_folder(&format!("{MAKE_FOLDER} {TRY_FILE}"))
}

const MAKE_FOLDER: &str = r#"mkdir -p "$folder" && [ -O "$folder" ] && chmod go-w "$folder" || continue;"#;
/// Loading the file finds both `noexec` and another processor.
const TRY_FILE: &str = r#"[ -O "$file" ] && [ -s "$file" ] && [ -z "$(LD_PRELOAD=$file cat /dev/null 2>&1)" ] || continue;
    echo "probe: $file"; break;"#;

/// A loop with `$folder` and `$file` set. It is one line, for csh's sake.
fn in_each_folder(body: &str) -> String {
    let (name, folders) = (file_name(), LOCAL_FOLDERS.map(|folder| format!("{folder}/wavebreak-$(id -u)")).join(" "));
    let script = format!(
        r#"exec 2>/dev/null; umask 077;
        for folder in "${{XDG_CACHE_HOME:-$HOME/.cache}}/wavebreak" {folders}; do
          case $folder in *[[:space:]:$]*) continue ;; /*) file=$folder/{name} ;; *) continue ;; esac;
          [ -L "$folder" ] && continue;
          {body}
        done"#
    );
    script.split_whitespace().collect::<Vec<_>>().join(" ")
}
