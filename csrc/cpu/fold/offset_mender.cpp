#include "cpu/fold/offset_mender.h"

namespace torch_pool::cpu {

void OffsetMender::run(const View& winners, TensorReader& reader) {
  if (!staging_.firsts) return;
  const Type type = winners.format.type;
  const int bytes = bytes_of(type), offset_bytes = winners.format.offset_bytes;
  const uint64_t filler = bits_of(filler_for(picks_of(staging_.job)), type);
  // Unless an element is the filler too, only windows with no element have that result.
  const View* firsts = nullptr;
  if (reader.saw_filler() && winners.elements() > 0) {
    if (!firsts_) firsts_.emplace(staging_, *staging_.firsts);
    firsts = &firsts_->run(winners);
  }
  const EmptyKernel mark_empty = kernels(staging_.machine.isa, Type::Float32).mark_empty(bytes);
  for_each_run(firsts ? *firsts : winners, winners, [&](int64_t from, int64_t to, int64_t length) {
    const void* values = advance(winners.values, to, bytes);
    void* offsets = advance(winners.offsets, to, offset_bytes);
    if (!firsts && offset_bytes == 1)
      return mark_empty(values, static_cast<uint8_t*>(offsets), length, filler);
    visit_width(bytes, [&](auto tag) {
      for (int64_t i = 0; i < length; ++i, ++from) {
        if (static_cast<const typename decltype(tag)::type*>(values)[i] != filler) continue;
        void* offset = advance(offsets, i, offset_bytes);
        if (firsts && static_cast<const float*>(firsts->values)[from] > 0) {
          memcpy(offset, advance(firsts->offsets, from, offset_bytes), offset_bytes);
        } else {
          memset(offset, 0xff, offset_bytes);
        }
      }
    });
  });
}

}  // namespace torch_pool::cpu
