//! Ctrl-C.

use std::time::Duration;

use super::*;

const SIGSTOP_COMMAND: &str = r#"-interpreter-exec console "shell exec sh -c 'exec </dev/null; kill -s"#;

async fn continue_all(gdb: &mut ScriptedGdb) {
    gdb.debugger.tell(Resume::continuing(ThreadId(1)));
    gdb.expect("-exec-continue").await.running(1).set_running(2).set_running(3).set_running(4);
    gdb.pass(Duration::ZERO).await;
}

/// Plays a step that does not end.
async fn endless_step(gdb: &mut ScriptedGdb) -> JoinHandle<Result<()>> {
    let step = press_next(gdb);
    gdb.expect("-exec-next").await.running(2).pass(Duration::from_secs(1)).await;
    step
}

/// In all-stop mode an interrupt is a SIGINT, and only a host thread can take it.
#[test]
fn a_host_thread_is_resumed_to_take_the_signal() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        let (step, ctrl_c) = (endless_step(gdb).await, press_ctrl_c(gdb));
        gdb.expect("-exec-interrupt --thread-group i1").await.done();
        assert_eq!(gdb.expect("-exec-continue --thread 1").await.locking, "on");
        gdb.running(1).stopped(1, HOST_PC, SIGINT).finish(ctrl_c).await.unwrap();
        gdb.finish(step).await.unwrap();
        assert_eq!(shown(gdb), "signal SIGINT in 1 at 0x900");
    });
}

/// GDB sends no signal to a stopped program, so nothing would stop the host thread that was resumed for it.
#[test]
fn a_step_that_ends_just_before_the_interrupt_leaves_nothing_running() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        let (step, ctrl_c) = (endless_step(gdb).await, press_ctrl_c(gdb));
        gdb.expect("-exec-interrupt").await.stopped(2, PLAIN + 4, STEPPED).done();
        gdb.expect("-exec-continue --thread 1").await.running(1);
        gdb.expect("-exec-interrupt").await.done().stopped(1, HOST_PC, SIGINT).finish(ctrl_c).await.unwrap();
        gdb.finish(step).await.unwrap();
    });
}

#[test]
fn a_step_that_ends_just_after_the_interrupt_leaves_nothing_running() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        let (step, ctrl_c) = (endless_step(gdb).await, press_ctrl_c(gdb));
        gdb.expect("-exec-interrupt").await.done();
        gdb.expect("-exec-continue --thread 1").await.stopped(2, PLAIN + 4, STEPPED).running(1);
        gdb.pass(Duration::from_millis(100)).await;
        assert!(!ctrl_c.is_finished());
        gdb.stopped(1, HOST_PC, SIGINT).finish(ctrl_c).await.unwrap();
        gdb.finish(step).await.unwrap();
    });
}

#[test]
fn ctrl_c_between_the_reply_and_the_running_record_is_not_lost() {
    scripted::run(NonStop, PLAIN, async |gdb| {
        let step = press_next(gdb);
        gdb.expect("-exec-next").await.reply("^running").pass(Duration::ZERO).await;
        let ctrl_c = press_ctrl_c(gdb);
        gdb.pass(Duration::from_millis(50)).await.set_running(2).write("(gdb) ");
        gdb.expect("-exec-interrupt").await.done().stopped(2, PLAIN, NO_SIGNAL).finish(ctrl_c).await.unwrap();
        gdb.finish(step).await.unwrap();
    });
}

/// A breakpoint's commands end in `continue`, and the interrupt came while GDB ran them.
#[test]
fn an_interrupt_that_is_lost_in_a_brief_stop_is_sent_again() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        continue_all(gdb).await;
        let ctrl_c = press_ctrl_c(gdb);
        gdb.expect("-exec-interrupt").await.hit(2, USER_BREAKPOINT).set_running(1).set_running(2).done();
        gdb.expect("-exec-interrupt").await.done().stopped(1, HOST_PC, SIGINT).finish(ctrl_c).await.unwrap();
    });
}

#[test]
fn gdb_is_signalled_if_it_reads_no_command() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        continue_all(gdb).await;
        let ctrl_c = press_ctrl_c(gdb);
        let token = gdb.expect("-exec-interrupt").await.token();
        gdb.expect(SIGINT_TO_GDB).await.stopped(1, HOST_PC, SIGINT).write(token + "^done");
        gdb.finish(ctrl_c).await.unwrap();
    });
}

#[test]
fn a_program_that_blocks_sigint_gets_sigstop() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        continue_all(gdb).await;
        let ctrl_c = press_ctrl_c(gdb);
        gdb.expect("-exec-interrupt").await.done();
        gdb.expect(SIGSTOP_COMMAND).await.done();
        gdb.stopped(1, HOST_PC, r#"reason="signal-received",signal-name="SIGSTOP""#).finish(ctrl_c).await.unwrap();
    });
}

#[test]
fn threads_that_come_and_go_do_not_put_off_sigstop() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        continue_all(gdb).await;
        let ctrl_c = press_ctrl_c(gdb);
        let churn = gdb.start(async |debugger| {
            for line in
                ["created", "exited"].iter().cycle().map(|event| format!(r#"=thread-{event},id="9",group-id="i1""#))
            {
                debugger.live().record(debugger.id(), crate::journal::Event::Received(line.into()));
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        gdb.expect("-exec-interrupt").await.done();
        gdb.expect(SIGSTOP_COMMAND).await.done();
        churn.abort();
        gdb.exited(9).stopped(1, HOST_PC, SIGINT).finish(ctrl_c).await.unwrap();
    });
}

/// GDB announces each wave of a full GPU before it reports the stop, and reads no command meanwhile.
#[test]
fn a_slow_report_of_many_waves_is_waited_for() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        continue_all(gdb).await;
        let ctrl_c = press_ctrl_c(gdb);
        gdb.expect("-exec-interrupt").await.done();
        for wave in 5..50 {
            gdb.created(wave, PLAIN).set_running(wave).stay_busy(Duration::from_millis(300)).await;
        }
        gdb.stopped(1, HOST_PC, SIGINT).finish(ctrl_c).await.unwrap();
    });
}

#[test]
fn a_wave_that_is_found_during_the_interrupt_is_interrupted_too() {
    scripted::run(NonStop, PLAIN, async |gdb| {
        let_run(gdb, 1).await;
        let ctrl_c = press_ctrl_c(gdb);
        gdb.expect("-exec-interrupt").await.done().created(5, PLAIN).set_running(5).stopped(1, HOST_PC, NO_SIGNAL);
        gdb.expect("-exec-interrupt").await.done().stopped(5, PLAIN, NO_SIGNAL).finish(ctrl_c).await.unwrap();
    });
}

#[test]
fn a_program_that_cannot_be_stopped_is_an_error() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        let (_step, ctrl_c) = (endless_step(gdb).await, press_ctrl_c(gdb));
        gdb.expect("-exec-interrupt").await.done();
        gdb.expect("-exec-continue --thread 1").await.running(1);
        gdb.expect(SIGSTOP_COMMAND).await.done().finish(ctrl_c).await.unwrap_err();
        assert_eq!(gdb.running_threads(), [1, 2]);
        gdb.stopped(1, HOST_PC, SIGINT);
    });
}

#[test]
fn ctrl_c_at_a_stop_sends_nothing() {
    scripted::run(AllStop, PLAIN, async |gdb| {
        let ctrl_c = press_ctrl_c(gdb);
        gdb.finish(ctrl_c).await.unwrap();
        assert_eq!(shown(gdb), "Stepped in 2 at 0x200");
    });
}
