//! GDB's scheduler locking, which decides who moves when one thread is resumed.

use crate::gdb::Debugger;
use crate::protocol::*;
use crate::session::ProcessOrigin;

/// Sets GDB's scheduler locking, without waiting: the command that needs it follows in the same round trip.
pub fn lock(gdb: &Debugger, locking: Locking) {
    let is_needed = {
        let target = gdb.target();
        target.locking != locking && !target.non_stop && target.has_process() && target.origin != ProcessOrigin::Core
    };
    if is_needed {
        gdb.tell(SetLocking(locking));
    }
}

/// Makes a continue move everything, unless the user chose otherwise.
pub fn unlock(gdb: &Debugger) {
    let (now, chosen) = (gdb.target().locking, gdb.target().chosen_locking);
    lock(gdb, chosen.unwrap_or(if now == Locking::On { Locking::Step } else { now }));
}
