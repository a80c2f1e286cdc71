//! Triage with a check beside plain triage.

use crate::fixtures::{Fixtures, WAVEBREAK, median, rounds, timed};

/// Its arguments are the number of launches, and of the floats in each of its two buffers.
const PROGRAM: &str = r#"
#include <hip/hip_runtime.h>
#include <cstdlib>
__global__ void relax(float4 *out, const float4 *in) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i] * 0.5f + 1.0f;
}
int main(int, char **argv) {
  int launches = atoi(argv[1]), count = atoi(argv[2]);
  float4 *buffers[2];
  for (float4 *&buffer : buffers)
    if (hipMalloc(&buffer, count * sizeof(float)) || hipMemset(buffer, 0, count * sizeof(float))) return 2;
  for (int launch = 0; launch < launches; launch++) {
    void *scratch;
    if (launch % 10 == 0 && (hipMalloc(&scratch, 1000) || hipFree(scratch))) return 2;
    relax<<<count / 1024, 256>>>(buffers[launch % 2], buffers[1 - launch % 2]);
    if (hipDeviceSynchronize()) return 2;
  }
}
"#;

pub fn run(fixtures: &Fixtures) {
    fixtures.compile(fixtures.write("relax.hip", PROGRAM), &["-O2"]);
    for (what, floats, most_rounds) in [("4 MB", 1 << 20, 1), ("16 kB", 1 << 12, 9)] {
        let triage = |options: &[&str]| {
            timed(fixtures.command(WAVEBREAK).arg("triage").args(options).args([
                "./relax",
                "1000",
                &floats.to_string(),
            ]))
        };
        let round = |_| [triage(&[]), triage(&["--check", "memory"]), triage(&["--check", "nan"])];
        let times: Vec<_> = (0..rounds().min(most_rounds)).map(round).collect();
        let [plain, memory, nan] = [0, 1, 2].map(|column| median(times.iter().map(|round| round[column])));
        println!(
            "1,000 launches over {what}: plain {plain:.0} ms, memory {:.2}, nan {:.2}",
            memory / plain,
            nan / plain
        );
    }
    for level in ["-O0", "-O2"] {
        fixtures.compile("tests/programs/lds.hip", &[level, "-w"]);
        for rows in ["1", "16"] {
            let [plain, lds] = [&[][..], &["--check", "lds"]].map(|options| {
                timed(fixtures.command(WAVEBREAK).arg("triage").args(options).args(["./lds", "product", "64", rows]))
            });
            println!(
                "lds, a 64×64 product at {level}, {rows} times over in one grid: plain {plain:.0} ms, checked {lds:.0} ms"
            );
        }
    }
}
