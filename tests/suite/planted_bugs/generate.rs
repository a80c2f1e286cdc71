//! Writes HIP kernels that each have one bad memory access, and knows its line, buffer and lanes.

use fastrand::Rng;
use itertools::Itertools;

const NAMES: [&str; 8] = ["field", "edge", "weights", "scores", "mass", "counts", "bias", "cache"];
const ELEMENTS: [Element; 8] = [
    Element { name: "char", bytes: 1, member: "" },
    Element { name: "short", bytes: 2, member: "" },
    Element { name: "int", bytes: 4, member: "" },
    Element { name: "float", bytes: 4, member: "" },
    Element { name: "long", bytes: 8, member: "" },
    Element { name: "double", bytes: 8, member: "" },
    Element { name: "Point", bytes: 12, member: ".z" },
    Element { name: "Pair", bytes: 16, member: ".second" },
];
const PRELUDE: &str = "\
#include <hip/hip_runtime.h>
#include <cstdlib>
struct Point { float x, y, z; };
struct Pair { double first, second; };";

#[derive(Clone, Copy)]
pub struct Element {
    name: &'static str,
    pub bytes: i64,
    member: &'static str,
}

pub struct Buffer {
    pub name: &'static str,
    pub element: Element,
    pub length: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    Atomic,
}

/// How the kernel gets its pointers.
#[derive(Clone, Copy, PartialEq)]
enum Passing {
    Arguments,
    StructureByValue,
    StructureInMemory,
    Table,
    /// The buffers are `__device__` arrays.
    Variables,
}

#[derive(Clone, Copy, PartialEq)]
enum Callee {
    None,
    Inlined,
    Called,
    /// The kernel makes the access itself, through a reference that a call returns.
    Accessor,
}

/// Which work-items reach the bad access.
#[derive(Clone, Copy)]
enum Branch {
    All,
    SkipEveryThird,
    OddOnly,
    UpperHalfOfWave,
}

/// The index of work-item `i`, in terms of the kernel's arguments `start` and `step`.
#[derive(Clone, Copy, PartialEq)]
enum Index {
    Linear,
    Reversed,
    Strided,
    Rows,
    Loop,
    /// Like `Loop`, by a pointer that moves.
    Advancing,
    /// Read from an array of indices, in which the work-items from `first` to `last` have `value`.
    Gathered {
        first: i64,
        last: i64,
        value: i64,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    PastTheEnd,
    BeforeTheStart,
    Freed,
    Null,
    /// The buffer comes from the host's `malloc`.
    Host,
}

pub struct Bug {
    number: u64,
    buffers: Vec<Buffer>,
    /// The buffer of the bad access.
    target: usize,
    /// If set, the same instruction reaches this buffer rightly in the even work-items.
    other_target: Option<usize>,
    access: Access,
    passing: Passing,
    callee: Callee,
    branch: Branch,
    index: Index,
    mistake: Mistake,
    pub workgroup_size: i64,
    work_items: i64,
    /// Whether a workgroup has rows of 16 work-items.
    has_rows: bool,
    /// How many more loops, of one round each, are round the access.
    outer_loops: usize,
    /// Whether the index is the same in all their rounds, so that the optimiser can move the access out of them.
    is_invariant: bool,
    /// Whether `start` has 64 bits, like a pointer.
    is_start_wide: bool,
    start: i64,
    step: i64,
    /// The lines of the bad access and of its buffer's `hipMalloc`, known once the source is written.
    pub line: usize,
    pub allocation_line: usize,
}

impl Bug {
    pub fn new(number: u64) -> Self {
        let mut random = Rng::with_seed(number);
        let access = pick(&mut random, &[Access::Read, Access::Read, Access::Write, Access::Write, Access::Atomic]);
        let workgroup_size = pick(&mut random, &[64, 96, 128, 256]);
        let work_items = workgroup_size * random.i64(1..=4) - pick(&mut random, &[0, 0, 7, 40]);
        let mut names = NAMES;
        random.shuffle(&mut names);
        let count = random.usize(2..=5);
        let mut buffers = names[..count].iter().map(|name| Buffer::new(&mut random, name)).collect_vec();
        let target = random.usize(..count);
        if access == Access::Atomic {
            buffers[target].element = ELEMENTS[2];
        }
        let other_target = (random.u8(..6) == 0).then_some((target + 1) % count);
        if let Some(other) = other_target {
            buffers[other].element = buffers[target].element;
        }
        let passings = [Passing::StructureByValue, Passing::StructureInMemory, Passing::Table, Passing::Variables];
        let branches = [Branch::All, Branch::All, Branch::SkipEveryThird, Branch::OddOnly, Branch::UpperHalfOfWave];
        let mistakes = [Mistake::BeforeTheStart, Mistake::BeforeTheStart, Mistake::Freed, Mistake::Null, Mistake::Host];
        let indices = [Index::Linear, Index::Reversed, Index::Strided, Index::Rows, Index::Loop, Index::Advancing];
        let mut bug = Self {
            number,
            buffers,
            target,
            other_target,
            access,
            passing: if random.bool() { Passing::Arguments } else { pick(&mut random, &passings) },
            callee: pick(&mut random, &[Callee::None, Callee::None, Callee::Inlined, Callee::Called, Callee::Accessor]),
            branch: pick(&mut random, &branches),
            index: pick(&mut random, &indices[..indices.len() - usize::from(other_target.is_some())]),
            mistake: if random.u8(..5) < 3 { Mistake::PastTheEnd } else { pick(&mut random, &mistakes) },
            workgroup_size,
            work_items,
            has_rows: random.u8(..4) == 0,
            outer_loops: pick(&mut random, &[0, 0, 0, 1, 2, 3]),
            is_invariant: false,
            is_start_wide: random.u8(..3) == 0,
            start: 0,
            step: 0,
            line: 0,
            allocation_line: 0,
        };
        bug.plant(&mut random);
        bug.is_invariant = random.u8(..4) == 0;
        bug
    }

