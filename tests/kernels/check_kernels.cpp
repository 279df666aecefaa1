// Compares every operator of every back end with a naive loop.
//
//   check_kernels FIRST_SEED CASES [ROUTE]
//
// It checks the regressions, then that many random cases. ROUTE is forced wherever it applies.
#include <cstdio>
#include <cstdlib>

#include "backend.h"
#include "cases.h"
#include "regressions.h"

namespace torch_pool::testing {
namespace {

class Case {
 public:
  // Without dimensions, the seed chooses those too.
  Case(uint64_t seed, bool with_options, size_t max_view_rank,
       const std::vector<Dimension>& dims = {})
      : seed_(seed),
        random_(seed),
        dims_(dims.empty() ? random_dimensions(random_, with_options && seed % 3 == 0) : dims),
        shapes_(random_, dims_),
        takes_views_(max(shapes_.input.size(), shapes_.output.size()) <= max_view_rank) {
    if (seed % 7 < 2) choose_footprint();
    for (const Dimension& dim : dims_) {
      const Axis axis = dim.pooled ? pooled_axis(dim.input_size, dim.output_size, dim.kernel,
                                                 dim.stride, dim.dilation, dim.before, dim.after)
                                   : pass_through_axis(dim.input_size);
      job_.geometry.append(dim.pooled && !footprint_.empty() ? with_footprint(axis) : axis);
      input_size_ *= dim.input_size;
      pooled_ += dim.pooled;
    }
    job_.type = random_.one_in(2)   ? Type::Float32
                : random_.one_in(3) ? Type(random_.between(2, 3))
                                    : Type(random_.between(0, int(Type::Int64)));
    minimum_ = random_.one_in(3);
    job_.reduction = reduction_named(minimum_ ? "min" : "max");
    if (with_options && random_.between(0, 2)) job_.padding = random_padding(random_, dims_);
    windows_ = footprint_.empty() ? list_windows(dims_, job_.padding)
                                  : list_windows(dims_, job_.padding, footprint_);
    if (with_options && random_.one_in(2)) choose_mask();
    if (with_options && is_float(job_.type) && random_.one_in(4)) choose_min_count();
    input_ = random_values(random_, input_size_, job_.type);
    gradient_ = random_values(random_, windows_.size(), job_.type);
    variant_ = random_.between(0, 100000);
  }

  void check(const Backend& backend) {
    backend_ = &backend;
    if (seed_ % 5 < 3 || !(is_float(job_.type) || job_.type == Type::Int64)) {
      check_extremes();
    } else {
      check_sums();
    }
    if (seed_ % 5 < 2) check_derivatives();
    if (seed_ % 5 == 2) check_ranks();
    if (seed_ % 5 == 3 && is_float(job_.type) && !has_huge_sums()) check_variances();
    if (job_.padding != Padding::Ignore || mask_ || !footprint_.empty() ||
        job_.parameters.min_count)
      return;
    if (pooled_ == 1) check_positions();
  }

 private:
  Placement place(const std::vector<int64_t>& sizes, int64_t count, bool may_be_view) {
    return may_be_view && takes_views_ && random_.one_in(5) ? Placement(random_, sizes, false)
                                                            : Placement(count);
  }

  void choose_footprint() {
    double taps = 1, work = 1;
    for (const Dimension& dim : dims_) {
      if (dim.stride == 0 || max(dim.before, dim.after) > 1000) return;
      taps *= dim.kernel, work *= double(dim.kernel) * dim.output_size;
    }
    if (work > 1e5) return;
    const int64_t percent = random_.pick({1, 10, 60, 95});
    for (int i = 0; i < taps; ++i) footprint_.push_back(random_.between(0, 99) < percent);
    footprint_[random_.between(0, taps - 1)] = 1;
    job_.geometry.footprint = footprint_.data();
  }

