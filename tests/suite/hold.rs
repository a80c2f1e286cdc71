//! The probe's file and environment, and its hold on a process that starts to use a GPU.

#[path = "../../src/probe/mod.rs"]
#[allow(dead_code, unused_imports)]
mod probe;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use probe::hold::{Announcement, Follower, State, Timeouts};

use crate::support::*;

const PROGRAM: &str = "tests/programs/open_kfd.c";
const REAL_HIP: &str = "WAVEBREAK_REAL_HIP";
const NEVER: Duration = Duration::from_secs(3600);

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Host =>
            holds_a_process_until_it_is_released,
            holds_threads_together_and_a_forked_child_anew,
            a_held_process_goes_on_under_its_debugger,
            does_not_hold_a_traced_process,
            a_held_process_runs_on_when_wavebreak_ends,
            a_held_process_runs_on_when_wavebreak_is_killed,
            gives_up_when_no_debugger_comes,
            ignores_a_folder_that_others_can_write,
            leaves_a_program_with_no_gpu_as_it_was,
            breakpoints_never_stop_in_the_probe;
        Need::Host, Need::Data(REAL_HIP) => holds_amds_runtime;
        Need::Gpu => holds_a_hip_program;
        => believes_only_sound_announcements,
            keeps_the_users_libraries_and_options,
            installs_only_where_it_is_safe,
            installs_by_script_too,
            the_probe_needs_only_an_old_c_library,
    ]
}

struct Job {
    follower: Follower,
    scratch: Scratch,
}

impl Job {
    fn new() -> Self {
        Self::with(Timeouts { silence: NEVER, hold: NEVER })
    }

    fn with(timeouts: Timeouts) -> Self {
        let scratch = Scratch::new();
        Self { follower: Follower::start(&scratch.path(""), timeouts).unwrap(), scratch }
    }

    fn run(&self, program: impl AsRef<OsStr>) -> Run {
        preloaded(Run::new(program), &self.scratch, self.follower.folder())
    }

    fn announcements(&self) -> Vec<Announcement> {
        self.follower.ids().unwrap().iter().filter_map(|id| self.follower.announcement(id)).collect()
    }

    fn next_in(&self, state: State) -> Announcement {
        let find = || self.announcements().into_iter().find(|one| one.state == state);
        wait_until(&format!("a process is {state:?}"), || find().is_some());
        find().unwrap()
    }
}

fn preloaded(run: Run, scratch: &Scratch, folder: &Path) -> Run {
    let library = probe::install_in(&scratch.path("probe")).unwrap();
    let preload = probe::Preload { library, track_allocations: true, follow: Some(folder.into()) };
    preload.environment(|_| None).into_iter().fold(run.within(scratch), |run, (name, value)| run.env(name, value))
}

fn holds_a_process_until_it_is_released() {
    for route in ["open", "openat"] {
        let (job, program) = (Job::new(), compile(PROGRAM));
        let mut running = job.run(&program).arg(route).env("OMPI_COMM_WORLD_RANK", "3").spawn();
        let held = job.next_in(State::Held);
        assert_eq!((held.pid, held.is_local, &held.program), (running.pid(), true, &program));
        assert_eq!(held.host.as_deref(), rustix::system::uname().nodename().to_str().ok());
        assert_eq!(held.allowed, Some(std::process::id()));
        assert_eq!(held.rank_variables["OMPI_COMM_WORLD_RANK"], "3");

        job.follower.allow(&held.id, 1).unwrap();
        wait_until("it allows the debugger", || job.next_in(State::Held).allowed == Some(1));
        assert!(running.is_running());
        job.follower.release(&held.id).unwrap();
        running.wait().assert_code(0).assert_stdout("ran on");
        assert_eq!(job.next_in(State::Released).allowed, None);
    }
}

fn holds_threads_together_and_a_forked_child_anew() {
    for (route, processes) in [("threads", 1), ("fork", 2)] {
        let job = Job::new();
        let running = job.run(compile(PROGRAM)).arg(route).spawn();
        for _ in 0..processes {
            let id = job.next_in(State::Held).id;
            job.follower.release(&id).unwrap();
            wait_until("it is released", || job.follower.announcement(&id).unwrap().state == State::Released);
        }
        assert_eq!(running.wait().assert_code(0).stdout, "ran on\nran on\n");
        assert_eq!(job.follower.ids().unwrap().len(), processes);
    }
}

fn a_held_process_goes_on_under_its_debugger() {
    let job = Job::new();
    let running = job.run(compile(PROGRAM)).spawn();
    let pid = job.next_in(State::Held).pid.to_string();
    let line = format!("break {}", line_of(PROGRAM, "fflush"));
    let gdb = Run::new("gdb").args(["-batch", "-p", &pid, "-ex", "list main", "-ex", &line, "-ex", "continue"]).run();
    gdb.assert_code(0).assert_stdout("Breakpoint 1, open_device");
    running.wait().assert_code(0).assert_stdout("ran on");
    job.next_in(State::Attached);
}

