//! Keeps the probe in a job's processes: where a program starts another with a new environment, as `env -i` and
//! `export LD_PRELOAD=…` do, and where Open MPI starts ranks on other nodes. A fault there would go unnoticed.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;
use core::ptr::null;

use crate::buffer::Buffer;
use crate::hold_protocol::FOLDER_VARIABLE;
use crate::symbols;

type List = *const *const c_char;

const PREFIX: &[u8] = b"WAVEBREAK_PROBE_";
const PRELOAD: &[u8] = b"LD_PRELOAD=";
/// A longer environment is passed on as it is. After `vfork`, only the stack can hold the new one.
const MAX_VARIABLES: usize = 2048;

unsafe extern "C" {
    static environ: List;
    static program_invocation_short_name: *const c_char;
    fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int;
}

/// Our variables as the process got them, each ended by a zero byte. It is empty unless the job is followed.
struct Inherited(UnsafeCell<Buffer<2048>>);

// SAFETY: it is written only by the constructor.
unsafe impl Sync for Inherited {}

static INHERITED: Inherited = Inherited(UnsafeCell::new(Buffer::new()));

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: unsafe extern "C" fn() = {
    unsafe extern "C" fn at_start() {
        // SAFETY: the program has no other thread yet, and the C library has set both variables.
        unsafe {
            if folder_in(environ).is_some_and(|folder| !folder.is_empty()) {
                for entry in entries(environ).filter(|entry| entry.to_bytes().starts_with(PREFIX)) {
                    (*INHERITED.0.get()).push(entry.to_bytes_with_nul());
                }
                let name = CStr::from_ptr(program_invocation_short_name).to_bytes();
                if [&b"mpirun"[..], b"mpiexec", b"orterun", b"prterun"].iter().any(|start| name.starts_with(start)) {
                    pass_on_through_open_mpi();
                }
            }
        }
    }
    at_start
};

/// Open MPI passes only its own variables to other nodes, and refuses a list of more beside the user's `-x`. But its
/// ranks inherit those of its daemon there, whose command is a setting. The user's own value of that setting holds.
#[inline(never)]
unsafe fn pass_on_through_open_mpi() {
    for (setting, daemon) in [(c"OMPI_MCA_orte_launch_agent", b" orted"), (c"PRTE_MCA_prte_launch_agent", b" prted")] {
        let mut command = Buffer::<8192>::new();
        command.push(b"env ").push(PRELOAD).push(symbols::own_path().to_bytes());
        inherited().for_each(|entry| _ = command.push(b" ").push(entry.to_bytes()));
        // It is split at spaces, and then read by a shell.
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=/.,:@%".contains(byte);
        if inherited().chain([symbols::own_path()]).all(|word| word.to_bytes().iter().all(is_plain)) {
            // SAFETY: both are C strings.
            unsafe { setenv(setting.as_ptr(), command.push(daemon).c_str().as_ptr(), 0) };
        }
    }
}

/// Gives `real` unless the environment lacks the probe. An empty `WAVEBREAK_PROBE_FOLDER` asks for that.
pub fn choose(environment: Option<usize>, real: usize, mending: *const ()) -> usize {
    // SAFETY: it is the environment of a call to `exec`.
    let lacks_probe = unsafe {
        let environment = environment.map_or(environ, |environment| environment as List);
        let folder = folder_in(environment);
        folder != Some(b"") && (folder.is_none() || !preloads_probe(environment))
    };
    if lacks_probe && inherited().next().is_some() { mending as usize } else { real }
}

pub unsafe extern "C" fn mended_execve(path: usize, arguments: usize, environment: List) -> c_int {
    // SAFETY: these are its arguments.
    unsafe { call(b"execve", [path, arguments, 0, 0, 0, 0], 2, environment) }
}

pub unsafe extern "C" fn mended_execvpe(file: usize, arguments: usize, environment: List) -> c_int {
    // SAFETY: these are its arguments.
    unsafe { call(b"execvpe", [file, arguments, 0, 0, 0, 0], 2, environment) }
}

pub unsafe extern "C" fn mended_execv(path: usize, arguments: usize) -> c_int {
    // SAFETY: that is what `execv` does.
    unsafe { mended_execve(path, arguments, environ) }
}