    /// Chooses the numbers that take some work-items out of bounds.
    fn plant(&mut self, random: &mut Rng) {
        let is_variable = self.passing == Passing::Variables;
        if is_variable {
            self.buffers.iter_mut().for_each(|buffer| buffer.length = 4096);
            self.mistake = pick(random, &[Mistake::PastTheEnd, Mistake::BeforeTheStart]);
        }
        self.step = match self.index {
            Index::Rows => random.i64(16..=32),
            Index::Loop | Index::Advancing => self.work_items,
            _ => random.i64(2..=3),
        };
        let Buffer { length, element, .. } = self.buffers[self.target];
        // ROCm packs buffers into blocks of 2 MiB, so only the longer distances fault in that layout.
        // Near a variable lie the kernel's code and the other variables, which a stray write must not spoil.
        let distance = match random.u8(if is_variable { 4..5 } else { 0..5 }) {
            0 => random.i64(8..200),
            1 => random.i64(4096..16384) / element.bytes,
            2 | 3 => random.i64(2 << 20..3 << 20) / element.bytes,
            _ => random.i64(1 << 26..1 << 30) / element.bytes,
        };
        let highest = (0..self.work_items).flat_map(|item| self.indices(item)).max().unwrap_or(0);
        let (start, bad_index) = match self.mistake {
            Mistake::PastTheEnd => (length - highest + distance, length + distance),
            Mistake::BeforeTheStart => (-distance, if is_variable || random.bool() { -distance } else { -1 }),
            Mistake::Freed | Mistake::Null | Mistake::Host => return,
        };
        if random.u8(..4) == 0 {
            let first = random.i64(0..self.work_items);
            self.index = Index::Gathered { first, last: first + pick(random, &[3, 40, 200]), value: bad_index };
        } else {
            self.start = start;
        }
    }

    pub fn buffer(&self) -> &Buffer {
        &self.buffers[self.target]
    }

    /// Whether `name` is how the kernel could spell the pointer to the buffer of the bad access.
    pub fn is_buffer_name(&self, name: &str) -> bool {
        name == self.pointer(self.target) || name == format!("table[{}]", self.target) || name == self.buffer().name
    }

