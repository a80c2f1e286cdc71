/* The agents, queues and dispatches of AMD GPUs, and their settings.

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

#include "cli/cli-cmds.h"
#include "cli/cli-decode.h"
#include "cli/cli-utils.h"
#include "inferior.h"
#include "minsyms.h"
#include "observable.h"
#include "tid-parse.h"
#include "ui-out.h"

#include <array>
#include <dlfcn.h>

/* A column of one of the three tables: its MI field and its heading.  */

struct column
{
  const char *field;
  const char *heading;
};

/* A row's cells after the id; MI leaves out those without a value.  */

using cells = std::vector<std::optional<std::string>>;

/* Print the table of the objects of kind NOUN (plural NOUNS) whose ids
   are in ARGS.  LIST lists a process's objects, WAVE_QUERY gives a
   wave's, and DESCRIBE gives an object's COLUMNS.  */

template<typename Id, typename Describe>
static void
print_objects (const char *noun, const char *nouns, const char *args,
	       amd_dbgapi_status_t (*list) (amd_dbgapi_process_id_t, size_t *,
					    Id **, amd_dbgapi_changed_t *),
	       amd_dbgapi_wave_info_t wave_query,
	       const std::vector<column> &columns, Describe describe)
{
  ui_out *uiout = current_uiout;
  bool mi = uiout->is_mi_like_p ();
  bool everything = args == nullptr || *args == '\0';

  uint64_t selected = 0;
  if (thread_info *tp = rocm_current_wave ())
    selected = rocm_wave_query<Id> (tp, wave_query).value_or (Id {}).handle;

  struct row
  {
    bool selected;
    std::string id;
    cells values;
  };
  std::vector<row> rows;

  int default_inferior = current_inferior ()->num;
  for (inferior *inf : all_inferiors ())
    {
      amd_dbgapi_process_id_t process = get_amd_dbgapi_process_id (inf);
      size_t count;
      Id *ids;
      if (process == AMD_DBGAPI_PROCESS_NONE
	  || list (process, &count, &ids, nullptr) != AMD_DBGAPI_STATUS_SUCCESS)
	continue;

      gdb::unique_xmalloc_ptr<Id> holder (ids);
      std::sort (ids, ids + count,
		 [] (Id a, Id b) { return a.handle < b.handle; });

      /* For the lookup of symbols.  */
      scoped_restore_current_program_space restore_pspace;
      set_current_program_space (inf->pspace);

      for (Id id : gdb::make_array_view (ids, count))
	if (tid_is_in_list (args, default_inferior, inf->num, id.handle))
	  {
	    std::string text = pulongest (id.handle);
	    if (mi || show_inferior_qualified_tids ())
	      text = std::to_string (inf->num) + "." + text;

	    try
	      {
		rows.push_back ({ id.handle == selected, text, describe (id) });
	      }
	    catch (const gdb_exception_error &)
	      {
		/* It ended after it was listed, if its process is running.  */
		Id *now;
		size_t left;
		if (list (process, &left, &now, nullptr)
		    != AMD_DBGAPI_STATUS_SUCCESS)
		  break;
		gdb::unique_xmalloc_ptr<Id> now_holder (now);
		if (std::find (now, now + left, id) != now + left)
		  throw;
	      }
	  }
    }

  if (mi)
    {
      {
	ui_out_emit_list list_emitter (uiout, nouns);
	for (const row &row : rows)
	  {
	    ui_out_emit_tuple tuple_emitter (uiout);
	    uiout->field_string ("id", row.id);
	    for (size_t i = 0; i < columns.size (); i++)
	      if (row.values[i].has_value ())
		uiout->field_string (columns[i].field, *row.values[i]);
	  }
      }

      if (everything && selected != 0)
	uiout->field_unsigned (string_printf ("current-%s-id", noun).c_str (),
			       selected);
      return;
    }

  if (rows.empty ())
    {
      if (everything)
	uiout->message (_("No %s are currently active.\n"), nouns);
      else
	uiout->message (_("No active %s match '%s'.\n"), nouns, args);
      return;
    }

  ui_out_emit_table table (uiout, columns.size () + 2, rows.size (), nouns);
  uiout->table_header (1, ui_left, "current", "");
  uiout->table_header (show_inferior_qualified_tids () ? 6 : 4, ui_left, "id",
		       "Id");
  for (size_t i = 0; i < columns.size (); i++)
    {
      size_t width = strlen (columns[i].heading);
      for (const row &row : rows)
	width = std::max (width, row.values[i].value_or ("").size ());
      uiout->table_header (width, ui_left, columns[i].field,
			   columns[i].heading);
    }
  uiout->table_body ();

  for (const row &row : rows)
    {
      ui_out_emit_tuple tuple_emitter (uiout);
      uiout->field_string ("current", row.selected ? "*" : "");
      uiout->field_string ("id", row.id);
      for (size_t i = 0; i < columns.size (); i++)
	uiout->field_string (columns[i].field, row.values[i].value_or (""));
      uiout->text ("\n");
    }
}

