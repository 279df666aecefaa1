// What comes before and after the folds of a statistic, a vector at a time.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

inline bool has_unsafe(const float* values, const Slabs& runs, int64_t length, SafeRange safe) {
  // Doubled, a float's bits lose the sign. Less 1, zero wraps to the top; and with 1 added to the
  // exponent, infinities and NaNs wrap to the bottom.
  constexpr uint32_t kExponent = 1 << 24;
  Vec<uint32_t> least = ~Vec<uint32_t>{}, greatest = {};
  const auto note = [&](Vec<float> value) POOL_LAMBDA {
    const auto doubled = Vec<uint32_t>(value) + Vec<uint32_t>(value);
    least = extreme_of<uint32_t, true>(least, doubled - 1);
    greatest = extreme_of<uint32_t, false>(greatest, doubled + kExponent);
  };
  for (int64_t run = 0; run < runs.count; ++run) {
    const float* from = values + runs.from(run);
    int64_t i = 0;
    for (; i + 2 * kLanes<float> <= length; i += 2 * kLanes<float>) {
      each<2>([&](int u) POOL_LAMBDA { note(load<float>(from + i + u * kLanes<float>)); });
      prefetch<2 * kVectorBytes>(from + i, kPrefetchBytes);
    }
    for (; i < length; i += kLanes<float>) note(load_inside<float>(from, i, length));
  }
  return any((least < 2 * bit_cast<uint32_t>(safe.low) - 1) |
             (greatest > 2 * bit_cast<uint32_t>(safe.high) + kExponent));
}

template <class S, class T, Phase Which>
bool run_phase(const PhaseParams& params) {
  using L = Vector<T>;
  using Forward = typename S::template Forward<L, true>;
  using Backward = typename S::template Backward<L, true>;
  constexpr bool kInFloats = std::is_same_v<T, float>;
  const PhaseParams p = params;  // a copy, which no store can alias
  const auto parameters = S::template Parameters<T>::of(p.job.parameters);
  const T min_count = p.job.min_count;
  const Type type = p.job.source.type;
  const int which = p.job.which;
  const bool keeps_floats = p.job.kept_type() == Type::Float32, keeps = bool(p.job.kept);
  IntVec<T> any_unsafe = {};
  for (T *at = static_cast<T*>(p.fields), *end = at + p.count; at < end; at += kLanes<T>) {
    const auto get = [&](int field) POOL_LAMBDA { return load<T>(at + field * p.field_pitch); };
    const auto set = [&](int field, Vec<T> value)
                         POOL_LAMBDA { store<T>(at + field * p.field_pitch, value); };
    [[maybe_unused]] const auto note = [&](IntVec<T> unsafe) POOL_LAMBDA {
      // The lanes after the last hold anything.
      if (!POOL_LIKELY(end - at >= kLanes<T>)) unsafe &= lane_numbers<Int<T>>() < Int<T>(end - at);
      any_unsafe |= unsafe;
    };
    if constexpr (Which == Phase::Start) {
      Vec<T> values[S::kInputs], rests[S::kInputs] = {};
      each<S::kInputs>([&](int i) POOL_LAMBDA {
        values[i] = keep<T>(get(0) > 0, get(1 + i));
        if (!kInFloats && is_long(type))
          split_long<L>(IntVec<T>(values[i]), is_unsigned(type), values[i], rests[i]);
      });
      auto state = Forward::start(values, rests, get(0));
      each<Forward::kFields>([&](int f) POOL_LAMBDA { set(f, state[f]); });
    } else if constexpr (Which == Phase::Finish) {
      typename Forward::A state = {};
      each<Forward::kFields>([&](int f) POOL_LAMBDA { state[f] = get(f); });
      const auto outcome = outcome_of<S, L>(state, parameters, min_count, keeps_floats);
      const IntVec<T> is_unsafe = ~Forward::is_safe(state, !kInFloats) & (state[0] > 1);
      if constexpr (kInFloats) note(is_unsafe);
      each<S::kResults>([&](int i) POOL_LAMBDA { set(i, outcome.results[i]); });
      if (keeps) each<S::kKept>([&](int i) POOL_LAMBDA { set(S::kResults + i, outcome.kept[i]); });
      if (!kInFloats && keeps_floats) set(S::kResults + S::kKept, keep<T>(is_unsafe, L::splat(1)));
    } else if constexpr (Which == Phase::StartBackward) {
      Vec<T> kept[S::kKept];
      each<S::kKept>([&](int i) POOL_LAMBDA { kept[i] = get(i + 1); });
      if (kInFloats || p.only_left_out) {
        const IntVec<T> unsafe = S::template needs_doubles<L>(get(0), kept);
        if constexpr (kInFloats) note(unsafe);
        each<S::kKept>(
            [&](int i) POOL_LAMBDA { kept[i] = keep<T>(kInFloats ? ~unsafe : unsafe, kept[i]); });
      }
      if (!kInFloats && keeps_floats) S::template restore<L>(kept);
      auto state = S::template start_backward<L>(get(0), kept, which);
      each<Backward::kFields>([&](int f) POOL_LAMBDA { set(f, state[f]); });
    } else {
      typename Backward::A state = {};
      each<Backward::kFields>([&](int f) POOL_LAMBDA { state[f] = get(f); });
      Vec<T> inputs[S::kInputs];
      each<S::kInputs>([&](int i) POOL_LAMBDA { inputs[i] = get(Backward::kFields + i); });
      set(0, S::template finish_backward<L>(state, inputs, which));
    }
  }
  return any(any_unsafe);
}

template <class T>
PhaseKernel find_phase([[maybe_unused]] const Reduction& reduction, [[maybe_unused]] Phase phase) {
  PhaseKernel kernel = nullptr;
  if constexpr (kIsFloat<T>) {
    Reductions::visit<Family::Statistic>(reduction, [&](auto tag) {
      using S = typename decltype(tag)::type;
      constexpr PhaseKernel kByPhase[] = {
          run_phase<S, T, Phase::Start>, run_phase<S, T, Phase::Finish>,
          run_phase<S, T, Phase::StartBackward>, run_phase<S, T, Phase::FinishBackward>};
      kernel = kByPhase[int(phase)];
    });
  }
  return kernel;
}

}  // namespace torch_pool::POOL_TARGET