  void choose_mask() {
    const Placement placement = !takes_views_ || random_.one_in(3)
                                    ? Placement(input_size_)
                                    : Placement(random_, shapes_.input, true);
    const int64_t percent = random_.pick({0, 10, 50, 50, 95});
    Values memory(placement.size());
    for (double& flag : memory) flag = random_.between(0, 99) < percent;
    apply_mask(windows_, placement.loaded(memory));
    job_.mask = mask_.emplace(memory, Type::Bool, random_, true).operand(placement.strides);
  }

  // A window with too few elements then has none.
  void choose_min_count() {
    const auto count = [](const Window& window) {
      return std::accumulate(window.repeats.begin(), window.repeats.end(), 0.0);
    };
    const double some = count(windows_[random_.between(0, windows_.size() - 1)]);
    job_.parameters.min_count = clamp(some + random_.between(-1, 1), 1, 0x1p50);
    for (Window& window : windows_) {
      if (count(window) < job_.parameters.min_count) window = {};
    }
  }

  // Runs the job on one thread and on several, which must agree to the bit.
  void expect(const char* what, Job job, Op op, const Values* source, Values expected,
              const Values& tolerances = {}) {
    const Type type = op == Op::Indices ? Type::Int64 : op == Op::Switches ? Type::Bool : job.type;
    job.op = op;
    const bool views = !job.only_indexes(), backward = is_backward(op);
    for (size_t w = 0; op == Op::Pool && job.parameters.min_count && w < windows_.size(); ++w) {
      if (windows_[w].inputs.empty()) expected[w] = NAN;
    }
    if (op != Op::Pool && job.offsets) job.mask = {};  // the offsets know of it, and of `min_count`
    if (op != Op::Pool && (job.offsets || job.kept[0])) job.parameters.min_count = 0;
    const Placement from = place(backward ? shapes_.output : shapes_.input,
                                 source ? source->size() : 0, views && source);
    const Placement to = place(backward ? shapes_.input : shapes_.output, expected.size(), views);
    const Array in(source ? from.stored(*source) : Values{}, widened_from_.value_or(job.type),
                   random_, views);
    const Array dest(to.size(), type, random_), alone(to.size(), type, random_);
    if (source) job.source = in.operand(from.strides);
    job.dest = dest.operand(to.strides);
    try {
      backend_->run(job, variant_, 1);
    } catch (const std::runtime_error& error) {
      report((std::string(what) + ": " + error.what()).c_str(), 0, 0, 0);
    }
    const Values actual = to.loaded(dest.values());
    // The same buffer again: a NaN's sign may depend on the alignment, which torch keeps fixed.
    memcpy(alone.data(), dest.data(), dest.bytes());
    if (to.strides.empty()) memset(dest.data(), 0x5a, dest.bytes());
    backend_->run(job, variant_, random_.between(2, 7));
    if (expected_is_free_) return;
    const Values rounded = Array(expected, type, random_).values();
    for (size_t i = 0; i < actual.size(); ++i) {
      const bool close = are_tied(actual[i], rounded[i]) ||
                         (!tolerances.empty() && std::abs(actual[i] - rounded[i]) <= tolerances[i]);
      if (!close) report(what, i, actual[i], rounded[i]);
    }
    const auto *ours = static_cast<const uint8_t*>(dest.data()), *end = ours + dest.bytes();
    const auto [a, b] = std::mismatch(ours, end, static_cast<const uint8_t*>(alone.data()));
    if (a != end) report("thread counts differ, in bytes", a - ours, *a, *b);
  }

