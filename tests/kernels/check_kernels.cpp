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

constexpr Type kIntegers[] = {Type::UInt8, Type::Int16, Type::Int32, Type::Int64};

class Case {
 public:
  // Without dimensions, the seed chooses those too.
  Case(uint64_t seed, bool with_options, const std::vector<Dimension>& dims = {})
      : seed_(seed),
        random_(seed),
        dims_(dims.empty() ? random_dimensions(random_, with_options && seed % 3 == 0) : dims),
        shapes_(random_, dims_) {
    for (const Dimension& dim : dims_) {
      job_.geometry.append(dim.pooled ? pooled_axis(dim.input_size, dim.output_size, dim.kernel,
                                                    dim.stride, dim.dilation, dim.before, dim.after)
                                      : pass_through_axis(dim.input_size));
      input_size_ *= dim.input_size;
      pooled_ += dim.pooled;
    }
    job_.type = random_.one_in(2)   ? Type::Float32
                : random_.one_in(3) ? Type(random_.between(2, 3))
                                    : Type(random_.between(0, int(Type::Int64)));
    job_.minimum = random_.one_in(3);
    if (with_options && random_.between(0, 2)) job_.padding = random_padding(random_, dims_);
    windows_ = list_windows(dims_, job_.padding);
    if (with_options && random_.one_in(2)) choose_mask();
    input_ = random_values(random_, input_size_, job_.type);
    gradient_ = random_values(random_, windows_.size(), job_.type);
    variant_ = random_.between(0, 100000);
  }

  void check(const Backend& backend) {
    backend_ = &backend;
    if (seed_ % 5 < 3 || !supports(Op::Sum, job_.type)) {
      check_extremes();
    } else {
      check_sums();
    }
    if (backend.stages && seed_ % 5 < 2) check_derivatives();
    if (backend.stages && seed_ % 5 == 2) check_medians();
    if (backend.stages && seed_ % 5 == 3 && is_float(job_.type) && !has_huge_sums())
      check_variances();
    if (job_.padding != Padding::Ignore || mask_) return;
    if (pooled_ == 1) check_positions();
    if (pooled_ == 1 && supports(Op::TiedSum, job_.type)) check_ties();
  }

 private:
  Placement place(const std::vector<int64_t>& sizes, int64_t count, bool may_be_view) {
    return may_be_view && random_.one_in(5) ? Placement(random_, sizes, false) : Placement(count);
  }

  void choose_mask() {
    const Placement placement =
        random_.one_in(3) ? Placement(input_size_) : Placement(random_, shapes_.input, true);
    const int64_t percent = random_.pick({0, 10, 50, 50, 95});
    Values memory(placement.size());
    for (double& flag : memory) flag = random_.between(0, 99) < percent;
    apply_mask(windows_, placement.loaded(memory));
    job_.mask = {mask_.emplace(memory, Type::Bool, random_).data(), placement.strides};
  }

  // Runs the job on one thread and on several, which must agree to the bit.
  void expect(const char* what, Job job, Op op, const Values* source, const Values& expected,
              const Values& tolerances = {}) {
    const Type type = op == Op::Indices ? Type::Int64 : op == Op::Switches ? Type::Bool : job.type;
    const bool views = backend_->stages && is_reduction(op), backward = is_backward(op);
    const Placement from = place(backward ? shapes_.output : shapes_.input,
                                 source ? source->size() : 0, views && source);
    const Placement to = place(backward ? shapes_.input : shapes_.output, expected.size(), views);
    const Array in(source ? from.stored(*source) : Values{}, job.widened_from.value_or(job.type),
                   random_);
    const Array dest(to.size(), type, random_), alone(to.size(), type, random_);
    job.op = op;
    job.source = source ? in.data() : nullptr;
    job.dest = dest.data();
    job.source_strides = from.strides, job.dest_strides = to.strides;
    if (op == Op::MaxBackward) job.mask = {};  // the offsets know of it
    backend_->run(job, variant_, 1);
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
    if (memcmp(dest.data(), alone.data(), dest.bytes())) report("thread counts differ", 0, 0, 0);
  }

