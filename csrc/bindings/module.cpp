#include "bindings/common.h"

PYBIND11_MODULE(_core, module) {
  using namespace surescore::bindings;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const std::invalid_argument& error) {
      py::set_error(py::module_::import("surescore._base.errors").attr("InputError"), error.what());
    }
  });
  bind_runtime(module);
  bind_logprobs(module);
  bind_layers(module);
  bind_bootstrap(module);
  bind_functions(module);
  bind_intervals(module);
  bind_permutation(module);
  bind_betting(module);
  bind_ngrams(module);
  bind_fitting(module);
  bind_ranking(module);
}
