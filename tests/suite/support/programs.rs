//! Samples and test programs: compiling them once, and finding their lines.
//!
//! A path is relative to the project (`samples/reduce.hip`), or absolute.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn project_file(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Compiles a program for debugging, with `-g -O0`.
pub fn compile(source: impl AsRef<Path>) -> PathBuf {
    compile_with(source, &["-g", "-O0"])
}

/// Like [`compile`], for a program that uses Open MPI.
pub fn compile_for_mpi(source: impl AsRef<Path>) -> PathBuf {
    let flags = |part| String::from_utf8(Command::new("mpicc").arg(part).output().unwrap().stdout).unwrap();
    let flags = format!("-g -O0 {} {}", flags("--showme:compile"), flags("--showme:link"));
    compile_with(source, &flags.split_whitespace().collect::<Vec<_>>())
}

/// Compiles a `.hip`, `.c` or `.cpp` file with just these flags. The result is named as the source
/// is, without the extension, and tests share it: copy it before changing it.
pub fn compile_with(source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
    let source = project_file(source);
    let compiler = compiler_for(&source);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs").join(fingerprint(&compiler, &source, flags));
    let program = folder.join(source.file_stem().expect("a source file has a name"));
    fs::create_dir_all(&folder).unwrap();

    // A file lock also holds between processes, as under cargo-nextest.
    let lock = File::create(folder.join(".lock")).unwrap();
    lock.lock().unwrap();
    if !program.exists() {
        let partial = folder.join(".partial");
        let mut command = Command::new(compiler);
        command.arg(&source).args(flags).arg("-o").arg(&partial);
        let output = command.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{command:?} failed:\n{errors}");
        fs::rename(partial, &program).unwrap();
    }
    program
}

/// The number of the only line that holds `text`.
#[track_caller]
pub fn line_of(source: impl AsRef<Path>, text: &str) -> u32 {
    only_line(source.as_ref(), text, |line| line.contains(text))
}

/// The number of the line that ends in `// mark: NAME`.
#[track_caller]
pub fn mark(source: impl AsRef<Path>, name: &str) -> u32 {
    let comment = format!("// mark: {name}");
    only_line(source.as_ref(), &comment, |line| line.ends_with(&comment))
}

#[track_caller]
fn only_line(source: &Path, wanted: &str, matches: impl Fn(&str) -> bool) -> u32 {
    let text = read(&project_file(source));
    let found: Vec<u32> = (1..)
        .zip(String::from_utf8_lossy(&text).lines())
        .filter_map(|(number, line)| matches(line).then_some(number))
        .collect();
    assert!(found.len() == 1, "{wanted:?} must be on one line of {source:?}, not on {found:?}");
    found[0]
}

fn compiler_for(source: &Path) -> PathBuf {
    let name = match source.extension().and_then(|extension| extension.to_str()) {
        Some("hip") => "hipcc",
        Some("c") => "cc",
        Some("cpp") => "c++",
        _ => panic!("no compiler is known for {source:?}"),
    };
    which::which(name).unwrap_or_else(|_| panic!("{name} is not on PATH; declare the test's Need"))
}

/// Covers the source's path, which the debug information holds, and the headers beside it.
fn fingerprint(compiler: &Path, source: &Path, flags: &[&str]) -> String {
    let mut hasher = DefaultHasher::new();
    let installed = compiler.metadata().unwrap().modified().unwrap();
    (compiler, installed, flags, source, read(source)).hash(&mut hasher);
    let mut headers: Vec<PathBuf> = fs::read_dir(source.parent().unwrap())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "h"))
        .collect();
    headers.sort();
    for header in headers {
        read(&header).hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("cannot read {path:?}: {error}"))
}
