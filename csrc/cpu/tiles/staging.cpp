#include "cpu/tiles/staging.h"

#include "cpu/plan/tiling.h"
#include "cpu/tiles/counts.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kShortestRun = 128;  // in bytes: shorter runs waste cache lines

// An unfolded axis would leave that padding out, and with it a part of the divisor.
bool counts_ignored_padding(const Job& job) {
  return job.padding == Padding::Ignore && job.counting == Counting::Padded && !job.mask.data;
}

// Where a view's adjacent elements lie along an outer dimension, tiles must hold runs of them.
void keep_runs(const Strides& strides, int element_bytes, const View& whole,
               int64_t (&runs)[kMaxRank]) {
  int64_t pitch = 1;
  for (auto dim = strides.rbegin(); dim != strides.rend(); pitch *= dim++->size) {
    if (pitch == 1 || dim->step == 0 || dim->step * element_bytes >= kShortestRun) continue;
    int d = 0;
    while (whole.pitches[d] > pitch) ++d;
    const int64_t count = min(kShortestRun / element_bytes / dim->step, dim->size);
    runs[d] = max(runs[d], count * (pitch / whole.pitches[d]));
  }
}

// Runs a worker, applies `min_count`, and takes a strided destination's tiles from a buffer.
class Finisher {
 public:
  Finisher(const Staging& staging, const View& whole, std::unique_ptr<Worker> worker)
      : job_(staging.job), worker_(std::move(worker)) {
    const Isa isa = staging.machine.isa;
    if (!job_.dest.strides.empty() || (whole.offsets && !job_.offsets.strides.empty())) {
      values_.emplace(whole, nullptr, job_.dest.strides, Operand{}, isa);
      offsets_.emplace(whole, nullptr, whole.offsets ? job_.offsets.strides : Strides{}, Operand{},
                       isa);
    }
    if (!is_backward(job_.op) && staging.counts && job_.min_count) counter_.emplace(staging);
  }

  void run(const View& tile) {
    View dest = tile;
    if (values_) buffer_.hold(dest);
    worker_->run(tile, dest);
    if (counter_) counter_->fill_where_too_few(dest, job_.op == Op::Pool ? NAN : 0);
    if (!values_) return;
    for (int f = 0; f < dest.format.fields; ++f)
      values_->write(tile.field(f).values, tile, dest.field(f));
    for (int f = 0; tile.offsets && f < dest.format.offset_fields; ++f)
      offsets_->write(tile.of_offsets(f).values, tile, dest.of_offsets(f));
  }

 private:
  const Job& job_;
  const std::unique_ptr<Worker> worker_;
  std::optional<TileCopier> values_, offsets_;
  std::optional<Counter> counter_;
  Buffer buffer_;
};

}  // namespace

Staging::Staging(const Job& job, const Machine& machine)
    : job(job),
      machine(machine),
      geometry(job.geometry.simplified(), job.padding, !counts_ignored_padding(job)) {}

void Staging::take_tiles_with(const Plan& other) {
  for (int d = 0; d < geometry.given.rank; ++d) {
    if (other.cuts[d].min_extent == Cut::kNever) plan.cuts[d].min_extent = Cut::kNever;
  }
}

void Staging::choose_cuts() {
  const bool backward = is_backward(job.op);
  const auto whole = [&](int64_t Axis::* side) {
    return View::whole(geometry.given, side, {}, nullptr, nullptr);
  };
  int64_t inputs[kMaxRank] = {}, outputs[kMaxRank] = {};
  const int bytes = bytes_of(job.type);
  keep_runs((backward ? job.dest : job.source).strides, bytes, whole(&Axis::input_size), inputs);
  keep_runs(job.input.strides, bytes, whole(&Axis::input_size), inputs);
  keep_runs(job.other.strides, bytes, whole(&Axis::input_size), inputs);
  keep_runs(job.mask.strides, 4, whole(&Axis::input_size), inputs);
  keep_runs((backward ? job.source : job.dest).strides, bytes, whole(&Axis::output_size), outputs);

  for (int d = 0; d < geometry.padded.rank; ++d) {
    const Axis& axis = geometry.padded.axes[d];
    const double growth = double(axis.input_size) / axis.output_size;
    plan.cuts[d].run = backward ? max(inputs[d], min(outputs[d] * growth, axis.input_size))
                                : max(outputs[d], min(inputs[d] / growth, axis.output_size));
    cuts[d] = plan.cuts[d];
    cuts[d].min_extent = max(cuts[d].min_extent, cuts[d].run);
  }
  if (!job.dest.strides.empty())
    buffer_bytes = max(buffer_bytes, job.stacked() * bytes_of(plan.problem.lane));
}

void run_tiles(const Staging& staging, Format format, WorkerFactory make_worker,
               const void* captures) {
  const Job& job = staging.job;
  const auto side = is_backward(job.op) ? &Axis::input_size : &Axis::output_size;
  View whole = View::whole(staging.geometry.given, side, format, job.dest.data, job.offsets.data);
  whole.field_pitch = job.pitch;
  const Tiling tiling(staging.plan, whole, staging.cuts, staging.buffer_bytes);
  tiling.share([&](Range tiles) {
    Finisher finisher(staging, whole, make_worker(captures));
    View tile = whole;
    for (int64_t i = tiles.begin; i < tiles.end && !staging.is_abandoned; ++i) {
      tiling.place(i, tile);
      finisher.run(tile);
    }
  });
}

}  // namespace torch_pool::cpu