    /// The kind of `--check` that is sure to find it. A guard has 1 MiB, and a variable has none.
    pub fn check_that_finds_it(&self) -> Option<&'static str> {
        let Buffer { length, element, .. } = self.buffer();
        let distance = |index: i64| (index - length).max(-index) * element.bytes;
        let mut distances = (0..self.work_items).flat_map(|item| self.bad_indices(item)).map(distance);
        match self.mistake {
            _ if self.passing == Passing::Variables => None,
            Mistake::Freed => distances.next().map(|_| "memory"),
            Mistake::PastTheEnd => distances.any(|bytes| (16..1 << 20).contains(&bytes)).then_some("memory"),
            Mistake::BeforeTheStart => distances.any(|bytes| bytes < 1 << 20).then_some("memory-before"),
            Mistake::Null | Mistake::Host => None,
        }
    }

    /// Whether each work-item makes the bad access only once.
    pub fn has_one_index(&self) -> bool {
        !matches!(self.index, Index::Loop | Index::Advancing)
    }

    /// The elements that this work-item must not touch, and does.
    pub fn bad_indices(&self, item: i64) -> Vec<i64> {
        let is_bad = |index: &i64| match self.mistake {
            Mistake::Freed | Mistake::Null | Mistake::Host => true,
            _ => !(0..self.buffer().length).contains(index),
        };
        self.indices(item).into_iter().filter(is_bad).collect()
    }

    fn indices(&self, i: i64) -> Vec<i64> {
        let takes_branch = match self.branch {
            Branch::All => true,
            Branch::SkipEveryThird => i % 3 != 0,
            Branch::OddOnly => i % 2 == 1,
            Branch::UpperHalfOfWave => i & 32 != 0,
        };
        if i >= self.work_items || !takes_branch || (self.other_target.is_some() && i % 2 == 0) {
            return Vec::new();
        }
        let Self { start, step, .. } = *self;
        match self.index {
            Index::Linear => vec![start + i],
            Index::Reversed => vec![start + self.work_items - 1 - i],
            Index::Strided => vec![start + i * step],
            Index::Rows => vec![start + i / 16 * step + i % 16],
            Index::Loop | Index::Advancing => (0..3).map(|k| start + i + k * step).collect(),
            Index::Gathered { first, last, value } => vec![if (first..=last).contains(&i) { value } else { i }],
        }
    }

    fn pointer(&self, buffer: usize) -> String {
        let Buffer { name, element, .. } = self.buffers[buffer];
        match self.passing {
            Passing::Arguments => name.into(),
            Passing::StructureByValue => format!("views.{name}"),
            Passing::StructureInMemory => format!("views->{name}"),
            Passing::Table => format!("(({} *)table[{buffer}])", element.name),
            Passing::Variables => format!("{name}{}", self.number),
        }
    }

    /// A right access to a buffer that is not the target.
    fn good_element(&self, buffer: usize) -> String {
        format!("{}[i]{}", self.pointer(buffer), self.buffers[buffer].element.member)
    }

    fn bad_statement(&self, element: &str, value: &str) -> String {
        match self.access {
            Access::Read => format!("sum += {element} * {value};"),
            Access::Write => format!("{element} = sum + {value};"),
            Access::Atomic => format!("atomicAdd(&{element}, (int){value});"),
        }
    }

