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

#ifndef GDB_ROCM_CORE_H
#define GDB_ROCM_CORE_H

#include <amd-dbgapi/amd-dbgapi.h>

struct inferior;

extern bool rocm_is_core (inferior *inf);
extern bool rocm_has_core_state (inferior *inf);

/* The debugger library frees the data.  */
extern amd_dbgapi_status_t rocm_read_core_state
  (inferior *inf, amd_dbgapi_core_state_data_t *state);

/* For "gcore", which saves the GPU's state and memory too.  */
extern void rocm_write_core_state (bfd *core,
				   gdb::unique_xmalloc_ptr<char> &notes,
				   int *size);
extern bool rocm_is_gpu_mapping (const std::string &filename);

/* Stop the waves of a core that was just opened, name those that have
   a signal, and select the last of them (amd-dbgapi-target.c).  */
extern void amd_dbgapi_core_opened (inferior *inf);

#endif /* GDB_ROCM_CORE_H */
