// Seeded random geometry and buffers.
#pragma once

#include <algorithm>
#include <memory>
#include <random>

#include "naive.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace torch_pool::testing {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}
  int64_t between(int64_t low, int64_t high) { return low + engine_() % uint64_t(high - low + 1); }
  bool one_in(int n) { return between(1, n) == 1; }
  int64_t pick(std::initializer_list<int64_t> options) {
    return options.begin()[between(0, options.size() - 1)];
  }

  // Mostly small, often next to a multiple of a vector's length.
  int64_t size(int64_t most) {
    const int64_t edge = pick({4, 8, 16, 32, 48, 64, 128, 256}) + between(-1, 1);
    return one_in(3) && edge <= most ? edge : between(1, one_in(2) ? most : min(most, 9));
  }

 private:
  std::mt19937_64 engine_;
};

inline Dimension random_pooled(Random& random, int64_t most) {
  const int64_t size = random.size(most);
  if (random.one_in(10)) {
    const int64_t count = random.one_in(2) ? random.between(1, 3) : random.between(1, size + 3);
    return {true, size, count, (size + 2 * count - 2) / count, 0, 1, 0, 0};
  }
  const auto extreme = [&] { return kMaxArgument - random.between(0, 2); };
  for (;;) {
    int64_t kernel = random.one_in(4) ? random.between(1, size + 20)
                                      : random.pick({1, 2, 2, 3, 3, 3, 4, 5, 7, 9, 13});
    int64_t stride = random.one_in(8) ? kernel : random.pick({1, 1, 1, 1, 2, 2, 2, 3, 4, 7});
    if (random.one_in(8)) stride = random.between(5, max(size / 2, 5));
    int64_t dilation = random.one_in(4) ? random.between(2, 6) : 1;
    int64_t before =
        random.one_in(2) ? dilation * (kernel - 1) / 2 : random.pick({0, 0, 1, 2, kernel + 2});
    int64_t after = random.one_in(3) ? random.between(0, kernel + 2) : before;
    if (random.one_in(40)) {
      if (random.one_in(2)) kernel = extreme();
      if (random.one_in(2)) stride = extreme() >> random.between(0, 3);
      if (random.one_in(2)) dilation = extreme() >> random.between(0, 3);
      before = random.one_in(2) ? extreme() : extreme() / 2;
      after = random.one_in(2) ? before : 0;
    }
    if (random.one_in(6)) {  // each input is a tap of its own window
      kernel = min(kernel, 1000), dilation = min(dilation, 1000), stride = 1;
      before = dilation * random.between(0, kernel - 1), after = dilation * (kernel - 1) - before;
    }
    const int64_t room = size + before + after - (dilation * (kernel - 1) + 1);
    int64_t count = room < 0 ? 1 : room / stride + 1;
    if (random.one_in(3) && room > 0 && room % stride && count * stride < size + before) ++count;
    if (count > 2 * most + 8) continue;
    // The operators also accept counts that no public function asks for.
    const int64_t allowed = (size + before + after - 1) / stride + 1;
    if (random.one_in(30)) count = random.between(1, min(allowed, count + 40));
    return {true, size, count, kernel, stride, dilation, before, after};
  }
}

// The windows of everyday networks, alike in every dimension, which have kernels of their own.
inline Dimension everyday_pooled(Random& random, int64_t most, Dimension like) {
  like.input_size = max(random.size(most), like.kernel);
  const int64_t room = like.input_size + like.before + like.after - like.kernel;
  like.output_size =
      (room + random.pick({0, 0, min(like.stride, like.kernel) - 1})) / like.stride + 1;
  return like;
}

// `commonest` asks for global pooling, or images under windows of 2 or 3: their kernels take
// options.
inline std::vector<Dimension> random_dimensions(Random& random, bool commonest) {
  if (const int64_t size = commonest && random.one_in(6) ? random.size(700) : 0)
    return {pass_through(random.size(9)), {true, size, 1, size, size, 1, 0, 0}};
  const bool everyday = random.one_in(3) || commonest;
  const int64_t kernel =
      commonest ? random.pick({2, 3, 3, 3}) : random.pick({1, 2, 2, 3, 3, 3, 3, 4, 5, 5, 9});
  const int64_t stride = kernel < 5 && random.one_in(3) ? kernel : random.between(1, 2);
  const int64_t before = random.pick({0, kernel / 2, (kernel - 1) / 2});
  const int64_t after = stride == 1 && !random.one_in(4) ? kernel - 1 - before : before;
  const Dimension like = {true, 0, 0, kernel, stride, 1, before, after};
  const double budget = random.one_in(everyday ? 6 : 30) ? 30000 : 3000;
  for (;;) {
    const int64_t pooled =
        commonest ? 2 : random.pick({1, 1, 2, 2, 2, 2, 3, 3, random.between(4, 8)});
    const int64_t most = pooled == 1   ? (everyday ? 2000 : 700)
                         : pooled == 2 ? 70
                         : pooled == 3 ? 18
                                       : 3;
    std::vector<Dimension> dims;
    dims.push_back(pass_through(random.size(commonest ? 3 : 70)));
    for (int64_t d = 0; d < pooled; ++d) {
      if (d > 0 && random.one_in(8)) dims.push_back(pass_through(random.size(5)));
      dims.push_back(
          everyday ? everyday_pooled(random, commonest ? 40 : most * (pooled < 3 ? 4 : 1), like)
                   : random_pooled(random, most));
    }
    if (random.one_in(2)) dims.push_back(pass_through(random.size(commonest ? 40 : 260)));
    double inputs = 1, work = 1;
    for (const Dimension& dim : dims) {
      inputs *= max(dim.input_size, dim.output_size);
      work *= dim.output_size * min(dim.kernel, dim.input_size);
    }
    if (inputs <= budget && work <= 16 * budget) return dims;
  }
}

