// Folds with a mask, a padding mode, a tie rule or several fields.
//
// One launch stages the states of the padded input in a buffer, the launches of a plain fold
// follow, and another finishes each window. Backward goes the same way in reverse. It all runs in
// doubles, or int64, so nothing here can overflow or round too much.
#pragma once

#include "core/integer_mean.h"
#include "cuda/launcher.h"
#include "cuda/padded.h"

namespace torch_pool::cuda {

inline bool needs_staging(const Job& job) {
  return job.mask || job.input || job.padding != Padding::Ignore || job.parameters.min_count ||
         job.is_of(Family::Statistic) || (!is_float(job.source.type) && job.divides()) ||
         is_float(job.source.type) != is_float(job.type);
}

// What a window's sum or gradient is divided by, and whether it has enough elements.
struct Divisors {
  Shape<int64_t> shape;
  Counting counting;
  int64_t constant, min_count;
  const double* counts;  // of the elements, or null
  const double* ties;    // to split a gradient among, or null
  bool by_counts;        // and not by what the geometry tells

  POOL_INLINE double of(int64_t window) const {
    if (ties) return max(ties[window], 1);
    if (counting == Counting::Constant) return constant;
    return max(by_counts ? counts[window] : taps<double>(window), 1);
  }

  template <class T>
  POOL_INLINE T taps(int64_t window) const {
    T product = 1;
    for (int d = shape.rank - 1; d > 0; --d) {
      const int64_t factor =
          shape.axes[d].divisor(peel(window, shape.axes[d].output_size), counting);
      if constexpr (std::is_same_v<T, double>)
        product *= factor;
      else
        product = divisor_times(product, factor);
    }
    return product;
  }

  POOL_INLINE bool has_too_few(int64_t window) const {
    return min_count && counts[window] < min_count;
  }
};

// Its members are all public, because nvcc wants that of a function that holds a device lambda.
template <class Device>
struct StagedFold {
  using L = Scalar<double>;

  const Job& job;
  Device& device;
  const PaddedGeometry geometry = {job.geometry.simplified(), job.padding,
                                   job.padding != Padding::Ignore};
  const PaddedInput padded = {PaddedShape::of(geometry),
                              static_cast<const uint8_t*>(job.mask.data)};
  const int64_t positions = geometry.padded.product(&Axis::input_size);
  const int64_t windows = geometry.padded.product(&Axis::output_size);
  const bool is_least = picks_of(job) == Picks::Least;

  void run() {
    if (job.is_of(Family::Statistic)) {
      return Reductions::visit<Family::Statistic>(*job.reduction, [&](auto tag) {
        using S = typename decltype(tag)::type;
        job.op == Op::Pool ? statistic<S>() : statistic_backward<S>();
      });
    }
    if (is_backward(job.op)) return backward();
    if (job.finds_winners()) {
      const Buffer counts = job.ties == Ties::Split ? over_ties({}) : Buffer{};
      return finish<double>(over_ties(buffer_of(job.source)), divisors(counts));
    }
    if (job.is_of(Family::Linear))
      return job.type == Type::Int64 ? integer_sums()
                                     : finish<double>(sums<double>(job.source), divisors());
    is_float(job.type) ? finish<double>(extremes<double>(job.source, fold_of(job)), divisors())
                       : finish<int64_t>(extremes<int64_t>(job.source, fold_of(job)), divisors());
  }

  template <class T>
  Buffer states(int64_t count, Fold fold) const {
    const FoldTraits traits = traits_of(fold);
    const Type type = std::is_integral_v<T> ? Type::Int64 : Type::Float64;
    return new_buffer(device, count, type, traits.fields, traits.beside == Beside::Nothing ? 0 : 8);
  }

  template <class T>
  Buffer folded(Fold fold, bool backward, const Buffer& source) const {
    const Buffer dest = states<T>(backward ? positions : windows, fold);
    const Problem problem = {fold, backward, geometry.padded, source, dest};
    Launcher<int64_t, Device>(problem, device).run();
    return dest;
  }

  // Of a tensor's elements shifted right by so many bits, or of ones.
  template <class T>
  Buffer sums(const Operand& operand, int shift = 0) const {
    const Buffer tensor = buffer_of(operand), terms = states<T>(positions, kFold<Add>);
    const PaddedInput input = padded;
    for_each_index(device, positions, [=] POOL_THREAD(int64_t i) {
      const Position at = input[i];
      const T value = at.value_in<T>(tensor);
      static_cast<T*>(terms.values)[i] = std::is_integral_v<T>
                                             ? T(uint64_t(int64_t(value) >> shift) * at.copies)
                                             : T(value * at.weight);
    });
    return folded<T>(kFold<Add>, false, terms);
  }

