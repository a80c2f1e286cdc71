//! System calls, made directly: libc's set `errno`, and sanitizers and other preloaded libraries replace them.

use core::arch::asm;
use core::ffi::{CStr, c_char};

const READ: usize = 0;
const WRITE: usize = 1;
const CLOSE: usize = 3;
const FSTAT: usize = 5;
const MMAP: usize = 9;
const MUNMAP: usize = 11;
const PREAD: usize = 17;
const PWRITE: usize = 18;
const SCHED_YIELD: usize = 24;
const DUP2: usize = 33;
const NANOSLEEP: usize = 35;
const GETPID: usize = 39;
const KILL: usize = 62;
const READLINK: usize = 89;
const GETEUID: usize = 107;
const PRCTL: usize = 157;
const GETTID: usize = 186;
const CLOCK_GETTIME: usize = 228;
const OPENAT: usize = 257;
const UNLINKAT: usize = 263;
const RENAMEAT: usize = 264;

pub const PR_SET_PTRACER: usize = 0x5961_6d61;

/// A negative result is an error's number.
///
/// # Safety
///
/// The arguments must be valid for that call.
pub unsafe fn syscall<const N: usize>(number: usize, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

pub fn process_id() -> u32 {
    // SAFETY: it takes no pointer.
    unsafe { syscall(GETPID, []) as u32 }
}

pub fn thread_id() -> u32 {
    // SAFETY: it takes no pointer.
    unsafe { syscall(GETTID, []) as u32 }
}

pub fn process_exists(pid: u32) -> bool {
    const ESRCH: isize = 3;
    // SAFETY: signal 0 is never sent.
    unsafe { syscall(KILL, [pid as usize, 0]) != -ESRCH }
}

/// Lets that process and its descendants attach, where Yama admits only ancestors.
pub fn allow_tracer(pid: usize) {
    // SAFETY: it takes no pointer.
    unsafe { syscall(PRCTL, [PR_SET_PTRACER, pid]) };
}

/// The start of the file name by which the program was run, padded with zero bytes.
pub fn process_name() -> [u8; 16] {
    const PR_GET_NAME: usize = 16;
    let mut name = [0; 16];
    // SAFETY: the kernel writes 16 bytes.
    unsafe { syscall(PRCTL, [PR_GET_NAME, name.as_mut_ptr() as usize]) };
    name
}

pub fn is_traced() -> bool {
    let mut buffer = [0; 512];
    let status = read_file(c"/proc/self/status", &mut buffer);
    let mut tracers = status.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"TracerPid:\t"));
    tracers.any(|pid| pid != b"0")
}

pub fn yield_processor() {
    // SAFETY: it takes no pointer.
    unsafe { syscall(SCHED_YIELD, []) };
}

/// Sleeps for less than a second.
pub fn sleep_ms(milliseconds: u64) {
    sleep_us(milliseconds * 1000);
}

/// Sleeps for less than a second.
pub fn sleep_us(microseconds: u64) {
    let time = [0, microseconds * 1000];
    // SAFETY: `time` is a `timespec`.
    unsafe { syscall(NANOSLEEP, [time.as_ptr() as usize]) };
}

pub fn monotonic_ms() -> u64 {
    monotonic_us() / 1000
}

pub fn monotonic_us() -> u64 {
    clock_us(1)
}

/// The processor time that this thread has used.
pub fn thread_time_us() -> u64 {
    clock_us(3)
}

fn clock_us(clock: usize) -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: `time` is a `timespec`.
    unsafe { syscall(CLOCK_GETTIME, [clock, time.as_mut_ptr() as usize]) };
    time[0] * 1_000_000 + time[1] / 1000
}

/// Sets address space aside, so that nothing is mapped there. It fails if something is.
pub fn reserve(start: u64, size: u64) -> bool {
    const PRIVATE_ANONYMOUS_NORESERVE_NOREPLACE: usize = 0x10_4022;
    // SAFETY: it replaces no mapping.
    let address =
        unsafe { syscall(MMAP, [start as usize, size as usize, 0, PRIVATE_ANONYMOUS_NORESERVE_NOREPLACE, usize::MAX]) };
    // Linux before 4.17 takes the address as a hint.
    if address > 0 && address as u64 != start {
        release(address as u64, size);
    }
    address as u64 == start
}

/// Undoes [`reserve`].
pub fn release(start: u64, size: u64) {
    if size > 0 {
        // SAFETY: nothing can be using memory that was only reserved.
        unsafe { syscall(MUNMAP, [start as usize, size as usize]) };
    }
}

/// The process's memory as a debugger reaches it, which includes GPU memory that the host cannot address.
pub struct OwnMemory(File);

