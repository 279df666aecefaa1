// The two ends of a statistic's folds; see ends.h, and Note [Alarms] in call.h.
#pragma once

#include "cuda/fold/ends.h"

namespace torch_pool::cuda {

template <class S, class L, class R = typename S::template Forward<L, true>,
          class T = typename L::Lane>
struct Statistics : Ends<L, R, false> {
  static constexpr bool kReadsOther = S::kInputs > 1;

  static POOL_DEVICE typename R::A start(const Call<L>& call, const Item<L>& item) {
    T values[] = {item.value, item.other}, rests[kMaxInputs] = {};
    POOL_UNROLL
    for (int i = 0; i < S::kInputs; ++i) {
      const auto& input = i ? call.other : call.views.values[kSources];
      if constexpr (kIsNarrow<L>) {
        const float size = fabsf(values[i]), low = kSafeElements.low, high = kSafeElements.high;
        if (((size > 0) & (size < low)) | ((size > high) & (size < INFINITY)))
          call.alarms[kUnsafeSource] = 1;
      } else if (is_long(input.type) && item.position >= 0) {
        split_long<L>(input.template get<int64_t>(item.position), is_unsigned(input.type),
                      values[i], rests[i]);
      }
    }
    return R::start(values, rests, 1);
  }

  static POOL_DEVICE Result<L> finish(const Call<L>& call, typename R::A state,
                                      const Item<L>& item) {
    if (item.kind < 0) return {};
    const auto& dest = call.views.values[kDests];
    const bool is_unsafe = !R::is_safe(state, !kIsNarrow<L>) & (state[0] > 1);
    if (kIsNarrow<L> && is_unsafe) call.alarms[kUnsafeResult] = 1;
    if (!kIsNarrow<L> && call.alarms && !is_unsafe) return {dest.template get<T>(item.position)};
    typename S::template Parameters<T> parameters;
    memcpy(&parameters, call.parameters, sizeof(parameters));
    const bool has_floats = kIsNarrow<L> || call.kept_type == Type::Float32;
    const auto outcome = outcome_of<S, L>(state, parameters, call.min_count, has_floats);
    POOL_UNROLL
    for (int r = 1; r < S::kResults; ++r)
      dest.set_in(call.further[r - 1], item.position, outcome.results[r]);
    POOL_UNROLL
    for (int f = 0; call.kept && f < S::kKept; ++f) {
      const int64_t at = f * call.windows + item.position;
      if (has_floats) static_cast<float*>(call.kept)[at] = outcome.kept[f];
      if (!has_floats) static_cast<T*>(call.kept)[at] = outcome.kept[f];
    }
    return {outcome.results[0]};
  }
};

template <class S, class L, class R = typename S::template Backward<L, true>,
          class T = typename L::Lane>
struct StatisticGradients : Ends<L, R, true> {
  static constexpr bool kReadsInput = true, kReadsOther = S::kInputs > 1;

  static POOL_DEVICE typename R::A start(const Call<L>& call, const Item<L>& item) {
    const bool has_floats = kIsNarrow<L> || call.kept_type == Type::Float32;
    T kept[S::kKept], gradient = item.value;
    POOL_UNROLL
    for (int f = 0; f < S::kKept; ++f) {
      const int64_t at = f * call.windows + item.position;
      kept[f] = has_floats ? static_cast<const float*>(call.kept)[at]
                           : static_cast<const T*>(call.kept)[at];
    }
    // A NaN makes all results unsafe that depend on this window.
    if (kIsNarrow<L> && S::template needs_doubles<L>(gradient, kept))
      call.alarms[kUnsafeSource] = 1, gradient = NAN;
    if (!kIsNarrow<L> && has_floats) S::template restore<L>(kept);
    return S::template start_backward<L>(gradient, kept, call.which);
  }

  static POOL_DEVICE Result<L> finish(const Call<L>& call, typename R::A state,
                                      const Item<L>& item) {
    const T inputs[] = {item.input, item.other};
    const T gradient = S::template finish_backward<L>(state, inputs, call.which);
    if (item.kind < 0) return {};
    if constexpr (kIsNarrow<L>) {
      if (!std::isfinite(gradient)) call.alarms[kUnsafeResult] = 1;
    } else if (call.alarms) {
      const float earlier = call.views.values[kDests].template get<float>(item.position);
      if (std::isfinite(earlier)) return {earlier};
    }
    return {gradient};
  }
};

}  // namespace torch_pool::cuda