// What the fast CUDA kernels take, and their borders: small planes and volumes, long rows, whole
// packs of channels, and long windows.
inline std::vector<Dimension> dimensions_for_gpu(Random& random) {
  const int64_t kernel = random.pick({2, 3, 3}), stride = kernel == 2 ? 2 : random.between(1, 2);
  const int64_t before = random.between(0, kernel - 1), after = random.between(0, kernel - 1);
  const Dimension like = {true, 0, 0, kernel, stride, 1, before, after};
  const int64_t kind = random.between(0, 9);
  const double budget = random.one_in(4) ? 40000 : 6000;
  for (;;) {
    std::vector<Dimension> dims = {pass_through(random.size(random.one_in(3) ? 300 : 4))};
    if (const int64_t size = random.size(random.pick({70, 3000, 40000})); kind < 2) {
      dims.push_back({true, size, 1, size, size, 1, 0, 0});
    } else if (const int64_t taps = random.between(12, max(size, 12)); kind == 2) {
      const int64_t step = random.pick({1, 1, 2, 3}),
                    padding = random.pick({0, taps / 2, taps + 9});
      if (size + 2 * padding < taps || double(size) * taps * dims[0].input_size > 3e5) continue;
      dims.push_back(
          {true, size, (size + 2 * padding - taps) / step + 1, taps, step, 1, padding, padding});
    } else if (kind == 8) {
      for (int d = 0; d < 3; ++d) dims.push_back(everyday_pooled(random, 20, like));
    } else if (kind == 9) {
      dims[0] = pass_through(random.between(1, 2));
      for (int d = 0; d < 2; ++d) {
        const int64_t length = random.between(13, 20), padding = random.between(0, length - 1);
        dims.push_back(everyday_pooled(random, 30, {true, 0, 0, length, 1, 1, padding, padding}));
      }
    } else {
      dims.push_back(everyday_pooled(random, kind == 3 ? 20000 : 90, like));
      if (kind > 3) dims.push_back(everyday_pooled(random, kind == 4 ? 3000 : 90, like));
    }
    if (random.one_in(2)) dims.push_back(pass_through(random.pick({4, 8, 8, 16, 24, 72})));
    double inputs = 1;
    for (const Dimension& dim : dims) inputs *= dim.input_size;
    if (inputs <= (kind == 2 ? 3000 : kind == 9 ? 1000 : budget)) return dims;
  }
}

// Ends where its allocation ends. Unless `aligned`, it is aligned to its elements only.
class Array {
 public:
  static inline bool aligned = false;

  Array(int64_t count, Type type, Random& random)
      : count_(count),
        type_(type),
        lead_(bytes_of(type) * random.between(0, 9) * !aligned),
        memory_(new char[lead_ + bytes()]) {
    memset(data(), 0xa5, bytes());
#if defined(__SANITIZE_ADDRESS__)
    ASAN_POISON_MEMORY_REGION(memory_.get(), lead_);
#endif
  }

  // If it `has_any_trues`, a bool that is true may be any byte but 0.
  Array(const Values& values, Type type, Random& random, bool has_any_trues = false)
      : Array(values.size(), type, random) {
    visit(type, [&](auto tag) {
      using E = typename decltype(tag)::type;
      for (int64_t i = 0; i < count_; ++i) {
        E& element = static_cast<E*>(data())[i];
        if constexpr (kIsFloat<E>) {
          element = narrow<E>(values[i]);
        } else if constexpr (std::is_same_v<E, bool>) {
          const uint8_t byte = values[i] <= 0 ? 0 : has_any_trues ? random.pick({1, 2, 255}) : 1;
          memcpy(&element, &byte, 1);
        } else {
          element = !std::isinf(values[i]) ? E(values[i])
                    : values[i] < 0        ? kLowest<E>
                                           : kHighest<E>;
        }
      }
    });
  }

  void* data() const { return memory_.get() + lead_; }
  Operand operand(const Strides& strides = {}) const { return {data(), type_, strides}; }
  int64_t bytes() const { return count_ * bytes_of(type_); }

