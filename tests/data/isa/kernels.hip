// The source of the listings beside this file. It needs no HIP headers.
#define KERNEL extern "C" __attribute__((global)) void
#define FUNCTION extern "C" __attribute__((device, noinline, used))
#define LANE __builtin_amdgcn_workitem_id_x()

FUNCTION int twice(int x) { return 2 * x; }
FUNCTION int thrice(int x) { return 3 * x; }

// Calls twice, thrice and twice again, in a loop.
KERNEL calls(int *out, int n) {
  while (n--) *out = twice(thrice(twice(n)));
}

// Has one loop, which holds one load.
KERNEL spin(volatile int *flag, int *out) {
  while (flag[LANE] == 0) __builtin_amdgcn_s_sleep(1);
  out[LANE] = 1;
}

// Loads, waits for the load, and never waits for the store.
KERNEL gather(float *out, const float *in, const int *index) {
  out[LANE] = in[index[LANE]];
}