    fn write_kernel(&mut self, lines: &mut Vec<String>) {
        let (number, Element { name: type_name, member, .. }) = (self.number, self.buffer().element);
        let declared = |end| self.buffers.iter().map(|it| format!("{} *{}{end}", it.element.name, it.name)).join(" ");
        let (members, pointers) = (declared(";"), declared(","));
        lines.push(format!("struct Views{number} {{ int tag; {members} }};"));
        for (index, Buffer { element, length, .. }) in self.buffers.iter().enumerate() {
            let variable = || format!("__device__ {} {}[{length}];", element.name, self.pointer(index));
            lines.extend((self.passing == Passing::Variables).then(variable));
        }
        let is_in_callee = matches!(self.callee, Callee::Inlined | Callee::Called);
        if self.callee == Callee::Accessor {
            let head = format!("{type_name} &element{number}({type_name} *data, long at)");
            lines.push(format!("__device__ __attribute__((noinline)) {head} {{ return data[at]; }}"));
        } else if is_in_callee {
            let attribute = if self.callee == Callee::Called { "noinline" } else { "always_inline" };
            let parameters = format!("{type_name} *data, int at, float sum, float value");
            lines.push(format!("__device__ __attribute__(({attribute})) float touch{number}({parameters}) {{"));
            lines.push(format!("  {}", self.bad_statement(&format!("data[at]{member}"), "value")));
            self.line = lines.len();
            lines.extend(["  return sum;".into(), "}".into()]);
        }
        let pointers = match self.passing {
            Passing::Arguments => pointers,
            Passing::StructureByValue => format!("Views{number} views,"),
            Passing::StructureInMemory => format!("const Views{number} *views,"),
            Passing::Table => "void *const *table,".into(),
            Passing::Variables => String::new(),
        };
        let start = if self.is_start_wide { "long start" } else { "int start" };
        lines.push(format!("__global__ void kernel{number}(int n, {pointers} const int *ids, {start}, int step) {{"));
        let row = if self.has_rows { "(blockIdx.x * blockDim.y + threadIdx.y)" } else { "blockIdx.x" };
        lines.push(format!("  int i = {row} * blockDim.x + threadIdx.x;"));
        lines.extend(["  if (i >= n) return;".into(), "  float sum = 1;".into()]);
        let others = (0..self.buffers.len()).filter(|buffer| *buffer != self.target).collect_vec();
        lines.extend(others[1..].iter().map(|other| format!("  sum += {};", self.good_element(*other))));
        lines.push(
            match self.branch {
                Branch::All => "  {",
                Branch::SkipEveryThird => "  if (i % 3 != 0) {",
                Branch::OddOnly => "  if (i & 1) {",
                Branch::UpperHalfOfWave => "  if (i & 32) {",
            }
            .into(),
        );
        let mut pointer = self.pointer(self.target);
        if self.index == Index::Advancing {
            lines.push(format!("    {type_name} *data = {pointer} + start + i;"));
            pointer = "data".into();
        }
        lines
            .extend((0..self.outer_loops).map(|r| format!("    for (int r{r} = 0; r{r} <= n / (4096 + {r}); r{r}++)")));
        lines.push(
            match self.index {
                Index::Loop => "    for (int k = 0; k < n / step + 2; k++) {",
                Index::Advancing => "    for (int k = 0; k < n / step + 2; k++, data += step) {",
                _ => "    {",
            }
            .into(),
        );
        let mut index = match self.index {
            Index::Linear => "start + i",
            Index::Reversed => "start + n - 1 - i",
            Index::Strided => "start + i * step",
            Index::Rows => "start + i / 16 * step + i % 16",
            Index::Loop => "start + i + k * step",
            Index::Advancing => "0",
            Index::Gathered { .. } => "ids[i]",
        }
        .to_owned();
        index.extend((0..self.outer_loops).filter(|_| !self.is_invariant).map(|r| format!(" + r{r}")));
        if let Some(other) = self.other_target {
            lines.push(format!("      {type_name} *data = i % 2 ? {pointer} : {};", self.pointer(other)));
            lines.push(format!("      int at = i % 2 ? {index} : i;"));
            (pointer, index) = ("data".into(), "at".into());
        }
        // Another buffer is on the same line, so the source text alone does not give the answer.
        let value = self.good_element(others[0]);
        if !is_in_callee {
            let element = match self.callee {
                Callee::Accessor => format!("element{number}({pointer}, {index}){member}"),
                _ => format!("{pointer}[{index}]{member}"),
            };
            lines.push(format!("      {}", self.bad_statement(&element, &value)));
            self.line = lines.len();
        } else {
            lines.push(format!("      sum = touch{number}({pointer}, {index}, sum, {value});"));
        }
        lines.extend(["    }".into(), "  }".into(), format!("  {} = sum;", self.good_element(others[0])), "}".into()]);
    }