  template <class T>
  Buffer extremes(const Operand& operand, Fold fold) const {
    const Buffer tensor = buffer_of(operand), taps = states<T>(positions, fold);
    const PaddedInput input = padded;
    const T identity = traits_of(fold).identity<T>();
    for_each_index(device, positions, [=] POOL_THREAD(int64_t i) {
      const Position at = input[i];
      static_cast<T*>(taps.values)[i] = at.weight > 0 ? at.value_in<T>(tensor) : identity;
      if (taps.offsets)
        static_cast<int64_t*>(taps.offsets)[i] = at.weight > 0 ? 0 : Add<L, false>::kNoOffset;
    });
    return folded<T>(fold, false, taps);
  }

  // The tangents, or ones, with the input's keys. See Note [Ties] in core/reductions/extreme.h.
  Buffer keyed(const Buffer& tangents) const {
    const Buffer tensor = buffer_of(job.input), taps = states<double>(positions, kFold<Tied>);
    const PaddedInput input = padded;
    const bool least = is_least, has_floats = is_float(job.type);
    for_each_index(device, positions, [=] POOL_THREAD(int64_t i) {
      using Whole = Scalar<int64_t>;
      const Position at = input[i];
      const double real = at.value_in<double>(tensor);
      const int64_t whole = has_floats ? 0 : at.value_in<int64_t>(tensor);
      const int64_t key = has_floats
                              ? (least ? key_of<L, true>(real) : key_of<L, false>(real))
                              : (least ? key_of<Whole, true>(whole) : key_of<Whole, false>(whole));
      static_cast<double*>(taps.values)[i] = at.value_in<double>(tangents) * at.weight;
      static_cast<int64_t*>(taps.offsets)[i] = at.weight > 0 ? key : 0;
    });
    return taps;
  }

  Buffer over_ties(const Buffer& tangents) const {
    return folded<double>(kFold<Tied>, false, keyed(tangents));
  }

  Divisors divisors(const Buffer& ties = {}) const {
    const bool is_padded = job.padding != Padding::Ignore && job.counting != Counting::Constant;
    const bool by_mask = job.mask && job.counting != Counting::Constant;
    const int64_t min_count = job.parameters.min_count;
    const Buffer counts = by_mask || min_count ? sums<double>({}) : Buffer{};
    return {Shape<int64_t>::of(geometry.given),
            is_padded ? Counting::Padded : job.counting,
            job.divisor,
            min_count,
            static_cast<const double*>(counts.values),
            static_cast<const double*>(ties.values),
            by_mask};
  }

  // Divides, applies `min_count`, and writes the results and their offsets.
  template <class T>
  void finish(const Buffer& results, const Divisors& by) const {
    const Buffer dest = {job.dest.data, job.dest.type, job.offsets.data, job.offset_bytes()};
    const double filler = job.op == Op::Pool ? NAN : 0;
    for_each_index(device, windows, [=] POOL_THREAD(int64_t i) {
      const bool is_lost = by.has_too_few(i);
      const T value = static_cast<const T*>(results.values)[i];
      store(dest.values, dest.type, i,
            std::is_integral_v<T> ? value : T(is_lost ? filler : value / by.of(i)));
      if (dest.offsets)
        store_bits(dest.offsets, dest.offset_bytes, i,
                   is_lost ? ~uint64_t(0) : load_bits(results.offsets, 8, i));
    });
  }

  void integer_sums() const {
    const Buffer wrapped = sums<int64_t>(job.source);
    if (!job.divides()) return finish<int64_t>(wrapped, divisors());
    const bool may_wrap = std::ldexp(job.most_elements(), 8 * bytes_of(job.source.type)) >= 0x1p63;
    if (may_wrap) require_summable(job.most_elements());
    const auto* uppers =
        may_wrap ? static_cast<const int64_t*>(sums<int64_t>(job.source, 32).values) : nullptr;
    const Divisors by = divisors();
    int64_t* dest = static_cast<int64_t*>(job.dest.data);
    for_each_index(device, windows, [=] POOL_THREAD(int64_t i) {
      const bool is_constant = by.counting == Counting::Constant,
                 negates = is_constant && by.constant < 0;
      const UInt128 divisor = is_constant
                                  ? UInt128(negates ? 0 - uint64_t(by.constant) : by.constant)
                              : by.by_counts ? UInt128(uint64_t(by.of(i)))
                                             : by.taps<UInt128>(i);
      dest[i] = integer_mean(static_cast<const int64_t*>(wrapped.values)[i],
                             uppers ? uppers + i : nullptr, divisor, negates);
    });
  }

