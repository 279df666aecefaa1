// Functions as the boxed kernels that the stable ABI registers.
#pragma once

#include <charconv>
#include <cstdio>
#include <memory>
#include <tuple>

#include "ops/options.h"

namespace torch_pool {

using Pair = std::pair<Tensor, Tensor>;
using Tensors = std::vector<Tensor>;

// The arguments that the dispatcher has passed, in order.
class Arguments {
 public:
  explicit Arguments(StableIValue* stack) : next_(stack) {}

  template <class T>
  void read(T& value) {
    value = torch::stable::detail::to<T>(*next_++);
  }

  Tensor tensor() { return torch::stable::detail::to<Tensor>(*next_++); }
  void read(Options& options) { options.read(*this); }
  void read(Ints& list) { list.assign(torch::stable::detail::to<std::vector<int64_t>>(*next_++)); }

  void read(Footprint& footprint) {
    std::optional<Tensor> tensor;
    read(tensor);
    if (!tensor) return;
    const Type type = type_of(*tensor, "footprint");
    require((type == Type::Bool || type == Type::Float64) && tensor->is_cpu() &&
                tensor->is_contiguous() && tensor->const_data_ptr(),
            "footprint must be a contiguous tensor of bools on the CPU");
    const void* flags = tensor->const_data_ptr();
    footprint.resize(tensor->numel());
    for (size_t i = 0; i < footprint.size(); ++i) {
      const double flag = type == Type::Bool ? static_cast<const uint8_t*>(flags)[i] != 0
                                             : static_cast<const double*>(flags)[i];
      require(flag == 0 || flag == 1, "footprint must hold bools, or 0 and 1, got ", flag);
      footprint[i] = flag;
    }
  }

  // With the footprint, which lies among them in the schema.
  void read_parameters(std::string_view reduction, Footprint& footprint, Numbers& parameters) {
    double correction, q;
    std::string_view interpolation;
    std::optional<Tensor> tensor;
    read(correction), read(q), read(interpolation), read(footprint), read(tensor), read(parameters);
    const Type type = tensor ? type_of(*tensor, "q_tensor") : Type::Float64;
    if (parameters.empty() && (reduction == "var" || reduction == "std")) parameters = {correction};
    if (parameters.empty() && reduction == "quantile") {
      const int number = choice<int>("interpolation", interpolation,
                                     {"linear", "lower", "higher", "midpoint", "nearest"});
      parameters = {double(number), double(type == Type::Float32)};
      if (!tensor) parameters.push_back(q);
    }
    if (!tensor) return;
    const void* data = tensor->const_data_ptr();
    require(type <= Type::Float32 && tensor->is_cpu() && tensor->is_contiguous() && data,
            "q_tensor must be a contiguous tensor of float32 or float64 on the CPU");
    for (int64_t i = 0; i < tensor->numel(); ++i) {
      parameters.push_back(type == Type::Float32 ? static_cast<const float*>(data)[i]
                                                 : static_cast<const double*>(data)[i]);
    }
  }

  // By hand, because torch's conversion to std::string leaks. It lasts as long as this object.
  void read(std::string_view& text) {
    auto& handle = strings_[string_count_++];
    handle.reset(torch::stable::detail::to<StringHandle>(*next_++));
    const char* data = nullptr;
    size_t length = 0;
    torch_string_length(handle.get(), &length), torch_string_c_str(handle.get(), &data);
    text = {data, length};
  }

 private:
  struct Delete {
    void operator()(StringHandle text) const { torch_delete_string(text); }
  };

  StableIValue* next_;
  std::unique_ptr<std::remove_pointer_t<StringHandle>, Delete> strings_[4];
  int string_count_ = 0;
};

// Note [Prepared]
// Converting the options' lists from Python takes longer than pooling a small tensor. So an eager
// call goes through `_run_prepared`, which takes an operator's name and its options as one string
// that Python has cached. That has a word and a space for each string, int or bool. A list comes
// after its length, as an optional does, and a float is an int and the power of 2 to multiply it
// by. A footprint is a word of 0s and 1s, and `parameters` include those of `q_tensor`. No graph
// ever records such a call, and it has no derivative.
class PreparedArguments {
 public:
  PreparedArguments(StableIValue* stack, int tensors) : given_(stack) {
    tensors_[0] = given_.tensor();
    given_.read(text_);
    for (int i = 1; i < tensors; ++i) given_.read(tensors_[i]);
    read(name);
  }

  Tensor tensor() {
    require(tensors_[taken_].has_value(), "argument ", taken_, " must be a tensor, got None");
    return std::move(*tensors_[taken_++]);
  }

  void read(std::optional<Tensor>& tensor) { tensor = std::move(tensors_[taken_++]); }

  void read(Options& options) {
    options.read(*this);
    require(text_.empty(), "call has more at its end: '", text_.data(), "'");
  }

