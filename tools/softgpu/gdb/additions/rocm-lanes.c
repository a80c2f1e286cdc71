/* The lanes of AMD GPU waves.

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

#include "rocm-query.h"

#include "arch-utils.h"
#include "block.h"
#include "breakpoint.h"
#include "buffered-streams.h"
#include "cli/cli-cmds.h"
#include "cli/cli-utils.h"
#include "expression.h"
#include "gdbsupport/unordered_map.h"
#include "inferior.h"
#include "language.h"
#include "objfiles.h"
#include "observable.h"
#include "top.h"
#include "ui-out.h"
#include "ui.h"
#include "value.h"

#include <array>

const bool rocm_surface = [] ()
  {
    const char *upstream = getenv ("SOFTGPU_UPSTREAM");
    return upstream == nullptr || !streq (upstream, "1");
  } ();

bool rocm_lane_orphaned = false;

/* "maint set lane-divergence-support".  */
static bool lane_divergence_support = true;

using triple = std::array<uint32_t, 3>;

/* What is known about a wave.  All but the last few members are fixed
   for its life.  */

struct wave_lanes
{
  explicit wave_lanes (thread_info *tp);

  /* The work-item, within its work-group, that LANE stands for.  */
  triple work_item (int lane) const
  {
    uint32_t flat = number_in_group * size + lane;
    return { flat % extent[0], flat / extent[0] % extent[1],
	     flat / extent[0] / extent[1] };
  }

  uint64_t used_mask () const
  { return used == 64 ? ~(uint64_t) 0 : ((uint64_t) 1 << used) - 1; }

  std::string group_text () const
  {
    return (placed ? string_printf ("(%u,%u,%u)", group[0], group[1], group[2])
	    : "(?,?,?)");
  }

  std::string number_text () const
  { return placed ? std::to_string (number_in_group) : "?"; }

  std::string work_item_text (int lane) const
  {
    if (!placed)
      return "[?,?,?]";
    triple item = work_item (lane);
    return string_printf ("[%u,%u,%u]", item[0], item[1], item[2]);
  }

  std::string target_id (int lane) const
  {
    return string_printf ("AMDGPU Lane %s/%d %s%s", ids.c_str (), lane,
			  group_text ().c_str (),
			  work_item_text (lane).c_str ());
  }

  /* "AGENT:QUEUE:DISPATCH:WAVE".  */
  std::string ids;

  /* How many lanes there are, and how many of them have a work-item.  */
  int size = 0;
  int used = 0;

  /* Whether the wave's place in its dispatch, below, is known.  */
  bool placed = false;
  CORE_ADDR kernel_entry = 0;
  triple grid {}, group_size {}, group {};
  uint32_t number_in_group = 0;

  /* GROUP_SIZE, clipped at the grid's edge.  */
  triple extent {};

  std::string name;
  int current = 0;

  /* By breakpoint number, the lanes of the latest hit.  */
  gdb::unordered_map<int, uint64_t> hits;

  /* The start of the last line, and of the last line table entry, that
     a step went through with the current lane inactive.  */
  CORE_ADDR masked_line_start = 0;
  CORE_ADDR masked_entry = 0;
};

template<typename Id>
static std::string
id_text (const std::optional<Id> &id)
{
  return id.has_value () && id->handle != 0 ? pulongest (id->handle) : "?";
}

