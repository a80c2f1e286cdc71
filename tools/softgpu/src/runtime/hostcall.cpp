// The layouts and the protocol are those of ockl/src/hostcall_impl.cl in ROCm's device libraries and
// of rocclr/device/devhostcall.cpp in ROCm/clr.
#include "runtime/hostcall.h"
#include "common/ipc.h"
#include "runtime/device_printf.h"
#include "runtime/driver.h"
#include <cstdio>
#include <thread>

namespace softgpu {
namespace {

enum Service : u32 { kFunctionCall = 1, kPrintf = 2, kDeviceMemory = 3 };

// A power of two, and at least one for each wave that an agent can hold.
constexpr u64 kPackets = 16384;
static_assert(kPackets >= kGpus[Gpu::Cdna3].resident_waves());
// The device's malloc keeps its books in a zeroed heap, and needs its slabs aligned to their size.
constexpr u64 kHeapBytes = 128 << 10, kSlabBytes = 2 << 20;

struct PacketHeader {
  u64 next, active_lanes;
  u32 service;
  std::atomic<u32> awaits_answer;
};

using Payload = u64[8];

// An HSA signal.  A wave that changes the value sends an interrupt only if there is a mailbox.
struct alignas(64) Signal {
  u64 kind, value;
  u64 *mailbox;
  u32 event;
};

// The stacks hold a packet's index in the bits of index_mask and a tag above them.  0 ends a stack.
struct Buffer {
  PacketHeader *headers;
  Payload (*payloads)[kLanes];
  Signal *doorbell;
  u64 free_stack;
  std::atomic<u64> ready_stack;
  u64 index_mask;

  // The device reaches these only through the pointers above.
  Signal signal;
  u64 mailbox;
  PacketHeader header_storage[kPackets];
  Payload payload_storage[kPackets][kLanes];
};

std::atomic<Buffer *> buffers[kMaxAgents];

Buffer *create_buffer() {
  auto *buffer = reinterpret_cast<Buffer *>(Driver::get().allocate_apart(sizeof(Buffer)));
  if (!buffer) return nullptr;
  buffer->headers = buffer->header_storage;
  buffer->payloads = buffer->payload_storage;
  buffer->doorbell = &buffer->signal;
  buffer->signal.mailbox = &buffer->mailbox;
  buffer->index_mask = kPackets - 1;
  for (u64 index = 0; index < kPackets; ++index) {
    buffer->headers[index].next = buffer->free_stack;
    buffer->free_stack = kPackets | index; // the tag keeps packet 0 from ending the stack
  }
  return buffer;
}

// The request is an address to free, or 0 and a size to allocate.
void serve_device_memory(Payload &payload) {
  auto [address, bytes] = std::pair(payload[0], payload[1]);
  if (address) Driver::get().release(reinterpret_cast<void *>(address));
  else payload[0] = reinterpret_cast<u64>(Driver::get().allocate(bytes, bytes == kSlabBytes ? kSlabBytes : kPageBytes));
}

// The request is a host function and seven arguments; the answer is its two results.
void serve_function_call(Payload &payload) {
  u64 results[2] = {};
  reinterpret_cast<void (*)(u64 *, const u64 *)>(payload[0])(results, payload + 1);
  memcpy(payload, results, sizeof results);
}

void serve_ready_packets(Buffer &buffer, DevicePrintf &printer) {
  for (u64 packet = buffer.ready_stack.exchange(0); packet;) {
    u64 index = packet % kPackets;
    PacketHeader &header = buffer.headers[index];
    packet = header.next; // the wave takes the packet back as soon as it has its answer
    for (u32 lane = 0; lane < kLanes; ++lane) {
      if (!bits(header.active_lanes, lane, 1)) continue;
      Payload &payload = buffer.payloads[index][lane];
      switch (header.service) {
        case kFunctionCall: serve_function_call(payload); break;
        case kPrintf: printer.receive(payload); break;
        case kDeviceMemory: serve_device_memory(payload); break;
        default: fprintf(stderr, "softgpu: there is no hostcall service %u\n", header.service), abort();
      }
    }
    fflush(stdout);
    header.awaits_answer = 0;
  }
}

[[noreturn]] void listen() {
  DevicePrintf printer;
  Futex &interrupts = Driver::get().wave_interrupts();
  for (;;) {
    u32 seen = interrupts;
    for (Buffer *buffer : buffers)
      if (buffer) serve_ready_packets(*buffer, printer);
    futex_wait(interrupts, seen);
  }
}

std::mutex creation_mutex;

} // namespace

u64 hostcall_buffer(u32 agent) {
  static std::once_flag listener_started;
  std::call_once(listener_started, [] { std::thread(listen).detach(); });
  std::lock_guard lock(creation_mutex);
  if (!buffers[agent]) buffers[agent] = create_buffer();
  return reinterpret_cast<u64>(buffers[agent].load());
}

u64 device_heap(u32 agent) {
  static u8 *heaps[kMaxAgents];
  std::lock_guard lock(creation_mutex);
  if (!heaps[agent]) heaps[agent] = Driver::get().allocate_apart(kHeapBytes);
  return reinterpret_cast<u64>(heaps[agent]);
}

} // namespace softgpu
