//! The Registers and Memory panes against the live debugger, and in replay.

use crate::support::*;

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu => shows_a_register_across_lanes_whatever_gdb_prints, changes_a_register_in_one_lane_or_all,
            reads_only_the_registers_in_view, shows_and_saves_each_address_space, changes_memory_cells,
            watches_an_address, replays_what_was_captured, maps_a_tile_of_a_gibibyte;
        Need::Host => shows_and_changes_host_registers, shows_host_memory_with_its_holes, reads_a_gibibyte_by_pages,
            refuses_bad_requests_and_keeps_files, copies_the_selected_value;
        Need::Host, Need::Program("gfortran") => shows_a_fortran_array,
    ]
}

const SPACES: &str = "tests/programs/spaces.hip";
const ARRAYS: &str = "tests/programs/arrays.c";

fn on_gpu(place: &str, script: &str) -> Run {
    let script = format!("tbreak spaces.hip:{}\nrun\n{script}", mark(SPACES, place));
    wavebreak().script(&script).args(["--size", "140x44", "--record", "run.wbr"]).arg(compile(SPACES))
}

fn on_host(script: &str) -> Run {
    let script = format!("break arrays.c:{}\nrun\n{script}", mark(ARRAYS, "ready"));
    wavebreak().script(&script).args(["--gdb", "gdb", "--size", "140x44", "--record", "run.wbr"]).arg(compile(ARRAYS))
}

