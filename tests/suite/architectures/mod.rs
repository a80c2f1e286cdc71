//! The same answers on each of the software device's GPUs, at -O0 and -O2.
//!
//! The other modules run on gfx942, or on the machine's own GPU. `planted_bugs` chooses its GPUs itself.

mod cases;
mod debugging;
mod faults;

use std::path::{Path, PathBuf};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Gpu {
    name: &'static str,
    lanes: u64,
    has_precise_memory: bool,
}

const GFX942: Gpu = Gpu { name: "gfx942", lanes: 64, has_precise_memory: true };
const GFX90A: Gpu = Gpu { name: "gfx90a", lanes: 64, has_precise_memory: true };
const GFX1100: Gpu = Gpu { name: "gfx1100", lanes: 32, has_precise_memory: false };

/// A GPU and a level of optimisation.
#[derive(Clone, Copy, Debug)]
struct Build {
    gpu: Gpu,
    level: &'static str,
}

pub fn tests() -> Vec<Trial> {
    [cases::tests(), debugging::tests(), faults::tests()].into_iter().flatten().collect()
}

/// One test for each of the GPUs at each level.
fn on_each(gpus: &[Gpu], name: &str, test: impl Fn(Build) + Clone + Send + 'static) -> Vec<Trial> {
    let on_one = |(&gpu, level): (&Gpu, &'static str)| {
        let test = test.clone();
        trial(&format!("architectures::{name}::{}{level}", gpu.name), &[Need::Knobs], move || {
            test(Build { gpu, level })
        })
    };
    itertools::iproduct!(gpus, ["-O0", "-O2"]).map(on_one).collect()
}

impl Build {
    fn compile(self, source: impl AsRef<Path>) -> PathBuf {
        compile_with(source, &["-g", "-w", self.level, &format!("--offload-arch={}", self.gpu.name)])
    }

    fn wavebreak(self) -> Run {
        wavebreak().env("SOFTGPU_ARCH", self.gpu.name)
    }
}

impl Gpu {
    /// The work-items, within their workgroup, of some lanes of a wave: `(3,0,0)/1` and `2, 5-7`.
    fn work_items(self, wave: &str, lanes: &str) -> (String, Vec<u64>) {
        let (workgroup, number) = wave.split_once('/').unwrap();
        let item = |lane: &str| number.parse::<u64>().unwrap() * self.lanes + lane.parse::<u64>().unwrap();
        let ranges = lanes.split(", ").map(|range| range.split_once('-').unwrap_or((range, range)));
        (workgroup.to_owned(), ranges.flat_map(|(first, last)| item(first)..=item(last)).collect())
    }
}
