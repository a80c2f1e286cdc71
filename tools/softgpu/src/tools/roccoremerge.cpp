// roccoremerge OUT HOST GPU: joins the two halves of a core dump, as ROCgdb's manual describes ("AMD GPU core dumps").
#include "common/types.h"
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <elf.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>
#include <vector>

using namespace softgpu;

namespace {

struct Segment {
  Elf64_Phdr header;
  int file;
};

struct Core {
  Elf64_Ehdr header;
  std::vector<Segment> segments;
};

[[noreturn]] void fail(const char *problem, const char *path) {
  fprintf(stderr, "roccoremerge: %s: %s\n", path, problem);
  exit(1);
}

Core read_core(const char *path, bool is_gpu) {
  Core core{};
  int file = open(path, O_RDONLY);
  if (file < 0) fail("cannot be opened", path);
  if (read(file, &core.header, sizeof core.header) != sizeof core.header || core.header.e_type != ET_CORE ||
      (core.header.e_machine == EM_AMDGPU) != is_gpu)
    fail(is_gpu ? "not a GPU's core dump" : "not a host's core dump", path);
  u64 size = lseek(file, 0, SEEK_END);
  for (u64 index = 0; index < core.header.e_phnum; ++index) {
    Elf64_Phdr header;
    if (pread(file, &header, sizeof header, core.header.e_phoff + index * sizeof header) != sizeof header ||
        (header.p_filesz && header.p_offset + header.p_filesz > size))
      fail("truncated", path);
    core.segments.push_back({header, file});
  }
  return core;
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 4) fail("roccoremerge OUT HOST GPU", "usage");
  Core merged = read_core(argv[2], false);
  // The kernel lists the GPU's mappings, without their contents.
  for (const Segment &gpu : read_core(argv[3], true).segments) {
    auto same = std::find_if(merged.segments.begin(), merged.segments.end(), [&](const Segment &host) {
      return host.header.p_type == PT_LOAD && gpu.header.p_type == PT_LOAD && host.header.p_vaddr == gpu.header.p_vaddr;
    });
    if (same == merged.segments.end()) merged.segments.push_back(gpu);
    else *same = gpu;
  }

  int out = open(argv[1], O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  merged.header.e_phnum = merged.segments.size();
  merged.header.e_phoff = sizeof merged.header;
  if (out < 0 || write(out, &merged.header, sizeof merged.header) < 0) fail("cannot be created", argv[1]);
  u64 offset = sizeof merged.header + merged.segments.size() * sizeof(Elf64_Phdr), entry = sizeof merged.header;
  for (auto [header, file] : merged.segments) {
    off_t from = header.p_offset;
    header.p_offset = lseek(out, align_up(offset, 4096), SEEK_SET);
    offset = header.p_offset + header.p_filesz;
    for (i64 left = header.p_filesz, sent; left; left -= sent) {
      sent = sendfile(out, file, &from, left);
      if (sent <= 0) fail("cannot be written", argv[1]);
    }
    entry += pwrite(out, &header, sizeof header, entry);
  }
}
