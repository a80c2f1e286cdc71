// Matrix multiplication: D = A × B + C, with each matrix spread over a whole wave.  The layouts are
// those of "Matrix Arithmetic Instructions" in the MI300's ISA manual, and of "WMMA" in RDNA 3's.
#include "device/lanes.h"

namespace softgpu {
namespace {

using Inst = const Instruction &;

// Reads element `index` of those that one lane holds of an operand.
using Element = float (*)(Context &c, const Operand &operand, u32 lane, u32 index);

u32 half_at(Context &c, const Operand &operand, u32 lane, u32 index) {
  return c.lanes(operand, index / 2)[lane] >> index % 2 * 16 & 0xffff;
}

float f32_at(Context &c, const Operand &operand, u32 lane, u32 index) {
  return bit_cast<float>(operand.kind == Operand::Constant ? operand.value32 : c.lanes(operand, index)[lane]);
}

// Only ten bits of the mantissa count.
float xf32_at(Context &c, const Operand &operand, u32 lane, u32 index) {
  return bit_cast<float>(c.lanes(operand, index)[lane] & ~0x1fffu);
}

float f16_at(Context &c, const Operand &operand, u32 lane, u32 index) {
  return bit_cast<f16>(u16(half_at(c, operand, lane, index)));
}

float bf16_at(Context &c, const Operand &operand, u32 lane, u32 index) {
  return bit_cast<float>(half_at(c, operand, lane, index) << 16);
}

// D is `size` × `size`, and a lane holds part of one column.  The result may replace any source.
template <class Row, class Product> void multiply(Context &c, Inst inst, u32 size, Row row_of, Product product) {
  u32 count = size * size / c.wave.lanes;
  float result[16][kLanes];
  for (u32 index = 0; index < count; ++index)
    for (u32 lane = 0; lane < c.wave.lanes; ++lane)
      result[index][lane] = f32_at(c, inst.operands[3], lane, index) + product(row_of(index, lane / size), lane % size);
  for (u32 index = 0; index < count; ++index)
    std::memcpy(c.lanes(inst.operands[0], index), result[index], c.wave.lanes * sizeof(float));
}

// Each group of `size` lanes holds a part of the `depth` that is summed over, and rows of D in fours.
void define_mfma(const std::string &type, const std::string &gfx90a_type, u32 size, u32 depth, Element at) {
  u32 groups = kLanes / size, per_lane = depth / groups;
  auto run = [=](Context &c, Inst inst) {
    auto row_of = [=](u32 index, u32 group) { return (index / 4 * groups + group) * 4 + index % 4; };
    multiply(c, inst, size, row_of, [&](u32 row, u32 column) {
      float sum = 0;
      for (u32 k = 0; k < depth; ++k) {
        u32 first = k / per_lane * size, index = k % per_lane;
        sum += at(c, inst.operands[1], first + row, index) * at(c, inst.operands[2], first + column, index);
      }
      return sum;
    });
  };
  std::string name = "v_mfma_f32_" + std::to_string(size) + "x" + std::to_string(size) + "x" + std::to_string(depth);
  define(name + "_" + type, run);
  define(name + gfx90a_type, run);
}

// A lane holds a whole row of A and a whole column of B.  Lanes 16 and up repeat the first 16.
void define_wmma(const std::string &type, Element at) {
  constexpr u32 kSize = 16;
  define("v_wmma_f32_16x16x16_" + type, [=](Context &c, Inst inst) {
    auto row_of = [&](u32 index, u32 group) { return index * (c.wave.lanes / kSize) + group; };
    multiply(c, inst, kSize, row_of, [&](u32 row, u32 column) {
      float sum = 0;
      for (u32 k = 0; k < kSize; ++k) sum += at(c, inst.operands[1], row, k) * at(c, inst.operands[2], column, k);
      return sum;
    });
  });
}

} // namespace

void define_matrix_operations() {
  for (u32 size : {16, 32}) {
    define_mfma("f32", "f32", size, kLanes / size, f32_at);
    define_mfma("xf32", "xf32", size, 2 * kLanes / size, xf32_at);
    define_mfma("f16", "f16", size, 4 * kLanes / size, f16_at);
    define_mfma("bf16", "bf16_1k", size, 4 * kLanes / size, bf16_at);
  }
  define_wmma("f16", f16_at);
  define_wmma("bf16", bf16_at);
}

} // namespace softgpu
