#include "cpu/tile.h"

#include "cpu/box.h"
#include "cpu/divisors.h"
#include "cpu/fusion.h"
#include "cpu/nan.h"
#include "cpu/pass.h"

namespace torch_pool::cpu {
namespace {

struct Buffer {
  char *values, *labels;
  int64_t capacity;
};

class Worker {
 public:
  Worker(const Job& job, const Plan& plan)
      : job_(job),
        plan_(plan),
        kernels_(*plan.kernels),
        lane_bytes_(kernels_.lane_bytes),
        element_bytes_(bytes_of(job.type)),
        offset_bytes_(job.offsets ? plan.geometry.offset_bytes() : 0),
        taps_(job.offsets ? plan.geometry.taps() : 0) {
    Carver measure;
    carve(measure);
    scratch_ = Scratch(measure.used());
    Carver carver(scratch_.data());
    carve(carver);
  }

  void run(Range tiles) {
    for (int d = 0; d < plan_.geometry.rank; ++d) {
      dest_.sizes[d] = plan_.axis(d).dests();
      source_.sizes[d] = plan_.axis(d).sources();
    }
    dest_.rank = source_.rank = plan_.geometry.rank;
    locate(tiles.begin);
    for (int64_t left = tiles.size(); left > 0; --left) {
      run_tile();
      step();
    }
  }

 private:
  int64_t largest_volume(const int64_t* extents) const {
    int64_t volume = 1;
    for (int d = 0; d < plan_.geometry.rank; ++d) volume *= extents[d];
    return volume;
  }

  void carve(Carver& scratch) {
    if (plan_.fused_kernel) {
      fusion_.set_up(job_, plan_, scratch);
      if (job_.op != Op::Extreme) return;
    }
    const auto buffer = [&](int64_t elements, bool values, bool labels) {
      const int64_t capacity = elements + 2 * kUnroll * kernels_.lanes;
      const auto take = [&] { return scratch.take(capacity * lane_bytes_); };
      return Buffer{values ? take() : nullptr, labels ? take() : nullptr, capacity};
    };
    scratch.take(plan_.slack * lane_bytes_);
    staged_ = buffer(largest_volume(plan_.source_extents), !plan_.tensor_kernel,
                     !plan_.tensor_kernel && job_.op == Op::Scatter);
    for (int p = 0; p < plan_.pass_count; ++p) {
      const PassPlan& pass = plan_.passes[p];
      const bool unused =
          p == plan_.pass_count - 1 && plan_.writes_in_place && job_.op != Op::Extreme;
      results_[p] = buffer(pass.chunk * plan_.extents[pass.dim] * pass.inner, !unused,
                           job_.offsets && pass.fold != Fold::RouteLast);
    }
    scratch.take(plan_.slack * lane_bytes_);
    for (int p = 0; p < plan_.pass_count; ++p) passes_[p].set_up(plan_, plan_.passes[p], scratch);
    if (plan_.divides_each) {
      const int64_t windows = largest_volume(plan_.backward ? plan_.source_extents : plan_.extents);
      divisors_.set_up(buffer(windows, true, false).values);
    }
  }

  void place(int d, int64_t begin) {
    dest_.ranges[d] = {begin, lesser(begin + plan_.extents[d], dest_.sizes[d])};
    source_.ranges[d] = plan_.axis(d).reach(dest_.ranges[d]);
  }

  void locate(int64_t tile) {
    for (int d = dest_.rank - 1; d >= 0; --d) {
      const int64_t along = ceil_div(dest_.sizes[d], plan_.extents[d]);
      place(d, tile % along * plan_.extents[d]);
      tile /= along;
    }
  }

  void step() {
    for (int d = dest_.rank - 1; d >= 0; --d) {
      if (dest_.ranges[d].end < dest_.sizes[d]) return place(d, dest_.ranges[d].end);
      if (dest_.ranges[d].begin > 0) place(d, 0);
    }
  }

  void run_tile() {
    if (plan_.fused_kernel ? fusion_.run(dest_) : run_by_passes()) correct_nans();
  }

  // Returns whether an extreme may have met a NaN.
  bool run_by_passes() {
    tile_divisors_ = !plan_.divides_each
                         ? nullptr
                         : divisors_.of(plan_.backward ? source_ : dest_, plan_, job_.counting);
    aim_prefetch();
    bool nan;
    if (plan_.tensor_kernel && source_.volume() > 0) {
      const int64_t begin = source_.bounds().begin;
      PassCall call = call_on(advance(job_.source, begin, element_bytes_),
                              plan_.backward ? advance(job_.offsets, begin, 1) : nullptr,
                              source_.tensor_volume() - begin, 0);
      call.slab = source_.tensor_volume(1);
      call.pitch = source_.tensor_volume(2);
      call.flip_in = plan_.flip;
      nan = run_passes(0, plan_.tensor_kernel, call, dest_.ranges[0].size(), 0);
    } else {
      nan = copy_in();
      run_staged(staged_.values);
    }
    return nan && job_.op == Op::Extreme;
  }

  // The memory after this tile's is the next tile's, on the side that has more of it.
  void aim_prefetch() {
    const Box& box = plan_.backward ? dest_ : source_;
    const char* tensor = static_cast<const char*>(plan_.backward ? job_.dest : job_.source);
    const int64_t begin = clamp(box.bounds().end, 0, box.tensor_volume());
    const int64_t end = lesser(begin + box.volume(), box.tensor_volume());
    prefetch_ = {tensor + begin * element_bytes_, tensor + end * element_bytes_};
  }

