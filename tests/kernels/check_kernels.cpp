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
  explicit Case(uint64_t seed, const std::vector<Dimension>& dims = {})
      : seed_(seed), random_(seed), dims_(dims.empty() ? random_dimensions(random_) : dims) {
    for (const Dimension& dim : dims_) {
      job_.geometry.append(dim.pooled ? pooled_axis(dim.input_size, dim.output_size, dim.kernel,
                                                    dim.stride, dim.dilation, dim.before, dim.after)
                                      : pass_through_axis(dim.input_size));
      input_size_ *= dim.input_size;
      pooled_ += dim.pooled;
    }
    job_.type = random_.one_in(2) ? Type::Float32 : Type(random_.between(0, int(Type::Int64)));
    job_.minimum = random_.one_in(3);
    windows_ = list_windows(dims_);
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
    if (pooled_ == 1) check_positions();
    if (pooled_ == 1 && supports(Op::TiedSum, job_.type)) check_ties();
    if (backend.transpose && seed_ % 16 == 0) check_transpose();
  }

 private:
  // Runs the job on one thread and on several, which must agree to the bit.
  void expect(const char* what, Job job, Op op, const Values* source, const Values& expected,
              const Values& tolerances = {}) {
    const Type type = op == Op::Indices ? Type::Int64 : job.type;
    Values stored = source ? *source : Values{};
    if (backend_->reads_views && is_reduction(op) && random_.one_in(4)) {
      job.source_strides = random_view(random_, stored);
    }
    const Array in(stored, job.widened_from.value_or(job.type), random_);
    const Array dest(expected.size(), type, random_), alone(expected.size(), type, random_);
    job.op = op;
    job.source = source ? in.data() : nullptr;
    job.dest = dest.data();
    backend_->run(job, variant_, 1);
    // The same buffer again: a NaN's sign may depend on the alignment, which torch keeps fixed.
    memcpy(alone.data(), dest.data(), dest.bytes());
    memset(dest.data(), 0x5a, dest.bytes());
    backend_->run(job, variant_, random_.between(2, 7));
    if (expected_is_free_) return;
    const Values actual = dest.values(), rounded = Array(expected, type, random_).values();
    for (size_t i = 0; i < actual.size(); ++i) {
      const bool close = actual[i] == rounded[i] ||
                         (std::isnan(actual[i]) && std::isnan(rounded[i])) ||
                         (!tolerances.empty() && std::abs(actual[i] - rounded[i]) <= tolerances[i]);
      if (!close) report(what, i, actual[i], rounded[i]);
    }
    if (memcmp(dest.data(), alone.data(), dest.bytes())) report("thread counts differ", 0, 0, 0);
  }

  void check_extremes() {
    Values extremes, indices, gathered, scattered(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      const int64_t tap = winner(windows_[w], input_, job_.minimum);
      const int64_t input_at = tap < 0 ? -1 : windows_[w].inputs[tap];
      extremes.push_back(tap < 0 ? (job_.minimum ? INFINITY : -INFINITY) : input_[input_at]);
      indices.push_back(tap < 0 ? -1 : windows_[w].indices[tap]);
      gathered.push_back(tap < 0 ? 0 : input_[input_at]);
      if (tap >= 0) scattered[input_at] += gradient_[w];
    }
    Job job = job_;
    expect("extreme", job, Op::Extreme, &input_, extremes);
    const Array offsets(windows_.size(), kIntegers[__builtin_ctz(job.geometry.offset_bytes())],
                        random_);
    job.offsets = offsets.data();
    expect("extreme with offsets", job, Op::Extreme, &input_, extremes);
    job.minimum = false;
    for (const bool garbage : {false, true}) {  // any offsets are safe, whatever the result
      expected_is_free_ = garbage;
      expect("indices", job, Op::Indices, nullptr, indices);
      expect("gather", job, Op::Gather, &input_, gathered);
      if (is_float(job.type)) expect("max backward", job, Op::MaxBackward, &gradient_, scattered);
      if (!random_.one_in(4)) break;
      for (int64_t i = 0; i < offsets.bytes(); ++i) {
        static_cast<uint8_t*>(offsets.data())[i] =
            random_.pick({0, 0, 1, 5, random_.between(0, 255)});
      }
    }
    expected_is_free_ = false;
  }

  void check_sums() {
    Job job = job_;
    job.minimum = false;
    if (is_float(job.type)) {
      job.counting = Counting(random_.between(0, 2));
      job.divisor = random_.pick({1, 1, 4, 3, -7});
    }
    Values sums, grad_input(input_size_), magnitudes(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      const double divisor = divisor_of(windows_[w], job), gradient = gradient_[w] / divisor;
      double sum = 0;
      for (const int64_t input_at : windows_[w].inputs) {
        sum += input_[input_at];
        grad_input[input_at] += gradient;
        magnitudes[input_at] += std::abs(gradient);
      }
      sums.push_back(sum / divisor);
    }
    // Sums of whole numbers are exact; only dividing rounds.
    const double epsilons[] = {0x1p-50, 0x1p-21, 0x1p-10, 0x1p-7};
    const bool exact = job.counting == Counting::Constant && job.divisor == 1;
    const double epsilon = exact ? 0 : epsilons[int(job.type)];
    const double least = exact ? 0 : job.type == Type::Float16 ? 0x1p-24 : 0x1p-100;
    const auto tolerances = [&](Values sizes, double growth) {
      for (double& size : sizes)
        size = std::isfinite(size) ? growth * epsilon * std::abs(size) + least : 0;
      return sizes;
    };
    expect("sum", job, Op::Sum, &input_, sums, tolerances(sums, 1));
    if (backend_->reads_views && (job.type == Type::Float32 || job.type == Type::Int64)) {
      Job widening = job;
      widening.widened_from = Type(random_.between(int(Type::Bool), int(Type::Int32)));
      if (holds(*widening.widened_from, input_) && random_.one_in(2))
        expect("widened sum", widening, Op::Sum, &input_, sums, tolerances(sums, 1));
    }
    expect("sum backward", job, Op::SumBackward, &gradient_, grad_input,
           tolerances(magnitudes, bytes_of(job.type) > 2 ? 16 : 1));
  }

  void check_ties() {
    const Values input_keys = random_values(random_, input_size_, job_.type);
    const Values output_keys = random_values(random_, windows_.size(), job_.type);
    Values sums(windows_.size()), grad_input(input_size_);
    for (size_t w = 0; w < windows_.size(); ++w) {
      for (const int64_t input_at : windows_[w].inputs) {
        const double a = input_keys[input_at], b = output_keys[w];
        if (a != b && !(std::isnan(a) && std::isnan(b))) continue;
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
    Values indices, taken, placed(input_size_);
    for (int64_t w = 0; w < int64_t(windows_.size()); ++w) {
      const int64_t index = random_.between(-1, size - 1);
      const int64_t input_at = (w / inner / count * size + index) * inner + w % inner;
      indices.push_back(index);
      taken.push_back(index < 0 ? 0 : input_[input_at]);
      if (index >= 0) placed[input_at] = gradient_[w];
    }
    const Array array(indices, Type::Int64, random_);
    Job job = job_;
    job.indices = static_cast<const int64_t*>(array.data());
    expect("take", job, Op::Take, &input_, taken);
    expect("put", job, Op::Put, &gradient_, placed);
  }

  void check_transpose() {
    const int64_t outer = random_.size(3), rows = random_.size(300), columns = random_.size(300);
    const Values values = random_values(random_, outer * rows * columns, job_.type);
    const Array from(values, job_.type, random_), to(values.size(), job_.type, random_);
    backend_->transpose(from.data(), to.data(), {outer, rows, columns}, bytes_of(job_.type));
    const Values actual = to.values();
    for (size_t i = 0; i < values.size(); ++i) {
      const int64_t matrix = i / (rows * columns), row = i / columns % rows, column = i % columns;
      const double moved = actual[(matrix * columns + column) * rows + row];
      if (moved != values[i] && !(std::isnan(moved) && std::isnan(values[i])))
        report("transpose", i, moved, values[i]);
    }
  }

  [[noreturn]] void report(const char* what, size_t at, double actual, double expected) const {
    std::printf("seed %llu, %s, type %d: %s: element %zu is %.9g, not %.9g\n",
                (unsigned long long)seed_, backend_->name.c_str(), int(job_.type), what, at, actual,
                expected);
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
  const auto check = [&](Case one) {
    for (const Backend& backend : all) one.check(backend);
  };
  for (const auto& dims : regressions()) {
    for (uint64_t seed = 0; seed < kSeedsPerRegression; ++seed) check(Case(seed, dims));
  }
  for (uint64_t seed = first; seed < first + cases; ++seed) check(Case(seed));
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
