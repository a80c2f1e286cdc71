//! Tells the program's own code from that of headers and libraries.

use std::path::Path;

use super::{Frame, is_kernel_stub, without_return_type};

/// The folders of HIP's, the compiler's, the system's and Triton's headers, wherever they are installed.
pub const HEADER_FOLDERS: [&str; 9] = [
    "usr/include",
    "include/c++",
    "lib/clang",
    "rocm*/include",
    "include/hip",
    "include/hipcub",
    "include/rocprim",
    "include/thrust",
    "triton/language",
];
/// Parts of the paths of ROCm's and the C library's other sources.
const SOURCE_FOLDERS: [&str; 4] = ["/opt/rocm", "/sysdeps/", "/nptl/", "/glibc"];
const FUNCTIONS: [&str; 2] = ["abort", "raise"];
const FUNCTION_PREFIXES: [&str; 5] = ["__", "std::", "thrust::", "rocprim::", "hipcub::"];

/// HIP's library and ROCr's.
const RUNTIME_LIBRARIES: [&str; 2] = ["libamdhip64", "libhsa-runtime64"];
const SYSTEM_LIBRARIES: [&str; 4] = ["libc", "libpthread", "libstdc++", "libgcc_s"];

pub fn is_library_file(file: &str) -> bool {
    let fits = |pattern: &str, name: &str| pattern.strip_suffix('*').map_or(pattern == name, |it| name.starts_with(it));
    let is_header_folder = |(parent, name): (&str, &str)| {
        let mut folders = HEADER_FOLDERS.iter().filter_map(|folder| folder.split_once('/'));
        folders.any(|folder| folder.1 == name && fits(folder.0, parent))
    };
    file.split('/').zip(file.split('/').skip(1)).any(|pair| is_header_folder(pair) || is_cpython_folder(pair))
        || SOURCE_FOLDERS.iter().any(|folder| file.contains(folder))
}

/// As in `Python-3.12.1/Objects`, and Debian's `build-static/../Objects`.
fn is_cpython_folder((parent, name): (&str, &str)) -> bool {
    ["Objects", "Python", "Modules", "Include", "Programs"].contains(&name)
        && ["Python-3", "python-3", "python3", "cpython", ".."].iter().any(|root| parent.starts_with(root))
}

/// Whether a file of Python code belongs to an installed package or to Python itself.
pub fn is_python_library_file(file: &str) -> bool {
    let folders = ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"];
    file.starts_with("<frozen ") || folders.iter().any(|folder| file.contains(folder))
}

/// Whether it is one through which CPython calls. Even a stripped interpreter exports these.
pub fn is_python_function(name: &str) -> bool {
    ["_PyEval_", "PyEval_", "_PyObject_", "PyObject_"].iter().any(|prefix| name.starts_with(prefix))
}

pub fn is_python_file(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
}

/// `python`, `python3.12` or `python3.13t`.
pub fn is_python_interpreter(program: &Path) -> bool {
    let version = program.file_name().and_then(|name| name.to_str()?.strip_prefix("python"));
    version.is_some_and(|version| version.is_empty() || version.starts_with('3'))
}

pub fn is_library_function(name: &str) -> bool {
    let name = without_return_type(name);
    FUNCTIONS.contains(&name) || is_kernel_stub(name) || FUNCTION_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The kernels with which HIP copies, fills and waits for a value.
pub fn is_runtime_kernel(name: &str) -> bool {
    name.starts_with("__amd_rocclr_")
}

/// Without optimisation, even `threadIdx.x` is a chain of calls. These and the maths functions never wait for other waves.
pub fn is_built_in_without_barrier(name: &str) -> bool {
    ["__HIP_Coordinates<", "__hip_builtin_", "__ockl_get_", "__ocml_"].iter().any(|prefix| name.starts_with(prefix))
}

impl Frame {
    /// `libamdhip64`, for a frame with no debug information.
    pub fn library_name(&self) -> Option<&str> {
        let file = self.library.as_ref().filter(|_| !self.on_gpu())?.rsplit('/').next()?;
        file.split(".so").next()
    }

    /// Python's wheels add a hash to a library's name.
    pub fn is_in_runtime(&self) -> bool {
        self.library_name().is_some_and(|name| RUNTIME_LIBRARIES.iter().any(|runtime| name.starts_with(runtime)))
    }

    /// HIP compiles its own kernels with this library when it starts, and hipRTC compiles the program's.
    pub fn is_in_gpu_compiler(&self) -> bool {
        self.library_name().is_some_and(|name| name.starts_with("libamd_comgr"))
    }

    pub fn is_in_python(&self) -> bool {
        is_python_function(self.name())
    }

    /// Whether it is in the C or C++ library.
    pub fn is_in_system(&self) -> bool {
        self.library_name().is_some_and(|name| SYSTEM_LIBRARIES.contains(&name.split("-2.").next().unwrap_or(name)))
            || self.source.as_ref().is_some_and(|source| is_library_file(&source.file.to_string()))
    }

    /// Whether it has a line, and that line is the program's own.
    pub fn is_user_code(&self) -> bool {
        self.source.as_ref().is_some_and(|source| !is_library_file(&source.file.to_string()))
            && !is_library_function(self.name())
    }
}

/// How many frames lie inside the innermost one of the program's own. It is 0 if the stack has none.
pub fn library_frames(stack: &[Frame]) -> usize {
    stack.iter().position(Frame::is_user_code).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_known_wherever_they_are_installed() {
        for file in ["/env/include/thrust/detail/copy.inl", "/sw/rocm-6.4.1/include/ck/ck.hpp", "/usr/include/x.h"] {
            assert!(is_library_file(file), "{file}");
        }
        for file in ["/home/me/thrust/app.hip", "/home/me/include/hipster/x.h", "/home/me/rocm/app.hip"] {
            assert!(!is_library_file(file), "{file}");
        }
        assert!(is_library_file("/tmp/build/Python-3.11.7/Objects/methodobject.c"));
        assert!(!is_library_file("/home/me/solver/Modules/mesh.c"));
    }
}
