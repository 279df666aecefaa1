#include "cpu/tiles/counts.h"

namespace torch_pool::cpu {
namespace {

Job sum_of_ones(const Job& job, Type lane) {
  Job sum;
  sum.reduction = reduction_named("sum");
  sum.type = lane, sum.geometry = job.geometry, sum.padding = job.padding, sum.mask = job.mask;
  // An average of this kind counts the padding that it ignores.
  if (job.counting == Counting::Padded && job.padding == Padding::Ignore && !job.mask &&
      !job.min_count)
    sum.padding = Padding::Zeros;
  return sum;
}

void plan_sum(Staging& staging) {
  staging.plan = make_plan(kFold<Add>, staging.geometry.padded, staging.job.type, staging.machine);
}

// Most counts are not, so it skips blocks of them, in a loop that compilers vectorise.
template <class T>
const T* find_below(const T* at, const T* end, double least) {
  constexpr int kBlock = 16;
  const T limit = least > kMaxExact && sizeof(T) == 4 ? INFINITY : least;  // which must not round
  for (; end - at >= kBlock && *at >= limit; at += kBlock) {
    int below = 0;
    for (int i = 0; i < kBlock; ++i) below += at[i] < limit;
    if (below) break;
  }
  return std::find_if(at, end, [=](T count) { return count < limit; });
}

class SumOfOnes : public Worker {
 public:
  explicit SumOfOnes(const Staging& staging)
      : ones_(staging, &Axis::input_size, ones_of(staging.job.type), staging.job.type),
        pipeline_(staging.plan, &ones_) {}

  void run(const View&, const View& dest) override { pipeline_.fill(ones_.whole(), dest); }

 private:
  TensorReader ones_;
  Pipeline pipeline_;
};

}  // namespace

Counts::Counts(const Job& job, Type lane, const Machine& machine)
    : staging(sum_of_ones(job, lane), machine) {
  if (!job.mask || !job.mask.strides.empty()) share();
  if (!shared) plan_sum(staging);
}

void Counts::share() {
  const Job& job = staging.job;
  Strides mask = job.mask.strides, strides;
  for (int d = 0; !job.mask && d < job.geometry.rank; ++d) {
    if (job.geometry.axes[d].input_size > 1) mask.push_back({job.geometry.axes[d].input_size, 0});
  }
  // The same job, without the dimensions that pass through and along which the mask is expanded.
  Job sum = job;
  sum.geometry = {}, sum.geometry.footprint = job.geometry.footprint, sum.mask.strides.clear();
  auto next = mask.begin();
  for (int d = 0; d < job.geometry.rank; ++d) {
    const Axis& axis = job.geometry.axes[d];
    for (int64_t taken = 1; taken < axis.input_size; taken *= next++->size) {
      if (job.mask && (axis.pooled || next->step)) sum.mask.strides.push_back(*next);
      if (axis.pooled) continue;
      if (next->step) sum.geometry.append(pass_through_axis(next->size));
      strides.push_back({next->size, next->step != 0});
    }
    if (axis.pooled) sum.geometry.append(axis);
    if (axis.pooled && axis.output_size > 1) strides.push_back({axis.output_size, 1});
  }
  int64_t count = 1;
  for (auto dim = strides.rbegin(); dim != strides.rend(); ++dim) {
    if (dim->step) dim->step = std::exchange(count, count * dim->size);
  }
  const int bytes = bytes_of(job.type);
  if (count == job.geometry.product(&Axis::output_size) ||
      count > 4 * staging.machine.tuning.largest / bytes)
    return;
  sum.dest = {memory_.reserve(count * bytes), job.type};
  shared = {sum.dest.data, job.type, strides};
  Staging once(sum, staging.machine);
  plan_sum(once);
  once.choose_cuts();
  run_tiles(once, {job.type, 0}, [&] { return std::make_unique<SumOfOnes>(once); });
}

void add_counts(Staging& staging, std::optional<Type> lane) {
  const Type exact = staging.job.most_elements() > kMaxExact ? Type::Float64 : Type::Float32;
  staging.counts = std::make_shared<Counts>(staging.job, lane.value_or(exact), staging.machine);
  if (!staging.counts->shared) staging.take_tiles_with(staging.counts->staging.plan);
}

Counter::Counter(const Staging& staging) : staging_(staging) {
  const Counts& counts = *staging.counts;
  if (counts.shared) {
    shared_.emplace(staging, &Axis::output_size, counts.shared, counts.shared.type);
  } else {
    pass_.emplace(counts.staging, counts.staging.plan);
  }
}

const View& Counter::of(const View& windows) {
  if (pass_) return pass_->run(windows);
  const View tile = shared_->whole().sliced(windows);
  buffer_.hold(view_ = tile);
  shared_->read_into(tile, view_);
  return view_;
}

bool Counter::are_all_full(const View& windows) const {
  double taps = 1;
  for (int d = 0; d < windows.rank; ++d) {
    const Axis& axis = staging_.geometry.given.axes[d];
    const Range interior = DirectedAxis{axis, false}.interior();
    if (windows.ranges[d].begin < interior.begin || windows.ranges[d].end > interior.end)
      return false;
    taps *= axis.kernel;
  }
  return !staging_.job.mask && !staging_.geometry.given.footprint && taps >= staging_.job.min_count;
}

void Counter::fill_where_too_few(const View& windows, double value) {
  if (windows.elements() == 0 || are_all_full(windows)) return;
  const View& counts = of(windows);
  const int bytes = bytes_of(windows.format.type), offset_bytes = windows.format.offset_bytes;
  const uint64_t bits = bits_of(value, windows.format.type);
  const auto fill = [&](const auto* count, double least) {
    for_each_run(counts, windows, [&](int64_t from, int64_t start, int64_t length) {
      const auto *first = count + from, *end = first + length;
      for (auto* at = first; (at = find_below(at, end, least)) != end;) {
        const int64_t to = start + (at - first);
        const int64_t few = std::find_if(at + 1, end, [=](auto n) { return n >= least; }) - at;
        visit_width(bytes, [&](auto tag) {
          auto* const values = static_cast<typename decltype(tag)::type*>(windows.values) + to;
          for (int f = 0; f < windows.format.fields; ++f)
            std::fill_n(values + f * windows.field_pitch, few, bits);
        });
        for (int f = 0; offset_bytes && f < windows.format.offset_fields; ++f) {
          memset(advance(windows.offsets, to + f * windows.field_pitch, offset_bytes), 0xff,
                 few * offset_bytes);
        }
        at += few;
      }
    });
  };
  const double least = staging_.job.min_count;
  counts.format.type == Type::Float32 ? fill(static_cast<const float*>(counts.values), least)
                                      : fill(static_cast<const double*>(counts.values), least);
}

}  // namespace torch_pool::cpu
