// The backward pass of windows at a long stride. Neighbouring inputs then lie under the same
// windows, so it folds those once for each block of inputs, and repeats the result.
//
// Windows of 5 at stride 3 make blocks of 2 and 1 inputs. Over the blocks, they are 3 at stride 2:
//
//   inputs    0 1 2 3 4 5 6 7
//   blocks    0 0 1 2 2 3 4 4
//   windows   a a a a a
//                   b b b b b
#include "cpu/plan/pipeline.h"
#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kLongestInOnePass = 8;  // windows over a block; more are folded by sliding

class Blocks : public Runner {
 public:
  Blocks(const Problem& problem, const Step& step)
      : Runner(problem, step), axis_(problem.geometry.axes[step.last]), over_blocks_(problem) {
    const int64_t kernel = block_at(axis_.kernel - axis_.before);
    const int64_t size =
        max(block_at(axis_.input_size - 1) + 1, (axis_.output_size - 1) * per_stride_ + kernel);
    over_blocks_.geometry.axes[step.last] =
        pooled_axis(size, axis_.output_size, kernel, per_stride_, 1, 0, 0);
    const bool slides = over_blocks_.axis(step.last).max_taps() > kLongestInOnePass;
    fold_ = (slides ? make_sliding : make_general)(over_blocks_, step);
  }

  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    const Range inputs = dest.ranges[dim];
    View blocks = dest;
    blocks.ranges[dim] = {block_at(inputs.begin), block_at(inputs.end - 1) + 1};
    buffer_.hold(blocks);
    fold_->run(source.sliced(dim, over_blocks_.axis(dim).reach(blocks.ranges[dim])), blocks);
    for (int f = 0; f < dest.format.fields; ++f) repeat(blocks.field(f), dest.field(f));
    if (dest.format.offset_bytes) repeat(blocks.of_offsets(), dest.of_offsets());
  }

 private:
  int64_t block_at(int64_t input) const {
    const int64_t at = input + axis_.before;
    return at / axis_.stride * per_stride_ + (rest_ && at % axis_.stride >= rest_);
  }

  int64_t start_of(int64_t block) const {
    return axis_.start(block >> (per_stride_ - 1)) + (block & 1) * rest_;
  }

  void repeat(const View& blocks, const View& dest) const {
    const int dim = step_.last, bytes = bytes_of(dest.format.type);
    const CopyKernel copy = kernels_.copy(bytes);
    const Range numbers = blocks.ranges[dim], inputs = dest.ranges[dim];
    const int64_t pitch = dest.pitches[dim];
    for_each_slabs(blocks, dest, dim, dim, [&](const Slabs& slabs, int64_t channels) {
      for (int64_t slab = 0; slab < slabs.count; ++slab) {
        for (int64_t i = numbers.begin; i < numbers.end; ++i) {
          const Range own = clipped({start_of(i), start_of(i + 1)}, inputs);
          const int64_t at = slabs.from(slab) + (i - numbers.begin) * blocks.pitches[dim];
          const void* from = advance(blocks.values, at, bytes);
          void* to =
              advance(dest.values, slabs.to(slab) + (own.begin - inputs.begin) * pitch, bytes);
          const Loop along = {own.size(), 0, pitch, 0}, across = {channels, 1, 1, 0};
          if (channels == 1) {
            copy({from, to, nullptr, across, along, 0});
          } else if (channels == pitch) {
            replicate(memcpy(to, from, channels * bytes), 1, own.size(), channels * bytes);
          } else {
            copy({from, to, nullptr, along, across, 0});
          }
        }
      }
    });
  }

  const Axis& axis_;
  const int64_t rest_ = axis_.kernel % axis_.stride;  // the inputs of each stride's first block
  const int64_t per_stride_ = rest_ ? 2 : 1;          // blocks
  Problem over_blocks_;
  std::unique_ptr<Runner> fold_;
  Buffer buffer_;
};

}  // namespace

bool blocks_applies(const Problem& problem, const Step& step) {
  const Axis& axis = problem.geometry.axes[step.last];
  return problem.backward && !problem.has_offsets() && axis.dilation == 1 && axis.stride > 1;
}

std::unique_ptr<Runner> make_blocks(const Problem& problem, const Step& step) {
  return std::make_unique<Blocks>(problem, step);
}

}  // namespace torch_pool::cpu