fn does_not_hold_a_traced_process() {
    let job = Job::new();
    job.run("gdb").args(["-batch", "-ex", "run"]).arg(compile(PROGRAM)).run().assert_stdout("ran on");
    assert_eq!(job.follower.ids().unwrap(), [""; 0]);
}

fn a_held_process_runs_on_when_wavebreak_ends() {
    let job = Job::new();
    let running = job.run(compile(PROGRAM)).spawn();
    job.next_in(State::Held);
    let folder = job.follower.folder().to_owned();
    drop(job.follower);
    running.wait().assert_code(0).assert_stdout("ran on");
    assert!(!folder.exists());
}

/// A killed wavebreak leaves its last heartbeat behind. Here `sleep` stands for it.
fn a_held_process_runs_on_when_wavebreak_is_killed() {
    let job = Job::new();
    let beat = fs::read_to_string(job.follower.folder().join("heartbeat")).unwrap();
    let this_machine = beat.split('\0').find(|field| field.starts_with("machine=")).unwrap();
    for (machine, silence) in [(this_machine, NEVER.as_millis()), ("machine=another", 200)] {
        let (scratch, wavebreak) = (Scratch::new(), Run::new("sleep").arg("3600").spawn());
        let fields = format!("count=7\0pid={}\0silence_ms={silence}\0hold_ms=3600000\0{machine}\0", wavebreak.pid());
        let heartbeat = scratch.write("folder/heartbeat", fields);
        let folder = scratch.path("folder");
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
        let running = preloaded(Run::new(compile(PROGRAM)), &scratch, &folder).spawn();
        let announced =
            || folder.read_dir().unwrap().flatten().find(|file| file.path().to_string_lossy().ends_with(".process"));
        wait_until("it is announced", || announced().is_some());
        drop(wavebreak);
        running.wait().assert_code(0).assert_stdout("ran on");
        assert!(scratch.read(announced().unwrap().path()).starts_with("state=gave-up\0"));
        assert!(!heartbeat.exists(), "later processes would wait again");
    }
}

fn gives_up_when_no_debugger_comes() {
    let job = Job::with(Timeouts { silence: NEVER, hold: Duration::from_millis(50) });
    job.run(compile(PROGRAM)).run().assert_code(0).assert_stdout("ran on");
    job.next_in(State::GaveUp);
}

fn ignores_a_folder_that_others_can_write() {
    let job = Job::new();
    fs::set_permissions(job.follower.folder(), fs::Permissions::from_mode(0o777)).unwrap();
    job.run(compile(PROGRAM)).run().assert_code(0).assert_stdout("ran on");
    assert_eq!(job.follower.ids().unwrap(), [""; 0]);
}

/// A sanitizer calls `dlsym` before anything else works, and ASan wants to be the first library.
fn leaves_a_program_with_no_gpu_as_it_was() {
    for flags in [&[][..], &["-fsanitize=address"], &["-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]] {
        let job = Job::new();
        // A script may replace the options that wavebreak sets.
        let outcome = job.run(compile_with(PROGRAM, flags)).arg("no-gpu").env("ASAN_OPTIONS", "detect_leaks=0").run();
        outcome.assert_code(0);
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("hipMalloc missing\nputs found\nnull opened\n", ""));
        assert_eq!(job.follower.ids().unwrap(), [""; 0]);
    }
}

fn breakpoints_never_stop_in_the_probe() {
    let commands = ["start", "break open", "info breakpoints", "continue", "backtrace", "info address hipMalloc"];
    let commands = commands.into_iter().flat_map(|command| ["-ex", command]);
    let outcome = Job::new().run("gdb").arg("-batch").args(commands).arg(compile(PROGRAM)).run();
    outcome.assert_stdout("in open_device").assert_stderr("No symbol \"hipMalloc\"");
    outcome.assert_lacks("MULTIPLE").assert_lacks("libwavebreak-probe");
}

fn holds_amds_runtime() {
    let job = Job::new();
    let running = job.run(compile(PROGRAM)).arg(data(REAL_HIP).join("lib/libamdhip64.so")).spawn();
    job.follower.release(&job.next_in(State::Held).id).unwrap();
    running.wait().assert_code(0).assert_stdout("ran on");
}

fn holds_a_hip_program() {
    let job = Job::new();
    let running = job.run(compile("samples/saxpy.hip")).spawn();
    job.follower.release(&job.next_in(State::Held).id).unwrap();
    running.wait().assert_code(0);
}

