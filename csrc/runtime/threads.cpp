#include "runtime/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/cores.h"

namespace surescore {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

struct Cancelled {};

struct Job {
  const std::function<void(int64_t, int64_t)>& body;
  const int64_t count, grain;
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};  // Written by whoever sets `failed`.
  int vacancies = 0;           // These two are guarded by the pool's mutex.
  int helpers = 0;

  void fail() {
    if (!failed.exchange(true)) error = std::current_exception();
  }
};

thread_local Job* current_job = nullptr;
thread_local void (*interrupt_poll)() = nullptr;
thread_local Clock::time_point last_poll;

void work_on(Job& job) {
  Job* const outer = std::exchange(current_job, &job);
  try {
    for (int64_t begin; (begin = job.next.fetch_add(job.grain)) < job.count;) {
      check_interrupt();
      job.body(begin, std::min(begin + job.grain, job.count));
    }
  } catch (...) {
    job.fail();
  }
  current_job = outer;
}

// Idle workers sleep and never spin, so they take nothing from torch's or NumPy's threads.
class Pool {
 public:
  void run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    grow_to(helpers);
    job.vacancies = helpers;
    open_jobs_.push_back(&job);
    lock.unlock();
    for (int i = 0; i < helpers; ++i) job_posted_.notify_one();
    work_on(job);
    lock.lock();
    std::erase(open_jobs_, &job);
    while (!helper_left_.wait_for(lock, kPollInterval, [&] { return job.helpers == 0; })) {
      lock.unlock();
      try {
        check_interrupt();
      } catch (...) {
        job.fail();
      }
      lock.lock();
    }
  }

 private:
  void grow_to(int workers) {
    try {
      for (; workers_ < workers; ++workers_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The system allows no more threads; those that exist do the work.
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      job_posted_.wait(lock, [&] { return !open_jobs_.empty(); });
      Job& job = *open_jobs_.front();
      if (--job.vacancies == 0) open_jobs_.erase(open_jobs_.begin());
      ++job.helpers;
      lock.unlock();
      work_on(job);
      lock.lock();
      if (--job.helpers == 0) helper_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_posted_, helper_left_;
  std::vector<Job*> open_jobs_;
  int workers_ = 0;
};

// Never destroyed, since workers outlive static destructors. A forked child has none of the
// parent's threads and may have inherited a locked mutex, so it starts again with a new pool.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

std::atomic<int> thread_count{0};

thread_local OpenMp borrowed{};

// The team keeps its usual size, since OpenMP would end the threads that a smaller one left out.
void run_on_openmp(Job& job, int threads) {
  struct Team {
    Job& job;
    std::thread::id caller;  // It always works, since only it hears Ctrl-C.
    std::atomic<int> vacancies;
  } team{job, std::this_thread::get_id(), threads - 1};
  const auto join = [](void* data) {
    Team& team = *static_cast<Team*>(data);
    if (std::this_thread::get_id() == team.caller || team.vacancies-- > 0) work_on(team.job);
  };
  borrowed.parallel(join, &team, borrowed.threads, 0);
}

}  // namespace

int num_threads() {
  if (thread_count == 0) thread_count = default_thread_count();
  return thread_count;
}

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw std::invalid_argument("the number of threads must be from 1 to " +
                                std::to_string(kMaxThreads) + ", got " + std::to_string(count));
  }
  thread_count = count;
}

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  Job job{body, count, grain};
  const int64_t threads = std::min<int64_t>(num_threads(), (count + grain - 1) / grain);
  if (threads <= 1 || current_job) {
    work_on(job);
  } else if (borrowed.parallel) {
    run_on_openmp(job, static_cast<int>(threads));
  } else {
    pool->run(job, static_cast<int>(threads) - 1);
  }
  if (job.error) std::rethrow_exception(job.error);
}

OpenMp exchange_openmp(OpenMp openmp) { return std::exchange(borrowed, openmp); }

int64_t grain_for(int64_t count, int64_t cost_per_index) {
  constexpr int64_t kLeastCost = 1 << 17, kMostCost = 1 << 22;
  const int64_t cost = std::max<int64_t>(cost_per_index, 1);
  const int64_t balanced = count / (int64_t{16} * num_threads());
  return std::max<int64_t>(1, std::clamp(balanced, kLeastCost / cost, kMostCost / cost));
}

void check_interrupt() {
  if (current_job && current_job->failed.load(std::memory_order_relaxed)) throw Cancelled{};
  if (interrupt_poll && Clock::now() - last_poll >= kPollInterval) {
    interrupt_poll();
    last_poll = Clock::now();
  }
}

InterruptScope::InterruptScope(void (*poll)()) : outer_(std::exchange(interrupt_poll, poll)) {
  last_poll = Clock::now();
}

InterruptScope::~InterruptScope() { interrupt_poll = outer_; }

}  // namespace surescore