  void read(std::string_view& word) {
    const size_t length = text_.find(' ');
    require(length != text_.npos, "call must go on with a word, got '", text_.data(), "'");
    word = text_.substr(0, length);
    text_.remove_prefix(length + 1);
  }

  void read(Ints& list) {
    list.resize(number());
    for (int64_t& entry : list) entry = number();
  }

  void read(Footprint& footprint) {
    std::string_view digits;
    read(digits);
    footprint.resize(digits.size());
    for (size_t i = 0; i < digits.size(); ++i) footprint[i] = digits[i] == '1';
  }

  void read_parameters(std::string_view, Footprint& footprint, Numbers& parameters) {
    read(footprint);
    for (int64_t count = number(); count > 0; --count) read(parameters.emplace_back());
  }

  void read(int64_t& value) { value = number(); }
  void read(bool& value) { value = number(); }
  void read(std::optional<int64_t>& value) {
    if (number()) value = number();
  }
  void read(double& value) {
    value = number();
    if (const int64_t exponent = number()) value = std::ldexp(value, clamp(exponent, -4096, 4096));
  }

  std::string_view name;

 private:
  int64_t number() {
    int64_t value = 0;
    const auto [stop, error] = std::from_chars(text_.data(), text_.data() + text_.size(), value);
    require(error == std::errc{} && *stop == ' ', "call must go on with an int, got '",
            text_.data(), "'");
    text_.remove_prefix(stop + 1 - text_.data());
    return value;
  }

  Arguments given_;
  std::optional<Tensor> tensors_[5];
  std::string_view text_;  // what is left, before a null
  int taken_ = 0;
};

// What an operator gives.
enum Returns { kTensor, kPair, kList };

// Reads the function's remaining arguments one by one, calls it, and puts its results on the stack.
template <class Source, class Result, class... Taken, class... Read>
void call_with(Result (*function)(Taken...), Source& source, StableIValue* stack,
               const Read&... read) {
  namespace abi = torch::stable::detail;
  if constexpr (sizeof...(Read) < sizeof...(Taken)) {
    using Next = std::decay_t<std::tuple_element_t<sizeof...(Read), std::tuple<Taken...>>>;
    if constexpr (std::is_same_v<Next, Tensor>) {
      call_with(function, source, stack, read..., source.tensor());
    } else {
      Next next;
      source.read(next);
      call_with(function, source, stack, read..., next);
    }
  } else if constexpr (std::is_same_v<Result, Pair>) {
    const Pair results = function(read...);
    stack[0] = abi::from(results.first), stack[1] = abi::from(results.second);
  } else {
    stack[0] = abi::from(function(read...));
  }
}

// Note [Exceptions]
// A wheel may bring its own C++ runtime, whose exceptions torch cannot catch: one that left the
// library would end the process. So only its text leaves, and torch throws an error of its own.
// That one unwinds through `run_guarded` and its callers, which therefore hold nothing that needs a
// destructor.
using Body = void (*)(StableIValue*);
using ErrorText = char[1024];

__attribute__((noinline)) inline bool succeeds(Body body, StableIValue* stack,
                                               ErrorText& text) noexcept {
  try {
    body(stack);
    return true;
  } catch (const std::exception& error) {
    std::snprintf(text, sizeof(text), "%s", error.what());
    return false;
  }
}

inline void run_guarded(Body body, StableIValue* stack) {
  ErrorText text;
  if (!succeeds(body, stack, text)) aoti_torch_check(false, __func__, __FILE__, __LINE__, text);
}

template <Body Function>
void guarded(StableIValue* stack, uint64_t, uint64_t) {
  run_guarded(Function, stack);
}

// Like TORCH_BOX, which lets exceptions through, and crashes GCC 12 inside a template.
template <auto Function>
void boxed(StableIValue* stack, uint64_t, uint64_t) {
  const Body body = [](StableIValue* values) {
    Arguments arguments(values);
    call_with(Function, arguments, values);
  };
  run_guarded(body, stack);
}

struct EntryPoints {
  void (*boxed)(StableIValue*, uint64_t, uint64_t);
  void (*prepared)(PreparedArguments&, StableIValue*);
  Returns returns;
};

template <class Result, class... Taken>
constexpr Returns returns_of(Result (*)(Taken...)) {
  return std::is_same_v<Result, Pair> ? kPair : std::is_same_v<Result, Tensors> ? kList : kTensor;
}

// As a variable template, this crashes GCC 14 and 15.
template <auto Function>
EntryPoints entry_points_of() {
  const auto prepared = [](PreparedArguments& arguments, StableIValue* stack) {
    call_with(Function, arguments, stack);
  };
  return {boxed<Function>, prepared, returns_of(Function)};
}

}  // namespace torch_pool
