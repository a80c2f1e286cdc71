/* The address spaces of AMD GPUs.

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

#include "amdgpu-tdep.h"
#include "expression.h"
#include "gdbcore.h"
#include "inferior.h"
#include "ui-out.h"
#include "value.h"

bool
rocm_arch_p (gdbarch *gdbarch)
{
  return rocm_surface && is_amdgpu_arch (gdbarch);
}

/* Whether ADDR is beyond what the host can map.  Tagged addresses are,
   and so are the apertures through which generic pointers reach local
   and private memory.  */

static bool
beyond_global_p (CORE_ADDR addr)
{
  return addr >> 47 != 0;
}

/* Before ROCm 10.2, a pointer that the program holds has no address
   space, so one into an aperture cannot be followed (ROCgdb,
   deref-scoped-pointer.exp).  */

static bool
bare_pointer_p (CORE_ADDR addr)
{
  static const char *bare = getenv ("SOFTGPU_BARE_POINTERS");
  return (bare != nullptr && streq (bare, "1")
	  && rocm_space_of (addr) == ROCM_GLOBAL);
}

static CORE_ADDR
offset_of (CORE_ADDR addr)
{
  return rocm_address (ROCM_GLOBAL, addr);
}

/* GDBARCH's architecture if it is a GPU's, else the selected wave's.  */

static std::optional<amd_dbgapi_architecture_id_t>
gpu_architecture (gdbarch *gdbarch)
{
  amd_dbgapi_architecture_id_t id;
  if (gdbarch != nullptr && rocm_arch_p (gdbarch)
      && (amd_dbgapi_get_architecture (gdbarch_bfd_arch_info (gdbarch)->mach,
				       &id) == AMD_DBGAPI_STATUS_SUCCESS))
    return id;

  if (thread_info *tp = rocm_current_wave ())
    return rocm_wave_query<amd_dbgapi_architecture_id_t>
      (tp, AMD_DBGAPI_WAVE_INFO_ARCHITECTURE);
  return {};
}

/* The library's handle for the space with DWARF number SPACE.  */

static std::optional<amd_dbgapi_address_space_id_t>
space_id (int space, gdbarch *gdbarch = nullptr)
{
  auto architecture = gpu_architecture (gdbarch);
  amd_dbgapi_address_space_id_t id;
  if (!architecture.has_value ()
      || (amd_dbgapi_dwarf_address_space_to_address_space (*architecture,
							   space, &id)
	  != AMD_DBGAPI_STATUS_SUCCESS))
    return {};
  return id;
}

/* OFFSET in space FROM as an offset in space TO, for the current lane.  */

static std::optional<CORE_ADDR>
convert (int from, CORE_ADDR offset, int to)
{
  thread_info *tp = rocm_current_wave ();
  auto from_id = space_id (from), to_id = space_id (to);
  amd_dbgapi_segment_address_t result;
  amd_dbgapi_size_t contiguous;
  if (tp == nullptr || !from_id || !to_id
      || (amd_dbgapi_convert_address_space (get_amd_dbgapi_wave_id (tp->ptid),
					    rocm_lane (tp), *from_id, offset,
					    *to_id, &result, &contiguous)
	  != AMD_DBGAPI_STATUS_SUCCESS))
    return {};
  return result;
}

CORE_ADDR
rocm_canonical_address (CORE_ADDR addr)
{
  if (!rocm_segment_address_p (addr) || rocm_space_of (addr) > ROCM_GENERIC)
    return addr;

  if (beyond_global_p (offset_of (addr)))
    for (int space : { ROCM_PRIVATE_LANE, ROCM_LOCAL })
      if (auto offset = convert (ROCM_GENERIC, offset_of (addr), space))
	return rocm_address (space, *offset);
  return offset_of (addr);
}

bool
rocm_segment_address_p (CORE_ADDR addr)
{
  return beyond_global_p (addr) && rocm_current_wave () != nullptr;
}

size_t
rocm_xfer_segment (CORE_ADDR addr, int lane, gdb_byte *readbuf,
		   const gdb_byte *writebuf, size_t len)
{
  /* The pointers in the program are generic ones, without a tag.  */
  auto space = space_id (std::max<int> (rocm_space_of (addr), ROCM_GENERIC));
  thread_info *tp = rocm_current_wave ();
  if (tp == nullptr || !space.has_value () || rocm_lane_orphaned
      || bare_pointer_p (addr))
    return 0;

  amd_dbgapi_process_id_t process = get_amd_dbgapi_process_id (tp->inf);
  amd_dbgapi_wave_id_t wave = get_amd_dbgapi_wave_id (tp->ptid);
  if (lane < 0)
    lane = rocm_lane (tp);

  amd_dbgapi_size_t size = len;
  amd_dbgapi_status_t status
    = (readbuf != nullptr
       ? amd_dbgapi_read_memory (process, wave, lane, *space,
				 offset_of (addr), &size, readbuf)
       : amd_dbgapi_write_memory (process, wave, lane, *space,
				  offset_of (addr), &size, writebuf));
  return status == AMD_DBGAPI_STATUS_SUCCESS ? size : 0;
}

