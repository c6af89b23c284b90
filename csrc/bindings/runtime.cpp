#include <pthread.h>

#include "bindings/common.h"
#include "runtime/cores.h"
#include "runtime/dispatch.h"
#include "runtime/random.h"
#include "runtime/threads.h"

namespace surescore::bindings {
namespace {

unsigned long main_thread;  // The only one on which Python runs signal handlers.

void poll_signals() {
  py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

Array<uint32_t> random_words(uint64_t seed, std::array<uint32_t, 4> counter, uint16_t blocks) {
  std::vector<uint32_t> words(blocks * kBlockWords + kFillSlack);
  kernels<RandomKernels>().fill({seed, counter[1], counter[2], counter[3]}, counter[0], blocks,
                                words.data());
  return Array<uint32_t>(blocks * kBlockWords, words.data());
}

std::pair<uintptr_t, int> bound_exchange_openmp(uintptr_t address, int threads) {
  const OpenMp last =
      exchange_openmp({reinterpret_cast<decltype(OpenMp::parallel)>(address), threads});
  return {reinterpret_cast<uintptr_t>(last.parallel), last.threads};
}

}  // namespace

void without_gil(const std::function<void()>& work) {
  // Python ends a daemon thread that asks for the GIL at shutdown by unwinding it, which aborts the
  // process from inside a destructor. Hence no scope guard here.
  std::exception_ptr error;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    InterruptScope scope(PyThread_get_thread_ident() == main_thread ? poll_signals : nullptr);
    work();
  } catch (...) {
    error = std::current_exception();
  }
  PyEval_RestoreThread(state);
  if (error) std::rethrow_exception(error);
}

void bind_runtime(py::module_& module) {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  module.attr("MAX_THREADS") = kMaxThreads;
  module.def("num_threads", num_threads);
  module.def("set_num_threads", set_num_threads);
  module.def("exchange_openmp", bound_exchange_openmp);
  module.def("cgroup_core_limit", cgroup_core_limit);
  module.def("active_isa", active_isa_name);
  module.def("supported_isas", supported_isa_names);
  module.def("force_isa", force_isa);
  module.def("random_words", random_words);
}

}  // namespace surescore::bindings
