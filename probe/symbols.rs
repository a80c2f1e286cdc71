//! Finds the function that one of ours stands in for, by reading the loaded libraries' symbol tables.
//!
//! `dlsym` cannot do this. We replace it, it calls `malloc`, and its `RTLD_NEXT` misses a HIP that came with a Python
//! extension (`RTLD_LOCAL`). Opening HIP by name could load a second copy beside PyTorch's own.

use core::arch::asm;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::iter::successors;

/// The public start of the loader's `link_map`.
#[repr(C)]
struct Library {
    base: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
    next: Option<&'static Library>,
}

/// The start of the loader's `r_debug`.
#[repr(C)]
struct Loader {
    version: c_int,
    first: Option<&'static Library>,
}

#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: usize,
    size: usize,
}

/// The first definition after ours of a function of the C library.
///
/// It calls nothing, because sanitizers get here while their own functions are not yet usable. It needs no lock,
/// because libraries that were loaded with the program stay.
pub fn in_libc(name: &[u8]) -> Option<usize> {
    from_ours().skip(1).find_map(|library| library.function(name))
}

/// The first definition after ours, in any library that is loaded now.
pub fn in_any_library(name: &[u8]) -> Option<usize> {
    type Search<'a> = (&'a [u8], Option<usize>);
    unsafe extern "C" {
        fn dl_iterate_phdr(each: extern "C" fn(usize, usize, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    }
    // The loader keeps its list still while this runs.
    extern "C" fn locked(_: usize, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: it is the `search` below.
        let search = unsafe { &mut *search.cast::<Search>() };
        search.1 = in_libc(search.0);
        1
    }
    let mut search: Search = (name, None);
    // SAFETY: `search` outlives the call.
    unsafe { dl_iterate_phdr(locked, (&raw mut search).cast()) };
    search.1
}

pub fn ours(name: &[u8]) -> Option<usize> {
    from_ours().next()?.function(name)
}

/// The probe's file.
pub fn own_path() -> &'static CStr {
    // SAFETY: the loader keeps each library's name as a C string.
    from_ours().next().map_or(c"", |library| unsafe { CStr::from_ptr(library.name) })
}

/// The probe, and the libraries that were loaded after it.
fn from_ours() -> impl Iterator<Item = &'static Library> {
    let (glibc, musl, own_dynamic): (*const Loader, *const *const Loader, *const [usize; 2]);
    // SAFETY: the loader fills these in. A program that uses musl must still start, so both names are weak.
    let loader = unsafe {
        asm!(
            ".weak _r_debug, _dl_debug_addr",
            "mov {}, [rip + _r_debug@GOTPCREL]",
            "mov {}, [rip + _dl_debug_addr@GOTPCREL]",
            "lea {}, [rip + _DYNAMIC]",
            out(reg) glibc, out(reg) musl, out(reg) own_dynamic,
            options(nostack, readonly, pure),
        );
        glibc.as_ref().or_else(|| musl.as_ref()?.as_ref())
    };
    successors(loader.and_then(|loader| loader.first), |library| library.next)
        .skip_while(move |library| library.dynamic != own_dynamic)
}

impl Library {
    fn function(&self, name: &[u8]) -> Option<usize> {
        const DT_HASH: usize = 4;
        const DT_STRTAB: usize = 5;
        const DT_SYMTAB: usize = 6;
        const DT_GNU_HASH: usize = 0x6fff_fef5;
        const DT_VERSYM: usize = 0x6fff_fff0;
        const STT_FUNC: u8 = 2;
        const OLD_VERSION: u16 = 0x8000;

        let (strings, symbols) = (self.table::<u8>(DT_STRTAB)?, self.table::<Symbol>(DT_SYMTAB)?);
        let versions = self.table::<u16>(DT_VERSYM);
        // SAFETY: the loader searches the same tables in the same way.
        unsafe {
            let defined = |index: usize| {
                let symbol = &*symbols.add(index);
                let is_old = versions.is_some_and(|versions| *versions.add(index) & OLD_VERSION != 0);
                let is_function = symbol.section != 0 && symbol.info & 0xf == STT_FUNC && !is_old;
                (is_function && is_named(strings.add(symbol.name as usize), name)).then(|| self.base + symbol.value)
            };
            let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
                return (0..*self.table::<u32>(DT_HASH)?.add(1) as usize).find_map(defined);
            };
            let [bucket_count, first_hashed, bloom_words] = *table.cast::<[u32; 3]>();
            let buckets = table.add(4 + 2 * bloom_words as usize);
            let chain = buckets.add(bucket_count as usize);
            let hash = name.iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
            let first = Some(*buckets.add(hash.checked_rem(bucket_count)? as usize)).filter(|&first| first != 0);
            let next = |&index: &u32| (*chain.add((index - first_hashed) as usize) & 1 == 0).then_some(index + 1);
            successors(first, next).find_map(|index| defined(index as usize))
        }
    }

    fn table<T>(&self, tag: usize) -> Option<*const T> {
        // SAFETY: the dynamic section ends with tag 0.
        let entries = (0..).map_while(|index| unsafe { self.dynamic.wrapping_add(index).as_ref() });
        let [_, address] = *entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?;
        // glibc adds the base to most of these, but not in the vDSO. musl never does.
        Some(if address < self.base { self.base + address } else { address } as *const T)
    }
}

/// Compares a C string without calling the C library.
///
/// # Safety
///
/// `text` is a C string.
pub unsafe fn is_named(text: *const u8, name: &[u8]) -> bool {
    // SAFETY: the comparison ends at the first difference, so at the string's end at the latest.
    name.iter().chain(&[0]).enumerate().all(|(index, &byte)| unsafe { text.add(index).read_volatile() } == byte)
}