static std::string
address_text (amd_dbgapi_global_address_t address)
{
  return hex_string_custom (address, 16);
}

#define AGENT(TYPE, WHAT) \
  rocm_query<TYPE> (amd_dbgapi_agent_get_info, id, AMD_DBGAPI_AGENT_INFO_##WHAT)

static cells
describe_agent (amd_dbgapi_agent_id_t id)
{
  auto architecture = rocm_try_query<amd_dbgapi_architecture_id_t>
    (amd_dbgapi_agent_get_info, id, AMD_DBGAPI_AGENT_INFO_ARCHITECTURE);

  /* The library's name is like "amdgcn-amd-amdhsa--gfx942:xnack-".  */
  std::string processor = "unknown";
  if (architecture && *architecture != AMD_DBGAPI_ARCHITECTURE_NONE)
    {
      processor = rocm_query_string (amd_dbgapi_architecture_get_info,
				     *architecture,
				     AMD_DBGAPI_ARCHITECTURE_INFO_NAME);
      if (size_t start = processor.find ("gfx"); start != std::string::npos)
	processor.erase (0, start);
      processor = processor.substr (0, processor.find (':'));
    }

  size_t cores = AGENT (size_t, EXECUTION_UNIT_COUNT);
  unsigned slot = AGENT (uint16_t, PCI_SLOT);
  return {
    AGENT (uint32_t, STATE) == AMD_DBGAPI_AGENT_STATE_SUPPORTED ? "A" : "U",
    string_printf ("AMDGPU Agent (GPUID %s)",
		   pulongest (AGENT (amd_dbgapi_os_agent_id_t, OS_ID))),
    processor,
    rocm_query_string (amd_dbgapi_agent_get_info, id,
		       AMD_DBGAPI_AGENT_INFO_NAME),
    std::to_string (cores),
    std::to_string (cores * AGENT (size_t, MAX_WAVES_PER_EXECUTION_UNIT)),
    string_printf ("%04x:%02x:%02x.%x", AGENT (uint16_t, PCI_DOMAIN),
		   slot >> 8, slot >> 3 & 0x1f, slot & 7),
  };
}

static void
info_agents_command (const char *args, int from_tty)
{
  print_objects ("agent", "agents", args, amd_dbgapi_process_agent_list,
		 AMD_DBGAPI_WAVE_INFO_AGENT,
		 { { "state", "State" }, { "target-id", "Target Id" },
		   { "architecture", "Architecture" },
		   { "name", "Device Name" }, { "cores", "Cores" },
		   { "threads", "Threads" }, { "location", "Location" } },
		 describe_agent);
}

#define QUEUE(TYPE, WHAT) \
  rocm_query<TYPE> (amd_dbgapi_queue_get_info, id, AMD_DBGAPI_QUEUE_INFO_##WHAT)

static const char *
queue_type_name (uint32_t type)
{
  switch (type)
    {
    case AMD_DBGAPI_OS_QUEUE_TYPE_HSA_AQL:
      return "HSA";
    case AMD_DBGAPI_OS_QUEUE_TYPE_AMD_PM4:
      return "PM4";
    case AMD_DBGAPI_OS_QUEUE_TYPE_AMD_SDMA:
      return "DMA";
    case AMD_DBGAPI_OS_QUEUE_TYPE_AMD_SDMA_XGMI:
      return "XGMI";
    default:
      return "Unknown";
    }
}

static cells
describe_queue (amd_dbgapi_queue_id_t id)
{
  std::optional<std::string> read_text, write_text;
  amd_dbgapi_os_queue_packet_id_t read, write;
  size_t bytes;
  if (amd_dbgapi_queue_packet_list (id, &read, &write, &bytes, nullptr)
      == AMD_DBGAPI_STATUS_SUCCESS)
    {
      read_text = std::to_string (read);
      write_text = std::to_string (write);
    }

  return {
    string_printf ("AMDGPU Queue %s:%s (QID %s)",
		   pulongest (QUEUE (amd_dbgapi_agent_id_t, AGENT).handle),
		   pulongest (id.handle),
		   pulongest (QUEUE (amd_dbgapi_os_queue_id_t, OS_ID))),
    queue_type_name (QUEUE (uint32_t, TYPE)),
    read_text,
    write_text,
    std::to_string (QUEUE (amd_dbgapi_size_t, SIZE)),
    address_text (QUEUE (amd_dbgapi_global_address_t, ADDRESS)),
  };
}

static void
info_queues_command (const char *args, int from_tty)
{
  print_objects ("queue", "queues", args, amd_dbgapi_process_queue_list,
		 AMD_DBGAPI_WAVE_INFO_QUEUE,
		 { { "target-id", "Target Id" }, { "type", "Type" },
		   { "read", "Read" }, { "write", "Write" },
		   { "size", "Size" }, { "addr", "Address" } },
		 describe_queue);
}

#define DISPATCH(TYPE, WHAT)				\
  rocm_query<TYPE> (amd_dbgapi_dispatch_get_info, id,	\
		    AMD_DBGAPI_DISPATCH_INFO_##WHAT)

template<typename T>
using three = std::array<T, 3>;

template<typename T>
static std::string
sizes_text (const three<T> &sizes, uint32_t dimensions)
{
  std::string text;
  for (uint32_t i = 0; i < dimensions && i < 3; i++)
    text += (i == 0 ? "" : ",") + std::to_string (sizes[i]);
  return "[" + text + "]";
}

static std::string
fence_text (amd_dbgapi_dispatch_id_t id)
{
  std::string text;
  if (DISPATCH (uint32_t, BARRIER) == AMD_DBGAPI_DISPATCH_BARRIER_PRESENT)
    text = "B";

  auto add = [&] (char kind, uint32_t scope)
    {
      if (scope != AMD_DBGAPI_DISPATCH_FENCE_SCOPE_NONE)
	string_appendf (text, "%s%c%c", text.empty () ? "" : "|", kind,
			(scope == AMD_DBGAPI_DISPATCH_FENCE_SCOPE_AGENT
			 ? 'a' : 's'));
    };
  add ('A', DISPATCH (uint32_t, ACQUIRE_FENCE));
  add ('R', DISPATCH (uint32_t, RELEASE_FENCE));
  return text;
}

static cells
describe_dispatch (amd_dbgapi_dispatch_id_t id, bool full)
{
  bool mi = current_uiout->is_mi_like_p ();
  uint32_t dimensions = DISPATCH (uint32_t, GRID_DIMENSIONS);
  cells result = {
    string_printf ("AMDGPU Dispatch %s:%s:%s (PKID %s)",
		   pulongest (DISPATCH (amd_dbgapi_agent_id_t, AGENT).handle),
		   pulongest (DISPATCH (amd_dbgapi_queue_id_t, QUEUE).handle),
		   pulongest (id.handle),
		   pulongest (DISPATCH (uint64_t, OS_QUEUE_PACKET_ID))),
    sizes_text (DISPATCH (three<uint32_t>, GRID_SIZES), dimensions),
    sizes_text (DISPATCH (three<uint16_t>, WORKGROUP_SIZES), dimensions),
    fence_text (id),
  };

  if (full)
    {
      CORE_ADDR completion = DISPATCH (uint64_t, KERNEL_COMPLETION_ADDRESS);
      result.insert (result.end (), {
	string_printf ("Shared(%s), Private(%s)",
		       pulongest (DISPATCH (uint64_t, GROUP_SEGMENT_SIZE)),
		       pulongest (DISPATCH (uint64_t, PRIVATE_SEGMENT_SIZE))),
	address_text (DISPATCH (uint64_t, KERNEL_DESCRIPTOR_ADDRESS)),
	address_text (DISPATCH (uint64_t, KERNEL_ARGUMENT_SEGMENT_ADDRESS)),
	mi || completion != 0 ? address_text (completion) : "(nil)",
      });
    }

  CORE_ADDR entry = DISPATCH (uint64_t, KERNEL_CODE_ENTRY_ADDRESS);
  minimal_symbol *kernel
    = mi ? nullptr : lookup_minimal_symbol_by_pc (entry).minsym;
  result.push_back (kernel != nullptr ? kernel->print_name ()
		    : address_text (entry));
  return result;
}

static void
info_dispatches_command (const char *args, int from_tty)
{
  bool full = args != nullptr && check_for_argument (&args, "-full");

  std::vector<column> columns
    = { { "target-id", "Target Id" }, { "grid", "Grid" },
	{ "workgroup", "Workgroup" }, { "fence", "Fence" } };
  if (full)
    columns.insert (columns.end (),
		    { { "address-spaces", "Address Spaces" },
		      { "kernel-desc", "Kernel Descriptor" },
		      { "kernel-args", "Kernel Args" },
		      { "completion", "Completion Signal" } });
  columns.push_back ({ "kernel-function", "Kernel Function" });

  print_objects ("dispatch", "dispatches", args,
		 amd_dbgapi_process_dispatch_list,
		 AMD_DBGAPI_WAVE_INFO_DISPATCH, columns,
		 [full] (amd_dbgapi_dispatch_id_t id)
		   { return describe_dispatch (id, full); });
}

/* Settings.  */

/* An inferior's "amdgpu precise-alu-exceptions".  */

struct alu_precision
{
  bool requested = false;
  bool granted = false;
};

static const registry<inferior>::key<alu_precision> alu_precision_key;

static alu_precision &
alu_precision_of (inferior *inf)
{
  return alu_precision_key.try_emplace (inf);
}

static bool
precise_alu_enabled (inferior *inf)
{
  return (alu_precision_of (inf).granted
	  && get_amd_dbgapi_process_id (inf) != AMD_DBGAPI_PROCESS_NONE);
}

static void
apply_alu_precision (inferior *inf)
{
  alu_precision &precision = alu_precision_of (inf);
  amd_dbgapi_process_id_t process = get_amd_dbgapi_process_id (inf);
  if (process == AMD_DBGAPI_PROCESS_NONE
      || precision.granted == precision.requested)
    return;

  if (amd_dbgapi_set_alu_exceptions_precision
	(process, (precision.requested
		   ? AMD_DBGAPI_ALU_EXCEPTIONS_PRECISION_PRECISE
		   : AMD_DBGAPI_ALU_EXCEPTIONS_PRECISION_NONE))
      == AMD_DBGAPI_STATUS_SUCCESS)
    precision.granted = precision.requested;
  else
    warning (_("AMDGPU precise ALU exceptions reporting could not be "
	       "enabled."));
}

void
rocm_process_attached (inferior *inf)
{
  alu_precision_of (inf).granted = false;
  apply_alu_precision (inf);
}

static void
inherit_alu_precision (inferior *from, inferior *to)
{
  if (to == nullptr || to == from)
    return;

  alu_precision_of (to).requested = alu_precision_of (from).requested;
  apply_alu_precision (to);
}

static void
show_alu_precision (ui_file *file, int, cmd_list_element *, const char *value)
{
  gdb_printf (file, _("AMDGPU precise ALU exceptions reporting is %s "
		      "(currently %s).\n"), value,
	      precise_alu_enabled (current_inferior ())
	      ? "enabled" : "disabled");
}

static void
warn_of_imprecise_alu_exception (gdb_signal signal)
{
  if (signal == GDB_SIGNAL_FPE && rocm_current_wave () != nullptr
      && !precise_alu_enabled (current_inferior ()))
    gdb_printf (_("\
Warning: precise ALU exception reporting is not enabled, reported location\n\
may not be accurate.  See \"show amdgpu precise-alu-exceptions\".\n"));
}

static void
show_version_command (const char *, int)
{
  uint32_t major, minor, patch;
  amd_dbgapi_get_version (&major, &minor, &patch);
  gdb_printf ("ROCdbgapi %u.%u.%u (%s)\n", major, minor, patch,
	      amd_dbgapi_get_build_name ());

  Dl_info library;
  if (dladdr (amd_dbgapi_get_build_name (), &library) != 0)
    gdb_printf (_("Loaded from `%s'\n"), library.dli_fname);
}

static cmd_list_element *show_precise_memory, *show_precise_alu;

void
rocm_print_setting_details (ui_out *uiout, cmd_list_element *c)
{
  if (c != show_precise_memory && c != show_precise_alu)
    return;

  inferior *inf = current_inferior ();
  bool enabled = (c == show_precise_alu ? precise_alu_enabled (inf)
		  : amd_dbgapi_precise_memory_enabled (inf));
  string_file verbose;
  c->show_value_func (&verbose, 0, c, c->var->get<bool> () ? "on" : "off");
  uiout->field_string ("verbose", verbose.string ());
  uiout->field_string ("effective-value", enabled ? "on" : "off");
}

void
rocm_add_settings (cmd_list_element **set_list, cmd_list_element **show_list)
{
  if (!rocm_surface)
    return;

  show_precise_memory = lookup_cmd_exact ("precise-memory", *show_list);
  show_precise_alu = add_setshow_boolean_cmd
    ("precise-alu-exceptions", no_class,
     _("Set precise-alu-exceptions mode."),
     _("Show precise-alu-exceptions mode."), nullptr,
     [] (bool value)
       {
	 alu_precision_of (current_inferior ()).requested = value;
	 apply_alu_precision (current_inferior ());
       },
     [] () { return alu_precision_of (current_inferior ()).requested; },
     show_alu_precision, set_list, show_list).show;

  add_cmd ("version", no_set_class, show_version_command,
	   _("Show the version of the AMD debugger library."), show_list);
}

INIT_GDB_FILE (rocm_info)
{
  if (!rocm_surface)
    return;

  using namespace gdb::observers;
  signal_received.attach (warn_of_imprecise_alu_exception, "rocm-info");
  inferior_cloned.attach (inherit_alu_precision, "rocm-info");
  inferior_execd.attach (inherit_alu_precision, "rocm-info");
  inferior_forked.attach ([] (inferior *parent, inferior *child, auto...)
			    { inherit_alu_precision (parent, child); },
			  "rocm-info");

  add_info ("agents", info_agents_command, _("\
Display the GPUs of all inferiors.\n\
Usage: info agents [ID]..."));
  add_info ("queues", info_queues_command, _("\
Display the GPU queues of all inferiors.\n\
Usage: info queues [ID]..."));
  add_info ("dispatches", info_dispatches_command, _("\
Display the kernel dispatches of all inferiors.\n\
Usage: info dispatches [-full] [ID]..."));
}