  void check_extremes() {
    Values extremes, indices, gathered, scattered(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      const int64_t tap = winner(windows_[w], input_, minimum_);
      const int64_t input_at = tap < 0 ? kZero : windows_[w].inputs[tap];
      gathered.push_back(value_at(input_, input_at));
      extremes.push_back(tap < 0 ? (minimum_ ? INFINITY : -INFINITY) : gathered.back());
      indices.push_back(tap < 0 ? -1 : windows_[w].indices[tap]);
      if (input_at != kZero) scattered[input_at] += gradient_[w];
    }
    Job job = job_;
    expect("extreme", job, Op::Pool, &input_, extremes);
    const Placement placement = place(shapes_.output, windows_.size(), true);
    const Array offsets(placement.size(), integer_of(job.offset_bytes()), random_);
    job.offsets = offsets.operand(placement.strides);
    expect("extreme with offsets", job, Op::Pool, &input_, extremes);
    check_indices(job, extremes, indices);
    for (const bool garbage : {false, true}) {  // any offsets are safe, whatever the result
      expected_is_free_ = garbage;
      if (placement.strides.empty()) {
        expect("indices", job, Op::Indices, nullptr, indices);
        expect("gather", job, Op::Jvp, &input_, gathered);
      }
      if (is_float(job.type)) expect("max backward", job, Op::Backward, &gradient_, scattered);
      if (!random_.one_in(4)) break;
      for (int64_t i = 0; i < offsets.bytes(); ++i) {
        static_cast<uint8_t*>(offsets.data())[i] =
            random_.pick({0, 0, 1, 5, random_.between(0, 255)});
      }
    }
    expected_is_free_ = false;
  }

  void check_indices(Job job, const Values& extremes, const Values& indices) {
    const Placement placement = place(shapes_.output, windows_.size(), true);
    const Array array(placement.size(), Type::Int64, random_);
    job.offsets = array.operand(placement.strides), job.as_indices = true;
    expect("extreme with indices", job, Op::Pool, &input_, extremes);
    const Values actual = placement.loaded(array.values());
    for (size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] != indices[i]) report("extreme's indices", i, actual[i], indices[i]);
    }
  }

  // Both directions of a linear pooling, whose window w has its inputs times shares(w), over
  // divisor(w).
  struct Linear {
    Values forward, backward;
    Values forward_sizes, backward_sizes;  // the same for the terms' absolute values
  };

  template <class Shares, class Divisor>
  Linear apply(const Values& input, const Shares& shares_of, const Divisor& divisor_of) const {
    const Values outputs(windows_.size()), inputs(input_size_);
    Linear result = {outputs, inputs, outputs, inputs};
    for (size_t w = 0; w < windows_.size(); ++w) {
      const Values& shares = shares_of(windows_[w]);
      const double divisor = divisor_of(windows_[w]);
      for (size_t t = 0; t < shares.size(); ++t) {
        const int64_t at = windows_[w].inputs[t];
        if (at == kZero || shares[t] == 0) continue;
        const double term = shares[t] * input[at], gradient = shares[t] * gradient_[w] / divisor;
        result.forward[w] += term, result.forward_sizes[w] += std::abs(term / divisor);
        result.backward[at] += gradient, result.backward_sizes[at] += std::abs(gradient);
      }
      result.forward[w] /= divisor;
    }
    return result;
  }

  // For results of these sizes. Sums of small whole numbers are exact; dividing rounds.
  Values tolerances(Values sizes, bool exact, double growth = 1) const {
    const double epsilons[] = {0x1p-50, 0x1p-21, 0x1p-10, 0x1p-7};
    if (exact || !is_float(job_.type)) return {};
    // An input's copies in wide padding add up one by one, and nothing is wider than float64.
    if (job_.type == Type::Float64 && PaddedGeometry(job_.geometry, job_.padding).repeats)
      growth = std::max(growth, std::min(job_.geometry.product(&Axis::kernel) / 8.0, 0x1p10));
    const double epsilon = epsilons[int(job_.type)] * (bytes_of(job_.type) > 2 ? growth : 1);
    const double least = job_.type == Type::Float16 ? 0x1p-24 : 0x1p-100;
    for (double& size : sizes) size = std::isfinite(size) ? epsilon * std::abs(size) + least : 0;
    return sizes;
  }

