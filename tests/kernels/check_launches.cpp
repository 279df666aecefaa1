// Runs a few blocks of each launch of some layers and options. It counts blocks, bank conflicts,
// scratch and accesses to shared memory.
//
// check_launches.py writes the layers to its input, one to a line:
//   name reduction bytes count_include_pad outer inner rank, and for each pooled dimension
//   input_size output_size kernel stride padding
#include <iostream>

#include "emulated_gpu.h"

namespace torch_pool::testing {

constexpr int kMultiprocessors = 132;  // of an H100
constexpr double kFewAccesses = 32;

// Returns whether the job fills the card, from a kernel that resolves no tap by itself, with no
// more than the allowed scratch. Its launches may go to shared memory that often for each element,
// and the fast ones must have no conflict there.
static bool check(const std::string& name, const Job& job, double accesses, bool may_step = false) {
  EmulatedGpu gpu(job);
  gpu.sampled = 3;
  gpu.run(job);
  std::cout << name << (is_backward(job.op) ? " backward:" : job.offsets ? " with offsets:" : ":");
  const std::set<std::string> per_tap = {"steps", "shared", "pyramid", "gather", "scatter"};
  const EmulatedGpu::Launch& first = gpu.launches[0];
  bool is_good = first.blocks >= kMultiprocessors && gpu.most_held <= gpu.limit();
  for (const EmulatedGpu::Launch& launch : gpu.launches) {
    const double each = 32.0 * launch.banks.requests * launch.blocks / launch.blocks_run /
                        job.geometry.larger_side();
    std::cout << " " << launch.route << ", " << launch.blocks << " blocks, " << each
              << " accesses, " << launch.banks.conflicts << " conflicts in "
              << launch.banks.requests << ";";
    // After a fast kernel, a step only joins the few results of splits.
    is_good &= may_step || first.is_fast || !per_tap.count(launch.route);
    is_good &= launch.route != std::string("wavelet") || launch.blocks >= kMultiprocessors;
    is_good &= each <= accesses && !(launch.is_fast && launch.banks.conflicts);
  }
  std::cout << " scratch " << 3.0 * gpu.most_held / gpu.limit() << (is_good ? "\n" : " FAILED\n");
  return is_good;
}

// Only the pages that the sampled blocks touch are ever mapped.
class Zeros {
 public:
  explicit Zeros(const Geometry& geometry) : size_(geometry.larger_side()) {}
  Operand of(Type type, int fields = 1) {
    return {all_.emplace_back(calloc(size_ * fields, 4), free).get(), type};
  }