wave_lanes::wave_lanes (thread_info *tp)
{
  auto dispatch = rocm_wave_query<amd_dbgapi_dispatch_id_t>
    (tp, AMD_DBGAPI_WAVE_INFO_DISPATCH);

  ids = (id_text (rocm_wave_query<amd_dbgapi_agent_id_t>
		    (tp, AMD_DBGAPI_WAVE_INFO_AGENT))
	 + ":" + id_text (rocm_wave_query<amd_dbgapi_queue_id_t>
			    (tp, AMD_DBGAPI_WAVE_INFO_QUEUE))
	 + ":" + id_text (dispatch) + ":" + pulongest (tp->ptid.tid ()));
  size = used = (rocm_wave_query<size_t> (tp, AMD_DBGAPI_WAVE_INFO_LANE_COUNT)
		 .value_or (0));

  if (!dispatch.has_value () || *dispatch == AMD_DBGAPI_DISPATCH_NONE)
    return;

  auto get = amd_dbgapi_dispatch_get_info;
  auto entry = rocm_try_query<amd_dbgapi_global_address_t>
    (get, *dispatch, AMD_DBGAPI_DISPATCH_INFO_KERNEL_CODE_ENTRY_ADDRESS);
  auto grid_sizes = rocm_try_query<triple>
    (get, *dispatch, AMD_DBGAPI_DISPATCH_INFO_GRID_SIZES);
  auto group_sizes = rocm_try_query<std::array<uint16_t, 3>>
    (get, *dispatch, AMD_DBGAPI_DISPATCH_INFO_WORKGROUP_SIZES);
  auto coord
    = rocm_wave_query<triple> (tp, AMD_DBGAPI_WAVE_INFO_WORKGROUP_COORD);
  auto number = rocm_wave_query<uint32_t>
    (tp, AMD_DBGAPI_WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP);

  kernel_entry = entry.value_or (0);
  if (!grid_sizes || !group_sizes || !coord || !number)
    return;

  grid = *grid_sizes;
  group = *coord;
  number_in_group = *number;

  LONGEST items = 1;
  for (int i = 0; i < 3; i++)
    {
      group_size[i] = (*group_sizes)[i];
      extent[i] = std::min (group_size[i], grid[i] - group[i] * group_size[i]);
      items *= extent[i];
    }

  placed = items != 0;
  if (placed)
    used = std::clamp<LONGEST> (items - number_in_group * size, 0, size);
}

static gdb::unordered_map<thread_info *, std::unique_ptr<wave_lanes>> waves;

static wave_lanes &
lanes_of (thread_info *tp)
{
  std::unique_ptr<wave_lanes> &slot = waves[tp];
  if (slot == nullptr)
    slot = std::make_unique<wave_lanes> (tp);
  return *slot;
}

/* The lanes of TP that are both used and active; none if it runs.  */

static uint64_t
active_lanes (thread_info *tp)
{
  return (rocm_wave_query<uint64_t> (tp, AMD_DBGAPI_WAVE_INFO_EXEC_MASK)
	  .value_or (0) & lanes_of (tp).used_mask ());
}

CORE_ADDR
rocm_kernel_entry (thread_info *tp)
{
  return lanes_of (tp).kernel_entry;
}

bool
rocm_has_lanes (thread_info *tp)
{
  return (rocm_surface && tp != nullptr && ptid_is_gpu (tp->ptid)
	  && tp->state () != THREAD_EXITED);
}

thread_info *
rocm_current_wave ()
{
  /* Test the ptid first: there may be no thread_info to go with it.  */
  if (!rocm_surface || !ptid_is_gpu (inferior_ptid))
    return nullptr;

  thread_info *tp = current_inferior ()->find_thread (inferior_ptid);
  return rocm_has_lanes (tp) ? tp : nullptr;
}

int
rocm_lane (thread_info *tp)
{
  return rocm_has_lanes (tp) ? lanes_of (tp).current : -1;
}

void
rocm_check_lane (thread_info *tp, LONGEST lane)
{
  if (!rocm_has_lanes (tp) || lane < 0 || lane >= lanes_of (tp).size)
    error (_("Lane %s does not exist on this thread."), plongest (lane));
}

static thread_info *
selected_thread ()
{
  if (inferior_ptid == null_ptid)
    error (_("No thread selected."));
  return inferior_thread ();
}

void
rocm_set_lane (LONGEST lane)
{
  thread_info *tp = selected_thread ();
  rocm_check_lane (tp, lane);
  lanes_of (tp).current = lane;
}

void
rocm_select_lane (LONGEST lane)
{
  int before = rocm_lane (selected_thread ());
  rocm_set_lane (lane);
  if (lane != before)
    reinit_frame_cache ();
}

