/* Hooks through which the rest of GDB reaches the ROCgdb-like extras.

   This file is part of softgpu's patch to GDB.

   This program is free software; you can redistribute it and/or modify
   it under the terms of the GNU General Public License as published by
   the Free Software Foundation; either version 3 of the License, or
   (at your option) any later version.

   This program is distributed in the hope that it will be useful,
   but WITHOUT ANY WARRANTY; without even the implied warranty of
   MERCHANTABILITY or FITNESS FOR A PARTICULAR PURPOSE.  See the
   GNU General Public License for more details.

   You should have received a copy of the GNU General Public License
   along with this program.  If not, see <http://www.gnu.org/licenses/>.  */

#ifndef GDB_ROCM_SURFACE_H
#define GDB_ROCM_SURFACE_H

#include "gdbsupport/function-view.h"

struct block;
struct bpstat;
struct cmd_list_element;
struct inferior;
struct symbol;
struct symtab_and_line;
struct thread_info;
struct varobj;
struct watchpoint;
class frame_info_ptr;
class ui_out;
namespace expr { class operation; }

/* False if SOFTGPU_UPSTREAM=1 switched the extras off.  The hooks
   below then leave GDB's behavior as it is upstream.  */
extern const bool rocm_surface;

/* Lanes (rocm-lanes.c).  */

/* Whether TP, which may be null, is a live wave.  */
extern bool rocm_has_lanes (thread_info *tp);

/* The selected thread if it has lanes, else null.  */
extern thread_info *rocm_current_wave ();

/* TP's current lane, or -1 if it has no lanes.  */
extern int rocm_lane (thread_info *tp);

/* Throw an error unless TP has a lane LANE.  */
extern void rocm_check_lane (thread_info *tp, LONGEST lane);

/* Make LANE the selected thread's current lane.  */
extern void rocm_set_lane (LONGEST lane);

/* Likewise, and go to the innermost frame if the lane changes.  */
extern void rocm_select_lane (LONGEST lane);

/* Whether the current lane of the stopped wave TP is active.  */
extern bool rocm_lane_active_p (thread_info *tp);
extern void rocm_warn_if_lane_inactive ();

/* ", lane N" for a wave, else "".  */
extern std::string rocm_lane_suffix (thread_info *tp);

/* The target id of TP's current lane, or of TP if it has none.  */
extern std::string rocm_focus_target_id (thread_info *tp);

/* Emit TP's "lane-id" field, if it has lanes.  */
extern void rocm_print_lane_id (ui_out *uiout, thread_info *tp);

extern const char *rocm_wave_name (thread_info *tp);
extern void rocm_print_lanes (ui_out *uiout, const char *list);

/* Select lane LANE of the wave with global number THREAD for the
   lifetime of this object.  Does nothing if LANE is -1.  If the wave is
   gone, its memory reads as an error rather than as another's.  */
class scoped_rocm_lane
{
public:
  scoped_rocm_lane (int thread, int lane);
  ~scoped_rocm_lane ();
  DISABLE_COPY_AND_ASSIGN (scoped_rocm_lane);

private:
  struct saved;
  std::unique_ptr<saved> m_saved;
};

/* True within a scoped_rocm_lane whose wave is gone.  */
extern bool rocm_lane_orphaned;

/* The lane VAR is bound to, or -1 (varobj.c).  */
extern int varobj_get_lane_id (const varobj *var);

/* Note TP's active lanes as the ones that hit BS.  Return false if BS
   counts lanes and there is none.  */
extern bool rocm_begin_hit (const bpstat *bs, thread_info *tp);

/* Keep the lanes that hit BS for which COND holds, and return whether
   any is left.  If BS does not count lanes, just return COND ().  */
extern bool rocm_test_condition (const bpstat *bs, thread_info *tp,
				 gdb::function_view<bool ()> cond);

/* Call ACTION in the first lane that hit BS, and stay there if BS is
   the first entry of the chain HEAD that stops.  */
extern void rocm_accept_hit (const bpstat *head, const bpstat *bs,
			     thread_info *tp,
			     gdb::function_view<void ()> action);
extern void rocm_print_hit_lanes (const bpstat *bs, ui_out *uiout);

/* Tie W, until it is forgotten, to the current lane if ADDR, which it
   watches, is in the selected wave's own memory.  */