 private:
  int64_t size_;
  std::vector<std::unique_ptr<void, decltype(&free)>> all_;
};

static bool check_layer(const std::string& name) {
  std::string reduction;
  int64_t bytes, counts_padding, outer, inner, rank;
  std::cin >> reduction >> bytes >> counts_padding >> outer >> inner >> rank;
  Job job;
  job.reduction = reduction_named(reduction);
  job.type = bytes == 4 ? Type::Float32 : Type::BFloat16;
  if (job.reduction->averages)
    job.counting = counts_padding ? Counting::Padded : Counting::Elements;
  job.geometry.append(pass_through_axis(outer));
  for (int64_t size, windows, kernel, stride, padding; rank > 0; --rank) {
    std::cin >> size >> windows >> kernel >> stride >> padding;
    job.geometry.append(pooled_axis(size, windows, kernel, stride, 1, padding, padding));
  }
  job.geometry.append(pass_through_axis(inner));
  Zeros zeros(job.geometry);
  job.source = zeros.of(job.type), job.dest = zeros.of(job.type);
  bool is_good = check(name, job, kFewAccesses);
  if (job.is_of(Family::Extreme)) {
    job.offsets = zeros.of(integer_of(job.offset_bytes()));
    is_good &= check(name, job, kFewAccesses);
  }
  job.op = Op::Backward;
  const bool scatters = job.offsets && TapCounts(job.geometry, true).by_axis > 128;
  return check(name, job, 4 * kFewAccesses, scatters) && is_good;
}

struct Option {
  const char* reduction;
  int side, stride;
  double accesses;  // allowed for each element
  Padding padding = Padding::Ignore;
  bool has_mask = false, is_disc = false;
  Ties ties = Ties::First;
};

// On one image of 2048 x 2048 elements, or of as many in 16 channels.
static bool check_option(const Option& option, Type type, int channels) {
  const int side = option.side, size = channels > 1 ? 512 : 2048,
            padding = side < size ? side / 2 : 0;
  std::vector<uint8_t> disc;
  for (int i = 0; option.is_disc && i < side * side; ++i)
    disc.push_back(std::hypot(i / side - padding, i % side - padding) <= padding);
  const int kernel = min(side, size), windows = (size + 2 * padding - kernel) / option.stride + 1;
  const Axis axis = pooled_axis(size, windows, kernel, option.stride, 1, padding, padding);
  Job job;
  job.reduction = reduction_named(option.reduction), job.type = type;
  job.padding = option.padding, job.ties = option.ties;
  job.counting = job.reduction->averages ? Counting::Elements : Counting::Constant;
  for (int d = 0; d < 2; ++d) job.geometry.append(option.is_disc ? with_footprint(axis) : axis);
  job.geometry.append(pass_through_axis(channels));
  if (option.is_disc) job.geometry.footprint = disc.data();
  Zeros zeros(job.geometry);
  job.source = zeros.of(type), job.dest = zeros.of(type);
  if (option.has_mask) job.mask = zeros.of(Type::Bool);
  const bool has_winners =
      job.asks(Question::AtRanks) || (job.is_of(Family::Extreme) && job.ties == Ties::First);
  if (has_winners) job.offsets = zeros.of(integer_of(job.offset_bytes()));
  if (job.reduction->kept) job.kept = zeros.of(Type::Float32, job.reduction->kept);
  if (job.reduction->inputs > 1) job.other = zeros.of(type);
  job.parameters = job.asks(Question::AtRanks) ? Numbers{double(Interpolation::Lower), 0, 0.5}
                                               : Numbers(job.reduction->parameter_count, 1);
  const std::string name = option.reduction + (" " + std::to_string(side)) + "," +
                           std::to_string(8 * bytes_of(type)) + "-bit," + std::to_string(channels);
  const bool is_good = check(name, job, option.accesses);
  if (job.is_of(Family::Rank) && !has_winners) return is_good;
  job.op = Op::Backward;
  if (has_winners) job.mask = {};
  if (!has_winners && !job.is_of(Family::Linear)) job.input = zeros.of(type);
  return check(name, job, option.accesses, side > 7 && has_winners) && is_good;
}

// A kernel that read every tap of a 7x7 window would go to shared memory 49 times for each result.
static int failed_options() {
  const Option options[] = {
      {"max", 5, 1, kFewAccesses},
      {"max", 5, 2, kFewAccesses},
      {"max", 7, 1, kFewAccesses, Padding::Reflect, true},
      {"max", 7, 1, kFewAccesses, Padding::Circular, false, false, Ties::Split},
      {"mean", 7, 1, kFewAccesses, Padding::Ignore, true},
      {"mean", 7, 1, kFewAccesses, Padding::Replicate},
      {"var", 7, 1, kFewAccesses, Padding::Zeros},
      {"var", 63, 1, kFewAccesses},
      {"corr", 9, 1, 2 * kFewAccesses},
      {"mode", 2, 2, kFewAccesses},
      {"rank", 5, 1, 2 * kFewAccesses},
      {"max", 15, 1, 3 * kFewAccesses, Padding::Ignore, false, true},
      {"quantile", 3, 1, kFewAccesses, Padding::Reflect},
      {"quantile", 5, 1, 2 * kFewAccesses, Padding::Reflect},
      {"quantile", 31, 1, INFINITY},
      {"quantile", 201, 1, INFINITY},
      {"quantile", 2048, 1, kFewAccesses}};
  int failed = 0;
  for (const Option& option : options) {
    for (const Type type : {Type::Float32, Type::BFloat16})
      failed += !check_option(option, type, 1) + !check_option(option, type, 16);
  }
  return failed;
}

// The count must be able to fail: a stride of two words meets every bank twice.
static bool counts_conflicts() {
  BankCounts banks;
  EmulatedBlock block(0, true, &banks);
  const auto words = block.shared<int, 2 * cuda::kBlockThreads, 0>();
  block.each([=](int thread) { words[2 * thread] = 0; });
  block.sync();
  return banks.requests == cuda::kBlockThreads / 32 && banks.conflicts == banks.requests;
}

}  // namespace torch_pool::testing

int main() {
  int layers = 0,
      failed = !torch_pool::testing::counts_conflicts() + torch_pool::testing::failed_options();
  for (std::string name; std::cin >> name; ++layers)
    failed += !torch_pool::testing::check_layer(name);
  std::cout << layers << " layers, " << failed << " failed\n";
  return failed || !layers;
}
