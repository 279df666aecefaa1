// Moves tiles between a buffer and a tensor that may be strided, padded and masked.
//
// A tile falls into boxes, in each of which all addresses move evenly. A plane that is reflected by
// two makes nine, with these steps along its rows and columns:
//
//   -,-   -,+   -,-
//   +,-   +,+   +,-
//   -,-   -,+   -,-
#pragma once

#include <vector>

#include "core/job.h"
#include "cpu/kernels/table.h"
#include "cpu/machine/scratch.h"
#include "cpu/plan/view.h"

namespace torch_pool::cpu {

// In each method, `tile` is a part of the `whole` that the constructor got, perhaps with dimensions
// merged, and `buffer` has the same ranges.
class TileCopier {
 public:
  // `whole` is the tensor as a plan sees it: dense and, unless `axes` is null, padded.
  TileCopier(const View& whole, const PaddedAxis* axes, const Strides& strides, const Operand& mask,
             Isa isa);

  // What stands where there is no element, and for a padded zero: the elements' bits.
  void fill_with(uint64_t filler, uint64_t zero) { filler_ = filler, zero_ = zero; }

  // Takes the tensor to be its first element, expanded.
  void expand();

  // For gradients of winners: one tap of a position wins, whatever its weight.
  void ignore_weights() { has_weights_ = false; }

  // How many elements are adjacent in the tensor as they are in `whole`; 1 under a mask or padding.
  int64_t block() const;
  int64_t address_of(int64_t position) const;

  // Returns whether some element may equal the filler.
  bool read(const void* tensor, const View& tile, const View& buffer);
  void write(void* tensor, const View& tile, const View& buffer);

  // Puts the filler where the mask is false.
  void hide(const View& tile, const View& buffer);

  // Multiplies lanes by their weights. See Note [Unfolded] in core/padding.h.
  void weigh(const View& tile, const View& buffer);

  // The transpose of `read` and `weigh`, without strides or mask: adds each lane to its input, if
  // that lies in `sums`. If `overwrites`, the tile must hold all those inputs themselves.
  void add(const View& sums, const View& tile, const View& buffer, bool overwrites);

 private:
  enum class Action { Read, Write, Hide, Weigh, Add, Overwrite };

  // A dimension of the tensor.
  struct Dimension {
    int64_t size, pitch;  // in `whole`
    int64_t step, mask_step;
    int dim;                 // of `whole`
    const PaddedAxis* axis;  // if it is padded
    Range wanted = {0, kMaxElements};
  };

  // Its loops are in `loops_`. They lead from the tensor to the buffer.
  struct Box {
    int64_t from, to, mask;
    int loops = 0;
    Segment::Kind kind = Segment::Input;
    double weight = 1;
    uint64_t integer_weight = 1;  // the same modulo 2^64, for integers
  };

  void start(Action action, const void* tensor, int64_t at, const View& tile, const View& buffer);
  void split(size_t next, int dim, Range range, const Box& box);
  void run(const Box& box);
  void run_blocks(CopyKernel kernel, CopyParams params, Loop* loops, int count);
  void copy_block(CopyKernel kernel, CopyParams params);
  bool transpose(const CopyParams& params, int bytes) const;

  std::vector<Dimension> dims_;  // from the outermost
  const uint8_t* const mask_;
  const Isa isa_;
  uint64_t filler_ = 0, zero_ = 0;
  bool has_weights_ = true;
  Scratch transposed_mask_;
  // Of the call at hand:
  Action action_ = Action::Read;
  void* tensor_;
  const View *tile_, *buffer_;
  int element_bytes_;
  bool saw_filler_ = false;
  static constexpr int kMaxLoops = 64;  // each halves the number of elements, at the least
  Loop loops_[kMaxLoops];
};

}  // namespace torch_pool::cpu
