/* The GPU's state in core files.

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

/* It is the note NT_AMDGPU_CORE_STATE, whose contents only the
   debugger library understands.  */

#include "rocm-core.h"

#include "amd-dbgapi-target.h"
#include "elf-bfd.h"
#include "extract-store-integer.h"
#include "gdbcore.h"
#include "inferior.h"
#include "rocm-surface.h"

static constexpr int core_state_note = 33;

bool
rocm_is_core (inferior *inf)
{
  return rocm_surface && get_inferior_core_bfd (inf) != nullptr;
}

amd_dbgapi_status_t
rocm_read_core_state (inferior *inf, amd_dbgapi_core_state_data_t *state)
{
  if (!rocm_is_core (inf))
    return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;

  bfd *core = get_inferior_core_bfd (inf);
  for (asection *section : gdb_bfd_sections (core))
    {
      gdb::byte_vector notes;
      if (!startswith (bfd_section_name (section), "note")
	  || !gdb_bfd_get_full_section_contents (core, section, &notes))
	continue;

      for (size_t at = 0; at + 12 <= notes.size ();)
	{
	  auto word = [&] (int index)
	    {
	      return extract_unsigned_integer (&notes[at + 4 * index], 4,
					       BFD_ENDIAN_LITTLE);
	    };
	  size_t size = word (1), start = at + 12 + align_up (word (0), 4);
	  if (start + size > notes.size ())
	    break;
	  if (word (0) == 7 && word (2) == core_state_note
	      && memcmp (&notes[at + 12], "AMDGPU", 7) == 0)
	    {
	      *state = {AMD_DBGAPI_ENDIAN_LITTLE, size,
			xmemdup (&notes[start], size, size)};
	      return AMD_DBGAPI_STATUS_SUCCESS;
	    }
	  at = start + align_up (size, 4);
	}
    }
  return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
}

bool
rocm_has_core_state (inferior *inf)
{
  amd_dbgapi_core_state_data_t state {};
  bool found = rocm_read_core_state (inf, &state) == AMD_DBGAPI_STATUS_SUCCESS;
  xfree (const_cast<void *> (state.data));
  return found;
}

void
rocm_write_core_state (bfd *core, gdb::unique_xmalloc_ptr<char> &notes,
		       int *size)
{
  amd_dbgapi_core_state_data_t state;
  if (!rocm_surface
      || (amd_dbgapi_process_get_info
	    (get_amd_dbgapi_process_id (current_inferior ()),
	     AMD_DBGAPI_PROCESS_INFO_CORE_STATE, sizeof state, &state)
	  != AMD_DBGAPI_STATUS_SUCCESS))
    return;

  notes.reset (elfcore_write_note (core, notes.release (), size, "AMDGPU",
				   core_state_note, state.data, state.size));
  xfree (const_cast<void *> (state.data));
}

bool
rocm_is_gpu_mapping (const std::string &filename)
{
  return rocm_surface && startswith (filename, "/memfd:softgpu");
}
