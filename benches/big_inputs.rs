//! A 200,000-line source file and a 100,000-instruction kernel, beside a small program.

use crate::fixtures::{Fixtures, WAVEBREAK, memory, milliseconds};
use crate::screen::Screen;

pub fn run(fixtures: &Fixtures) {
    println!(
        "| source lines | instructions | start to source | run to source | source to ISA | stepi | top of file | MB |\n|{}",
        "---|".repeat(8)
    );
    for (lines, instructions) in [(100, 100), (200_000, 100_000)] {
        let half = format!(r#"  asm volatile(".rept {}\n v_nop\n .endr");"#, instructions / 2);
        let kernel = format!("__global__ void long_kernel(int *out) {{\n{half}\n  out[0] = 1234;\n{half}\n}}\n");
        let main = "int main() {\n  int *out;\n  (void)hipMalloc(&out, 4);\n  long_kernel<<<1, 1>>>(out);\n  return hipDeviceSynchronize();\n}\n";
        let filler: String =
            (0..lines).map(|line| format!("constexpr int filler_{line} = {line}; // Never used.\n")).collect();
        fixtures
            .compile(fixtures.write("big.hip", format!("#include <hip/hip_runtime.h>\n{filler}{kernel}{main}")), &[]);

        let mut screen = Screen::open(
            fixtures,
            "xterm-256color",
            &[WAVEBREAK, "-ex", &format!("break big.hip:{}", lines + 4), "big"],
        );
        let start = milliseconds(screen.launched, screen.until(r"int main\(\)"));
        screen.send(":layout split\r");
        let began = screen.finish_typing("r");
        let at_source = screen.until("▶.*1234");
        let isa = milliseconds(at_source, screen.until(r"▶ *1 +\+\d+"));
        let (step, top) = (screen.time("S", "■ stopped"), screen.time("\x1b[H", "filler_0 "));
        let memory = memory(screen.pid(), "VmHWM");
        println!(
            "| {lines} | {instructions} | {start:.0} | {:.0} | {isa:.0} | {step:.1} | {top:.1} | {memory:.0} |",
            milliseconds(began, at_source)
        );
    }
}
