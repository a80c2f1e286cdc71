// Waits for SIGUSR1 in main, and has a function for a debugger to call that waits for it too.
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile sig_atomic_t is_released;

static void release(int number) { is_released = number; }

static void wait_for_release(void) {
  while (!is_released) {
    usleep(10000);
  }
}

void wait_for_signal(int blocks_sigint) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigprocmask(blocks_sigint ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
  fputs("called\n", stderr);
  wait_for_release();
}

int main(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  signal(SIGUSR1, release);
  fputs("ready\n", stderr);
  wait_for_release();
  puts("back in main");
  return 0;
}
