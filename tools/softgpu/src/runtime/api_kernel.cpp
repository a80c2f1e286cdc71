// HIP: questions about a kernel.
#include "runtime/api.h"
#include <algorithm>

using namespace softgpu;

namespace {

hipError_t find_kernel(const void *host_stub, const Kernel *&kernel) {
  u32 agent;
  PROPAGATE(current_agent(agent));
  return registered_kernel(host_stub, agent, kernel);
}

hipFuncAttributes attributes_of(const Kernel &kernel) {
  const auto &descriptor = *reinterpret_cast<const KernelDescriptor *>(kernel.descriptor);
  hipFuncAttributes attributes{};
  attributes.localSizeBytes = descriptor.private_segment_size;
  attributes.sharedSizeBytes = descriptor.group_segment_size;
  attributes.maxDynamicSharedSizeBytes = kLdsBytes - descriptor.group_segment_size;
  attributes.maxThreadsPerBlock = kernel.max_workgroup_size;
  attributes.numRegs = kernel.vgprs;
  return attributes;
}

// Only wave slots limit how many workgroups a compute unit holds here.
hipError_t workgroups_per_unit(int *count, int workgroup_size) {
  if (workgroup_size <= 0) return hipErrorInvalidValue;
  const Gpu &gpu = Driver::get().settings.gpu;
  return answer(count, gpu.simds_per_unit * gpu.waves_per_simd / (align_up(workgroup_size, gpu.lanes()) / gpu.lanes()));
}

} // namespace

hipError_t hipFuncGetAttributes(hipFuncAttributes *attributes, const void *host_stub) {
  const Kernel *kernel;
  RECORD_IF_FAILED(find_kernel(host_stub, kernel));
  return record(answer(attributes, attributes_of(*kernel)));
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t function) {
  if (!function) return record(hipErrorInvalidHandle);
  hipFuncAttributes all = attributes_of(kernel_of(function));
  switch (attribute) {
    case HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return record(answer(value, all.maxThreadsPerBlock));
    case HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return record(answer(value, all.sharedSizeBytes));
    case HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return record(answer(value, all.localSizeBytes));
    case HIP_FUNC_ATTRIBUTE_NUM_REGS: return record(answer(value, all.numRegs));
    case HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return record(answer(value, all.maxDynamicSharedSizeBytes));
    default: return record(hipErrorInvalidValue);
  }
}

// A kernel can always use all of LDS, and there are no caches to tune.
hipError_t hipFuncSetAttribute(const void *, hipFuncAttribute, int) { return hipSuccess; }
hipError_t hipFuncSetCacheConfig(const void *, hipFuncCache_t) { return hipSuccess; }

const char *hipKernelNameRef(const hipFunction_t function) {
  return function ? kernel_of(function).name.c_str() : nullptr;
}

const char *hipKernelNameRefByPtr(const void *host_stub, hipStream_t) {
  const Kernel *kernel;
  return find_kernel(host_stub, kernel) ? nullptr : kernel->name.c_str();
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int *count, const void *, int workgroup_size, size_t) {
  return record(workgroups_per_unit(count, workgroup_size));
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *count, const void *, int workgroup_size, size_t,
                                                                 unsigned) {
  return record(workgroups_per_unit(count, workgroup_size));
}

hipError_t hipOccupancyMaxPotentialBlockSize(int *workgroups, int *workgroup_size, const void *host_stub, size_t,
                                             int limit) {
  const Kernel *kernel;
  RECORD_IF_FAILED(find_kernel(host_stub, kernel));
  RECORD_IF_FAILED(answer(workgroup_size, std::min<u32>(kernel->max_workgroup_size, limit > 0 ? limit : INT32_MAX)));
  RECORD_IF_FAILED(workgroups_per_unit(workgroups, *workgroup_size));
  *workgroups *= Driver::get().settings.gpu.compute_units;
  return hipSuccess;
}
