// Writes its folder, its arguments and its MIRROR_* variables to the file that MIRROR names, each ended by a zero.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char **environ;

int main(int argc, char **argv) {
  char folder[PATH_MAX];
  FILE *file = fopen(getenv("MIRROR"), "w"); // mark: open
  if (!file || !getcwd(folder, sizeof folder)) return 1;
  fprintf(file, "%s%c", folder, 0);
  for (int i = 1; i < argc; i++) fprintf(file, "%s%c", argv[i], 0);
  for (char **entry = environ; *entry; entry++)
    if (strncmp(*entry, "MIRROR_", 7) == 0) fprintf(file, "%s%c", *entry, 0);
  return fclose(file);
}
