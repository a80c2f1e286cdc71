//! Steps that take a workgroup, waves 2 and 3, across a barrier.

use std::time::Duration;

use super::*;

const ARRIVED: &str = "Stepped in 2 at 0x108";

/// Starts a step, and plays it until wave 2 has reached the barrier and is resumed there.
async fn step_to_barrier(gdb: &mut ScriptedGdb) -> JoinHandle<Result<()>> {
    let step = press_next(gdb);
    gdb.expect("-exec-next --thread 2").await.running(2).hit(2, BARRIER);
    gdb.expect("-exec-continue --thread 2").await.running(2);
    step
}

#[test]
fn either_wave_may_report_first() {
    for (first, second) in [(2, 3), (3, 2)] {
        scripted::run(AllStop, SYNCED, async |gdb| {
            let before = stops_shown(gdb);
            let step = step_to_barrier(gdb).await;
            assert_eq!(gdb.expect("-exec-continue --thread 3").await.locking, "on");
            gdb.running(3).moved(second, PAST_BARRIER).hit(first, PAST_BARRIER).finish(step).await.unwrap();
            assert_eq!((&*shown(gdb), stops_shown(gdb)), (ARRIVED, before + 1));
        });
        scripted::run(NonStop, SYNCED, async |gdb| {
            let step = step_to_barrier(gdb).await;
            gdb.expect("-exec-continue --thread 3").await.running(3);
            gdb.hit(first, PAST_BARRIER).hit(second, PAST_BARRIER).finish(step).await.unwrap();
            assert_eq!(shown(gdb), ARRIVED);
        });
    }
}

/// On hardware the waves leave a barrier at different times, and the first one's stop catches the others.
#[test]
fn a_wave_that_is_caught_in_the_barrier_is_resumed_again() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.running(3).hit(3, PAST_BARRIER);
        gdb.expect("-exec-continue --thread 2").await.running(2).hit(2, PAST_BARRIER).finish(step).await.unwrap();
        assert_eq!(shown(gdb), ARRIVED);
    });
}

/// Wave 3 was in the barrier already, so wave 2 passes it before GDB reads the next command.
#[test]
fn a_stop_may_cross_the_next_resume() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.hit(2, PAST_BARRIER).running(3);
        gdb.pass(Duration::from_millis(100)).await.hit(3, PAST_BARRIER).finish(step).await.unwrap();
        assert_eq!(shown(gdb), ARRIVED);
    });
}

/// Wave 3 was a whole iteration behind, so it first comes out of the previous barrier.
#[test]
fn a_wave_that_lags_is_resumed_again_when_the_others_wait_for_it() {
    scripted::run(NonStop, SYNCED, async |gdb| {
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.running(3).hit(3, PAST_BARRIER);
        gdb.expect("-exec-continue --thread 3").await.running(3).hit(3, PAST_BARRIER).hit(2, PAST_BARRIER);
        gdb.finish(step).await.unwrap();
        assert_eq!(shown(gdb), ARRIVED);
    });
}

#[test]
fn a_wave_may_end_and_never_reach_the_barrier() {
    for mode in [AllStop, NonStop] {
        scripted::run(mode, SYNCED, async |gdb| {
            let step = step_to_barrier(gdb).await;
            gdb.expect("-exec-continue --thread 3").await.running(3).exited(3).pass(Duration::from_secs(2)).await;
            gdb.hit(2, PAST_BARRIER).finish(step).await.unwrap();
            assert_eq!(shown(gdb), ARRIVED);
        });
    }
}

#[test]
fn another_workgroups_stop_does_not_end_the_step() {
    scripted::run(NonStop, SYNCED, async |gdb| {
        let_run(gdb, 1).await;
        let_run(gdb, 4).await;
        let step = press_next(gdb);
        gdb.expect("-exec-next").await.running(2).hit(2, BARRIER).hit(4, USER_BREAKPOINT);
        gdb.expect("-exec-continue --thread 2").await.running(2);
        gdb.expect("-exec-continue --thread 3").await.running(3).hit(2, PAST_BARRIER).hit(3, PAST_BARRIER);
        gdb.stopped(1, HOST_PC, STEPPED).finish(step).await.unwrap();
        assert_eq!(shown(gdb), ARRIVED);
    });
}

#[test]
fn a_fault_on_the_way_to_the_barrier_is_shown() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.running(3).stopped(3, SYNCED, SIGSEGV);
        gdb.finish(step).await.unwrap();
        assert_eq!(shown(gdb), "signal SIGSEGV in 3 at 0x100");
    });
}