  Values values() const {
    Values values(count_);
    visit(type_ == Type::Bool ? Type::UInt8 : type_, [&](auto tag) {
      using E = typename decltype(tag)::type;
      for (int64_t i = 0; i < count_; ++i) values[i] = widen(static_cast<const E*>(data())[i]);
    });
    return values;
  }

 private:
  int64_t count_;
  Type type_;
  int64_t lead_;
  std::unique_ptr<char[]> memory_;
};

// Small whole numbers, so that ties are common and sums exact in any order.
inline Values random_values(Random& random, int64_t count, Type type) {
  const int64_t most = type == Type::Bool ? 1 : random.pick({0, 1, 3, 127});
  const int64_t least = is_unsigned(type) ? 0 : -most - (most == 127);
  const int rarity = is_float(type) ? random.pick({0, 0, 0, 1, 3, 200, count / 3 + 1}) : 0;
  const int64_t kinds = random.between(0, 3);
  const double specials[] = {-INFINITY, INFINITY, NAN, -0.0};
  Values values(count);
  for (double& value : values) {
    const bool special = rarity && random.one_in(rarity);
    value = special ? specials[random.between(0, kinds)] : random.between(least, most);
  }
  return values;
}

inline bool holds(Type integer, const Values& values) {
  const double low = is_unsigned(integer) ? 0 : -128;
  const double high = integer == Type::Bool ? 1 : 127;
  return std::all_of(values.begin(), values.end(), [=](double v) { return low <= v && v <= high; });
}

// A mode that can pad these dimensions, and whose sums stay far below 2^53.
inline Padding random_padding(Random& random, const std::vector<Dimension>& dims) {
  const Padding padding = Padding(random.between(1, int(Padding::Symmetric)));
  double taps = 1, copies = 1, work = 1;
  for (const Dimension& dim : dims) {
    // Under the other modes, one position stands for a whole side's padding.
    const int64_t listed = padding >= Padding::Reflect ? dim.kernel : dim.input_size + 2;
    taps *= dim.kernel;
    copies *= dim.input_size + min(dim.before + dim.after, 16 * dim.output_size * listed);
    work *= dim.output_size * min(dim.kernel, 3 * listed);
  }
  return taps < 0x1p40 && copies < 1e5 && work < 1e6 ? padding : Padding::Ignore;
}

// A tensor's sizes, without those of 1. Some dimensions that pass through are split in two.
struct Shapes {
  std::vector<int64_t> input, output;

  Shapes(Random& random, const std::vector<Dimension>& dims) {
    for (const Dimension& dim : dims) {
      int64_t factor = dim.pooled ? 1 : random.between(1, min(dim.input_size, 12));
      while (dim.input_size % factor) --factor;
      for (const int64_t size : {dim.input_size / factor, factor})
        if (size > 1) input.push_back(size);
      for (const int64_t size : {dim.output_size / factor, factor})
        if (size > 1) output.push_back(size);
    }
  }
};

// Where each element of a tensor lies: densely, or as a view with gaps and in any order.
class Placement {
 public:
  explicit Placement(int64_t count) : addresses_(count), size_(count) {
    std::iota(addresses_.begin(), addresses_.end(), 0);
  }

  // If it `expands`, some dimensions may have step 0.
  Placement(Random& random, const std::vector<int64_t>& sizes, bool expands) : addresses_{0} {
    std::vector<int> order(sizes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    for (int i = random.one_in(2) ? order.size() : 0; i > 1; --i)
      std::swap(order[i - 1], order[random.between(0, i - 1)]);
    strides.resize(sizes.size());
    for (const int d : order) {
      const int64_t step = expands && random.one_in(3) ? 0 : size_ + random.pick({0, 0, 0, 1, 3});
      strides[d] = {sizes[d], step};
      size_ += (sizes[d] - 1) * step;
    }
    for (const Stride dim : strides) {
      std::vector<int64_t> outer = std::exchange(addresses_, {});
      for (const int64_t address : outer) {
        for (int64_t i = 0; i < dim.size; ++i) addresses_.push_back(address + i * dim.step);
      }
    }
  }

  int64_t size() const { return size_; }

  // Makes it that many such tensors, one after another.
  void stack(int count) {
    for (size_t i = 0, end = (count - 1) * addresses_.size(); i < end; ++i)
      addresses_.push_back(addresses_[i] + size_);
    size_ *= count;
  }

  Values stored(const Values& values) const {
    Values memory(size_, 1);
    for (size_t i = 0; i < values.size(); ++i) memory[addresses_[i]] = values[i];
    return memory;
  }

  Values loaded(const Values& memory) const {
    Values values;
    for (const int64_t address : addresses_) values.push_back(memory[address]);
    return values;
  }

  Strides strides;

 private:
  std::vector<int64_t> addresses_;
  int64_t size_ = 1;
};

}  // namespace torch_pool::testing