/// How often the recording shows that this was sent.
fn sent(outcome: &Outcome, query: &str) -> usize {
    let recording = zstd::decode_all(std::fs::File::open(outcome.scratch.path("run.wbr")).unwrap()).unwrap();
    String::from_utf8_lossy(&recording).matches(&format!(r#""query":{{"{query}""#)).count()
}

/// The script that goes on to the instruction which stores `matrix[t]`, and the register that it stores.
fn up_to_the_store() -> (String, String) {
    let listing = on_gpu("store", "x/80i $pc").run();
    let instructions = listing.assert_code(0).stderr.lines().filter(|line| line.contains(">:\t"));
    let (steps, store) = instructions.enumerate().find(|(_, line)| line.contains("_store_")).unwrap();
    let register = store.split(", ").nth(1).unwrap().split(' ').next().unwrap();
    (format!("stepi {steps}\n:register {register}"), register.to_owned())
}

fn shows_a_register_across_lanes_whatever_gdb_prints() {
    let script = "set var $v1[0] = 0\n:register v1\n:view-as i32\n:edit-all-lanes -5\n:expect v1         -5\n\
        set var $v1[9] = 77\n:expect -5, except lane 9 = 77\n\
        set print elements 4\nset print repeats unlimited\nset print array on\n:expect -5, except lane 9 = 77\n\
        :register status\n:expect VALID\n:register mode\n:expect FP_ROUND";
    on_gpu("filled", script).run().assert_code(0);
}

fn changes_a_register_in_one_lane_or_all() {
    let (steps, register) = up_to_the_store();
    let script = format!(
        "{steps}\n:view-as f32\n:expect {register} is 0xc0f00000\n:edit-all-lanes 2.5\n:lane 7\n:edit-value -1\n\
         :expect 2.5, except lane 7 = -1\n:expect {register} is 0xbf800000\ntbreak +1\ncontinue\nprint *matrix@10"
    );
    on_gpu("store", &script).run().assert_code(0).assert_stderr("{2.5, 2.5, 2.5, 2.5, 2.5, 2.5, 2.5, -1, 2.5, 2.5}");
}

fn reads_only_the_registers_in_view() {
    let script = ":pane breakpoints\n:layout src\ntbreak spaces\nrun\nnext\nnext";
    let hidden = wavebreak().script(script).args(["--record", "run.wbr"]).arg(compile(SPACES)).run();
    assert_eq!((sent(hidden.assert_code(0), "RegisterNames"), sent(&hidden, "ReadBytes")), (0, 0));
    let script = script.replace("breakpoints", "registers").replace("\nnext", "");
    let shown = wavebreak().script(&script).args(["--record", "run.wbr"]).arg(compile(SPACES)).run();
    assert_eq!(sent(shown.assert_code(0), "RegisterValues"), 3, "the masks and v0 to v15");
}

fn shows_and_saves_each_address_space() {
    let script = ":memory tile\n:expect 64 i32 in LDS\n:save-memory tile.csv\n\
        :memory local#8 as i32 2\n:expect [0] = 1002 at local#0x8\n\
        :lane 5\n:memory mine\n:expect lane 5's private memory\n:save-memory mine.CSV\n\
        :memory matrix as 16x64 heat\n:expect min 0\n:expect max 255.75\n:expect 1 NaN, first at [3][37]\n\
        :save-memory matrix.npy\n:memory matrix[t]@4 as 2x2\n:save-memory part.csv\n\
        :memory matrix + 1 as hex\n:expect 00 00 80 3e 00 00 00 3f";
    let outcome = on_gpu("filled", script).run();
    let scratch = &outcome.assert_code(0).scratch;
    assert_eq!(scratch.read("tile.csv"), (1000..1064).map(|value| format!("{value}\n")).collect::<String>());
    assert_eq!(scratch.read("mine.CSV"), "5\n50\n500\n-5\n");
    assert_eq!(scratch.read("part.csv"), "1.25,1.5\n1.75,2\n");
    let npy = std::fs::read(scratch.path("matrix.npy")).unwrap();
    assert!(npy.starts_with(b"\x93NUMPY\x01\x00\x76\x00{'descr': '<f4', 'fortran_order': False, 'shape': (16, 64), }"));
    let values = npy[128..].as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
    let expected = (0..1024).map(|index| if index == 229 { f32::NAN } else { index as f32 / 4.0 });
    assert!(values.map(|value| value.to_string()).eq(expected.map(|value| value.to_string())));
}

fn changes_memory_cells() {
    let script = ":memory tile\n:element 3\n:edit-value 7\n:expect [3] = 7\n\
        :lane 9\n:memory mine\n:element 1\n:edit-value 0\ncontinue\n:pane program\n:zoom\n:screen";
    let outcome = on_gpu("filled", script).run();
    outcome.assert_code(0).assert_stdout("out[3] = 37").assert_stdout("out[9] = 1009").assert_stdout("2 wrong");
    let script = ":memory mine[1]\n:edit-all-lanes 0\ncontinue\n:pane program\n:zoom\n:screen";
    on_gpu("filled", script).run().assert_code(0).assert_stdout("out[31] = 1031");
}

fn watches_an_address() {
    let script = ":memory matrix\n:element 20\n:watchpoint-on-value\ncontinue\n:expect *-7.5";
    on_gpu("filled", script).run().assert_code(0).assert_stderr("Old value = 5\n").assert_stderr("New value = -7.5");
    let outcome = on_gpu("filled", ":memory private_lane#0 as i32\n:watchpoint-on-value").run();
    outcome.assert_code(1).assert_stderr("at most 4 places");
}

fn replays_what_was_captured() {
    let script = "set var $s9 = 0xabcd\n:memory matrix as 16x64 heat\n:pane breakpoints\nnext\nnext\nset var $v20[3] = 12345\n:capture";
    let live = on_gpu("filled", script).run();
    let script = ":seek end\n:pane memory\n:expect min -7.5\n:save-memory again.csv\n\
        :register v20\n:view-as i32\n:expect 12345\n:register status\n:expect VALID\n\
        :memory out\n:expect not in this recording";
    wavebreak().within(&live.assert_code(0).scratch).args(["replay", "run.wbr"]).script(script).run().assert_code(0);
    assert!(live.scratch.read("again.csv").starts_with("-7.5,-7.5,"));
}

fn maps_a_tile_of_a_gibibyte() {
    let script = "set var huge[268435455] = 3\n:memory huge as 16384x16384\n:element 16383 16383\n:view-as heat\n\
        :expect max 3\n:expect only rows 16128-16383, columns 15360-16383";
    let outcome = on_gpu("filled", script).arg("huge").run();
    assert!(sent(outcome.assert_code(0), "ReadBytes") < 600);
}

fn shows_and_changes_host_registers() {
    let name = if cfg!(target_arch = "x86_64") { "r11" } else { "x11" };
    let script =
        format!(":register {name}\n:edit-value 0x1234\nprint ${name}\nnext\n:zoom\n:top\n:expect <main+\n:screen");
    let outcome = on_host(&script).run();
    let counter = if cfg!(target_arch = "x86_64") { " rip* " } else { " pc* " };
    outcome.assert_code(0).assert_stderr("4660").assert_stdout(counter).assert_lacks(" eax ");
}

fn shows_host_memory_with_its_holes() {
    let script = ":memory table\n:expect 3×4 f64\n:element 0 1\n:expect [0][1] = -1.5\n:edit-value 8.25\n\
        next\nnext\n:expect *99\nnext\n:pane program\n:expect table[0][1] = 8.25\n\
        :memory hole - 20\n:expect 41 41 41 41 ?? ??\n:expect unreadable\n\
        :memory hole - 2 as u32\n:expect cannot be read\n\
        :memory holed as u8 48x4096 heat\n:expect 65536 unreadable";
    on_host(script).run().assert_code(0);
}

fn reads_a_gibibyte_by_pages() {
    let outcome =
        on_host(":memory huge\n:expect 268435456 f32\n:bottom\n:expect [268435455] = 42.5\n:save-memory all.npy").run();
    outcome.assert_code(1).assert_stderr("more than the 64 MiB");
    assert!(sent(&outcome, "ReadBytes") <= 4);
}

fn refuses_bad_requests_and_keeps_files() {
    let scratch = Scratch::new();
    scratch.write("old.csv", "1,2\n");
    for (script, message) in [
        (":memory holed as 70000\n:save-memory old.csv", "element [65536]"),
        (":memory holed\n:save-memory old.csv", "give a count"),
        (":memory holed++", "would change the program"),
        (":memory table as i8\n:edit-value 200", "200 does not fit i8"),
        (":memory nothing\n:edit-value 1", "No symbol \"nothing\""),
        (":memory (char*)malloc(8)\n:edit-value 1", "may-call-functions"),
    ] {
        on_host(script).within(&scratch).run().assert_code(1).assert_stderr(message);
        std::fs::remove_file(scratch.path("run.wbr")).unwrap();
    }
    assert_eq!(scratch.read("old.csv"), "1,2\n");
}

fn copies_the_selected_value() {
    let script = ":memory table\n:key l y\n:expect allows it: -1.5\nset var $sp = 0x1230\n:register rsp\n:key y\n:expect allows it: 0x1230";
    let script = if cfg!(target_arch = "x86_64") { script.to_owned() } else { script.replace("rsp", "sp") };
    on_host(&script).run().assert_code(0);
}

fn shows_a_fortran_array() {
    let scratch = Scratch::new();
    scratch
        .write("plane.f90", "real :: plane(2, 3)\nplane = reshape([1, 2, 3, 4, 5, 6], [2, 3])\nprint *, plane\nend\n");
    Run::new("gfortran").within(&scratch).args(["-g", "-o", "plane", "plane.f90"]).run().assert_code(0);
    let script = "break plane.f90:3\nrun\n:memory plane\n:expect 3×2 f32\n:element 2 1\n:expect [2][1] = 6";
    wavebreak().within(&scratch).script(script).args(["--gdb", "gdb", "./plane"]).run().assert_code(0);
}
