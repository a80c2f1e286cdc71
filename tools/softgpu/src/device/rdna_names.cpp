#include "device/rdna_names.h"
#include <cstring>

namespace softgpu {
namespace {

struct Renaming {
  const char *from, *to;
};

// Parts of names, replaced in this order.
// clang-format off
constexpr Renaming kRenamings[] = {
    {"v_dual_", "v_"}, {"_nc_", "_"},
    {"_and_not1_", "_andn2_"}, {"_or_not1_", "_orn2_"}, {"_and_not0_", "_andn1_"}, {"_or_not0_", "_orn1_"},
    {"s_ctz_i32", "s_ff1_i32"}, {"s_clz_i32_u", "s_flbit_i32_b"}, {"s_cls_i32", "s_flbit_i32"},
    {"v_ctz_i32_b32", "v_ffbl_b32"}, {"v_clz_i32_u32", "v_ffbh_u32"}, {"v_cls_i32", "v_ffbh_i32"},
    {"v_add_co_ci", "v_addc_co"}, {"v_sub_co_ci", "v_subb_co"}, {"v_subrev_co_ci", "v_subbrev_co"},
    {"v_cvt_floor", "v_cvt_flr"}, {"v_cvt_nearest", "v_cvt_rpi"}, {"_dx9_zero_", "_legacy_"},
    {"v_dot2acc", "v_dot2c"}, {"_t_f", "_tru_f"},

    {"ds_storexchg", "ds_wrxchg"}, {"ds_cmpstore", "ds_cmpst"}, {"ds_load", "ds_read"}, {"ds_store", "ds_write"},
    {"_2addr_stride64", "2st64"}, {"_2addr", "2"},

    {"load_u8", "load_ubyte"}, {"load_i8", "load_sbyte"}, {"load_u16", "load_ushort"}, {"load_i16", "load_sshort"},
    {"load_b32", "load_dword"}, {"load_b64", "load_dwordx2"}, {"load_b96", "load_dwordx3"},
    {"load_b128", "load_dwordx4"}, {"load_b256", "load_dwordx8"}, {"load_b512", "load_dwordx16"},
    {"store_b8", "store_byte"}, {"store_b16", "store_short"}, {"store_b32", "store_dword"},
    {"store_b64", "store_dwordx2"}, {"store_b96", "store_dwordx3"}, {"store_b128", "store_dwordx4"},
    {"d16_u8", "ubyte_d16"}, {"d16_i8", "sbyte_d16"}, {"d16_b16", "short_d16"}, {"d16_hi_u8", "ubyte_d16_hi"},
    {"d16_hi_i8", "sbyte_d16_hi"}, {"d16_hi_b8", "byte_d16_hi"}, {"d16_hi_b16", "short_d16_hi"},

    {"atomic_min_i", "atomic_smin_i"}, {"atomic_max_i", "atomic_smax_i"},
    {"atomic_min_u", "atomic_umin_u"}, {"atomic_max_u", "atomic_umax_u"}};

// The older names of integer atomics have no type.
constexpr Renaming kAtomicTypes[] = {
    {"_b32", ""}, {"_u32", ""}, {"_i32", ""}, {"_b64", "_x2"}, {"_u64", "_x2"}, {"_i64", "_x2"}};
// clang-format on

void rename(std::string &name, const Renaming &renaming) {
  size_t position = name.find(renaming.from);
  if (position != std::string::npos) name.replace(position, strlen(renaming.from), renaming.to);
}

} // namespace

std::string gfx9_name(std::string name) {
  for (const Renaming &renaming : kRenamings) rename(name, renaming);
  if (name.find("_atomic_") != std::string::npos)
    for (const Renaming &renaming : kAtomicTypes) rename(name, renaming);
  return name;
}

} // namespace softgpu
