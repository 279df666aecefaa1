// All that the extension takes from torch, through the stable ABI.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "core/elements.h"

// GCC 14 began to call this, which only its own libstdc++ has. torch may have loaded an older one.
#if defined(__ELF__) && !defined(__clang__) && __GNUC__ >= 14
extern "C" __attribute__((weak)) void __cxa_call_terminate(void*) noexcept { std::terminate(); }
#endif

namespace torch_pool {

using torch::stable::Tensor;

// A list with an entry for each dimension. Allocating those would be much of a small call's time.
class Ints {
 public:
  Ints() {}
  Ints(const Ints& other) { *this = other; }
  Ints(std::initializer_list<int64_t> list) { assign(list); }
  Ints& operator=(const Ints& other) { return assign(other), *this; }

  template <class List>
  void assign(const List& list) {
    resize(list.size());
    for (size_t i = 0; i < size_; ++i) entries_[i] = list.begin()[i];
  }
  void resize(size_t size) {
    require(size <= kCapacity, "a tensor or a list may have ", kCapacity,
            " dimensions or entries, got ", size);
    size_ = size;
  }
  void push_back(int64_t entry) { resize(size_ + 1), entries_[size_ - 1] = entry; }

  size_t size() const { return size_; }
  int64_t* begin() { return entries_; }
  int64_t* end() { return entries_ + size_; }
  const int64_t* begin() const { return entries_; }
  const int64_t* end() const { return entries_ + size_; }
  int64_t& operator[](size_t i) { return entries_[i]; }
  int64_t operator[](size_t i) const { return entries_[i]; }

  template <class List>
  bool equals(const List& list) const {
    return std::equal(begin(), end(), list.begin(), list.end());
  }

 private:
  static constexpr size_t kCapacity = 65;  // torch's own operators take up to 64 dimensions

  size_t size_ = 0;
  int64_t entries_[kCapacity];
};

struct KnownType {
  Type type;
  int32_t (*code)();
  const char* name;
};

// In the order of Type.
inline const KnownType kKnownTypes[] = {
    {Type::Float64, aoti_torch_dtype_float64, "float64"},
    {Type::Float32, aoti_torch_dtype_float32, "float32"},
    {Type::Float16, aoti_torch_dtype_float16, "float16"},
    {Type::BFloat16, aoti_torch_dtype_bfloat16, "bfloat16"},
    {Type::Bool, aoti_torch_dtype_bool, "bool"},
    {Type::UInt8, aoti_torch_dtype_uint8, "uint8"},
    {Type::Int8, aoti_torch_dtype_int8, "int8"},
    {Type::UInt16, aoti_torch_dtype_uint16, "uint16"},
    {Type::UInt32, aoti_torch_dtype_uint32, "uint32"},
    {Type::UInt64, aoti_torch_dtype_uint64, "uint64"},
    {Type::Int16, aoti_torch_dtype_int16, "int16"},
    {Type::Int32, aoti_torch_dtype_int32, "int32"},
    {Type::Int64, aoti_torch_dtype_int64, "int64"},
};

inline const char* name_of(Type type) { return kKnownTypes[int(type)].name; }

inline Type type_of(const Tensor& tensor, const char* argument) {
  int32_t code = -1;
  aoti_torch_get_dtype(tensor.get(), &code);
  for (const KnownType& known : kKnownTypes) {
    if (known.code() == code) return known.type;
  }
  fail(argument, " has an unsupported dtype (torch's number ", code, ")");
}

// Type and index.
using Device = std::pair<int32_t, int32_t>;

inline Device device_of(const Tensor& tensor) {
  Device device;
  aoti_torch_get_device_type(tensor.get(), &device.first);
  aoti_torch_get_device_index(tensor.get(), &device.second);
  return device;
}

// The stable ABI swallows torch's own exception. Batch-size finders know it by these words.
[[noreturn]] inline void out_of_memory(Device device, const std::string& what) {
  const bool on_cpu = device.first == aoti_torch_device_type_cpu();
  fail(on_cpu ? "DefaultCPUAllocator: can't allocate memory: you tried"
              : "CUDA out of memory. Tried",
       " to allocate ", what, ".");
}

inline Tensor empty(const Ints& sizes, const Ints& strides, Type type, Device device) {
  AtenTensorHandle handle = nullptr;
  const auto error =
      aoti_torch_empty_strided(sizes.size(), sizes.begin(), strides.begin(),
                               kKnownTypes[int(type)].code(), device.first, device.second, &handle);
  if (error != AOTI_TORCH_SUCCESS) {
    uint64_t bytes = bytes_of(type);
    for (const int64_t size : sizes) bytes *= size;
    out_of_memory(device, std::to_string(bytes) + " bytes");
  }
  return Tensor(handle);
}

}  // namespace torch_pool