  bool copy_in() {
    bool nan = false;
    source_.for_each_run({0, source_.volume()}, [&](int64_t position, int64_t at, int64_t length) {
      const void* divisors = plan_.backward ? advance(tile_divisors_, at, lane_bytes_) : nullptr;
      nan |= kernels_.read(
          job_.type, {advance(job_.source, position, element_bytes_),
                      advance(staged_.values, at, lane_bytes_), length, divisors, plan_.flip});
      if (job_.op != Op::Scatter) return;
      kernels_.read_offsets({advance(job_.offsets, position, 1),
                             advance(staged_.labels, at, lane_bytes_), length, nullptr, 0});
    });
    return nan;
  }

  void run_staged(const char* values) {
    PassCall call = call_on(values, staged_.labels, staged_.capacity, 0);
    run_passes(0, plan_.passes[0].kernel, call, dest_.ranges[0].size(), 0);
  }

  // Pass p's view of a dense source.
  PassCall call_on(const void* values, const void* labels, int64_t readable, int p) {
    const int dim = plan_.passes[p].dim;
    PassCall call = {};
    call.values = values;
    call.labels = labels;
    call.readable = readable;
    call.inner = call.pitch = source_.volume(dim + 1);
    call.slab = source_.ranges[dim].size() * call.inner;
    call.read_ahead = kPrefetchDistance / lane_bytes_;
    call.prefetch = &prefetch_;
    return call;
  }

  // Runs pass p on `outer` rows, the tile's from `first` on, a chunk at a time, and hands each
  // chunk to the next pass while it is in cache.
  bool run_passes(int p, PassKernel kernel, PassCall& call, int64_t outer, int64_t first) {
    const PassPlan& pass = plan_.passes[p];
    const Buffer& result = results_[p];
    const Range dests = dest_.ranges[pass.dim];
    const bool last = p == plan_.pass_count - 1;
    const bool in_place = last && plan_.writes_in_place && !correcting_;
    call.flip_out = last && !correcting_ ? plan_.flip : 0;
    call.divisor = (plan_.backward ? p == 0 : last) ? plan_.divisor : 1;
    call.out_values = result.values;
    call.out_labels = result.labels;
    call.writable = result.capacity;
    bool nan = false;
    for (int64_t row = 0;;) {
      call.outer = lesser(pass.chunk, outer - row);
      const int64_t done = (first + row) * dests.size(), count = call.outer * dests.size();
      if (in_place) {
        const int64_t position = dest_.bounds().begin + done * call.inner;
        call.out_values = advance(job_.dest, position, lane_bytes_);
        call.writable = count * call.inner;
      }
      nan |= passes_[p].run(kernel, call, dests, source_.ranges[pass.dim]);
      if (last) {
        copy_out(result, {done * call.inner, (done + count) * call.inner}, in_place);
      } else {
        const bool gap = plan_.passes[p + 1].dim > pass.dim + 1;
        const int64_t between = gap ? dest_.ranges[pass.dim + 1].size() : 1;
        PassCall next = call_on(result.values, result.labels, result.capacity, p + 1);
        run_passes(p + 1, plan_.passes[p + 1].kernel, next, count * between, done * between);
      }
      row += call.outer;
      if (row == outer) return nan;
      call.values = advance(call.values, call.outer * call.slab, lane_bytes_);
      call.labels = advance(call.labels, call.outer * call.slab, lane_bytes_);
      call.readable -= call.outer * call.slab;
    }
  }

  // `result` holds the tile's elements `part`.
  void copy_out(const Buffer& result, Range part, bool values_in_place) {
    if (values_in_place && !result.labels) return;
    dest_.for_each_run(part, [&](int64_t position, int64_t at, int64_t length) {
      const char* values = advance(result.values, at - part.begin, lane_bytes_);
      const char* labels = advance(result.labels, at - part.begin, lane_bytes_);
      if (correcting_)
        return write_nans(job_, {position, position + length}, lane_bytes_, values, labels);
      if (!values_in_place) {
        const void* divisors = plan_.backward ? nullptr : advance(tile_divisors_, at, lane_bytes_);
        kernels_.write(job_.type,
                       {values, advance(job_.dest, position, element_bytes_), length, divisors, 0});
      }
      if (!labels) return;
      kernels_.write_offsets(
          offset_bytes_, taps_,
          {labels, advance(job_.offsets, position, offset_bytes_), length, nullptr, 0});
    });
  }

  // See Note [NaN].
  void correct_nans() {
    if (!staged_.values && !markers_.data()) markers_ = Scratch(staged_.capacity * lane_bytes_);
    char* markers = staged_.values ? staged_.values : markers_.data();
    mark_nans(job_, source_, lane_bytes_, markers);
    correcting_ = true;
    run_staged(markers);
    correcting_ = false;
  }

  const Job& job_;
  const Plan& plan_;
  const KernelSet& kernels_;
  const int lane_bytes_, element_bytes_, offset_bytes_;
  const int64_t taps_;
  Scratch scratch_, markers_;
  Buffer staged_, results_[kMaxPooled];
  Pass passes_[kMaxPooled];
  Fusion fusion_;
  Divisors divisors_;
  Box dest_, source_;
  const char* tile_divisors_ = nullptr;
  Prefetch prefetch_;
  bool correcting_ = false;
};

}  // namespace

void run_tiles(const Job& job, const Plan& plan, const Machine& machine) {
  const int64_t elements =
      greater(plan.geometry.product(&Axis::size), plan.geometry.product(&Axis::count));
  const int64_t tile_bytes = greater(elements / plan.tiles, 1) * plan.kernels->lane_bytes;
  machine.threads.run(plan.tiles, machine.tuning.per_thread / tile_bytes,
                      [&](Range tiles) { Worker(job, plan).run(tiles); });
}

}  // namespace torch_pool::cpu
