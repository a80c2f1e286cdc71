//! Steps in code with no barrier.

use std::time::Duration;

use super::*;

#[test]
fn a_step_moves_one_wave() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        let step = press_next(gdb);
        assert_eq!(gdb.expect("-exec-next --thread 2 --lane 0").await.locking, "step");
        gdb.running(2).stopped(2, PLAIN + 4, STEPPED).finish(step).await.unwrap();
        assert_eq!(shown(gdb), "Stepped in 2 at 0x204");
    });
}

#[test]
fn another_waves_stop_does_not_end_a_step() {
    scripted::run(NonStop, PLAIN, async |gdb| {
        let_run(gdb, 4).await;
        let step = press_next(gdb);
        gdb.expect("-exec-next").await.hit(4, USER_BREAKPOINT).running(2).pass(Duration::from_secs(5)).await;
        assert!(!step.is_finished());
        gdb.stopped(2, PLAIN + 4, STEPPED).finish(step).await.unwrap();
        assert_eq!(shown(gdb), "Stepped in 2 at 0x204");
    });
}

#[test]
fn a_wave_that_gdb_finds_during_a_step_is_not_taken_to_run() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        let step = press_next(gdb);
        gdb.expect("-exec-next").await.running(2).stopped(2, PLAIN + 4, STEPPED);
        gdb.created(5, PLAIN).write(r#"*running,thread-id="5""#).finish(step).await.unwrap();
        assert_eq!(shown(gdb), "Stepped in 2 at 0x204");
        assert!(!gdb.debugger.target().is_running());
    });
}

/// GDB answers one token twice, and sends no `*stopped`, if it cannot insert a breakpoint.
#[test]
fn a_step_that_fails_after_it_began_ends() {
    for (mode, pc) in itertools::iproduct!([AllStop, NonStop], [PLAIN, SYNCED]) {
        scripted::run(mode, pc, async |gdb| {
            let step = press_next(gdb);
            gdb.expect("-exec-next").await.reply("^running").write(r#"*running,thread-id="2""#);
            gdb.error("Command aborted.").finish(step).await.unwrap();
            assert!(gdb.debugger.live().session().console.lines().any(|line| line.text.contains("Command aborted.")));
        });
    }
}

#[test]
fn a_refused_step_gives_gdbs_reason() {
    for pc in [PLAIN, SYNCED] {
        scripted::run(AllStop, pc, async |gdb| {
            let (step, before) = (press_next(gdb), stops_shown(gdb));
            let error = gdb.expect("-exec-next").await.error("Cannot find bounds").finish(step).await.unwrap_err();
            assert_eq!((error.to_string(), stops_shown(gdb)), ("Cannot find bounds".into(), before));
        });
    }
}

/// ROCgdb follows the exit with a bare `*stopped`. GDB 18.1 sends none.
#[test]
fn the_end_of_a_stepped_wave_is_one_stop() {
    for (mode, pc, has_bare_stop) in itertools::iproduct!([AllStop, NonStop], [PLAIN, SYNCED], [true, false]) {
        scripted::run(mode, pc, async |gdb| {
            let (step, before) = (press_next(gdb), stops_shown(gdb));
            gdb.expect("-exec-next").await.running(2).exited(2);
            if has_bare_stop {
                gdb.stop_record("");
            }
            gdb.finish(step).await.unwrap();
            assert_eq!((&*shown(gdb), stops_shown(gdb)), (r#"WaveEnded("(0,0,0)/0")"#, before + 1));
            assert_eq!(gdb.debugger.target().focus.thread, Some(ThreadId(3)));
        });
    }
}

#[test]
fn gdb_is_asked_until_it_notices_that_the_wave_has_ended() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        let step = press_next(gdb);
        gdb.expect("-exec-next").await.running(2);
        gdb.expect("-list-thread-groups").await.done();
        gdb.expect("-list-thread-groups").await.exited(2).done().finish(step).await.unwrap();
        assert_eq!(shown(gdb), r#"WaveEnded("(0,0,0)/0")"#);
    });
}

#[test]
fn a_hit_that_gdb_held_back_does_not_use_up_the_step() {
    scripted::run(AllStop, USER_BREAKPOINT, async |gdb| {
        let focus = gdb.debugger.target().focus_on(gdb.debugger.target().threads.get(ThreadId(3)).unwrap());
        gdb.debugger.note(crate::journal::Note::Focused(focus));
        let (step, before) = (press_next(gdb), stops_shown(gdb));
        gdb.expect("-exec-next --thread 3").await.running(3).hit(3, USER_BREAKPOINT);
        gdb.expect("-exec-next --thread 3").await.running(3).stopped(3, PLAIN, STEPPED).finish(step).await.unwrap();
        assert_eq!((&*shown(gdb), stops_shown(gdb)), ("Stepped in 3 at 0x200", before + 1));
    });
}

#[test]
fn a_step_ends_when_the_process_is_killed() {
    for (mode, pc) in itertools::iproduct!([AllStop, NonStop], [PLAIN, SYNCED]) {
        scripted::run(mode, pc, async |gdb| {
            let step = press_next(gdb);
            gdb.expect("-exec-next").await.running(2).exited(1).exited(2).exited(3).exited(4);
            gdb.write(r#"=thread-group-exited,id="i1""#);
            gdb.stop_record(r#",reason="exited-signalled",signal-name="SIGKILL""#).finish(step).await.unwrap();
            assert!(shown(gdb).starts_with(r#"Terminated(Signal { name: "SIGKILL""#), "{}", shown(gdb));
        });
    }
}

#[test]
fn a_step_ends_when_gdb_dies() {
    for pc in [PLAIN, SYNCED] {
        scripted::run(AllStop, pc, async |gdb| {
            let step = press_next(gdb);
            gdb.expect("-exec-next").await.running(2).die().await;
            assert_eq!(gdb.finish(step).await.unwrap_err().downcast_ref(), Some(&Unavailable::Ended));
        });
    }
}

#[test]
fn a_command_that_resumes_nothing_waits_for_no_exit() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        (1..=4).for_each(|thread| _ = gdb.exited(thread));
        gdb.write(r#"=thread-group-exited,id="i1",exit-code="0""#).pass(Duration::from_secs(1)).await;
        let lines = vec!["layout split".into()];
        let command = gdb.start(async |debugger| crate::procedures::console::execute(&debugger, lines, true).await);
        gdb.pass(Duration::from_millis(100)).await;
        assert!(command.is_finished() && !gdb.debugger.target().has_process());
    });
}
