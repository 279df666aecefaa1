// The folds of core/reductions on one number at a time, and the buffers that hold their states.
#pragma once

#include "core/reductions/table.h"
#include "cuda/threads/access.h"

namespace torch_pool::cuda {

// A dense tensor of states. `offsets` holds what is beside the fields, if anything is.
struct Buffer {
  void* values;
  Type type;
  void* offsets = nullptr;
  int offset_bytes = 0;
  int64_t field_pitch = 0;
};

inline Buffer buffer_of(const Operand& tensor) { return {tensor.data, tensor.type}; }

template <class Device>
Buffer new_buffer(Device& device, int64_t count, Type type, int fields = 1, int offset_bytes = 0) {
  return {device.allocate(count, fields * bytes_of(type)), type,
          offset_bytes ? device.allocate(count, offset_bytes) : nullptr, offset_bytes, count};
}

// The other fields are always as wide as a lane.
template <class A, class I>
POOL_INLINE void load_other_fields(A& state, int fields, const Buffer& buffer, I at) {
  POOL_UNROLL
  for (int f = 1; f < fields; ++f)
    state[f] =
        static_cast<const decltype(state.value)*>(buffer.values)[f * buffer.field_pitch + at];
}

template <class A, class I>
POOL_INLINE void store_other_fields(A state, int fields, const Buffer& buffer, I at) {
  POOL_UNROLL
  for (int f = 1; f < fields; ++f)
    static_cast<decltype(state.value)*>(buffer.values)[f * buffer.field_pitch + at] = state[f];
}

// Calls f(Tag<R>) for the fold R that kernels run on sources of type E. They run one that picks the
// least as its opposite, on reversed values. To keep the build short, keys and further fields come
// only in doubles, with 64-bit indices.
template <class E, class I, class F>
void visit_fold(Fold fold, bool chained, const F& f) {
  const FoldTraits traits = traits_of(fold);
  if (traits.picks == Picks::Least)
    fold = traits.finds_offsets() ? kFold<Maximum::WithOffsets> : kFold<Maximum::Forward>;
  Folds::visit<Scalar<ScalarOf<E>, I>>(fold, chained || !traits.finds_offsets(), [&](auto tag) {
    using R = typename decltype(tag)::type;
    constexpr bool kIsWide = std::is_same_v<E, double> && sizeof(I) == 8;
    constexpr bool kIsUnused = R::kPicks == Picks::Least || R::kCounts ||
                               R::kFieldsRead < R::kFields ||
                               (R::kFollowsOffsets && !R::kWritesOffsets) ||
                               (R::kFindsOffsets && R::kReadsOffsets && kIsHalf<E>);
    if constexpr (!kIsUnused && (kIsWide || (!R::kKeyed && R::kFields == 1))) f(tag);
  });
}

}  // namespace torch_pool::cuda