bool
rocm_lane_active_p (thread_info *tp)
{
  return active_lanes (tp) >> lanes_of (tp).current & 1;
}

void
rocm_warn_if_lane_inactive ()
{
  thread_info *tp = rocm_current_wave ();
  if (tp != nullptr && tp->internal_state () != THREAD_INT_RUNNING
      && !rocm_lane_active_p (tp))
    warning (_("Current lane is inactive."));
}

std::string
rocm_lane_suffix (thread_info *tp)
{
  return rocm_has_lanes (tp) ? string_printf (", lane %d", rocm_lane (tp)) : "";
}

std::string
rocm_focus_target_id (thread_info *tp)
{
  return (rocm_has_lanes (tp) ? lanes_of (tp).target_id (rocm_lane (tp))
	  : target_pid_to_str (tp->ptid));
}

void
rocm_print_lane_id (ui_out *uiout, thread_info *tp)
{
  if (rocm_has_lanes (tp))
    uiout->field_signed ("lane-id", rocm_lane (tp));
}

/* The demangled function name NAME without return type, scope, template
   arguments or parameters.  cp_func_name gives up on lambdas.  */

static std::string
bare_name (std::string_view name)
{
  std::string outside;
  int depth = 0;
  for (char c : name)
    if (strchr ("<({[", c) != nullptr)
      depth++;
    else if (strchr (">)}]", c) != nullptr)
      depth--;
    else if (depth == 0)
      outside += c;

  outside.erase (outside.find_last_not_of (' ') + 1);
  return outside.substr (outside.find_last_of (": ") + 1);
}

const char *
rocm_wave_name (thread_info *tp)
{
  if (!rocm_has_lanes (tp))
    return nullptr;

  wave_lanes &wave = lanes_of (tp);
  if (!wave.name.empty ())
    return wave.name.c_str ();

  minimal_symbol *kernel
    = lookup_minimal_symbol_by_pc (wave.kernel_entry).minsym;
  if (wave.kernel_entry == 0 || kernel == nullptr)
    return nullptr;

  wave.name = bare_name (kernel->natural_name ());
  if (wave.name.size () > 16)
    wave.name = string_printf ("%.11s-%04x", wave.name.c_str (),
			       htab_hash_string (wave.name.c_str ()) & 0xffff);
  return wave.name.c_str ();
}

struct scoped_rocm_lane::saved
{
  std::optional<scoped_restore_current_thread> selection;
  thread_info_ref wave;
  int lane = 0;
  bool orphaned = rocm_lane_orphaned;
};

scoped_rocm_lane::scoped_rocm_lane (int thread, int lane)
{
  if (lane < 0)
    return;

  m_saved = std::make_unique<saved> ();
  thread_info *tp = find_thread_global_id (thread);
  rocm_lane_orphaned = !rocm_has_lanes (tp);
  if (rocm_lane_orphaned)
    return;

  if (tp != rocm_current_wave ())
    {
      m_saved->selection.emplace ();
      switch_to_thread (tp);
    }
  m_saved->wave = thread_info_ref::new_reference (tp);
  m_saved->lane = std::exchange (lanes_of (tp).current, lane);
}

scoped_rocm_lane::~scoped_rocm_lane ()
{
  if (m_saved == nullptr)
    return;

  rocm_lane_orphaned = m_saved->orphaned;
  if (rocm_has_lanes (m_saved->wave.get ()))
    lanes_of (m_saved->wave.get ()).current = m_saved->lane;
}

/* Breakpoints.  */

/* Whether TP's hit of BS is a matter of lanes.  GDB's own breakpoints
   concern the wave as a whole.  */

static bool
counts_lanes_p (const bpstat *bs, thread_info *tp)
{
  const breakpoint *b = bs->breakpoint_at;
  return (rocm_has_lanes (tp) && b != nullptr && b->number > 0
	  && (b->type == bp_breakpoint || b->type == bp_hardware_breakpoint
	      || b->type == bp_dprintf));
}

