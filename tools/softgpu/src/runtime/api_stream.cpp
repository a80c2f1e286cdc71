// HIP: streams.
#include "runtime/api.h"

using namespace softgpu;

struct ihipStream_t {
  u32 queue;
  unsigned flags;
};

static hipError_t create_stream(hipStream_t *stream, unsigned flags) {
  if (!stream) return hipErrorInvalidValue;
  u32 agent;
  PROPAGATE(current_agent(agent));
  auto queue =
      Driver::get().create_queue(agent, flags & hipStreamNonBlocking ? QueueKind::NonBlocking : QueueKind::Blocking);
  if (!queue) return hipErrorOutOfMemory;
  *stream = new ihipStream_t{*queue, flags};
  return hipSuccess;
}

static bool created_by_program(hipStream_t stream) { return stream && stream != hipStreamPerThread; }

hipError_t softgpu::queue_of(hipStream_t stream, u32 &queue) {
  if (created_by_program(stream)) return answer(&queue, stream->queue);
  u32 agent;
  PROPAGATE(current_agent(agent));
  if (!stream) return answer(&queue, Driver::get().null_queue(agent));
  static thread_local hipStream_t own[kMaxAgents];
  if (!own[agent]) PROPAGATE(create_stream(&own[agent], hipStreamDefault));
  return answer(&queue, own[agent]->queue);
}

hipError_t softgpu::wait_for_stream(hipStream_t stream) {
  u32 queue;
  PROPAGATE(queue_of(stream, queue));
  Driver::get().wait_for_queue(queue);
  return hipSuccess;
}

hipError_t hipStreamCreate(hipStream_t *stream) { return record(create_stream(stream, hipStreamDefault)); }
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  return record(create_stream(stream, flags));
}

// All queues get equal turns, so there is one priority.
hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned flags, int) {
  return record(create_stream(stream, flags));
}

hipError_t hipDeviceGetStreamPriorityRange(int *least, int *greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
  return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  if (!created_by_program(stream)) return record(hipErrorInvalidHandle);
  Driver::get().wait_for_queue(stream->queue);
  Driver::get().destroy_queue(stream->queue);
  delete stream;
  return hipSuccess;
}

hipError_t hipStreamGetFlags(hipStream_t stream, unsigned *flags) {
  return record(answer(flags, created_by_program(stream) ? stream->flags : hipStreamDefault));
}

int hipGetStreamDeviceId(hipStream_t stream) {
  u32 queue;
  return queue_of(stream, queue) ? -1 : device_of_agent(Driver::get().agent_of(queue));
}

hipError_t hipStreamQuery(hipStream_t stream) {
  u32 queue;
  RECORD_IF_FAILED(queue_of(stream, queue));
  return Driver::get().idle(queue) ? hipSuccess : hipErrorNotReady;
}

hipError_t hipStreamSynchronize(hipStream_t stream) { return record(wait_for_stream(stream)); }

// The calling thread runs a host function, once the stream has drained.
hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void *data) {
  RECORD_IF_FAILED(function ? wait_for_stream(stream) : hipErrorInvalidValue);
  function(data);
  return hipSuccess;
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void *data, unsigned) {
  RECORD_IF_FAILED(callback ? wait_for_stream(stream) : hipErrorInvalidValue);
  callback(stream, hipSuccess, data);
  return hipSuccess;
}
