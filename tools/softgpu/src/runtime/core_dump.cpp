// Follows ROCr's amd_core_dump.cpp: one note, and a segment for each mapping of the GPU's memory.
#include "runtime/core_dump.h"
#include "common/core_state.h"
#include "common/ipc.h"
#include <elf.h>
#include <fcntl.h>
#include <fstream>
#include <sys/resource.h>
#include <unistd.h>
#include <vector>

namespace softgpu {
namespace {

constexpr u32 kCoreStateNote = 33; // NT_AMDGPU_CORE_STATE
constexpr u8 kOsAbiHsa = 64;

std::string note_of(const std::string &state) {
  Elf64_Nhdr header{7, u32(state.size()), kCoreStateNote};
  return std::string(reinterpret_cast<const char *>(&header), sizeof header) + "AMDGPU" + std::string(2, '\0') + state;
}

// ROCr puts the flags of sections where those of segments belong.
std::vector<Elf64_Phdr> gpu_mappings() {
  std::vector<Elf64_Phdr> segments;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; getline(maps, line);) {
    if (line.find(std::string("/memfd:") + kMemfdName) == std::string::npos) continue;
    char *dash;
    u64 start = strtoull(line.c_str(), &dash, 16), bytes = strtoull(dash + 1, nullptr, 16) - start;
    segments.push_back({PT_LOAD, SHF_ALLOC | SHF_WRITE, 0, start, 0, bytes, bytes, 4});
  }
  return segments;
}

Elf64_Ehdr file_header(u16 segments) {
  Elf64_Ehdr header{};
  const u8 identity[] = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT, kOsAbiHsa};
  memcpy(header.e_ident, identity, sizeof identity);
  header.e_type = ET_CORE;
  header.e_machine = EM_AMDGPU;
  header.e_version = EV_CURRENT;
  header.e_phoff = header.e_ehsize = sizeof header;
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phnum = segments;
  return header;
}

} // namespace

void dump_gpu_core(Control &control, int memfd) {
  rlimit limit;
  if (getrlimit(RLIMIT_CORE, &limit) != 0 || limit.rlim_cur == 0) return;
  // ROCgdb's manual, "AMD GPU Restrictions".
  if (control.gpu().is_rdna()) return;
  if (control.debugger_attached) {
    fputs("Failed to enable debug interface, debugger might be already attached.\n", stderr);
    return;
  }
  control.pause_wanted = true;
  take_run_lock(control);

  std::string note = note_of(save_core_state(control, memfd)), name = "gpucore." + std::to_string(getpid());
  std::vector<Elf64_Phdr> segments = gpu_mappings();
  segments.insert(segments.begin(), {PT_NOTE, 0, 0, 0, 0, note.size(), note.size(), 2});
  int file = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (file < 0) return perror("Failed to create GPU coredump");

  Elf64_Ehdr header = file_header(segments.size());
  u64 offset = sizeof header + segments.size() * sizeof(Elf64_Phdr);
  for (Elf64_Phdr &segment : segments) {
    segment.p_offset = align_up(offset, 16);
    offset = segment.p_offset + segment.p_filesz;
    const void *contents = segment.p_type == PT_NOTE ? note.data() : reinterpret_cast<const void *>(segment.p_vaddr);
    if (offset <= limit.rlim_cur) pwrite(file, contents, segment.p_filesz, segment.p_offset);
  }
  pwrite(file, &header, sizeof header, 0);
  pwrite(file, segments.data(), segments.size() * sizeof(Elf64_Phdr), sizeof header);
  close(file);
  dprintf(STDOUT_FILENO, "%sGPU core dump created: %s\n", offset > limit.rlim_cur ? "Core limit file reached. " : "",
          name.c_str());
}

} // namespace softgpu