static uint64_t &
hit_lanes (const bpstat *bs, thread_info *tp)
{
  return lanes_of (tp).hits[bs->breakpoint_at->number];
}

bool
rocm_begin_hit (const bpstat *bs, thread_info *tp)
{
  return (!counts_lanes_p (bs, tp)
	  || (hit_lanes (bs, tp) = active_lanes (tp)) != 0);
}

bool
rocm_test_condition (const bpstat *bs, thread_info *tp,
		     gdb::function_view<bool ()> cond)
{
  if (!counts_lanes_p (bs, tp))
    return cond ();

  wave_lanes &wave = lanes_of (tp);
  scoped_restore restore_lane = make_scoped_restore (&wave.current);
  uint64_t &hits = hit_lanes (bs, tp);

  /* A lane whose condition cannot be tested counts as a hit.  */
  std::optional<gdb_exception_error> failure;
  for (int lane = 0; lane < wave.size; lane++)
    if (hits >> lane & 1)
      {
	wave.current = lane;
	try
	  {
	    if (!cond ())
	      hits &= ~((uint64_t) 1 << lane);
	  }
	catch (const gdb_exception_error &ex)
	  {
	    if (!failure.has_value ())
	      failure.emplace (ex);
	  }
      }

  if (failure.has_value ())
    throw *failure;
  return hits != 0;
}

void
rocm_accept_hit (const bpstat *head, const bpstat *bs, thread_info *tp,
		 gdb::function_view<void ()> action)
{
  if (!counts_lanes_p (bs, tp))
    return action ();

  wave_lanes &wave = lanes_of (tp);
  int before
    = std::exchange (wave.current, __builtin_ctzll (hit_lanes (bs, tp)));
  action ();

  while (head != bs && !(head->stop && counts_lanes_p (head, tp)))
    head = head->next;
  if (head != bs || !bs->stop)
    wave.current = before;
}

void
rocm_print_hit_lanes (const bpstat *bs, ui_out *uiout)
{
  thread_info *tp = rocm_current_wave ();
  if (!counts_lanes_p (bs, tp))
    return;

  uint64_t hits = hit_lanes (bs, tp);
  std::string text;
  for (int first = 0; first < 64; first++)
    if (hits >> first & 1)
      {
	int last = first;
	while (last < 63 && (hits >> (last + 1) & 1))
	  last++;

	string_appendf (text, "%s%d", text.empty () ? "" : " ", first);
	if (last > first)
	  string_appendf (text, "-%d", last);
	first = last;
      }

  bool several = (hits & (hits - 1)) != 0;
  uiout->text (several ? "with lanes [" : "with lane ");
  uiout->field_string ("hit-lanes", text);
  uiout->text (several ? "], " : ", ");
}

/* Watchpoints on a wave's own memory: the wave and the lane of each.  */

static gdb::unordered_map<watchpoint *, std::pair<int, int>> watched_lanes;

void
rocm_note_watched_address (watchpoint *w, CORE_ADDR addr)
{
  if (!rocm_segment_address_p (addr))
    return;

  thread_info *tp = rocm_current_wave ();
  if (watched_lanes.try_emplace (w, tp->global_num, rocm_lane (tp)).second)
    w->watchpoint_thread = tp->ptid;
}

scoped_rocm_lane
rocm_enter_watched_lane (watchpoint *w)
{
  auto it = watched_lanes.find (w);
  if (it == watched_lanes.end ())
    return scoped_rocm_lane (0, -1);
  return scoped_rocm_lane (it->second.first, it->second.second);
}

static void
delete_watchpoints_of_wave (thread_info *tp, std::optional<ULONGEST>, bool)
{
  std::vector<watchpoint *> orphans;
  for (const auto &[w, owner] : watched_lanes)
    if (owner.first == tp->global_num)
      orphans.push_back (w);

  for (watchpoint *w : orphans)
    {
      gdb_printf (_("\
Watchpoint %d deleted because the program has left the block\n\
in which its expression is valid.\n"), w->number);
      delete_breakpoint (w);
    }
}

