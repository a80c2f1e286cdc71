// Stands in for GCC's gcn-run: it loads the code object that it is given,
// and launches its kernel `bystander` (churn_module.hip).
#include "check.h"

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) printf("argument %d: %s\n", i, argv[i]);
  hipModule_t module;
  hipFunction_t kernel;
  int *out;
  check(hipMalloc(&out, sizeof(int)));
  check(hipModuleLoad(&module, argv[1]));
  check(hipModuleGetFunction(&kernel, module, "bystander"));
  void *arguments[] = {&out};
  check(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  check(hipDeviceSynchronize());
}
