//! GDB behind a launcher: a real `sshd` on loopback, which splits words again, and stand-ins, which do not.

use std::net::TcpListener;

use crate::debuggers::{debugger, on_each_debugger, signal_process};
use crate::screens::{current_line, pane, screens};
use crate::support::*;

const HOST: &str = "tests/programs/host.c";
const MISBEHAVING: &str = "tests/programs/misbehaving.c";
pub const SSH: [Need; 3] = [Need::Program("ssh"), Need::Program("sshd"), Need::Program("ssh-keygen")];

pub fn tests() -> Vec<Trial> {
    let over_ssh = on_each_debugger![SSH[0], SSH[1], SSH[2] =>
        debugs_over_ssh,
        a_dropped_link_leaves_the_state_and_the_recording_but_no_process,
    ];
    let behind_stand_ins = on_each_debugger![=>
        the_program_has_a_terminal_and_forges_nothing,
        each_inferior_has_its_own_output,
        source_comes_from_the_debuggers_side,
        interrupts_without_a_second_launch,
        a_flood_is_cut_and_its_end_is_kept,
        works_without_python,
        triage_passes_output_on_as_it_is,
        a_step_takes_at_most_two_round_trips,
    ];
    let others = trials![
        Need::Host => a_queue_is_shown_and_waited_for;
        SSH[0], SSH[1], SSH[2] => says_that_a_launcher_cannot_ask;
        Need::Host, Need::Gpu => a_waves_step_takes_at_most_two_round_trips;
        => a_queue_can_be_left, says_what_a_launcher_cannot_run
    ];
    over_ssh.into_iter().chain(behind_stand_ins).chain(others).collect()
}

/// A server with its own keys, port and home. `ssh -F ssh_config node` reaches it.
pub fn start_sshd(scratch: &Scratch) -> impl Sized + use<> {
    for key in ["host_key", "user_key"] {
        Run::new("ssh-keygen").within(scratch).args(["-q", "-t", "ed25519", "-N", "", "-f", key]).run().assert_code(0);
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let home = scratch.path("home");
    let root = home.parent().unwrap().display();
    scratch.write("banner", "Welcome to node7\n");
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host_key\nAuthorizedKeysFile {root}/user_key.pub\nPidFile none\n\
         StrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\nBanner {root}/banner\n\
         SetEnv HOME={root}/home WAVEBREAK_TEST_SCRATCH={root} SOFTGPU_STATE_DIR={root}/softgpu\n"
    );
    scratch.write("known_hosts", format!("[127.0.0.1]:{port} {}", scratch.read("host_key.pub")));
    scratch.write(
        "ssh_config",
        format!(
            "HostName 127.0.0.1\nPort {port}\nIdentityFile {root}/user_key\nIdentitiesOnly yes\nIdentityAgent none\n\
             UserKnownHostsFile {root}/known_hosts\nGlobalKnownHostsFile /dev/null\n"
        ),
    );
    let sshd = Run::new(which::which("sshd").unwrap()).within(scratch).args(["-D", "-e", "-f"]);
    let mut sshd = sshd.arg(scratch.write("sshd_config", config)).spawn();
    sshd.wait_for("Server listening on 127.0.0.1");
    sshd
}

fn over_ssh(scratch: &Scratch) -> Run {
    let path = which::which(debugger()).unwrap();
    wavebreak().within(scratch).args(["--launcher", "ssh -F ssh_config node", "--gdb"]).arg(path)
}

/// `body` is a launcher's shell script, which gets the debugger's words as they are.
fn behind(scratch: &Scratch, body: &str) -> Run {
    scratch.stand_in("launcher", body);
    wavebreak().within(scratch).args(["--launcher", "./launcher", "--gdb", debugger()])
}