fn believes_only_sound_announcements() {
    let job = Job::new();
    let announce = |id: &str, mode: u32, pid: &str, host: &str| {
        let path = job.follower.folder().join(format!("{id}.process"));
        fs::write(&path, format!("state=held\0pid={pid}\0machine=far\0host={host}\0RANK=$(x)\0program=/a b\0"))
            .unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        path
    };
    let sound = announce("1", 0o600, "77", "node-1.example");
    announce("2", 0o600, "78", "-oProxyCommand=x");
    announce("3", 0o666, "79", "node");
    announce("4", 0o600, "0", "node");
    announce("5", 0o600, "4294967295", "node");
    std::os::unix::fs::symlink(sound, job.follower.folder().join("6.process")).unwrap();
    fs::write(job.follower.folder().join("7.process"), "state=held\0pid=8").unwrap();

    let announcements = job.announcements();
    let seen: Vec<_> = announcements.iter().map(|one| (one.pid, one.host.as_deref(), one.is_local)).collect();
    assert_eq!(seen, [(77, Some("node-1.example"), false), (78, None, false)]);
    assert!(announcements[0].rank_variables.is_empty());
    assert!(job.follower.release("../1").is_err());
}

fn keeps_the_users_libraries_and_options() {
    let preload =
        probe::Preload { library: "/p/libwavebreak-probe-2.so".into(), track_allocations: false, follow: None };
    let environment = preload.environment(|name| match name {
        "LD_PRELOAD" => Some("libasan.so.8 /old/libwavebreak-probe-1.so:/rocm/libamdhip64.so".into()),
        _ => Some("verify_asan_link_order=0:detect_leaks=0".into()),
    });
    let values: Vec<_> = environment.iter().map(|(_, value)| value.to_str().unwrap()).collect();
    let libraries = "libasan.so.8:/p/libwavebreak-probe-2.so:/rocm/libamdhip64.so";
    assert_eq!(values, [libraries, "detect_leaks=0:verify_asan_link_order=0", "off", ""]);
}

fn installs_only_where_it_is_safe() {
    let scratch = Scratch::new();
    let refusal = |folder| format!("{:#}", probe::install_in(&scratch.path(folder)).unwrap_err());
    let library = probe::install_in(&scratch.path("good")).unwrap();
    let bytes = fs::read(&library).unwrap();
    fs::write(&library, "cut short").unwrap();
    assert_eq!(fs::read(probe::install_in(&scratch.path("good")).unwrap()).unwrap(), bytes);

    assert!(refusal("my folder").contains("LD_PRELOAD cannot name a space"));
    std::os::unix::fs::symlink(scratch.path("good"), scratch.path("link")).unwrap();
    assert!(refusal("link").contains("not this user's own folder"));
    fs::set_permissions(scratch.path("good"), fs::Permissions::from_mode(0o777)).unwrap();
    assert!(refusal("good").contains("other users can write there"));
    assert!(refusal("good/inner").contains("any user can replace"));
}

fn installs_by_script_too() {
    let scratch = Scratch::new();
    let run = |script| Run::new("sh").arg("-c").arg(script).within(&scratch).run();
    let outcome = probe::install_scripts().into_iter().map(run).collect::<Vec<_>>().pop().unwrap();
    assert_eq!(scratch.path("home/.cache/wavebreak").read_dir().unwrap().count(), 1);
    assert_eq!(run(probe::find_script()).stdout, outcome.stdout);
    let written = outcome.stdout.strip_prefix("probe: ").unwrap().trim_end();
    assert!(Path::new(written).starts_with(scratch.path("home/.cache/wavebreak")), "{written}");
    assert_eq!(fs::read(written).unwrap(), fs::read(probe::install_in(&scratch.path("direct")).unwrap()).unwrap());
}

fn the_probe_needs_only_an_old_c_library() {
    use object::{Object, ObjectSection};
    let scratch = Scratch::new();
    let bytes = fs::read(probe::install_in(&scratch.path("probe")).unwrap()).unwrap();
    let library = object::File::parse(&*bytes).unwrap();
    assert!(library.section_by_name(".gnu.version_r").is_none(), "it asks for versions of symbols");

    // Every name that it needs or exports, and every library that it needs.
    let names = library.section_by_name(".dynstr").unwrap().data().unwrap();
    let names = str::from_utf8(names).unwrap().split('\0');
    let mut others: Vec<_> =
        names.filter(|name| !name.is_empty() && !name.contains("hip") && !name.contains("open")).collect();
    others.sort();
    let expected = "_Exit __asan_default_options _dl_debug_addr _exit _r_debug bcmp dl_iterate_phdr dlclose dlsym getenv \
        memcmp memcpy memmove memset environ execv execve execvp execvpe posix_spawn posix_spawnp prctl \
        program_invocation_short_name setenv signal sigprocmask strlen wavebreak_checks wavebreak_probe";
    assert!(others.len() > 10 && others.iter().all(|name| expected.split(' ').any(|one| one == *name)), "{others:?}");
}
