// Functions as the boxed kernels that the stable ABI registers.
//
// Note [Packed]
// Converting lists of ints from Python takes longer than pooling a small tensor. So each operator
// has an overload `packed` for eager calls, which takes its tensors and one string of all the
// other arguments: ints, each followed by a space, and each list preceded by its length: the
// list [2, 3] and the int 1 are "2 2 3 1 ". That overload has no derivative.
#pragma once

#include <charconv>
#include <cstdio>
#include <memory>
#include <optional>
#include <tuple>

#include "ops/abi.h"

namespace torch_pool {

// Where a kernel's arguments come from, in order.
class Stack {
 public:
  explicit Stack(StableIValue* values) : next_(values) {}

  template <class T>
  T take() {
    return torch::stable::detail::to<T>(*next_++);
  }

  void finish() const {}

 private:
  StableIValue* next_;
};

class PackedStack {
 public:
  explicit PackedStack(StableIValue* values) : tensors_(values) {}

  template <class T>
  T take() {
    if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, std::optional<Tensor>>) {
      return tensors_.take<T>();
    } else if constexpr (std::is_same_v<T, Ints>) {
      const int64_t length = next();
      require(0 <= length && length <= end_ - next_, "packed cannot hold a list of ", length);
      Ints list(length);
      for (int64_t& entry : list) entry = next();
      return list;
    } else {
      return T(next());
    }
  }

  void finish() const { require(next_ == end_, "packed has more at its end: '", next_, "'"); }

 private:
  int64_t next() {
    if (!text_) open();
    int64_t value = 0;
    const auto [stop, error] = std::from_chars(next_, end_, value);
    require(error == std::errc{} && stop != end_ && *stop == ' ',
            "packed must go on with an int and a space, got '", next_, "'");
    next_ = stop + 1;
    return value;
  }

  // By hand, because torch's conversion to std::string leaks.
  void open() {
    text_.reset(tensors_.take<StringHandle>());
    size_t length = 0;
    torch_string_length(text_.get(), &length);
    torch_string_c_str(text_.get(), &next_);
    end_ = next_ + length;
  }

  struct Delete {
    void operator()(StringHandle text) const { torch_delete_string(text); }
  };

  Stack tensors_;
  std::unique_ptr<std::remove_pointer_t<StringHandle>, Delete> text_;
  const char *next_ = nullptr, *end_ = nullptr;
};

template <class Source, class Result, class... Arguments>
void call_boxed(Result (*function)(Arguments...), StableIValue* stack) {
  namespace abi = torch::stable::detail;
  Source source(stack);
  // Braces evaluate from left to right.
  const std::tuple<std::decay_t<Arguments>...> arguments{
      source.template take<std::decay_t<Arguments>>()...};
  source.finish();
  const Result result = std::apply(function, arguments);
  if constexpr (std::is_same_v<Result, std::tuple<Tensor, Tensor>>) {
    stack[0] = abi::from(std::get<0>(result));
    stack[1] = abi::from(std::get<1>(result));
  } else {
    stack[0] = abi::from(result);
  }
}

// Note [Exceptions]
// A wheel may bring its own C++ runtime, whose exceptions torch cannot catch: one that left the
// library would end the process. So only its text leaves, and torch throws an error of its own.
// That one unwinds through `run_guarded` and `boxed`, which therefore hold nothing that needs a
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

// Like TORCH_BOX, which lets exceptions through, and crashes GCC 12 inside a template.
template <auto Function, class Source = Stack>
void boxed(StableIValue* stack, uint64_t, uint64_t) {
  run_guarded([](StableIValue* values) { call_boxed<Source>(Function, values); }, stack);
}

// For an operator's two overloads.
struct BoxedKernels {
  void (*boxed)(StableIValue*, uint64_t, uint64_t);
  void (*packed)(StableIValue*, uint64_t, uint64_t);
};

// As a variable template, this crashes GCC 14 and 15.
template <auto Function>
BoxedKernels kernels_of() {
  return {boxed<Function>, boxed<Function, PackedStack>};
}

}  // namespace torch_pool