pub unsafe extern "C" fn mended_execvp(file: usize, arguments: usize) -> c_int {
    // SAFETY: that is what `execvp` does.
    unsafe { mended_execvpe(file, arguments, environ) }
}

pub unsafe extern "C" fn mended_spawn(a: usize, b: usize, c: usize, d: usize, e: usize, environment: List) -> c_int {
    // SAFETY: these are its arguments.
    unsafe { call(b"posix_spawn", [a, b, c, d, e, 0], 5, environment) }
}

pub unsafe extern "C" fn mended_spawnp(a: usize, b: usize, c: usize, d: usize, e: usize, environment: List) -> c_int {
    // SAFETY: these are its arguments.
    unsafe { call(b"posix_spawnp", [a, b, c, d, e, 0], 5, environment) }
}

/// Calls a function of the C library, with the probe added to the environment that is its argument at `index`.
unsafe fn call(name: &[u8], mut arguments: [usize; 6], index: usize, environment: List) -> c_int {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> c_int;
    let (mut list, mut preload) = ([null(); MAX_VARIABLES], Buffer::<8192>::new());
    // SAFETY: the caller's promise. Both arrays outlive the call.
    unsafe {
        let given = || entries(environment).map(CStr::to_bytes);
        let others = given().filter_map(|entry| entry.strip_prefix(PRELOAD)).last().unwrap_or_default();
        preload.push(PRELOAD).push(others);
        if !preloads_probe(environment) {
            preload.push(if others.is_empty() { b"" } else { b":" }).push(symbols::own_path().to_bytes());
        }
        let name_of = |entry: &'static [u8]| entry.split(|&byte| byte == b'=').next();
        let is_missing = |own: &&'static CStr| given().all(|entry| name_of(entry) != name_of(own.to_bytes()));
        let kept = entries(environment).filter(|entry| !entry.to_bytes().starts_with(PRELOAD));
        let mut all = kept.chain(inherited().filter(is_missing)).map(CStr::as_ptr).chain([preload.c_str().as_ptr()]);
        list[..MAX_VARIABLES - 1].iter_mut().zip(&mut all).for_each(|(slot, entry)| *slot = entry);
        let fits = all.next().is_none() && preload.bytes().len() >= PRELOAD.len() + others.len();
        arguments[index] = if fits { list.as_ptr() } else { environment } as usize;
        let [a, b, c, d, e, f] = arguments;
        transmute::<usize, Function>(symbols::in_libc(name).unwrap_or(0))(a, b, c, d, e, f)
    }
}

fn inherited() -> impl Iterator<Item = &'static CStr> {
    // SAFETY: nothing writes it any more.
    let bytes = unsafe { (*INHERITED.0.get()).bytes() };
    bytes.split_inclusive(|&byte| byte == 0).filter_map(|entry| CStr::from_bytes_until_nul(entry).ok())
}

unsafe fn folder_in(environment: List) -> Option<&'static [u8]> {
    let value = |entry: &'static CStr| entry.to_bytes().strip_prefix(FOLDER_VARIABLE.to_bytes())?.strip_prefix(b"=");
    // SAFETY: the caller's promise.
    unsafe { entries(environment) }.find_map(value)
}

/// Another release's probe counts too: the program may be a wavebreak itself.
unsafe fn preloads_probe(environment: List) -> bool {
    const NAME: &[u8] = b"libwavebreak-probe";
    // SAFETY: the caller's promise.
    let value = unsafe { entries(environment) }.filter_map(|entry| entry.to_bytes().strip_prefix(PRELOAD)).last();
    value.is_some_and(|value| value.windows(NAME.len()).any(|part| part == NAME))
}

/// # Safety
///
/// The list is null, or holds C strings and ends with null.
unsafe fn entries(list: List) -> impl Iterator<Item = &'static CStr> {
    // SAFETY: the caller's promise.
    let entry = move |index| unsafe { (*list.add(index)).as_ref().map(|text| CStr::from_ptr(text)) };
    (0..).take_while(move |_| !list.is_null()).map_while(entry)
}
