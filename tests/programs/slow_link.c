// A launcher that delays both directions by 50 ms: slow_link LOG COMMAND...
// LOG gets each line of input after its round trip's number, which is one more
// than that of the latest input that any delivered output could have answered.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { DELAY_MS = 50, UP = 0, DOWN = 1 };

struct packet {
  struct packet *next;
  long due, trip;
  ssize_t length;
  char bytes[1 << 16];
};

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int main(int argc, char **argv) {
  int up[2], down[2];
  FILE *log = argc > 2 ? fopen(argv[1], "we") : NULL;
  if (!log || pipe(up) || pipe(down)) return 2;
  if (fork() == 0) {
    dup2(up[0], 0), dup2(down[1], 1);
    close(up[0]), close(up[1]), close(down[0]), close(down[1]);
    return execvp(argv[2], argv + 2);
  }
  close(up[0]), close(down[1]);

  struct pollfd sources[2] = {{0, POLLIN, 0}, {down[0], POLLIN, 0}};
  const int sinks[2] = {up[1], 1};
  struct packet *queues[2] = {NULL, NULL};
  long delivered[2] = {0, 0};
  for (;;) {
    poll(sources, 2, 2);
    for (int way = UP; way <= DOWN; way++) {
      if (sources[way].revents) {
        struct packet *packet = calloc(1, sizeof *packet), **last = &queues[way];
        packet->length = read(sources[way].fd, packet->bytes, sizeof packet->bytes);
        packet->due = now() + DELAY_MS;
        packet->trip = way == UP ? delivered[DOWN] + 1 : delivered[UP];
        if (packet->length <= 0) sources[way].fd = -1;
        for (ssize_t i = 0; way == UP && i < packet->length; i++) {
          if (i == 0 || packet->bytes[i - 1] == '\n') fprintf(log, "%ld ", packet->trip);
          fputc(packet->bytes[i], log);
        }
        fflush(log);
        while (*last) last = &(*last)->next;
        *last = packet;
      }
    }
    for (int way = UP; way <= DOWN; way++) {
      for (struct packet *packet; (packet = queues[way]) && packet->due <= now(); free(packet)) {
        queues[way] = packet->next;
        delivered[way] = packet->trip;
        if (packet->length > 0 && write(sinks[way], packet->bytes, packet->length) == packet->length) continue;
        if (way == DOWN) return 0;
        close(sinks[way]);
      }
    }
  }
}
