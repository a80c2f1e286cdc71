// gfx11 renamed many instructions.  The operations are defined under their older names.
#pragma once
#include <string>

namespace softgpu {

// `name` has no suffix that names an encoding.
std::string gfx9_name(std::string name);

} // namespace softgpu