  // Whether padding repeats elements so often that their sums may not be exact in a float.
  bool has_huge_sums() const {
    return job_.padding >= Padding::Replicate &&
           job_.geometry.product(&Axis::kernel) * double(windows_.size()) > 0x1p17;
  }

  void check_sums() {
    Job job = job_;
    job.counting = Counting(random_.between(0, 2));
    job.divisor = random_.pick({1, 1, 4, 3, -7});
    if (job.parameters.min_count && job.counting == Counting::Padded)
      job.counting = Counting::Elements;
    job.reduction = reduction_named(job.divides() ? "mean" : "sum");
    Linear sums = apply(
        input_, [](const Window& window) -> const Values& { return window.repeats; },
        [&](const Window& window) { return divisor_of(window, job); });
    const bool exact = job.counting == Counting::Constant && job.divisor == 1 && !has_huge_sums();
    const Values allowed = has_huge_sums() ? tolerances(sums.forward_sizes, false, 16)
                                           : tolerances(sums.forward, exact);
    expect("sum", job, Op::Pool, &input_, sums.forward, allowed);
    if (job.type == Type::Float32 || job.type == Type::Int64) {
      widened_from_ = Type(random_.between(int(Type::Bool), int(Type::Int32)));
      if (holds(*widened_from_, input_) && random_.one_in(2))
        expect("widened sum", job, Op::Pool, &input_, sums.forward, allowed);
      widened_from_.reset();
    }
    if (is_float(job.type)) {
      if (job.parameters.min_count)
        expect("sum's jvp", job, Op::Jvp, &input_, sums.forward, allowed);
      expect("sum backward", job, Op::Backward, &gradient_, sums.backward,
             tolerances(sums.backward_sizes, exact, 16));
    }
  }

  void check_derivatives() {
    Job job = job_;
    job.ties = Ties(random_.between(0, 2));
    const Placement placement = place(shapes_.input, input_size_, true);
    const Array input(placement.stored(input_), job.type, random_, true);
    job.input = input.operand(placement.strides);
    const Values tangents = random_values(random_, input_size_, job.type);
    Values switches(input_size_);
    const auto shares = [&](const Window& window) {
      const Values own = shares_of(window, input_, minimum_, job.ties);
      for (size_t t = 0; t < own.size(); ++t)
        if (own[t] && window.inputs[t] != kZero) switches[window.inputs[t]] = 1;
      return own;
    };
    const Linear exact = apply(tangents, shares, [](const Window&) { return 1; });
    expect("switches", job, Op::Switches, nullptr, switches);
    if (!is_float(job.type)) return;
    const bool is_exact = job.ties != Ties::Split && !has_huge_sums();
    expect("extreme's vjp", job, Op::Backward, &gradient_, exact.backward,
           tolerances(exact.backward_sizes, is_exact, 16));
    if (job.ties == Ties::First) return;
    expect("extreme's jvp", job, Op::Jvp, &tangents, exact.forward,
           tolerances(exact.forward_sizes, is_exact, 16));
  }

