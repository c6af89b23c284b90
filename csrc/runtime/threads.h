// The process's one thread pool, behind a range-based loop.
#pragma once

#include <cstdint>
#include <functional>

namespace surescore {

int num_threads();
void set_num_threads(int count);

// Calls body(begin, end) on disjoint ranges that cover [0, count), each `grain` long but for the
// last. The caller works too, so the loop ends even if every worker is busy or none can start.
// The first exception stops the loop and is thrown again here. A nested loop runs serially.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);

// An OpenMP runtime that another library has loaded. Its idle threads spin for milliseconds, and
// would take the cores from our pool. So between that library's loops, ours run on its threads.
struct OpenMp {
  void (*parallel)(void (*)(void*), void*, unsigned threads, unsigned flags);  // GOMP_parallel.
  int threads;
};

// Sets where this thread's loops run, and returns the last setting. {} stands for our own pool.
OpenMp exchange_openmp(OpenMp openmp);

// The grain that makes a range worth handing to another thread, given a rough cost per index in
// simple operations. Results must not depend on it.
int64_t grain_for(int64_t count, int64_t cost_per_index);

// Throws if the loop that this thread works for should stop. parallel_for calls it between ranges;
// a body calls it too where one range can take longer than a few tenths of a second.
void check_interrupt();

// While it lives, check_interrupt on this thread calls `poll` every 50 ms. `poll` throws to stop.
class InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  void (*outer_)();
};

}  // namespace surescore
