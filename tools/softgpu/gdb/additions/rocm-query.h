/* Helpers shared by the rocm-*.c files.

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

#ifndef GDB_ROCM_QUERY_H
#define GDB_ROCM_QUERY_H

#include "amd-dbgapi-target.h"
#include "gdbthread.h"
#include "rocm-surface.h"

/* Ask the library's function GET for the attribute QUERY, of type T, of
   the object ID.  */

template<typename T, typename Get, typename Id, typename Query>
static std::optional<T>
rocm_try_query (Get get, Id id, Query query)
{
  T result;
  if (get (id, query, sizeof (result), &result) != AMD_DBGAPI_STATUS_SUCCESS)
    return {};
  return result;
}

/* Likewise, but throw an error on failure.  */

template<typename T, typename Get, typename Id, typename Query>
static T
rocm_query (Get get, Id id, Query query)
{
  T result;
  amd_dbgapi_status_t status = get (id, query, sizeof (result), &result);
  if (status != AMD_DBGAPI_STATUS_SUCCESS)
    error (_("amd-dbgapi query %d of object %s failed (%s)"), (int) query,
	   pulongest (id.handle), get_status_string (status));
  return result;
}

/* Likewise, for an attribute that is a string.  */

template<typename Get, typename Id, typename Query>
static std::string
rocm_query_string (Get get, Id id, Query query)
{
  gdb::unique_xmalloc_ptr<char> text (rocm_query<char *> (get, id, query));
  return text.get ();
}

/* The attribute QUERY of the wave TP.  */

template<typename T>
static std::optional<T>
rocm_wave_query (thread_info *tp, amd_dbgapi_wave_info_t query)
{
  return rocm_try_query<T> (amd_dbgapi_wave_get_info,
			    get_amd_dbgapi_wave_id (tp->ptid), query);
}

/* The entry point of the kernel that the wave TP runs, or 0.  */
extern CORE_ADDR rocm_kernel_entry (thread_info *tp);

#endif /* GDB_ROCM_QUERY_H */
