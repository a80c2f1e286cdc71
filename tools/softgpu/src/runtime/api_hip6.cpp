// HIP: what programs built with HIP 6's headers call, such as Triton's launcher.  Our headers are 5.7's.
#include "runtime/api.h"

using namespace softgpu;

namespace {

// hipDeviceProp_tR0600 of hip_runtime_api.h.  What softgpu leaves at 0 is named only by its first member.
struct Properties {
  char name[256];
  int uuid[7];
  size_t totalGlobalMem, sharedMemPerBlock;
  int regsPerBlock, warpSize;
  size_t memPitch;
  int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
  size_t totalConstMem;
  int major, minor;
  size_t textureAlignment[2];
  int deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled[2], canMapHostMemory, computeMode;
  int maxTexture1D[40];
  size_t surfaceAlignment;
  int concurrentKernels, ECCEnabled, pciBusID, pciDeviceID[5], memoryClockRate, memoryBusWidth, l2CacheSize;
  int persistingL2CacheMaxSize, maxThreadsPerMultiProcessor, streamPrioritiesSupported[3];
  size_t sharedMemPerMultiprocessor;
  int regsPerMultiprocessor, managedMemory, isMultiGpuBoard[4], pageableMemoryAccess, concurrentManagedAccess;
  int computePreemptionSupported[2], cooperativeLaunch, cooperativeMultiDeviceLaunch;
  size_t sharedMemPerBlockOptin;
  int pageableMemoryAccessUsesHostPageTables[114];
  char gcnArchName[256];
  size_t maxSharedMemoryPerMultiProcessor;
  int clockInstructionRate;
  hipDeviceArch_t arch;
  void *hdpMemFlushCntl[2];
  int cooperativeMultiDeviceUnmatchedFunc[4], isLargeBar, asicRevision;
};
static_assert(offsetof(Properties, gcnArchName) == 1160 && sizeof(Properties) == 1472);

Properties converted(const hipDeviceProp_t &old) {
  Properties p{};
#define COPY(member) std::memcpy(&p.member, &old.member, sizeof p.member)
  COPY(name), COPY(totalGlobalMem), COPY(sharedMemPerBlock), COPY(regsPerBlock), COPY(warpSize), COPY(memPitch);
  COPY(maxThreadsPerBlock), COPY(maxThreadsDim), COPY(maxGridSize), COPY(clockRate), COPY(totalConstMem);
  COPY(major), COPY(minor), COPY(multiProcessorCount), COPY(canMapHostMemory), COPY(concurrentKernels);
  COPY(pciBusID), COPY(memoryClockRate), COPY(memoryBusWidth), COPY(l2CacheSize), COPY(maxThreadsPerMultiProcessor);
  COPY(managedMemory), COPY(pageableMemoryAccess), COPY(concurrentManagedAccess), COPY(cooperativeLaunch);
  COPY(gcnArchName), COPY(maxSharedMemoryPerMultiProcessor), COPY(clockInstructionRate), COPY(arch), COPY(isLargeBar);
#undef COPY
  p.sharedMemPerMultiprocessor = p.sharedMemPerBlockOptin = old.sharedMemPerBlock;
  p.regsPerMultiprocessor = old.regsPerBlock;
  return p;
}

} // namespace

extern "C" __attribute__((visibility("default"))) hipError_t hipGetDevicePropertiesR0600(void *properties, int device) {
  RECORD_IF_FAILED(check_device(device));
  return record(answer(static_cast<Properties *>(properties), converted(properties_of(device))));
}
