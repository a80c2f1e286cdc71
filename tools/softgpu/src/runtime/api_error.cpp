// HIP: errors.
#include "runtime/api.h"
#include <utility>

using namespace softgpu;

namespace {

struct Description {
  hipError_t error;
  const char *name, *text;
};

// The errors that this runtime returns.  Programs print the texts, so they are ROCm's.
#define DESCRIBE(error, text) {error, #error, text}
constexpr Description kDescriptions[] = {
    DESCRIBE(hipSuccess, "no error"),
    DESCRIBE(hipErrorInvalidValue, "invalid argument"),
    DESCRIBE(hipErrorOutOfMemory, "out of memory"),
    DESCRIBE(hipErrorNotInitialized, "initialization error"),
    DESCRIBE(hipErrorInvalidConfiguration, "invalid configuration argument"),
    DESCRIBE(hipErrorInvalidPitchValue, "invalid pitch argument"),
    DESCRIBE(hipErrorInvalidSymbol, "invalid device symbol"),
    DESCRIBE(hipErrorInvalidDeviceFunction, "invalid device function"),
    DESCRIBE(hipErrorNoDevice, "no ROCm-capable device is detected"),
    DESCRIBE(hipErrorInvalidDevice, "invalid device ordinal"),
    DESCRIBE(hipErrorInvalidImage, "device kernel image is invalid"),
    DESCRIBE(hipErrorNoBinaryForGpu, "no kernel image is available for execution on the device"),
    DESCRIBE(hipErrorUnsupportedLimit, "limit is not supported on this architecture"),
    DESCRIBE(hipErrorFileNotFound, "file not found"),
    DESCRIBE(hipErrorInvalidHandle, "invalid resource handle"),
    DESCRIBE(hipErrorNotFound, "named symbol not found"),
    DESCRIBE(hipErrorNotReady, "device not ready"),
    DESCRIBE(hipErrorLaunchFailure, "unspecified launch failure"),
    DESCRIBE(hipErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch"),
};
constexpr Description kUnknown = DESCRIBE(hipErrorUnknown, "unknown error");

const Description &describe(hipError_t error) {
  for (const Description &description : kDescriptions)
    if (description.error == error) return description;
  return kUnknown;
}

thread_local hipError_t last_error = hipSuccess;

} // namespace

// A debugger breaks here to catch failing calls, and reads the arguments from their registers.
extern "C" __attribute__((noinline, visibility("default"))) void __hipOnError(int code, const char *name,
                                                                              const char *text) {
  asm volatile("" ::"r"(code), "r"(name), "r"(text) : "memory");
}

hipError_t softgpu::record(hipError_t error) {
  if (!error) return hipSuccess;
  __hipOnError(error, describe(error).name, describe(error).text);
  return last_error = error;
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipPeekAtLastError() { return last_error; }
const char *hipGetErrorName(hipError_t error) { return describe(error).name; }
const char *hipGetErrorString(hipError_t error) { return describe(error).text; }