  void backward() const {
    const Fold fold = fold_of(job);
    const bool has_keys = traits_of(fold).has_keys();
    const Buffer keys = has_keys ? keyed({}) : Buffer{};
    Buffer pooled = {nullptr, job.type, job.offsets.data, job.offset_bytes()};
    if (has_keys) {
      pooled = folded<double>(fold, false, keys);
    } else if (job.finds_winners()) {
      const Fold finding = job.reduction->with_offsets;
      pooled = is_float(job.type) ? extremes<double>(job.input, finding)
                                  : extremes<int64_t>(job.input, finding);
    }
    const Divisors by = divisors(has_keys && job.ties == Ties::Split ? pooled : Buffer{});
    const Buffer gradients = buffer_of(job.source), shares = states<double>(windows, fold);
    for_each_index(device, windows, [=] POOL_THREAD(int64_t i) {
      const double gradient =
          gradients.values ? load_as<double>(gradients.values, gradients.type, i) : 1;
      static_cast<double*>(shares.values)[i] = by.has_too_few(i) ? 0 : gradient / by.of(i);
      if (!shares.offsets) return;
      const uint64_t beside = load_bits(pooled.offsets, pooled.offset_bytes, i);
      static_cast<uint64_t*>(shares.offsets)[i] = has_keys ? ~beside : beside;
    });
    const Buffer copies = folded<double>(fold, true, shares);
    if (has_keys) {
      for_each_index(device, positions, [=] POOL_THREAD(int64_t i) {
        if (load_bits(keys.offsets, 8, i) != ~load_bits(copies.offsets, 8, i))
          static_cast<double*>(copies.values)[i] = 0;
      });
    }
    finish_backward(copies, !traits_of(fold).follows_offsets());
  }

  // Only one of the taps that a position stands for can be a winner, so those are not weighed.
  void finish_backward(const Buffer& copies, bool weighs) const {
    const Buffer sums = unpadded(device, copies, geometry, weighs), dest = buffer_of(job.dest);
    const uint8_t* mask = padded.mask;
    for_each_index(device, geometry.given.product(&Axis::input_size), [=] POOL_THREAD(int64_t i) {
      const double sum = !mask || mask[i] ? static_cast<const double*>(sums.values)[i] : 0;
      dest.type == Type::Bool ? store_as<uint8_t>(dest.values, i, uint8_t(sum != 0))
                              : store(dest.values, dest.type, i, sum);
    });
  }

  struct Kept {
    void* fields[kMaxKept];
    Type type;
  };

  Kept kept() const {
    Kept result = {{}, job.kept_type()};
    for (int i = 0; i < kMaxKept; ++i) result.fields[i] = job.kept[i].data;
    return result;
  }

  template <class S>
  void statistic() const {
    using R = typename S::template Forward<L, true>;
    const Buffer tensor = buffer_of(job.source),
                 taps = states<double>(positions, job.reduction->forward);
    const PaddedInput input = padded;
    for_each_index(device, positions, [=] POOL_THREAD(int64_t i) {
      const Position at = input[i];
      const auto state = R::start(at.value_in<double>(tensor), at.weight);
      static_cast<double*>(taps.values)[i] = state.value;
      store_other_fields(state, R::kFields, taps, i);
    });
    const Buffer results = folded<double>(job.reduction->forward, false, taps),
                 dest = buffer_of(job.dest);
    const Parameters parameters = job.parameters;
    const Kept to = kept();
    for_each_index(device, windows, [=] POOL_THREAD(int64_t i) {
      typename R::A state = {};
      state.value = static_cast<const double*>(results.values)[i];
      load_other_fields(state, R::kFields, results, i);
      const auto outcome = outcome_of<S, L>(state, parameters, to.type == Type::Float32);
      store(dest.values, dest.type, i, outcome.result);
      for (int f = 0; f < S::kKept && to.fields[0]; ++f)
        store(to.fields[f], to.type, i, outcome.kept[f]);
    });
  }

  template <class S>
  void statistic_backward() const {
    using R = typename S::template Backward<L, true>;
    const Buffer gradients = buffer_of(job.source),
                 taps = states<double>(windows, job.reduction->backward);
    const Kept from = kept();
    for_each_index(device, windows, [=] POOL_THREAD(int64_t i) {
      double kept[S::kKept];
      for (int f = 0; f < S::kKept; ++f) kept[f] = load_as<double>(from.fields[f], from.type, i);
      if (from.type == Type::Float32) S::template restore<L>(kept);
      const auto state =
          S::template start_backward<L>(load_as<double>(gradients.values, gradients.type, i), kept);
      static_cast<double*>(taps.values)[i] = state.value;
      store_other_fields(state, R::kFields, taps, i);
    });
    const Buffer copies = folded<double>(job.reduction->backward, true, taps),
                 tensor = buffer_of(job.input);
    const PaddedInput input = padded;
    for_each_index(device, positions, [=] POOL_THREAD(int64_t i) {
      typename R::A state = {};
      double& first = static_cast<double*>(copies.values)[i];
      state.value = first;
      load_other_fields(state, R::kFields, copies, i);
      first = S::template finish_backward<L>(state, input[i].value_in<double>(tensor));
    });
    finish_backward(copies, true);
  }
};

}  // namespace torch_pool::cuda
