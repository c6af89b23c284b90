// What every binding file needs.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <functional>
#include <span>
#include <stdexcept>

#include "simd/storage.h"

namespace surescore::bindings {

namespace py = pybind11;

inline constexpr int kContiguous =
    int{py::array::c_style} | int{py::detail::npy_api::NPY_ARRAY_ALIGNED_};

// A contiguous input; anything else is converted.
template <class T>
using Array = py::array_t<T, kContiguous | py::array::forcecast>;

template <class T>
std::span<const T> span_of(const Array<T>& array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

template <class T>
std::vector<T> copy_of(std::span<const T> values) {
  return {values.begin(), values.end()};
}

// Python gives users the helpful errors. These checks only keep the core within its buffers.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// NumPy has no bfloat16, so it travels as int16.
inline Dtype dtype_of(const py::array& array) {
  require(array.dtype().byteorder() == '=', "numbers must be in native byte order");
  switch (array.dtype().char_()) {
    case 'f':
      return Dtype::kFloat32;
    case 'd':
      return Dtype::kFloat64;
    case 'e':
      return Dtype::kFloat16;
    case 'h':
      return Dtype::kBfloat16;
    default:
      throw std::invalid_argument("numbers must be floating point");
  }
}

inline bool is_contiguous(const py::array& array) {
  return (array.flags() & kContiguous) == kContiguous;
}

// Runs `work` with the GIL released. On the main thread, Ctrl-C stops it.
void without_gil(const std::function<void()>& work);

// A new array, filled without the GIL.
template <class T, class Fill>
Array<T> filled(std::vector<py::ssize_t> shape, Fill fill) {
  Array<T> result(std::move(shape));
  T* const out = result.mutable_data();
  without_gil([&] { fill(out); });
  return result;
}

void bind_betting(py::module_& module);
void bind_bootstrap(py::module_& module);
void bind_fitting(py::module_& module);
void bind_functions(py::module_& module);
void bind_intervals(py::module_& module);
void bind_layers(py::module_& module);
void bind_ngrams(py::module_& module);
void bind_permutation(py::module_& module);
void bind_ranking(py::module_& module);
void bind_runtime(py::module_& module);
void bind_logprobs(py::module_& module);

}  // namespace surescore::bindings