  void check_ranks() {
    Job job = job_;
    job.reduction = reduction_named("quantile");
    const double q = job.parameters.q = random_.pick({0, 1, 4, 4, 4, 4, 7, 8}) / 8.0;
    Values lower, linear, modes, indices, scattered(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      const Window& window = windows_[w];
      const double place =
          q * (std::accumulate(window.repeats.begin(), window.repeats.end(), 0.0) - 1);
      const int64_t tap = of_rank(window, input_, std::floor(place));
      const int64_t input_at = tap < 0 ? kZero : window.inputs[tap];
      lower.push_back(tap < 0 && is_float(job_.type) ? NAN : value_at(input_, input_at));
      const double upper =
          tap < 0 ? NAN
                  : value_at(input_, window.inputs[of_rank(window, input_, std::ceil(place))]);
      const double weight = place - std::floor(place);
      linear.push_back(upper == lower[w] ? upper : (1 - weight) * lower[w] + weight * upper);
      indices.push_back(tap < 0 ? -1 : window.indices[tap]);
      if (input_at != kZero) scattered[input_at] += gradient_[w];
      if (!is_float(job.type)) modes.push_back(mode_of(window, input_));
    }
    expect("quantile", job, Op::Pool, &input_, lower);
    Job other = job;
    other.parameters.interpolation = Interpolation::Linear;
    if (!is_float(job.type)) other.reduction = reduction_named("mode");
    is_float(job.type) ? expect("linear quantile", other, Op::Pool, &input_, linear)
                       : expect("mode", other, Op::Pool, &input_, modes);
    const Array offsets(windows_.size(), integer_of(job.offset_bytes()), random_);
    job.offsets = offsets.operand();
    expect("quantile with offsets", job, Op::Pool, &input_, lower);
    expect("quantile's indices", job, Op::Indices, nullptr, indices);
    if (is_float(job.type)) expect("quantile backward", job, Op::Backward, &gradient_, scattered);
  }

  void check_variances() {
    Job job = job_;
    const double correction = job.parameters.correction = random_.between(0, 3) / 2.0;
    const bool takes_root = random_.one_in(2);
    job.reduction = reduction_named(takes_root ? "std" : "var");
    Values results, gradients(input_size_), sizes(input_size_), incoming = gradient_,
                                                                values = input_;
    if (takes_root && job.type != Type::Float16 && random_.one_in(2)) {
      const int64_t rarity = random_.pick({1, 50});  // of elements whose squares overflow a float
      for (double& value : values) value *= random_.one_in(rarity) ? 0x1p80 : 1;
    }
    for (size_t w = 0; w < windows_.size(); ++w) {
      const Window& window = windows_[w];
      const Moments moments(window, values);
      const double degrees = moments.count - correction, variance = moments.squares / degrees;
      const bool exists = degrees > 0;
      results.push_back(!exists ? NAN : takes_root ? std::sqrt(variance) : variance);
      if (!std::isfinite(incoming[w]))
        incoming[w] = NAN;  // times a deviation of 0, an infinity is one
      if (!exists || (takes_root && variance == 0)) continue;
      const double slope = incoming[w] / degrees * (takes_root ? 1 / results[w] : 2);
      for (size_t t = 0; t < window.inputs.size(); ++t) {
        const int64_t at = window.inputs[t];
        if (at == kZero) continue;
        const double deviation = std::isnan(variance) ? NAN : values[at] - moments.mean;
        gradients[at] += window.repeats[t] * slope * deviation;
        sizes[at] += window.repeats[t] * std::abs(slope) *
                     (std::abs(deviation) + std::sqrt(moments.squares / moments.count));
      }
    }
    const Type type = job.type == Type::Float64 ? job.type : Type::Float32;
    const Array moments(job.reduction->kept * windows_.size(), type, random_),
        input(values, job.type, random_);
    for (int i = 0; i < job.reduction->kept; ++i)
      job.kept[i] = {advance(moments.data(), i * windows_.size(), bytes_of(type)), type};
    expect("variance", job, Op::Pool, &values, results, tolerances(results, false, 64));
    job.input = input.operand();
    expect("variance backward", job, Op::Backward, &incoming, gradients,
           tolerances(sizes, false, 64));
  }