impl OwnMemory {
    pub fn open() -> Option<Self> {
        const READ_WRITE: usize = 2;
        File::open(File::CURRENT_FOLDER, c"/proc/self/mem", READ_WRITE).map(Self)
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let arguments = [self.0.0, buffer.as_mut_ptr() as usize, buffer.len(), address as usize];
        // SAFETY: the buffer has that length.
        unsafe { syscall(PREAD, arguments) as usize == buffer.len() }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> bool {
        // SAFETY: the bytes have that length, and callers write only to GPU memory.
        unsafe {
            syscall(PWRITE, [self.0.0, bytes.as_ptr() as usize, bytes.len(), address as usize]) as usize == bytes.len()
        }
    }
}

/// Zeroed memory for a `T`, which costs nothing until it is touched.
pub fn map<T>() -> Option<*mut T> {
    const READ_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS_NORESERVE: usize = 0x4022;
    // SAFETY: it replaces no mapping.
    let address = unsafe { syscall(MMAP, [0, size_of::<T>(), READ_WRITE, PRIVATE_ANONYMOUS_NORESERVE, usize::MAX]) };
    (address > 0).then_some(address as *mut T)
}

/// # Safety
///
/// The memory came from [`map`], and is not used again.
pub unsafe fn unmap<T>(memory: *mut T) {
    // SAFETY: the caller's promise.
    unsafe { syscall(MUNMAP, [memory as usize, size_of::<T>()]) };
}

pub fn variable(name: &CStr) -> Option<&'static CStr> {
    unsafe extern "C" {
        fn getenv(name: *const c_char) -> *const c_char;
    }
    // SAFETY: `getenv` gives null or a C string.
    unsafe { getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }
}

/// Empty if it cannot be read.
pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    // SAFETY: the buffer has that length.
    let length = unsafe { syscall(READLINK, [path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()]) };
    buffer.get(..length as usize).unwrap_or_default()
}

/// The start of a file, or nothing if it cannot be read.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    File::open(File::CURRENT_FOLDER, path, 0).map_or(&[], |file| file.read(buffer))
}

/// An open file or folder.
pub struct File(usize);

impl File {
    const CURRENT_FOLDER: usize = -100isize as usize;
    const NOFOLLOW: usize = 0o400_000;

    fn open(folder: usize, path: &CStr, flags: usize) -> Option<Self> {
        const CLOEXEC: usize = 0o2_000_000;
        // SAFETY: the path is a C string.
        let descriptor = unsafe { syscall(OPENAT, [folder, path.as_ptr() as usize, flags | CLOEXEC, 0o600]) };
        usize::try_from(descriptor).ok().map(Self)
    }

    /// Opens a folder, if it is this user's and nobody else can write there.
    pub fn private_folder(path: &CStr) -> Option<Self> {
        const DIRECTORY: usize = 0o200_000;
        let folder = Self::open(Self::CURRENT_FOLDER, path, DIRECTORY)?;
        let mut status = [0u32; 36];
        // SAFETY: `status` has the size of a `stat`.
        let (result, user) =
            unsafe { (syscall(FSTAT, [folder.0, status.as_mut_ptr() as usize]), syscall(GETEUID, [])) };
        let (mode, owner) = (status[6], status[7]);
        (result == 0 && owner == user as u32 && mode & 0o022 == 0).then_some(folder)
    }

    pub fn terminal(path: &CStr) -> Option<Self> {
        const RDWR_NOCTTY: usize = 0o402;
        Self::open(Self::CURRENT_FOLDER, path, RDWR_NOCTTY)
    }

    /// Makes that descriptor lead to this file.
    pub fn replace(&self, descriptor: usize) {
        // SAFETY: it takes no pointer.
        unsafe { syscall(DUP2, [self.0, descriptor]) };
    }

    pub fn open_inside(&self, name: &CStr) -> Option<Self> {
        Self::open(self.0, name, Self::NOFOLLOW)
    }

    pub fn create_inside(&self, name: &CStr) -> Option<Self> {
        const WRONLY_CREAT_TRUNC: usize = 0o1101;
        Self::open(self.0, name, WRONLY_CREAT_TRUNC | Self::NOFOLLOW)
    }

    pub fn rename_inside(&self, from: &CStr, to: &CStr) -> bool {
        // SAFETY: both are C strings.
        unsafe { syscall(RENAMEAT, [self.0, from.as_ptr() as usize, self.0, to.as_ptr() as usize]) == 0 }
    }

    pub fn remove_inside(&self, name: &CStr) {
        // SAFETY: the name is a C string.
        unsafe { syscall(UNLINKAT, [self.0, name.as_ptr() as usize]) };
    }

    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> &'a [u8] {
        // SAFETY: the buffer has that length.
        let length = unsafe { syscall(READ, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) };
        buffer.get(..length as usize).unwrap_or_default()
    }

    pub fn write(&self, bytes: &[u8]) -> bool {
        // SAFETY: the bytes have that length.
        unsafe { syscall(WRITE, [self.0, bytes.as_ptr() as usize, bytes.len()]) as usize == bytes.len() }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { syscall(CLOSE, [self.0]) };
    }
}
