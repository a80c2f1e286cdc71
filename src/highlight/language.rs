//! Which language a file is in, and what the grammars do not know about it: its GPU words.

use std::ops::Range;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    C,
    /// HIP and CUDA too, which often live in `.cpp` and `.h` files.
    Cpp,
    OpenCl,
    FixedFortran,
    Fortran,
    Python,
    Rust,
}

impl Language {
    pub fn of(path: &Path) -> Option<Language> {
        let Some(extension) = path.extension() else {
            // The standard library's headers, such as `include/c++/13/vector`.
            return path.iter().any(|part| part == "include").then_some(Language::Cpp);
        };
        Some(match &*extension.to_str()?.to_ascii_lowercase() {
            "c" if extension == "c" => Language::C,
            "c" | "cc" | "cp" | "cpp" | "cxx" | "c++" | "cppm" | "h" | "hh" | "hpp" | "hxx" | "h++" | "inc" | "inl"
            | "ipp" | "tcc" | "tpp" | "hip" | "cu" | "cuh" => Language::Cpp,
            "cl" | "clcpp" | "ocl" => Language::OpenCl,
            "f" | "for" | "f77" | "ftn" | "fpp" => Language::FixedFortran,
            "f90" | "f95" | "f03" | "f08" | "f18" | "cuf" => Language::Fortran,
            "py" | "pyi" | "pyx" => Language::Python,
            "rs" => Language::Rust,
            _ => return None,
        })
    }

    /// The name of its grammar in the syntax set.
    pub fn grammar(self) -> &'static str {
        match self {
            Language::C | Language::OpenCl => "C",
            Language::Cpp => "C++",
            Language::FixedFortran => "Fortran (Fixed Form)",
            Language::Fortran => "Fortran (Modern)",
            Language::Python => "Python",
            Language::Rust => "Rust",
        }
    }

    /// Whether parsing can likely begin at this line: it is outside any comment or string.
    pub fn can_start_at(self, line: &str) -> bool {
        match self {
            Language::Python => line.trim_start().starts_with("def ") || line.starts_with("class "),
            // Fortran's comments and strings end with their line.
            Language::FixedFortran | Language::Fortran => line.trim().is_empty(),
            _ => matches!(line.trim_end(), "}" | "};"),
        }
    }

    /// Where the line has GPU keywords, built-ins and launch brackets, in order.
    pub fn gpu_words(self, line: &str) -> Vec<Range<usize>> {
        let is_gpu_word = match self {
            Language::Cpp => is_hip_word,
            Language::OpenCl => is_opencl_word,
            _ => return Vec::new(),
        };
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || *byte > 0x7f;
        let mut found = Vec::new();
        let mut start = 0;
        for run in line.as_bytes().chunk_by(|a, b| is_in_word(a) && is_in_word(b)) {
            let range = start..start + run.len();
            start = range.end;
            if is_gpu_word(&line[range.clone()]) {
                found.push(range);
            }
        }
        // `>>>` alone is more likely the end of three templates.
        if let Some(open) = line.find("<<<")
            && let Some(close) = line.rfind(">>>").filter(|&close| close > open)
        {
            found.extend([open..open + 3, close..close + 3]);
            found.sort_by_key(|range| range.start);
        }
        found
    }
}

fn is_hip_word(word: &str) -> bool {
    const WORDS: &str = "__global__ __device__ __host__ __shared__ __constant__ __managed__ \
        __launch_bounds__ __forceinline__ __noinline__ __restrict__ threadIdx blockIdx blockDim \
        gridDim warpSize dim3 hipLaunchKernelGGL __activemask __all __all_sync __any __any_sync \
        __lane_id __syncwarp __trap atomicAdd atomicSub atomicExch atomicMin atomicMax atomicInc \
        atomicDec atomicCAS atomicAnd atomicOr atomicXor unsafeAtomicAdd";
    const PREFIXES: &str = "__syncthreads __threadfence __shfl __ballot __builtin_amdgcn_ \
        __hip_atomic_ hipThreadIdx_ hipBlockIdx_ hipBlockDim_ hipGridDim_";
    is_listed(word.trim_end_matches("_system"), WORDS, PREFIXES)
}

fn is_opencl_word(word: &str) -> bool {
    const WORDS: &str = "kernel global local constant private read_only write_only read_write \
        barrier mem_fence get_work_dim get_num_groups get_group_id";
    const PREFIXES: &str = "get_global_ get_local_ get_sub_group_ work_group_ sub_group_ atomic_ \
        CLK_ builtin_amdgcn_";
    is_listed(word.trim_start_matches("__"), WORDS, PREFIXES)
}

fn is_listed(word: &str, words: &str, prefixes: &str) -> bool {
    // Most of a line is punctuation and short names.
    word.len() >= "dim3".len()
        && (words.split(' ').any(|listed| listed == word) || prefixes.split(' ').any(|prefix| word.starts_with(prefix)))
}
