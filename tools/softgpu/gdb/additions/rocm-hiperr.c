/* Catching failed calls of the HIP API.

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

/* softgpu's runtime reports each of them by calling

     void __hipOnError (int code, const char *name, const char *text);  */

#include "rocm-surface.h"

#include "arch-utils.h"
#include "breakpoint.h"
#include "cli/cli-decode.h"
#include "cli/cli-utils.h"
#include "frame.h"
#include "mi/mi-cmd-break.h"
#include "mi/mi-common.h"
#include "mi/mi-getopt.h"
#include "minsyms.h"
#include "objfiles.h"
#include "target.h"
#include "ui-out.h"
#include "user-regs.h"
#include "valprint.h"
#include "value.h"

static std::optional<CORE_ADDR>
hook_address (program_space *pspace)
{
  bound_minimal_symbol hook
    = lookup_minimal_symbol_text (pspace, "__hipOnError", nullptr);
  if (hook.minsym == nullptr)
    return {};
  return hook.value_address ();
}

/* The argument in x86-64 register NAME, if FRAME is entering the hook.  */

static std::optional<ULONGEST>
hook_argument (const frame_info_ptr &frame, const char *name)
{
  if (hook_address (current_program_space) != get_frame_pc (frame))
    return {};

  int regnum = user_reg_map_name_to_regnum (get_frame_arch (frame), name);
  if (regnum < 0)
    return {};
  return get_frame_register_unsigned (frame, regnum);
}

struct hiperr_catchpoint : public code_breakpoint
{
  hiperr_catchpoint (bool temp, const char *cond)
    : code_breakpoint (get_current_arch (), bp_catchpoint, temp, cond)
  {
    re_set (nullptr);
  }

  bp_location *allocate_location () override
  { return new bp_location (this, bp_loc_software_breakpoint); }

  void re_set (program_space *filter) override
  {
    std::vector<symtab_and_line> sals;
    for (program_space *pspace : program_spaces)
      if (filter == nullptr || pspace == filter)
	if (auto address = hook_address (pspace))
	  {
	    symtab_and_line &sal = sals.emplace_back ();
	    sal.pspace = pspace;
	    sal.pc = *address;
	    sal.explicit_pc = true;
	  }
    update_breakpoint_locations (this, filter, sals, {});
  }

  const char *title () const
  { return disposition == disp_del ? "Temporary catchpoint" : "Catchpoint"; }

  print_stop_action print_it (const bpstat *bs) const override
  {
    ui_out *uiout = current_uiout;
    maybe_print_thread_hit_breakpoint (uiout);
    uiout->message ("%s %pF (HIP error)\n", title (),
		    signed_field ("bkptno", number));
    if (uiout->is_mi_like_p ())
      {
	uiout->field_string ("reason",
			     async_reason_lookup (EXEC_ASYNC_BREAKPOINT_HIT));
	uiout->field_string ("disp", bpdisp_text (disposition));
      }

    auto string_argument = [] (const char *reg)
      {
	auto address = hook_argument (get_current_frame (), reg);
	return address ? target_read_string (*address, 1024) : nullptr;
      };
    auto code = hook_argument (get_current_frame (), "rdi");
    auto name = string_argument ("rsi"), text = string_argument ("rdx");
    if (!code || name == nullptr || text == nullptr)
      return PRINT_NOTHING;

    if (uiout->is_mi_like_p ())
      {
	uiout->field_signed ("hiperr-code", (int) *code);
	uiout->field_string ("hiperr-name", name.get ());
	uiout->field_string ("hiperr-str", text.get ());
      }
    else
      uiout->message (_("HIP API call failed with error %s (%d): %s\n"),
		      name.get (), (int) *code, text.get ());
    return PRINT_NOTHING;
  }

  bool print_one (const bp_location **) const override
  {
    value_print_options opts;
    get_user_print_options (&opts);
    if (opts.addressprint)
      current_uiout->field_skip ("addr");

    current_uiout->field_string ("what", "catch hiperr");
    if (current_uiout->is_mi_like_p ())
      current_uiout->field_string ("catch-type", "hiperr");
    return true;
  }

  void print_mention () const override
  { current_uiout->message ("%s %d (HIP error)", title (), number); }

  void print_recreate (ui_file *file) const override
  {
    gdb_printf (file, "%scatch hiperr", disposition == disp_del ? "t" : "");
    print_recreate_thread (file);
  }
};

static void
catch_hiperr (bool temp, const char *cond)
{
  install_breakpoint (0, std::make_unique<hiperr_catchpoint> (temp, cond), 1);
}

static void
catch_hiperr_command (const char *args, int, cmd_list_element *command)
{
  args = skip_spaces (args != nullptr ? args : "");
  const char *cond = ep_parse_optional_if_clause (&args);
  if (*args != '\0')
    error (_("Junk at end of arguments."));

  catch_hiperr (command->context () == CATCH_TEMPORARY, cond);
}

void
rocm_mi_catch_hiperr (const char *command, const char *const *argv, int argc)
{
  static const mi_opt options[] = { { "c", 'c', 1 }, { "t", 't', 0 }, {} };
  const char *cond = nullptr, *argument;
  bool temp = false;
  int index = 0;

  for (int option;
       (option = mi_getopt (command, argc, argv, options, &index,
			    &argument)) >= 0;)
    if (option == 'c')
      cond = argument;
    else
      temp = true;

  if (index != argc)
    error (_("Invalid argument: %s"), argv[index]);

  scoped_restore restore_reporting = setup_breakpoint_reporting ();
  catch_hiperr (temp, cond);
}

static value *
hiperr_value (gdbarch *gdbarch, internalvar *, void *)
{
  if (has_stack_frames ())
    if (auto code = hook_argument (get_selected_frame (), "rdi"))
      return value_from_longest (builtin_type (gdbarch)->builtin_int,
				 (int) *code);
  return value::allocate (builtin_type (gdbarch)->builtin_void);
}

static const internalvar_funcs hiperr_funcs = { hiperr_value, nullptr };

INIT_GDB_FILE (rocm_hiperr)
{
  if (!rocm_surface)
    return;

  add_catch_command ("hiperr", _("\
Catch calls of the HIP API that fail.\n\
Usage: catch hiperr [if CONDITION]\n\
The convenience variable $_hiperr holds the error's code."),
		     catch_hiperr_command, nullptr, CATCH_PERMANENT,
		     CATCH_TEMPORARY);
  create_internalvar_type_lazy ("_hiperr", &hiperr_funcs, nullptr);
}