void
rocm_forget_watchpoint (watchpoint *w)
{
  watched_lanes.erase (w);
}

/* Stops and steps.  */

void
rocm_choose_stop_lane ()
{
  thread_info *tp = rocm_current_wave ();
  if (tp == nullptr)
    return;

  wave_lanes &wave = lanes_of (tp);
  wave.masked_line_start = wave.masked_entry = 0;

  uint64_t active = active_lanes (tp);
  if (!tp->control.stop_step && active != 0 && !rocm_lane_active_p (tp))
    wave.current = __builtin_ctzll (active);
}

bool
rocm_lane_masked_p (thread_info *tp)
{
  /* An unused lane would never become active.  */
  if (!lane_divergence_support || !rocm_has_lanes (tp)
      || rocm_lane (tp) >= lanes_of (tp).used)
    return false;

  std::optional<uint64_t> exec = rocm_suspended_exec (get_current_frame ());
  return !(exec.value_or (active_lanes (tp)) >> rocm_lane (tp) & 1);
}

rocm_step
rocm_step_action (thread_info *tp, const symtab_and_line &sal)
{
  if (!rocm_has_lanes (tp))
    return rocm_step::as_usual;

  CORE_ADDR pc = tp->stop_pc ();
  wave_lanes &wave = lanes_of (tp);
  bool other_line
    = sal.line != tp->current_line || sal.symtab != tp->current_symtab;

  if (rocm_lane_masked_p (tp))
    {
      if (pc == sal.pc && sal.is_stmt && other_line)
	wave.masked_line_start = pc;
      wave.masked_entry = sal.pc;
      return rocm_step::keep_going;
    }

  /* The code that lets lanes rejoin can be the first of a line.  That
     line is the lane's next, although its start has gone by.  */
  CORE_ADDR passed = std::exchange (wave.masked_line_start, 0);
  if (passed != 0 && other_line
      && find_sal_for_pc (passed, 0).line == sal.line
      && rocm_same_basic_block_p (get_frame_arch (get_current_frame ()),
				  passed, pc))
    return rocm_step::stop;

  /* Otherwise the lane has no part in the line it rejoins in.  */
  if (sal.pc == wave.masked_entry && pc != sal.pc)
    return rocm_step::keep_going;

  wave.masked_entry = 0;
  return rocm_step::as_usual;
}

/* Commands.  */

enum class lane_filter { used, all, active, inactive };

/* The state letter of LANE of TP, whose active lanes are ACTIVE.  */

static char
lane_state (thread_info *tp, uint64_t active, int lane)
{
  if (lane >= lanes_of (tp).used)
    return 'U';
  if (tp->state () == THREAD_RUNNING)
    return 'R';
  return (active >> lane & 1) ? 'A' : 'I';
}

/* Take the next lane number from PARSER, which gives 0 for junk too.  */

static int
next_lane (number_or_range_parser &parser)
{
  const char *token = parser.cur_tok ();
  int lane = parser.get_number ();
  if (lane == 0 && *token != '$' && !(*token == '0' && !c_isalpha (token[1])))
    error (_("Invalid lane ID: %s"), token);
  return lane;
}

static bool
lane_in_list_p (const char *list, int lane)
{
  if (list == nullptr || *list == '\0')
    return true;

  number_or_range_parser parser (list);
  do
    if (next_lane (parser) == lane)
      return true;
  while (*parser.cur_tok () != '\0');
  return false;
}

/* The lanes of TP that are in LIST (null: any) and pass FILTER.  */

static std::vector<int>
matching_lanes (thread_info *tp, const char *list, lane_filter filter)
{
  std::vector<int> lanes;
  if (!rocm_has_lanes (tp))
    return lanes;

  uint64_t active = active_lanes (tp);
  for (int lane = 0; lane < lanes_of (tp).size; lane++)
    {
      char state = lane_state (tp, active, lane);
      if (lane_in_list_p (list, lane)
	  && (filter == lane_filter::all
	      || (filter == lane_filter::used && state != 'U')
	      || (filter == lane_filter::active && state == 'A')
	      || (filter == lane_filter::inactive && state == 'I')))
	lanes.push_back (lane);
    }
  return lanes;
}

