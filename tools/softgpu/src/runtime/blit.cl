// The runtime's own kernels.  Only their names are ROCm's (clr, rocclr/device/blitcl.cpp).
#define GROUP 256
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

static ulong item(void) { return (ulong)__builtin_amdgcn_workgroup_id_x() * GROUP + __builtin_amdgcn_workitem_id_x(); }

// Both do 16 bytes at a time for `wide` times, and the rest byte by byte.
KERNEL __amd_rocclr_fillBufferAligned(global uchar *to, ulong pattern, ulong bytes, ulong wide, ulong items) {
  for (ulong i = item(); i < wide; i += items) ((global ulong2 *)to)[i] = pattern;
  for (ulong i = wide * 16 + item(); i < bytes; i += items) to[i] = pattern >> i % 8 * 8;
}

KERNEL __amd_rocclr_copyBuffer(global uchar *to, global const uchar *from, ulong bytes, ulong wide, ulong items) {
  for (ulong i = item(); i < wide; i += items) ((global ulong2 *)to)[i] = ((global const ulong2 *)from)[i];
  for (ulong i = wide * 16 + item(); i < bytes; i += items) to[i] = from[i];
}