  void check_extremes() {
    Values extremes, indices, gathered, scattered(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      const int64_t tap = winner(windows_[w], input_, job_.minimum);
      const int64_t input_at = tap < 0 ? kZero : windows_[w].inputs[tap];
      gathered.push_back(value_at(input_, input_at));
      extremes.push_back(tap < 0 ? (job_.minimum ? INFINITY : -INFINITY) : gathered.back());
      indices.push_back(tap < 0 ? -1 : windows_[w].indices[tap]);
      if (input_at != kZero) scattered[input_at] += gradient_[w];
    }
    Job job = job_;
    expect("extreme", job, Op::Extreme, &input_, extremes);
    const Placement placement = place(shapes_.output, windows_.size(), backend_->stages);
    const Array offsets(placement.size(), kIntegers[__builtin_ctz(job.offset_bytes())], random_);
    job.offsets = offsets.data(), job.offset_strides = placement.strides;
    expect("extreme with offsets", job, Op::Extreme, &input_, extremes);
    if (backend_->stages) check_indices(job, extremes, indices);
    job.minimum = false;
    for (const bool garbage : {false, true}) {  // any offsets are safe, whatever the result
      expected_is_free_ = garbage;
      if (placement.strides.empty()) {
        expect("indices", job, Op::Indices, nullptr, indices);
        expect("gather", job, Op::Gather, &input_, gathered);
      }
      if (is_float(job.type)) expect("max backward", job, Op::MaxBackward, &gradient_, scattered);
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
    job.offsets = array.data(), job.offset_strides = placement.strides, job.as_indices = true;
    expect("extreme with indices", job, Op::Extreme, &input_, extremes);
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
    job.minimum = false;
    if (is_float(job.type) || backend_->stages) {
      job.counting = Counting(random_.between(0, 2));
      job.divisor = random_.pick({1, 1, 4, 3, -7});
    }
    Linear sums = apply(
        input_, [](const Window& window) -> const Values& { return window.repeats; },
        [&](const Window& window) { return divisor_of(window, job); });
    const bool exact = job.counting == Counting::Constant && job.divisor == 1 && !has_huge_sums();
    const Values allowed = has_huge_sums() ? tolerances(sums.forward_sizes, false, 16)
                                           : tolerances(sums.forward, exact);
    expect("sum", job, Op::Sum, &input_, sums.forward, allowed);
    if (backend_->stages && (job.type == Type::Float32 || job.type == Type::Int64)) {
      Job widening = job;
      widening.widened_from = Type(random_.between(int(Type::Bool), int(Type::Int32)));
      if (holds(*widening.widened_from, input_) && random_.one_in(2))
        expect("widened sum", widening, Op::Sum, &input_, sums.forward, allowed);
    }
    if (is_float(job.type)) {
      expect("sum backward", job, Op::SumBackward, &gradient_, sums.backward,
             tolerances(sums.backward_sizes, exact, 16));
    }
  }

  void check_derivatives() {
    Job job = job_;
    job.ties = Ties(random_.between(0, 2));
    const Placement placement = place(shapes_.input, input_size_, true);
    const Array input(placement.stored(input_), job.type, random_);
    job.input = {input.data(), placement.strides};
    const Values tangents = random_values(random_, input_size_, job.type);
    Values switches(input_size_);
    const auto shares = [&](const Window& window) {
      const Values own = shares_of(window, input_, job.minimum, job.ties);
      for (size_t t = 0; t < own.size(); ++t)
        if (own[t] && window.inputs[t] != kZero) switches[window.inputs[t]] = 1;
      return own;
    };
    const Linear exact = apply(tangents, shares, [](const Window&) { return 1; });
    expect("switches", job, Op::Switches, nullptr, switches);
    if (!is_float(job.type)) return;
    const bool is_exact = job.ties != Ties::Split && !has_huge_sums();
    expect("extreme's vjp", job, Op::ExtremeVjp, &gradient_, exact.backward,
           tolerances(exact.backward_sizes, is_exact, 16));
    if (job.ties == Ties::First) return;
    expect("extreme's jvp", job, Op::ExtremeJvp, &tangents, exact.forward,
           tolerances(exact.forward_sizes, is_exact, 16));
  }

  void check_medians() {
    Values medians, indices, scattered(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      const int64_t tap = median_of(windows_[w], input_);
      const int64_t input_at = tap < 0 ? kZero : windows_[w].inputs[tap];
      medians.push_back(tap < 0 && is_float(job_.type) ? NAN : value_at(input_, input_at));
      indices.push_back(tap < 0 ? -1 : windows_[w].indices[tap]);
      if (input_at != kZero) scattered[input_at] += gradient_[w];
    }
    Job job = job_;
    job.minimum = false;
    expect("median", job, Op::Median, &input_, medians);
    const Array offsets(windows_.size(), kIntegers[__builtin_ctz(job.offset_bytes())], random_);
    job.offsets = offsets.data(), job.of_medians = true;
    expect("median with offsets", job, Op::Median, &input_, medians);
    expect("median's indices", job, Op::Indices, nullptr, indices);
    if (is_float(job.type)) expect("median backward", job, Op::MaxBackward, &gradient_, scattered);
  }

  void check_variances() {
    Job job = job_;
    const Freedom freedom = job.freedom = {random_.between(0, 3) / 2.0,
                                           double(random_.pick({0, 0, 3})), random_.one_in(2)};
    Values results, gradients(input_size_), sizes(input_size_), incoming = gradient_,
                                                                values = input_;
    if (freedom.takes_root && job.type != Type::Float16 && random_.one_in(2)) {
      const int64_t rarity = random_.pick({1, 50});  // of elements whose squares overflow a float
      for (double& value : values) value *= random_.one_in(rarity) ? 0x1p80 : 1;
    }
    for (size_t w = 0; w < windows_.size(); ++w) {
      const Window& window = windows_[w];
      const Moments moments(window, values);
      const double degrees = moments.count - freedom.correction,
                   variance = moments.squares / degrees;
      const bool exists = degrees > 0 && moments.count >= freedom.min_count;
      results.push_back(!exists ? NAN : freedom.takes_root ? std::sqrt(variance) : variance);
      if (!std::isfinite(incoming[w]))
        incoming[w] = NAN;  // times a deviation of 0, an infinity is one
      if (!exists || (freedom.takes_root && variance == 0)) continue;
      const double slope = incoming[w] / degrees * (freedom.takes_root ? 1 / results[w] : 2);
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
    const Array moments(kKeptMoments * windows_.size(), type, random_),
        input(values, job.type, random_);
    for (int i = 0; i < kKeptMoments; ++i)
      job.moments[i] = {advance(moments.data(), i * windows_.size(), bytes_of(type))};
    expect("variance", job, Op::Variance, &values, results, tolerances(results, false, 64));
    job.input = {input.data()};
    expect("variance backward", job, Op::VarianceBackward, &incoming, gradients,
           tolerances(sizes, false, 64));
  }

  void check_ties() {
    const Values input_keys = random_values(random_, input_size_, job_.type);
    const Values output_keys = random_values(random_, windows_.size(), job_.type);
    Values sums(windows_.size()), grad_input(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      for (const int64_t input_at : windows_[w].inputs) {
        const double a = input_keys[input_at], b = output_keys[w];
        if (!are_tied(a, b)) continue;
        sums[w] += input_[input_at];
        grad_input[input_at] += gradient_[w];
      }
    }
    const Array input_array(input_keys, job_.type, random_),
        output_array(output_keys, job_.type, random_);
    Job job = job_;
    job.input_keys = input_array.data();
    job.output_keys = output_array.data();
    expect("tied sum", job, Op::TiedSum, &input_, sums);
    expect("tied sum backward", job, Op::TiedSumBackward, &gradient_, grad_input);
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
    job.indices = static_cast<const int64_t*>(array.data());
    expect("take", job, Op::Take, &input_, taken);
    expect("put", job, Op::Put, &gradient_, placed);
    job.adds = true;
    if (backend_->stages && is_float(job.type) && bytes_of(job.type) > 2)
      expect("add at", job, Op::Put, &gradient_, added);
  }

  [[noreturn]] void report(const char* what, size_t at, double actual, double expected) const {
    std::printf("seed %llu, %s, type %d, padding %d%s: %s: element %zu is %.9g, not %.9g\n",
                (unsigned long long)seed_, backend_->name.c_str(), int(job_.type),
                int(job_.padding), mask_ ? ", masked" : "", what, at, actual, expected);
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
  std::optional<Array> mask_;
  Job job_ = {};
  int64_t input_size_ = 1, pooled_ = 0;
  std::vector<Window> windows_;
  Values input_, gradient_;
  uint64_t variant_;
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
    const bool for_gpu = !all[0].stages && seed % 2;
    Array::aligned = for_gpu ? seed % 32 > 1 : seed % 8 == 0;
    Random random(~seed);
    Case one(seed, all[0].stages && seed % 2,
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