static bool
parse_lane_filter (const char **args, lane_filter *filter)
{
  if (check_for_argument (args, "-all"))
    *filter = lane_filter::all;
  else if (check_for_argument (args, "-active"))
    *filter = lane_filter::active;
  else if (check_for_argument (args, "-inactive"))
    *filter = lane_filter::inactive;
  else
    return false;
  return true;
}

static void
print_lanes (ui_out *uiout, const char *list, lane_filter filter)
{
  thread_info *tp = selected_thread ();
  std::vector<int> lanes = matching_lanes (tp, list, filter);
  if (lanes.empty ())
    {
      if (list == nullptr || *list == '\0')
	uiout->message (_("No lanes.\n"));
      else
	uiout->message (_("No lanes match '%s'.\n"), list);
      return;
    }

  wave_lanes &wave = lanes_of (tp);
  bool mi = uiout->is_mi_like_p ();
  std::optional<ui_out_emit_list> list_emitter;
  std::optional<ui_out_emit_table> table_emitter;
  if (mi)
    list_emitter.emplace (uiout, "lanes");
  else
    {
      size_t width = 0;
      for (int lane : lanes)
	width = std::max (width, wave.target_id (lane).size ());

      table_emitter.emplace (uiout, 5, lanes.size (), "lanes");
      uiout->table_header (1, ui_left, "current", "");
      uiout->table_header (4, ui_left, "id", "Id");
      uiout->table_header (5, ui_left, "state", "State");
      uiout->table_header (width, ui_left, "target-id", "Target Id");
      uiout->table_header (1, ui_left, "frame", "Frame");
      uiout->table_body ();
    }

  uint64_t active = active_lanes (tp);
  int current = wave.current;
  auto print_row = [&] (ui_out *, int lane)
    {
      ui_out_emit_tuple tuple_emitter (uiout);
      char state = lane_state (tp, active, lane);

      if (!mi)
	uiout->field_string ("current", lane == current ? "*" : "");
      uiout->field_signed ("id", lane);
      uiout->field_string ("state", std::string (1, state));
      uiout->field_string ("target-id", wave.target_id (lane));

      if (state == 'A')
	{
	  scoped_restore in_lane = make_scoped_restore (&wave.current, lane);
	  print_stack_frame (get_current_frame (), mi, LOCATION, 0);
	}
      else
	uiout->text (state == 'U' ? "(unused)\n"
		     : state == 'R' ? "(running)\n" : "(inactive)\n");
    };

  for (int lane : lanes)
    do_with_buffered_output (print_row, uiout, lane);
}

void
rocm_print_lanes (ui_out *uiout, const char *list)
{
  print_lanes (uiout, list, lane_filter::all);
}

static void
info_lanes_command (const char *args, int from_tty)
{
  lane_filter filter = lane_filter::used;
  while (args != nullptr && parse_lane_filter (&args, &filter))
    ;
  print_lanes (current_uiout, args, filter);
}

static void
lane_command (const char *args, int from_tty)
{
  thread_info *tp = selected_thread ();

  if (args == nullptr)
    {
      rocm_check_lane (tp, 0);
      gdb_printf (_("[Current lane is %d, thread %s (%s)]\n"), rocm_lane (tp),
		  print_thread_id (tp), rocm_focus_target_id (tp).c_str ());
      return;
    }

  rocm_select_lane (parse_and_eval_long (args));
  notify_user_selected_context_changed (USER_SELECTED_THREAD
					| USER_SELECTED_FRAME);
  rocm_warn_if_lane_inactive ();
}

