//! Writes HIP kernels that each store a NaN or an infinity, and knows the line and the lane that make it.
//!
//! All of them also hold correct code that makes such values and discards them. With harmless input, each is correct.

use fastrand::Rng;

const PRELUDE: &str = "\
#include <hip/hip_runtime.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
#include <cstdio>
#include <cstdlib>
template <class T> static void run(void (*kernel)(T *, const float *), int groups, int size, int at, float value) {
  static float in[1024];
  static T out[1024];
  for (int i = 0; i < 1024; i++) in[i] = i == at ? value : 1 + i % 5;
  float *device_in; T *device_out;
  if (hipMalloc(&device_in, groups * size * sizeof(float)) || hipMalloc(&device_out, groups * size * sizeof(T))) exit(2);
  if (hipMemcpy(device_in, in, groups * size * sizeof(float), hipMemcpyDefault)) exit(2);
  kernel<<<groups, size>>>(device_out, device_in);
  if (hipMemcpy(out, device_out, groups * size * sizeof(T), hipMemcpyDefault)) exit(2);
  double sum = 0;
  for (int i = 0; i < groups * size; i++) sum += float(out[i]);
  printf(\"sum %.9g\\n\", sum);
}";

/// The stored type, and the one that is computed in.
const TYPES: [(&str, &str); 4] =
    [("float", "float"), ("double", "double"), ("__half", "float"), ("hip_bfloat16", "float")];
/// The kind of check, an expression of `x`, and the input that makes it bad.
const MISTAKES: [(&str, &str, &str); 8] = [
    ("nan", "x - x * 0.5f", "INFINITY"),
    ("nan", "x * (i >> 20)", "INFINITY"),
    ("nan", "x / (x * 3)", "0"),
    ("nan", "sqrt(x)", "-4"),
    ("nan", "logf(x)", "-2"),
    ("inf", "1 / x", "0"),
    ("inf", "logf(x)", "0"),
    ("inf", "expf(x)", "100"),
];
const HARMLESS: [&str; 4] = [
    "sum += expf(i % 2 ? -INFINITY : -float(i % 3));",
    "sum += sqrt(double(i % 2));",
    "{ float p = i % 3; sum += p > 0 ? p * logf(p) : 0; }",
    "{ volatile float unused = (i >> 20) / float(i >> 21); }",
];
/// How the value gets from `made` to `sum`.
const ROUTES: [&str; 4] = [
    "sum += made;",
    "for (int k = 1; k < 4 + (i >> 20); k++) sum += made / k;",
    "sum += __shfl_xor(made, 5);",
    "shared[threadIdx.x] = made; __syncthreads(); sum += shared[blockDim.x - 1 - threadIdx.x];",
];

pub struct ValueBug {
    pub kind: &'static str,
    /// The work-item that makes the value, among all of the launch.
    pub item: u64,
    pub workgroup_size: u64,
    pub line: usize,
}

/// The program takes a bug's number, and then `bad` or `good`.
pub fn program(numbers: &[u64]) -> (String, Vec<ValueBug>) {
    let mut lines: Vec<String> = PRELUDE.lines().map(Into::into).collect();
    let (bugs, launches): (Vec<_>, String) = numbers.iter().map(|&number| write_kernel(number, &mut lines)).unzip();
    lines.push(format!("int main(int, char **argv) {{\n  bool bad = argv[2][0] == 'b';\n{launches}}}"));
    (lines.join("\n"), bugs)
}

fn write_kernel(number: u64, lines: &mut Vec<String>) -> (ValueBug, String) {
    let mut random = Rng::with_seed(number);
    let ((stored, wide), (kind, expression, value)) = (random.choice(TYPES).unwrap(), random.choice(MISTAKES).unwrap());
    let (workgroup_size, workgroups) = (random.choice([64, 128, 256]).unwrap(), random.u64(1..=4));
    let item = random.u64(..workgroup_size * workgroups);
    lines.push(format!("__device__ __attribute__((noinline)) {wide} compute{number}({wide} x, int i) {{"));
    lines.push(format!("  return {expression};"));
    let callee_line = lines.len();
    lines.push("}".into());
    lines.push(format!("__global__ void kernel{number}({stored} *out, const float *in) {{"));
    lines.push(format!("  __shared__ {wide} shared[256];"));
    lines.push("  int i = blockIdx.x * blockDim.x + threadIdx.x;".into());
    lines.push(format!("  {wide} x = in[i], sum = 0;"));
    lines.push(format!("  {}", random.choice(HARMLESS).unwrap()));
    let is_called = random.u8(..3) == 0;
    let made = if is_called { format!("compute{number}(x, i)") } else { expression.into() };
    lines.push(format!("  {wide} made = {made};"));
    let line = if is_called { callee_line } else { lines.len() };
    lines.extend([random.choice(HARMLESS), random.choice(ROUTES)].map(|statement| format!("  {}", statement.unwrap())));
    lines.extend([format!("  out[i] = {stored}(sum);"), "}".into()]);
    let run = format!("run(kernel{number}, {workgroups}, {workgroup_size}, {item}, bad ? {value} : 2)");
    (ValueBug { kind, item, workgroup_size, line }, format!("  if (atol(argv[1]) == {number}) {run};\n"))
}
