// Events, and the second stream that they order.
//
// Its work runs as late as it may: when the first stream waits for it. So a
// missing wait gives wrong numbers, or fails a check when the device synchronizes.

#include <deque>

#include "standin.h"

struct CUevent_st {
  CUstream stream;
  size_t position;  // how much work had been given to the second stream
  long epoch, mark;
};

namespace {

std::deque<std::function<void()>> waiting;
size_t released;
long seen_mark = -1;  // the last place in the first stream that the second has waited for

}  // namespace

void enqueue_aside(CUstream stream, std::function<void()> work) {
  REQUIRE(stream != first_stream() && seen_mark == work_given());
  waiting.push_back(work);
}

void check_streams_joined() { REQUIRE(waiting.empty()); }

CUresult cuEventCreate(CUevent* event, unsigned) { return *event = new CUevent_st{}, CUDA_SUCCESS; }

CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end) { return *ms = end->mark - start->mark, CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return *event = {stream, released + waiting.size(), capture_epoch(), work_given()}, CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  REQUIRE(flags == 0 && event->stream && event->stream != stream && event->epoch == capture_epoch());
  if (stream != first_stream()) return seen_mark = event->mark, CUDA_SUCCESS;
  for (; released < event->position; released++, waiting.pop_front()) enqueue(waiting.front());
  return CUDA_SUCCESS;
}