static void
lane_apply_command (const char *args, int from_tty)
{
  thread_info *tp = selected_thread ();
  if (args == nullptr)
    error (_("Please specify a lane ID list"));

  std::string list;
  if (!check_for_argument (&args, "all"))
    {
      number_or_range_parser parser (args);
      while (!parser.finished ())
	{
	  int lane = next_lane (parser);
	  rocm_check_lane (tp, lane);
	  string_appendf (list, "%d ", lane);
	}
      if (list.empty ())
	error (_("Invalid lane ID: %s"), args);
      args = parser.cur_tok ();
    }

  lane_filter filter = lane_filter::used;
  bool quiet = false, cont = false, silent = false;
  while (true)
    if (check_for_argument (&args, "-q"))
      quiet = true;
    else if (check_for_argument (&args, "-c"))
      cont = true;
    else if (check_for_argument (&args, "-s"))
      silent = true;
    else if (!parse_lane_filter (&args, &filter))
      break;

  if (cont && silent)
    error (_("lane apply: -c and -s are mutually exclusive"));
  if (*args == '\0')
    error (_("Please specify a command following the lane ID list"));

  /* The command may overwrite the buffer that ARGS points into.  */
  std::string command = args;
  int thread = tp->global_num;

  for (int lane : matching_lanes (tp, list.c_str (), filter))
    {
      scoped_rocm_lane in_lane (thread, lane);
      if (rocm_lane_orphaned)
	break;

      std::string header
	= (quiet ? "" : string_printf (_("\nLane %d (%s):\n"), lane,
				       rocm_focus_target_id (tp).c_str ()));
      try
	{
	  if (silent)
	    {
	      std::string output;
	      execute_command_to_string (output, command.c_str (), from_tty,
					 gdb_stdout->term_out ());
	      if (!output.empty ())
		gdb_printf ("%s%s", header.c_str (), output.c_str ());
	    }
	  else
	    {
	      scoped_restore synchronous
		= make_scoped_restore (&current_ui->async, 0);
	      gdb_printf ("%s", header.c_str ());
	      execute_command (command.c_str (), from_tty);
	    }
	}
      catch (const gdb_exception_error &ex)
	{
	  if (cont)
	    gdb_printf ("%s\n", ex.what ());
	  else if (!silent)
	    throw;
	}
    }
}

/* Convenience variables.  */

static value *
lane_variable_value (gdbarch *gdbarch, internalvar *var, void *)
{
  std::string name = internalvar_name (var);
  thread_info *tp = rocm_current_wave ();
  const wave_lanes *wave = tp != nullptr ? &lanes_of (tp) : nullptr;
  const struct builtin_type *types = builtin_type (gdbarch);

  if (name == "_lane")
    return value_from_longest (types->builtin_int, wave ? wave->current : 0);
  if (name == "_lane_count")
    return value_from_longest (types->builtin_int, wave ? wave->used : 0);
  if (name == "_wave_id" && (wave == nullptr || !wave->placed))
    return value::allocate (types->builtin_void);

  std::string text;
  if (wave == nullptr)
    ;
  else if (name == "_thread_workgroup_pos")
    text = wave->number_text ();
  else if (name == "_lane_workgroup_pos")
    text = wave->work_item_text (wave->current);
  else
    text = wave->group_text () + "/" + wave->number_text ();
  return current_language->value_string (gdbarch, text.c_str (), text.size ());
}

static const internalvar_funcs lane_variable_funcs
  = { lane_variable_value, nullptr };

/* HIP's built-in variables.  */

struct builtin_types
{
  type *dim3 = nullptr;
};

static const registry<gdbarch>::key<builtin_types> builtin_types_key;

static type *
dim3_type (gdbarch *gdbarch)
{
  type *&dim3 = builtin_types_key.try_emplace (gdbarch).dim3;
  if (dim3 == nullptr)
    {
      dim3 = arch_composite_type (gdbarch, "dim3", TYPE_CODE_STRUCT);
      for (const char *axis : { "x", "y", "z" })
	append_composite_type_field
	  (dim3, axis, builtin_type (gdbarch)->builtin_unsigned_int);
    }
  return dim3;
}

