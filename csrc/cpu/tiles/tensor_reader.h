// Tiles of one tensor. See Note [Staging] in staging.h.
#pragma once

#include "cpu/tiles/staging.h"
#include "cpu/tiles/tile_copier.h"

namespace torch_pool::cpu {

// The bits of a number as an element of that type. Integers saturate.
uint64_t bits_of(double value, Type type);

// What a tile of the input holds where the mask is false, and in the padding that has no elements.
enum class Filler {
  Zero,  // and each position is multiplied by its weight; see Note [Unfolded] in core/padding.h
  Lowest,
  Highest,
  Unmasked,  // the mask is not looked at, and that padding is zero
};

inline Filler filler_for(Picks picks) {
  return picks == Picks::None    ? Filler::Zero
         : picks == Picks::Least ? Filler::Highest
                                 : Filler::Lowest;
}

inline uint64_t bits_of(Filler filler, Type type) {
  return bits_of(filler == Filler::Lowest    ? -INFINITY
                 : filler == Filler::Highest ? INFINITY
                                             : 0,
                 type);
}

// In place of a tensor: all ones, in padded zeros too.
inline Operand ones_of(Type type) { return {nullptr, type}; }

class TensorReader : public Reader {
 public:
  // Its tiles get the type `wanted`: the tensor's own, or lanes. A tensor that is shaped like the
  // input is padded and masked.
  TensorReader(const Staging& staging, int64_t Axis::* side, const Operand& tensor, Type wanted,
               Filler filler = Filler::Zero);

  // The tile is not copied if it lies in the tensor as the plan sees it.
  const View& read(const View& tile) override;
  std::unique_ptr<Reader> fork() const override { return std::make_unique<TensorReader>(*this); }
  void rejoin(const Reader& fork) override;
  bool lies_in_place(const View& tile) const;
  void read_into(const View& tile, const View& buffer) {
    read_unweighted(tile, buffer);
    weigh(tile, buffer);
  }

  // The two halves of `read_into`.
  void read_unweighted(const View& tile, const View& buffer);
  void weigh(const View& tile, const View& buffer) {
    if (weighs_) copier_.weigh(tile, buffer);
  }

  // Whether an element since the last call may have been equal to the filler.
  bool saw_filler() { return std::exchange(saw_filler_, false); }

  // For integers. From now on, `largest` bounds the magnitudes of those read since its last call.
  void note_magnitudes() { magnitude_of_ = kernels(isa_, Type::Float32).magnitude(own_); }
  double largest() { return std::exchange(magnitude_, 0) + 1.0; }

  const View& whole() const { return whole_; }

 private:
  void note(const View& elements);

  const View whole_;
  const Isa isa_;
  const Type own_;
  const bool weighs_;
  TileCopier copier_;
  const void* data_;
  uint64_t one_ = 0;
  int64_t block_;
  bool saw_filler_ = false;
  MagnitudeKernel magnitude_of_ = nullptr;
  uint64_t magnitude_ = 0;
  View view_;
  Buffer buffer_, unconverted_;
};

// Pools what a reader R brings, by a plan that serves the job's own.
template <class R = TensorReader>
class Pass {
 public:
  template <class... Arguments>
  Pass(const Staging& staging, const Plan& plan, const Arguments&... for_reader)
      : reader(staging, for_reader...),
        format_(plan.problem.dest),
        pipeline_(plan, &reader),
        whole_(whole_source(plan.problem)) {}

  // The results of these windows, in a Buffer with room for that many fields.
  const View& run(const View& windows, int fields = 1) {
    results_ = windows;
    results_.format = format_;
    buffer_.hold(results_, max(fields, format_.fields));
    if (results_.size > 0) pipeline_.fill(whole_, results_);
    return results_;
  }

  R reader;

 private:
  const Format format_;
  Pipeline pipeline_;
  const View whole_;
  View results_;
  Buffer buffer_;
};

// Over ones. Their sum counts each window's elements, and the winner of their maximum is its first.
class OverOnes : public Pass<> {
 public:
  OverOnes(const Staging& staging, const Plan& plan)
      : Pass(staging, plan, &Axis::input_size, ones_of(plan.problem.lane), plan.problem.lane,
             filler_for(plan.problem.traits.picks)) {}
};

}  // namespace torch_pool::cpu