const char *
rocm_address_text (gdbarch *gdbarch, CORE_ADDR addr, int digits)
{
  if (!rocm_surface || !beyond_global_p (addr) || bare_pointer_p (addr))
    return nullptr;

  int space = rocm_space_of (addr);
  if (space == ROCM_GLOBAL)
    {
      if (rocm_canonical_address (addr) == addr)
	return nullptr;
      space = ROCM_GENERIC;
    }

  /* Segments have 32-bit addresses; with more it is a wild pointer.  */
  auto id = space_id (space, gdbarch);
  if (!id.has_value () || (space != ROCM_GENERIC && offset_of (addr) >> 32))
    return nullptr;

  std::string name = rocm_query_string (amd_dbgapi_address_space_get_info, *id,
					AMD_DBGAPI_ADDRESS_SPACE_INFO_NAME);
  char *text = get_print_cell ();
  xsnprintf (text, PRINT_CELL_SIZE, "%.24s#0x%0*llx", name.c_str (), digits,
	     (unsigned long long) offset_of (addr));
  return text;
}

value *
rocm_value_to_store (value *val)
{
  type *type = check_typedef (val->type ());
  if (type->code () != TYPE_CODE_PTR || rocm_current_wave () == nullptr)
    return val;

  CORE_ADDR addr = value_as_address (val);
  int space = rocm_space_of (addr);
  if (space == ROCM_GLOBAL || rocm_address_text (nullptr, addr, 1) == nullptr)
    return val;

  std::optional<CORE_ADDR> generic = offset_of (addr);
  if (space != ROCM_GENERIC)
    generic = convert (space, offset_of (addr), ROCM_GENERIC);
  if (!generic.has_value ())
    error (_("Address %s has no generic form."),
	   rocm_address_text (nullptr, addr, 1));
  return value_from_pointer (val->type (), *generic);
}

bool
rocm_print_memory_owner (ui_out *uiout, CORE_ADDR addr)
{
  int space = rocm_space_of (rocm_canonical_address (addr));
  thread_info *tp = rocm_current_wave ();
  if (tp == nullptr
      || (space != ROCM_PRIVATE_LANE && space != ROCM_PRIVATE_WAVE))
    return false;

  uiout->field_signed ("thread-id", tp->global_num);
  if (space == ROCM_PRIVATE_LANE)
    rocm_print_lane_id (uiout, tp);
  return true;
}

/* The DWARF number of ARCHITECTURE's address space NAME.  */

static int
space_by_name (amd_dbgapi_architecture_id_t architecture,
	       const std::string &name)
{
  size_t count = 0;
  amd_dbgapi_address_space_id_t *ids = nullptr;
  amd_dbgapi_architecture_address_space_list (architecture, &count, &ids);
  gdb::unique_xmalloc_ptr<amd_dbgapi_address_space_id_t> holder (ids);

  auto get = amd_dbgapi_address_space_get_info;
  for (auto id : gdb::make_array_view (ids, count))
    if (name == rocm_query_string (get, id, AMD_DBGAPI_ADDRESS_SPACE_INFO_NAME))
      return rocm_query<uint64_t> (get, id,
				   AMD_DBGAPI_ADDRESS_SPACE_INFO_DWARF);

  error (_("Address space %s not recognised by the architecture"),
	 name.c_str ());
}

class aspace_operation : public expr::operation
{
public:
  aspace_operation (std::string space, expr::operation_up operand)
    : m_space (std::move (space)), m_operand (std::move (operand))
  {}

  value *evaluate (type *, expression *exp, enum noside noside) override
  {
    value *offset = m_operand->evaluate (nullptr, exp, noside);
    if (!is_integral_type (offset->type ()))
      error (_("Non-integral right operand for \"#\" operator."));

    auto architecture = gpu_architecture (exp->gdbarch);
    if (!architecture.has_value ())
      error (_("Address space conversion is not supported by the "
	       "architecture"));

    return value_from_pointer
      (builtin_type (exp->gdbarch)->builtin_data_ptr,
       rocm_address (space_by_name (*architecture, m_space),
		     value_as_long (offset)));
  }

  bool uses_objfile (objfile *objfile) const override
  { return m_operand->uses_objfile (objfile); }

  exp_opcode opcode () const override
  { return UNOP_CAST; }

  void dump (ui_file *stream, int depth) const override
  {
    gdb_printf (stream, "%*sAddress space: %s\n", depth, "", m_space.c_str ());
    m_operand->dump (stream, depth + 1);
  }

private:
  std::string m_space;
  expr::operation_up m_operand;
};

expr::operation_up
rocm_aspace_operation (std::string space, expr::operation_up operand)
{
  return std::make_unique<aspace_operation> (std::move (space),
					     std::move (operand));
}