class hip_builtin_operation : public expr::operation
{
public:
  explicit hip_builtin_operation (const std::string &name)
    : m_name (name)
  {}

  value *evaluate (type *, expression *exp, enum noside) override
  {
    type *type = (m_name == "warpSize"
		  ? builtin_type (exp->gdbarch)->builtin_int
		  : dim3_type (exp->gdbarch));
    value *result = value::allocate (type);

    thread_info *tp = rocm_lane_orphaned ? nullptr : rocm_current_wave ();
    if (tp == nullptr || !lanes_of (tp).placed)
      {
	result->mark_bytes_unavailable (0, type->length ());
	return result;
      }

    const wave_lanes &wave = lanes_of (tp);
    triple numbers;
    if (m_name == "warpSize")
      return value_from_longest (type, wave.size);
    else if (m_name == "threadIdx")
      numbers = wave.work_item (wave.current);
    else if (m_name == "blockIdx")
      numbers = wave.group;
    else if (m_name == "blockDim")
      numbers = wave.group_size;
    else
      for (int i = 0; i < 3; i++)
	numbers[i] = (wave.grid[i] - 1) / wave.group_size[i] + 1;

    for (int i = 0; i < 3; i++)
      pack_long (result->contents_raw ().data () + 4 * i,
		 type->field (i).type (), numbers[i]);
    return result;
  }

  exp_opcode opcode () const override
  { return OP_REGISTER; }

  void dump (ui_file *stream, int depth) const override
  { gdb_printf (stream, "%*sHIP built-in: %s\n", depth, "", m_name.c_str ()); }

private:
  std::string m_name;
};

expr::operation_up
rocm_builtin_operation (const std::string &name, symbol *sym,
			const block *block)
{
  if (name != "threadIdx" && name != "blockIdx" && name != "blockDim"
      && name != "gridDim" && name != "warpSize")
    return nullptr;

  if (block == nullptr || !rocm_arch_p (block->objfile ()->arch ())
      || (sym != nullptr && symbol_read_needs_frame (sym)))
    return nullptr;

  return std::make_unique<hip_builtin_operation> (name);
}

INIT_GDB_FILE (rocm_lanes)
{
  if (!rocm_surface)
    return;

  /* When a whole process goes, its threads are deleted unannounced, and
     new ones can take their addresses.  */
  auto forget = [] (thread_info *tp) { waves.erase (tp); };
  gdb::observers::thread_deleted.attach (forget, "rocm-lanes");
  gdb::observers::new_thread.attach (forget, "rocm-lanes");
  gdb::observers::thread_exit.attach (delete_watchpoints_of_wave, "rocm-lanes");

  static cmd_list_element *lane_list;
  add_prefix_cmd ("lane", class_run, lane_command, _("\
Select a lane of the current wave, or show the selected one.\n\
Usage: lane [LANE]"),
		  &lane_list, 1, &cmdlist);

  add_cmd ("apply", class_run, lane_apply_command, _("\
Apply a command to lanes of the current wave.\n\
Usage: lane apply all|ID... [-all|-active|-inactive] [-q|-c|-s] COMMAND"),
	   &lane_list);

  add_info ("lanes", info_lanes_command, _("\
Display the lanes of the current wave.\n\
Usage: info lanes [-all|-active|-inactive] [ID]..."));

  add_setshow_boolean_cmd ("lane-divergence-support", class_maintenance,
			   &lane_divergence_support, _("\
Set whether steps run on while the current lane is inactive."), _("\
Show whether steps run on while the current lane is inactive."),
			   nullptr, nullptr, nullptr,
			   &maintenance_set_cmdlist, &maintenance_show_cmdlist);

  for (const char *name : { "_lane", "_lane_count", "_wave_id",
			    "_dispatch_pos", "_thread_workgroup_pos",
			    "_lane_workgroup_pos" })
    create_internalvar_type_lazy (name, &lane_variable_funcs, nullptr);
}