    fn write_launch(&mut self, lines: &mut Vec<String>) {
        let Self { number, workgroup_size, work_items, start, step, .. } = *self;
        lines.push(format!("static void run{number}() {{"));
        for (index, Buffer { name, element, length }) in self.buffers.iter().enumerate() {
            lines.push(format!("  {} *{name} = nullptr;", element.name));
            match self.mistake {
                _ if self.passing == Passing::Variables => {}
                Mistake::Null if index == self.target => {}
                Mistake::Host if index == self.target => {
                    lines.push(format!("  {name} = ({} *)calloc({length}, sizeof *{name});", element.name))
                }
                _ => lines.push(format!("  (void)hipMalloc(&{name}, {length} * sizeof *{name});")),
            }
            if index == self.target {
                self.allocation_line = lines.len();
            }
        }
        // A stray write must not spoil the pointers or the indices, which would cause a second bug.
        let allocate = if self.access == Access::Read { "hipMalloc" } else { "hipHostMalloc" };
        let upload = |type_name: &str, name: &str, from: &str| {
            let copy = format!("(void)hipMemcpy({name}, &{from}, sizeof {from}, hipMemcpyDefault);");
            format!("  {type_name} *{name}; (void){allocate}((void **)&{name}, sizeof {from}); {copy}")
        };
        let names = self.buffers.iter().map(|buffer| buffer.name).join(", ");
        let pointers = match self.passing {
            Passing::Arguments => names,
            Passing::StructureByValue => format!("Views{number}{{0, {names}}}"),
            Passing::StructureInMemory => {
                lines.push(format!("  Views{number} host_views{{0, {names}}};"));
                lines.push(upload(&format!("Views{number}"), "views", "host_views"));
                "views".into()
            }
            Passing::Table => {
                lines.extend([format!("  void *host_table[] = {{{names}}};"), upload("void *", "table", "host_table")]);
                "table".into()
            }
            Passing::Variables => String::new(),
        };
        if let Index::Gathered { first, last, value } = self.index {
            lines.push(format!("  int host_ids[{work_items}];"));
            lines.push(format!("  for (int i = 0; i < {work_items}; i++)"));
            lines.push(format!("    host_ids[i] = i >= {first} && i <= {last} ? {value} : i;"));
            lines.push(upload("int", "ids", "host_ids"));
        } else {
            lines.push("  int *ids = nullptr;".into());
        }
        if self.mistake == Mistake::Freed {
            lines.push(format!("  (void)hipFree({});", self.buffer().name));
        }
        let grid = (work_items + workgroup_size - 1) / workgroup_size;
        let arguments = format!("{work_items}, {pointers}, ids, {start}, {step}").replace(", ,", ",");
        let width = if self.has_rows { 16 } else { workgroup_size };
        lines.push(format!("  kernel{number}<<<{grid}, dim3({width}, {})>>>({arguments});", workgroup_size / width));
        lines.extend(["  (void)hipDeviceSynchronize();".into(), "}".into()]);
    }
}

impl Buffer {
    /// It is long enough for every right index.
    fn new(random: &mut Rng, name: &'static str) -> Self {
        let element = pick(random, &ELEMENTS);
        let length = pick(random, &[4096, 4096, 5000, 16384, 100_000, 1 << 21]);
        Self { name, element, length }
    }
}

/// One program for all these bugs. Its argument is the number of the bug to run.
pub fn program(bugs: &mut [Bug]) -> String {
    let mut lines = PRELUDE.lines().map(String::from).collect_vec();
    for bug in &mut *bugs {
        bug.write_kernel(&mut lines);
        bug.write_launch(&mut lines);
    }
    lines.push("int main(int, char **argv) {".into());
    lines.extend(bugs.iter().map(|Bug { number, .. }| format!("  if (atoi(argv[1]) == {number}) run{number}();")));
    lines.join("\n") + "\n}\n"
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