fn directly() -> Run {
    behind(&Scratch::new(), r#"exec "$@""#)
}

fn debugs_over_ssh() {
    let scratch = Scratch::new();
    let sshd = start_sshd(&scratch);
    let script = ":wait Welcome to node7\nbreak multiply\nrun\n:key n\n:screen\ncontinue\n:pane program\n:zoom\n\
                  :wait arg 0: [it's $HOME; *]\n:wait [HOST_A=x \"y\"]\n\
                  delete\nrun echo &\n:wait volume 42\n:type é\n:key enter\n:wait echo: é\n:interrupt\n:wait stop\n:expect ■ interrupted";
    let run = over_ssh(&scratch).script(script).args(["--env", "HOST_A=x \"y\""]).arg(compile(HOST));
    let outcome = run.args(["show", "it's $HOME; *"]).run();
    assert_eq!(current_line(&screens(outcome.assert_code(0))[0], "host.c"), mark(HOST, "multiply") + 1);
    drop(sshd);
    outcome.assert_no_leftovers();
}

fn a_dropped_link_leaves_the_state_and_the_recording_but_no_process() {
    let scratch = Scratch::new();
    let sshd = start_sshd(&scratch);
    let run = over_ssh(&scratch).args(["--record", "link.wbr", "-ex", "break done", "-ex", "run"]);
    let mut terminal = run.arg(compile(MISBEHAVING)).terminal(120, 40);
    let at_stop = format!(r"▶ *{} +printf", mark(MISBEHAVING, "done"));
    terminal.wait_for_match(&at_stop).wait_for("#1 main");
    signal_process(&scratch, "ssh", Signal::KILL);
    terminal.wait_for("✖ debugger ended").wait_for_match(&at_stop).wait_for("#1 main");
    assert!(!terminal.text().contains(": Welcome"), "the banner is given as the cause");

    // In a call, GDB does not read its input, and so does not see the link drop.
    terminal.keys("r").wait_for("■ breakpoint 1").send("iprint spin()\r");
    terminal.wait_for("running a command");
    signal_process(&scratch, "ssh", Signal::KILL);
    assert!(terminal.wait_for("✖ debugger ended").send("\x1b").wait_for("r run").keys("q y").wait_for_exit().success());
    drop(sshd);
    scratch.assert_no_leftovers();
    let replay = wavebreak().within(&scratch).args(["replay", "link.wbr"]).script(":seek 1\n:screen").run();
    assert_eq!(current_line(&screens(replay.assert_code(0))[0], "misbehaving.c"), mark(MISBEHAVING, "done"));
}

fn says_that_a_launcher_cannot_ask() {
    let scratch = Scratch::new();
    let _sshd = start_sshd(&scratch);
    let run =
        || wavebreak().within(&scratch).args(["--launcher", "ssh -F ssh_config node", "--headless", "./app"]).run();
    scratch.write("user_key.pub", "");
    run().assert_code(2).assert_stderr("Permission denied").assert_stderr("a launcher gets no terminal");
    scratch.write("known_hosts", "");
    run().assert_code(2).assert_stderr("Host key verification failed; a launcher gets no terminal");
}

fn says_what_a_launcher_cannot_run() {
    let run = |gdb| wavebreak().args(["--launcher", "env", "--gdb", gdb, "--headless", "./app"]).run();
    run("no-such-gdb").assert_code(2).assert_stderr("give --gdb the debugger's whole path on that machine");
    run("gdb -ex 'a b'").assert_code(2).assert_stderr("`a b` in --gdb needs quoting");
}

fn the_program_has_a_terminal_and_forges_nothing() {
    let script = "run &\n:pane program\n:wait say something\n:expect 2 a frame\\n\n:assert /outcome = running\n\
                  :type -gdb-exit\n:key enter\n:wait done: -gdb-exit\n:wait exit\n:assert /exit_code = 0";
    directly().script(script).arg(compile(MISBEHAVING)).arg("forge").run().assert_code(0).assert_lacks("forged");
}

fn each_inferior_has_its_own_output() {
    let program = compile(HOST);
    let script = format!(
        "run show first\nadd-inferior -exec {}\ninferior 2\nset args show second\n:key r\n:wait exit\n\
         :pane program\n:zoom\n:wait [second]\n:expect-not [first]\ninferior 1\n:wait [first]",
        program.display()
    );
    directly().script(&script).arg(program).run().assert_code(0).assert_no_leftovers();
}

fn source_comes_from_the_debuggers_side() {
    let scratch = Scratch::new();
    let text = "int main(void) {\r\n\treturn 0; // größer\r\n}\r\n";
    let program = compile(scratch.write("far.c", text));
    let changed = std::fs::File::options().write(true).open(scratch.path("far.c")).unwrap();
    changed.set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(60)).unwrap();
    let run = || behind(&scratch, r#""$@" | tee traffic"#).arg(&program);
    run().script("break main\nrun\n:expect return 0; // größer\n:expect newer").run().assert_code(0);
    assert!(scratch.read("traffic").contains("return 0; // gr"));

    std::fs::remove_file(scratch.path("far.c")).unwrap();
    scratch.write("moved/far.c", text);
    let script =
        format!("break main\nrun\n:expect debugger's\n:remap {}\n:expect größer", scratch.path("moved").display());
    run().script(&script).run().assert_code(0);
}

/// A second `srun` or `docker run` would be on another machine, where GDB's pid is someone else's.
fn interrupts_without_a_second_launch() {
    let scratch = Scratch::new();
    let run = behind(&scratch, r#"echo launch >>launches; "$@""#).args(["-ex", "break done", "-ex", "run"]);
    let mut terminal = run.arg(compile(MISBEHAVING)).terminal(120, 40);
    terminal.wait_for("■ breakpoint 1").send("ishell echo slow$((1 + 1)); sleep 600\r").wait_for("slow2");
    terminal.keys("ctrl-c").wait_for("Quit").send("print spin()\r").wait_for("running a command 1 s");
    terminal.keys("ctrl-c").wait_for("■ interrupted").send("quit\r").wait_for_exit();
    assert_eq!(scratch.read("launches"), "launch\n");
    scratch.assert_no_leftovers();
}

fn a_flood_is_cut_and_its_end_is_kept() {
    let script = "run\n:assert /exit_code = 0\n:pane program\n:wait done: flood";
    directly().script(script).arg(compile(MISBEHAVING)).args(["flood", "6"]).run().assert_code(0);
}

fn works_without_python() {
    let script = "break done\nrun\n:screen\n:pane program\n:zoom\n:wait say something\ncontinue\n:wait done: no input\n\
                  delete\nrun forge <input\n:wait done: from a file\nset args forge\nrun\n:assert /exit_code = 0";
    let scratch = Scratch::new();
    scratch.write("input", "from a file\n");
    let run = behind(&scratch, r#"sed -u 's/ "python / "no-python /' | "$@""#).script(script);
    let outcome = run.arg(compile(MISBEHAVING)).arg("forge").run();
    assert_eq!(current_line(&screens(outcome.assert_code(0))[0], "misbehaving.c"), mark(MISBEHAVING, "done"));
}

fn triage_passes_output_on_as_it_is() {
    for commands in [&[][..], &["-ex", "run"]] {
        let run = wavebreak().args(["triage", "--launcher", "env", "--gdb", debugger()]).args(commands);
        let outcome = run.arg(compile(HOST)).arg("segfault").run();
        outcome.assert_code(1).assert_stderr("volume 42\n").assert_stdout("*target = 1;").assert_lacks("\x1e");
    }
}

fn a_queue_is_shown_and_waited_for() {
    let scratch = Scratch::new();
    let queue =
        r#"echo 'srun: job 7 queued' >&2; printf 'no newline'; until [ -e granted ]; do sleep 0.05; done; exec "$@""#;
    scratch.stand_in("srun", queue);
    let run = wavebreak().within(&scratch).args(["--launcher", "./srun", "--gdb", "gdb"]);
    let mut terminal = run.arg(compile(HOST)).terminal(80, 24);
    terminal.wait_for("srun: job 7 queued").wait_for("starting the debugger 1 s");
    terminal.keys("ctrl-c").wait_for("the launcher has not started GDB yet");
    scratch.write("granted", "");
    terminal.wait_for("r run").keys("r").wait_for("○ exited");
}

fn a_queue_can_be_left() {
    let scratch = Scratch::new();
    scratch.stand_in("srun", "trap 'echo >cancelled; exit 1' TERM; echo queued >&2; sleep 600 & wait");
    let mut terminal = wavebreak().within(&scratch).args(["--launcher", "./srun", "./app"]).terminal(80, 24);
    terminal.wait_for("queued").keys("q y").wait_for_exit();
    assert!(scratch.path("cancelled").exists());
    scratch.assert_no_leftovers();
}

/// Counts each key's round trips until the screen has all that it asks for. Gives the last screen.
fn assert_two_round_trips(debugger: &str, program: &str, line: u32, keys: &[&str]) -> String {
    let steps: String = keys.iter().map(|key| format!(":key {key}\n:expect ■\necho fence\n")).collect();
    let file = program.rsplit('/').next().unwrap();
    let script = format!("tbreak {file}:{line}\nrun\n:sleep 300ms\necho fence\n{steps}:screen");
    let launcher = format!("{} traffic", compile("tests/programs/slow_link.c").display());
    let run = wavebreak().script(&script).args(["--size", "200x50", "--gdb", debugger, "--launcher", &launcher]);
    let outcome = run.arg(compile(program)).run();
    let traffic = outcome.assert_code(0).scratch.read("traffic");
    let fences = traffic.lines().filter(|line| line.contains("echo fence"));
    let fences: Vec<u32> = fences.map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
    let trips: Vec<_> = fences.windows(2).map(|pair| pair[1] - pair[0] - 1).collect();
    let steps = &traffic[traffic.find("echo fence").unwrap()..];
    assert!(trips.len() == keys.len() && trips.iter().all(|trips| (1..=2).contains(trips)), "{trips:?}\n{steps}");
    let is_step = |line: &&str| line.contains("-exec-next") || line.contains("-exec-step");
    let moves = steps.lines().filter(is_step).map(|line| line.split(' ').next().unwrap().parse::<u32>().unwrap());
    assert!(moves.eq(fences[..keys.len()].iter().map(|fence| fence + 1)), "a step waited for something\n{steps}");
    screens(&outcome).remove(0)
}

fn a_step_takes_at_most_two_round_trips() {
    let screen = assert_two_round_trips(debugger(), HOST, mark(HOST, "main"), &["S", "n", "n", "s"]);
    assert!(pane(&screen, "Stack").concat().contains("#0 volume"), "{screen}");
}

fn a_waves_step_takes_at_most_two_round_trips() {
    let line = line_of("samples/saxpy.hip", "blockIdx.x");
    let screen = assert_two_round_trips("rocgdb", "samples/saxpy.hip", line, &["n", "S", "n"]);
    assert!(current_line(&screen, "saxpy.hip") > line, "{screen}");
}
