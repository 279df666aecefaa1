// Functions as the boxed kernels that the stable ABI registers.
#pragma once

#include <charconv>
#include <cstdio>
#include <memory>
#include <tuple>

#include "ops/options.h"

namespace torch_pool {

using Pair = std::pair<Tensor, Tensor>;

// The arguments that the dispatcher has passed, in order.
class Arguments {
 public:
  explicit Arguments(StableIValue* stack) : next_(stack) {}

  template <class T>
  T take() {
    if constexpr (std::is_same_v<T, Options>) {
      return Options(*this);
    } else if constexpr (std::is_same_v<T, std::string>) {  // torch's own conversion leaks
      const auto handle = take<StringHandle>();
      const char* data = nullptr;
      size_t length = 0;
      torch_string_length(handle, &length), torch_string_c_str(handle, &data);
      std::string text(data, length);
      torch_delete_string(handle);
      return text;
    } else {
      return torch::stable::detail::to<T>(*next_++);
    }
  }

 private:
  StableIValue* next_;
};

// Note [Prepared]
// Converting the options' lists from Python takes longer than pooling a small tensor. So an eager
// call goes through `_run_prepared`, which takes an operator's name and its options as one string
// that Python has cached. That has a word and a space for each string, int or bool. A list comes
// after its length, as an optional does, and a float is an int and the power of 2 to multiply it
// by. No graph ever records such a call, and it has no derivative.
constexpr const char* kPreparedSchema =
    "Tensor first, str operator, str options, Tensor? second=None, Tensor? third=None, "
    "Tensor? fourth=None";

class PreparedArguments {
 public:
  explicit PreparedArguments(StableIValue* stack) {
    Arguments given(stack);
    tensors_[0] = given.take<Tensor>();
    name = given.take<std::string>(), text_ = given.take<std::string>();
    for (int i = 1; i < 4; ++i) tensors_[i] = given.take<std::optional<Tensor>>();
  }

  template <class T>
  T take() {
    if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
      return std::move(tensors_[taken_++]);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      require(tensors_[taken_].has_value(), "argument ", taken_, " must be a tensor, got None");
      return std::move(*tensors_[taken_++]);
    } else if constexpr (std::is_same_v<T, Options>) {
      Options options(*this);
      require(at_ == text_.size(), "options has more at its end: '", text_.c_str() + at_, "'");
      return options;
    } else if constexpr (std::is_same_v<T, Ints>) {
      const int64_t length = number();
      require(uint64_t(length) <= text_.size(), "options cannot hold a list of ", length);
      Ints list(length);
      for (int64_t& entry : list) entry = number();
      return list;
    } else if constexpr (std::is_same_v<T, std::optional<int64_t>>) {
      return number() ? T(number()) : std::nullopt;
    } else if constexpr (std::is_same_v<T, double>) {
      const double significand = number();
      return std::ldexp(significand, clamp(number(), -4096, 4096));
    } else if constexpr (std::is_same_v<T, std::string>) {
      const size_t end = text_.find(' ', at_), begin = std::exchange(at_, end + 1);
      require(end != text_.npos, "options must go on with a word, got '", text_.c_str() + begin,
              "'");
      return text_.substr(begin, end - begin);
    } else {
      return T(number());
    }
  }

  std::string name;

 private:
  int64_t number() {
    int64_t value = 0;
    const char* const begin = text_.c_str() + at_;
    const auto [stop, error] = std::from_chars(begin, text_.c_str() + text_.size(), value);
    require(error == std::errc{} && *stop == ' ', "options must go on with an int, got '", begin,
            "'");
    at_ += stop + 1 - begin;
    return value;
  }

  std::optional<Tensor> tensors_[4];
  std::string text_;
  size_t taken_ = 0, at_ = 0;
};

// Calls the function with arguments from the source, and leaves its results on the stack.
template <class Source, class Result, class... Taken>
void call_with(Result (*function)(Taken...), Source& source, StableIValue* stack) {
  namespace abi = torch::stable::detail;
  // Braces evaluate from left to right.
  const std::tuple<std::decay_t<Taken>...> arguments{
      source.template take<std::decay_t<Taken>>()...};
  const Result result = std::apply(function, arguments);
  if constexpr (std::is_same_v<Result, Pair>) {
    stack[0] = abi::from(result.first), stack[1] = abi::from(result.second);
  } else {
    stack[0] = abi::from(result);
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
  int results;
};

template <class Result, class... Taken>
constexpr int result_count(Result (*)(Taken...)) {
  return std::is_same_v<Result, Pair> ? 2 : 1;
}

// As a variable template, this crashes GCC 14 and 15.
template <auto Function>
EntryPoints entry_points_of() {
  const auto prepared = [](PreparedArguments& arguments, StableIValue* stack) {
    call_with(Function, arguments, stack);
  };
  return {boxed<Function>, prepared, result_count(Function)};
}

}  // namespace torch_pool