  void check_positions() {
    const int64_t size = dims_[1].input_size, count = dims_[1].output_size;
    const int64_t inner = dims_.size() > 2 ? dims_[2].input_size : 1;
    Values indices, taken, placed(input_size_), added(input_size_);
    for (int64_t w = 0; w < int64_t(windows_.size()); ++w) {
      const int64_t index = random_.between(-1, size - 1);
      const int64_t input_at = (w / inner / count * size + index) * inner + w % inner;
      indices.push_back(index);
      taken.push_back(index < 0 ? 0 : input_[input_at]);
      if (index >= 0) placed[input_at] = gradient_[w], added[input_at] += gradient_[w];
    }
    const Array array(indices, Type::Int64, random_);
    Job job = job_;
    job.offsets = array.operand();
    expect("unpool backward", job, Op::UnpoolBackward, &input_, taken);
    expect("unpool", job, Op::Unpool, &gradient_, placed);
    job.reduction = reduction_named("sum");
    if (is_float(job.type) && bytes_of(job.type) > 2)
      expect("unpool, adding", job, Op::Unpool, &gradient_, added);
  }

  [[noreturn]] void report(const char* what, size_t at, double actual, double expected) const {
    std::printf("seed %llu, %s, type %d, padding %d%s: %s: element %zu is %.9g, not %.9g\n",
                (unsigned long long)seed_, backend_->name.c_str(), int(job_.type),
                int(job_.padding),
                mask_                     ? ", masked"
                : job_.geometry.footprint ? ", footprint"
                                          : "",
                what, at, actual, expected);
    for (const Dimension& dim : dims_) {
      std::printf("  input, output, kernel, stride, dilation, before, after:");
      for (const long long field : {dim.input_size, dim.output_size, dim.kernel, dim.stride,
                                    dim.dilation, dim.before, dim.after}) {
        std::printf(" %lld", field);
      }
      std::printf("\n");
    }
    std::exit(1);
  }

  const uint64_t seed_;
  Random random_;
  const std::vector<Dimension> dims_;
  const Shapes shapes_;
  const bool takes_views_;
  std::optional<Array> mask_;
  std::vector<uint8_t> footprint_;
  Job job_;
  int64_t input_size_ = 1, pooled_ = 0;
  std::vector<Window> windows_;
  Values input_, gradient_;
  uint64_t variant_;
  bool minimum_;
  std::optional<Type> widened_from_;  // the type of the source at hand, if a sum widens it
  const Backend* backend_ = nullptr;
  bool expected_is_free_ = false;
};

}  // namespace
}  // namespace torch_pool::testing

int main(int argc, char** argv) {
  using namespace torch_pool::testing;
  constexpr uint64_t kSeedsPerRegression = 40, kEnoughForAllRoutes = 1000;
  if (argc != 3 && argc != 4) return std::puts("usage: check_kernels FIRST_SEED CASES [ROUTE]"), 2;
  const uint64_t first = std::strtoull(argv[1], nullptr, 10),
                 cases = std::strtoull(argv[2], nullptr, 10);
  const std::vector<Backend> all = backends(argc == 4 ? argv[3] : "");
  const auto check = [&](uint64_t seed, const std::vector<Dimension>& dims) {
    const bool for_gpu = !all[0].is_cpu && seed % 2;
    Array::aligned = for_gpu ? seed % 32 > 1 : seed % 8 == 0;
    Random random(~seed);
    Case one(seed, all[0].is_cpu ? seed % 2 : seed % 4 == 2, all[0].max_view_rank,
             for_gpu && dims.empty() ? dimensions_for_gpu(random) : dims);
    for (const Backend& backend : all) one.check(backend);
  };
  for (const auto& dims : regressions()) {
    for (uint64_t seed = 0; seed < kSeedsPerRegression; ++seed) check(seed, dims);
  }
  for (uint64_t seed = first; seed < first + cases; ++seed) check(seed, {});
  for (const Backend& backend : all) {
    const std::string unreached = backend.unreached();
    if (unreached.empty() || cases < kEnoughForAllRoutes || argc == 4) continue;
    return std::printf("%s never chose these routes:%s\n", backend.name.c_str(), unreached.c_str()),
           1;
  }
  std::printf("%llu cases agree on", (unsigned long long)cases);
  for (const Backend& backend : all) std::printf(" %s", backend.name.c_str());
  std::printf("\n");
}
