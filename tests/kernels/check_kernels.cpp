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
    if (seed_ % 5 == 3 && is_float(job_.type) && !has_huge_sums()) check_statistics();
    if (job_.padding != Padding::Ignore || mask_ || !footprint_.empty() || job_.min_count) return;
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
    const double some = count_of(windows_[random_.between(0, windows_.size() - 1)]);
    job_.min_count = clamp(some + random_.between(-1, 1), 1, 0x1p50);
    for (Window& window : windows_) {
      if (count_of(window) < job_.min_count) window = {};
    }
  }

  // Runs the job on one thread and on several, which must agree to the bit.
  void expect(const char* what, Job job, Op op, const Values* source, Values expected,
              const Values& tolerances = {}) {
    const Type type = op == Op::Indices ? Type::Int64 : op == Op::Switches ? Type::Bool : job.type;
    job.op = op;
    const bool views = !job.only_indexes(), backward = is_backward(op);
    for (size_t w = 0; op == Op::Pool && job.min_count && w < expected.size(); ++w) {
      if (windows_[w % windows_.size()].inputs.empty()) expected[w] = NAN;
    }
    if (op != Op::Pool && job.offsets) job.mask = {};  // the offsets know of it, and of `min_count`
    if (op != Op::Pool && (job.offsets || job.kept)) job.min_count = 0;
    const Placement from = place(backward ? shapes_.output : shapes_.input,
                                 source ? source->size() : 0, views && source);
    const int stacked = op == Op::Pool ? job.stacked() : 1;
    // Stacked offsets are dense, and have the pitch of the results.
    const bool is_dense = op == Op::Pool && job.offsets && job.winners() > 1;
    Placement to = place(backward ? shapes_.input : shapes_.output, expected.size() / stacked,
                         views && !is_dense);
    job.pitch = to.size(), to.stack(stacked);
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
    compare(what, actual, Array(expected, type, random_).values(), tolerances);
    const auto *ours = static_cast<const uint8_t*>(dest.data()), *end = ours + dest.bytes();
    const auto [a, b] = std::mismatch(ours, end, static_cast<const uint8_t*>(alone.data()));
    if (a != end) report("thread counts differ, in bytes", a - ours, *a, *b);
  }

  void compare(const char* what, const Values& actual, const Values& expected,
               const Values& tolerances) const {
    for (size_t i = 0; i < actual.size(); ++i) {
      const bool close =
          are_tied(actual[i], expected[i]) ||
          (!tolerances.empty() && std::abs(actual[i] - expected[i]) <= tolerances[i]);
      if (!close) report(what, i, actual[i], expected[i]);
    }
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
    if (job.min_count && job.counting == Counting::Padded) job.counting = Counting::Elements;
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
      if (*widened_from_ != Type::UInt64 && holds(*widened_from_, input_) && random_.one_in(2))
        expect("widened sum", job, Op::Pool, &input_, sums.forward, allowed);
      widened_from_.reset();
    }
    if (is_float(job.type)) {
      if (job.min_count) expect("sum's jvp", job, Op::Jvp, &input_, sums.forward, allowed);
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
    job.parameters = {double(Interpolation::Lower), 0};
    for (int64_t count = random_.pick({1, 1, 1, 2, 3, 9}); count > 0; --count)
      job.parameters.push_back(random_.pick({0, 1, 4, 4, 4, 4, 7, 8}) / 8.0);
    Values lower, linear, indices[2], scattered(input_size_);  // the indices by `blends`
    for (size_t r = 2; r < job.parameters.size(); ++r) {
      Values higher_indices;
      for (size_t w = 0; w < windows_.size(); ++w) {
        const Window& window = windows_[w];
        const double place = job.parameters[r] * (count_of(window) - 1),
                     weight = place - std::floor(place);
        const int64_t tap = of_rank(window, input_, std::floor(place)),
                      next = of_rank(window, input_, std::ceil(place));
        const int64_t input_at = tap < 0 ? kZero : window.inputs[tap];
        const double low = tap < 0 && is_float(job_.type) ? NAN : value_at(input_, input_at);
        const double high = tap < 0 ? NAN : value_at(input_, window.inputs[next]);
        lower.push_back(low),
            linear.push_back(high == low ? high : (1 - weight) * low + weight * high);
        for (Values& own : indices) own.push_back(tap < 0 ? -1 : window.indices[tap]);
        higher_indices.push_back(tap < 0 ? -1 : window.indices[next]);
        if (input_at != kZero) scattered[input_at] += gradient_[w];
      }
      indices[1].insert(indices[1].end(), higher_indices.begin(), higher_indices.end());
    }
    Job single = job;
    single.parameters.resize(3);
    for (const bool blends : {true, false}) {
      job.parameters[0] = double(blends ? Interpolation::Linear : Interpolation::Lower);
      Job own = job;
      own.type = job.result_type(job.type), widened_from_ = job.type;
      expect("quantile", own, Op::Pool, &input_, blends ? linear : lower);
      const int bytes = job.offset_bytes();
      const Array offsets(job.winners() * windows_.size(), integer_of(bytes), random_);
      own.offsets = offsets.operand();
      expect("quantile with offsets", own, Op::Pool, &input_, blends ? linear : lower);
      widened_from_.reset();
      for (int64_t i = 0, size = windows_.size(); i < job.winners(); ++i) {
        single.offsets = {advance(offsets.data(), i * size, bytes), integer_of(bytes)};
        const auto first = indices[blends].begin() + i * size;
        expect("quantile's indices", single, Op::Indices, nullptr, Values(first, first + size));
      }
      if (is_float(job.type) && job.winners() == 1)
        expect("quantile backward", single, Op::Backward, &gradient_, scattered);
    }
    check_modes();
    check_own_ranks();
  }

  void check_modes() {
    Job job = job_;
    job.reduction = reduction_named("mode");
    Values modes;
    for (const Window& window : windows_)
      modes.push_back(window.inputs.empty() && is_float(job.type) ? NAN : mode_of(window, input_));
    expect("mode", job, Op::Pool, &input_, modes);
  }

  void check_own_ranks() {
    int64_t offset = 0;
    for (const Dimension& dim : dims_) {
      if (dim.stride != 1 || dim.input_size != dim.output_size || dim.before % dim.dilation ||
          dim.before / dim.dilation >= dim.kernel)
        return;
      if (!footprint_.empty()) offset = offset * dim.kernel + dim.before / dim.dilation;
    }
    if (!footprint_.empty() && !footprint_[offset]) return;
    Job job = job_;
    job.reduction = reduction_named("rank");
    const double ties = random_.between(0, 2) / 2.0, sign = random_.pick({-1, 1});
    const bool is_fraction = random_.one_in(3);
    job.parameters = {ties, double(sign > 0), double(is_fraction)};
    job.type = job.result_type(job_.type), widened_from_ = job_.type;
    Values ranks;
    for (size_t w = 0; w < windows_.size(); ++w) {
      const Window& window = windows_[w];
      const double own = sign * input_[w];
      const double rank = sum_over(window, [&](int64_t at) {
        const double value = sign * value_at(input_, at);
        return std::isnan(value) ? NAN : value < own ? 1 : value == own ? ties : 0;
      });
      const bool exists = std::count(window.inputs.begin(), window.inputs.end(), int64_t(w));
      ranks.push_back(exists ? (rank + 1 - ties) / (is_fraction ? count_of(window) : 1) : NAN);
    }
    expect("own rank", job, Op::Pool, &input_, ranks,
           is_float(job_.type) ? tolerances(ranks, false) : Values(ranks.size(), 1e-15));
    widened_from_.reset();
  }

  // A window's result, and the slopes in each input of the gradient of input `which`.
  struct Outcome {
    double result, size, slopes[2];
    bool has_gradient;
  };

  static Outcome outcome_of(const std::string& name, const Moments& m, double parameter,
                            int which) {
    const double xx = m.products[0][0], xy = m.products[0][1], yy = m.products[1][1];
    const double degrees = m.count - parameter, size = std::sqrt(xx) * std::sqrt(yy);
    Outcome own = {NAN, 0, {}, false};
    if (name == "corr") {
      const double d = std::hypot(size, std::isnan(size) ? NAN : m.count * std::sqrt(parameter));
      if (d == 0 || m.count == 0) return own;
      own = {xy / d, size / d, {1 / d, 1 / d}, true};
      own.slopes[which] = -own.result * (which ? xx : yy) / d / d;
    } else if (degrees > 0 && name == "cov") {
      own = {xy / degrees, size / degrees, {}, true}, own.slopes[1 - which] = 1 / degrees;
    } else if (degrees > 0) {
      const double result = name == "std" ? std::sqrt(xx / degrees) : xx / degrees;
      own = {result,
             result,
             {(name == "std" ? 1 / result : 2) / degrees, 0},
             name != "std" || result != 0};
    }
    return own;
  }

  void check_statistics() {
    Job job = job_;
    const char* const names[] = {"var", "std", "var_mean", "cov", "corr"};
    const std::string name = names[random_.between(0, 4)];
    job.reduction = reduction_named(name), job.parameters = {random_.between(0, 3) / 2.0};
    const int which = random_.between(1, job.reduction->inputs) - 1;
    Values inputs[] = {input_, random_values(random_, input_size_, job.type)};
    if ((name == "std" || name == "corr") && job.type != Type::Float16 && random_.one_in(2)) {
      const int64_t rarity = random_.pick({1, 50});  // of elements whose squares overflow a float
      for (double& value : inputs[which]) value *= random_.one_in(rarity) ? 0x1p80 : 1;
    }
    if (job.reduction->inputs == 1) inputs[1] = inputs[0];
    Values results, result_sizes, means, mean_sizes, incoming = gradient_;
    Values gradients(input_size_), sizes(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      const Window& window = windows_[w];
      const Moments moments(window, inputs);
      const Outcome own = outcome_of(name, moments, job.parameters[0], which);
      results.push_back(own.result), result_sizes.push_back(own.size);
      means.push_back(job.min_count && window.inputs.empty() ? NAN : moments.means[0]);
      mean_sizes.push_back(std::abs(means[w]) + std::sqrt(moments.products[0][0] / moments.count));
      if (!std::isfinite(incoming[w]))
        incoming[w] = NAN;  // as an infinity times a deviation of 0 is
      for (size_t t = 0; own.has_gradient && t < window.inputs.size(); ++t) {
        const int64_t at = window.inputs[t];
        for (int i = 0; at != kZero && i < 2; ++i) {
          const double weight = window.repeats[t] * incoming[w];
          const double deviation = std::isnan(own.result) ? NAN : inputs[i][at] - moments.means[i];
          const double spread = std::sqrt(moments.products[i][i] / moments.count);
          gradients[at] += weight * own.slopes[i] * deviation;
          // A correlation's slope in its own input carries the error of the result.
          const double slope = name == "corr" && i == which && spread > 0
                                   ? own.size / moments.products[i][i]
                                   : own.slopes[i];
          sizes[at] += std::abs(weight * slope) * (std::abs(deviation) + spread);
        }
      }
    }
    const Placement placement = place(shapes_.input, input_size_, true);
    const Array kept(job.reduction->kept * windows_.size(), job.kept_type(), random_),
        input(inputs[0], job.type, random_), other(placement.stored(inputs[1]), job.type, random_),
        second(windows_.size(), job.type, random_);
    job.kept = kept.operand();
    if (job.reduction->inputs > 1) job.other = other.operand(placement.strides);
    if (job.reduction->results > 1) job.further = {second.operand()};
    expect(name.c_str(), job, Op::Pool, &inputs[0], results, tolerances(result_sizes, false, 64));
    if (job.reduction->results > 1)
      compare("mean", second.values(), Array(means, job.type, random_).values(),
              tolerances(mean_sizes, false, 16));
    job.input = input.operand(), job.which = which, job.further = {};
    expect((name + " backward").c_str(), job, Op::Backward, &incoming, gradients,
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
  std::optional<Type> widened_from_;  // the type of the source at hand, if it is not the result's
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
  // Each geometry comes up early, so that a fault which needs one is soon found.
  for (uint64_t seed = 0; seed < kSeedsPerRegression; ++seed) {
    for (const auto& dims : regressions()) check(seed, dims);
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