extern void rocm_note_watched_address (watchpoint *w, CORE_ADDR addr);
extern void rocm_forget_watchpoint (watchpoint *w);
extern scoped_rocm_lane rocm_enter_watched_lane (watchpoint *w);

/* Move the wave whose stop is about to be shown to an active lane.  */
extern void rocm_choose_stop_lane ();

/* Whether TP runs code that its current lane takes no part in.  */
extern bool rocm_lane_masked_p (thread_info *tp);

/* What a source-level step of TP, now at SAL, must do for the sake of
   its current lane.  */
enum class rocm_step { as_usual, keep_going, stop };
extern rocm_step rocm_step_action (thread_info *tp,
				   const symtab_and_line &sal);

/* If NAME is threadIdx or the like, and device code in BLOCK does not
   mean the local SYM by it, an operation that computes it.  */
extern std::unique_ptr<expr::operation> rocm_builtin_operation
  (const std::string &name, symbol *sym, const block *block);

/* Address spaces (rocm-aspace.c).  An address carries the DWARF number
   of its space in its top 8 bits.  */

enum rocm_space
{
  ROCM_GLOBAL = 0,
  ROCM_GENERIC = 1,
  ROCM_LOCAL = 3,
  ROCM_PRIVATE_LANE = 5,
  ROCM_PRIVATE_WAVE = 6,
};

static inline CORE_ADDR
rocm_address (int space, CORE_ADDR offset)
{
  return (CORE_ADDR) space << 56 | (offset << 8 >> 8);
}

static inline int
rocm_space_of (CORE_ADDR addr)
{
  return addr >> 56;
}

/* Whether the extras apply to code of GDBARCH.  */
extern bool rocm_arch_p (gdbarch *gdbarch);

/* Whether the selected thread is a wave to which ADDR is something else
   than a plain global address.  */
extern bool rocm_segment_address_p (CORE_ADDR addr);

/* Access such an address as LANE (-1: the current one) sees it.  Return
   the number of bytes moved, 0 on failure.  */
extern size_t rocm_xfer_segment (CORE_ADDR addr, int lane, gdb_byte *readbuf,
				 const gdb_byte *writebuf, size_t len);

/* "SPACE#0x..." with at least DIGITS digits, or null for a global
   address.  */
extern const char *rocm_address_text (gdbarch *gdbarch, CORE_ADDR addr,
				      int digits);

/* ADDR, with a generic address replaced by the one it stands for.  */
extern CORE_ADDR rocm_canonical_address (CORE_ADDR addr);

/* VAL, or the generic pointer that the program must be given for it.  */
extern value *rocm_value_to_store (value *val);

/* Emit the fields of =memory-changed that tell whose memory ADDR is.
   Return false, emitting nothing, if it is not a wave's own.  */
extern bool rocm_print_memory_owner (ui_out *uiout, CORE_ADDR addr);

/* The operation SPACE#OPERAND.  */
extern std::unique_ptr<expr::operation> rocm_aspace_operation
  (std::string space, std::unique_ptr<expr::operation> operand);

/* Frames (rocm-frame.c).  */

extern void rocm_init_gdbarch (gdbarch *gdbarch);

/* FRAME's base.  BASE_REGISTER gives the DWARF number of the register
   that holds it, or -1; a kernel needs none.  */
extern CORE_ADDR rocm_frame_base (const frame_info_ptr &frame,
				  gdb::function_view<int ()> base_register);

/* If FRAME is amid a sequence that sets exec aside to spill a whole
   register, the mask that it will put back.  */
extern std::optional<uint64_t> rocm_suspended_exec
  (const frame_info_ptr &frame);

/* Whether device code runs straight from FROM to TO.  */
extern bool rocm_same_basic_block_p (gdbarch *gdbarch, CORE_ADDR from,
				     CORE_ADDR to);

/* Agents, queues, dispatches and settings (rocm-info.c).  */

extern void rocm_process_attached (inferior *inf);
extern void rocm_add_settings (cmd_list_element **set_list,
			       cmd_list_element **show_list);

/* Emit the fields that follow "value" in the MI reply to show C.  */
extern void rocm_print_setting_details (ui_out *uiout, cmd_list_element *c);

/* Whether precise memory is in effect (amd-dbgapi-target.c).  */
extern bool amd_dbgapi_precise_memory_enabled (inferior *inf);

/* HIP errors (rocm-hiperr.c).  */

extern void rocm_mi_catch_hiperr (const char *, const char *const *, int);

#endif /* GDB_ROCM_SURFACE_H */