/// Wave 2 would wait at the barrier for ever.
#[test]
fn a_fault_stops_the_waves_that_wait_for_it() {
    scripted::run(NonStop, SYNCED, async |gdb| {
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.running(3).stopped(3, SYNCED, SIGSEGV);
        gdb.expect("-exec-interrupt --thread 2").await.done().stopped(2, BARRIER, NO_SIGNAL);
        gdb.finish(step).await.unwrap();
        assert_eq!(shown(gdb), "signal SIGSEGV in 3 at 0x100");
    });
}

#[test]
fn a_fault_is_not_hidden_by_a_later_stop() {
    scripted::run(NonStop, SYNCED, async |gdb| {
        let_run(gdb, 4).await;
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.running(3).stopped(4, SYNCED, SIGSEGV);
        gdb.hit(2, PAST_BARRIER).hit(3, PAST_BARRIER).finish(step).await.unwrap();
        assert_eq!(shown(gdb), "signal SIGSEGV in 4 at 0x100");
    });
}

/// Wave 3 then runs alone, and waits for the faulted wave.
#[test]
fn a_fault_that_crosses_the_next_resume_is_shown() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.stopped(2, BARRIER, SIGSEGV).running(3);
        gdb.expect("-exec-interrupt").await.done();
        gdb.expect("-exec-continue --thread 1").await.running(1).stopped(1, HOST_PC, SIGINT);
        gdb.finish(step).await.unwrap();
        assert_eq!(shown(gdb), "signal SIGSEGV in 2 at 0x104");
    });
}

/// With nothing to stop them, the waves would run to the end of the kernel.
#[test]
fn no_wave_is_resumed_without_its_breakpoint() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = press_next(gdb);
        gdb.expect("-exec-next").await.running(2).hit(2, BARRIER);
        let error = gdb.expect("-break-insert").await.error("Cannot access memory").finish(step).await.unwrap_err();
        assert!(format!("{error:#}").contains("Cannot access memory"), "{error:#}");
        assert_eq!(shown(gdb), "Stepped in 2 at 0x104");
    });
}

#[test]
fn the_step_ends_if_gdb_dies_at_the_barrier() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.running(3).die().await;
        assert_eq!(gdb.finish(step).await.unwrap_err().downcast_ref(), Some(&Unavailable::Ended));
    });
}

#[test]
fn ctrl_c_ends_the_wait_for_a_wave_that_never_arrives() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.running(3).pass(Duration::from_secs(20)).await;
        let ctrl_c = press_ctrl_c(gdb);
        gdb.expect("-exec-interrupt").await.done();
        gdb.expect("-exec-continue --thread 1").await.running(1).stopped(1, HOST_PC, SIGINT);
        gdb.finish(ctrl_c).await.unwrap();
        gdb.finish(step).await.ok();
        assert_eq!(shown(gdb), "signal SIGINT in 1 at 0x900");
    });
}

#[test]
fn no_wave_is_resumed_after_ctrl_c() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = press_next(gdb);
        gdb.expect("-exec-next").await.running(2).hit(2, BARRIER);
        gdb.expect("-exec-continue --thread 2").await;
        let ctrl_c = press_ctrl_c(gdb);
        gdb.running(2).expect(SIGINT_TO_GDB).await;
        gdb.expect("-exec-interrupt").await.done();
        gdb.expect("-exec-continue --thread 1").await.running(1).stopped(1, HOST_PC, SIGINT);
        gdb.finish(ctrl_c).await.unwrap();
        gdb.finish(step).await.ok();
        assert_eq!(shown(gdb), "signal SIGINT in 1 at 0x900");
    });
}

/// Without the listing the barrier is unknown, and a step would never end.
#[test]
fn ctrl_c_during_the_search_for_barriers_cancels_the_step() {
    scripted::run(AllStop, SYNCED, async |gdb| {
        let step = press_next(gdb);
        gdb.expect("-data-disassemble --thread 2 -a").await;
        let ctrl_c = press_ctrl_c(gdb);
        gdb.error("Quit").expect(SIGINT_TO_GDB).await;
        gdb.finish(ctrl_c).await.unwrap();
        gdb.finish(step).await.unwrap_err();

        let step = step_to_barrier(gdb).await;
        gdb.expect("-exec-continue --thread 3").await.running(3).moved(3, PAST_BARRIER).hit(2, PAST_BARRIER);
        gdb.finish(step).await.unwrap();
    });
}
