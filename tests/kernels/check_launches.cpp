// Runs a few blocks of each launch of some layers, and counts blocks and bank conflicts.
//
// check_launches.py writes the layers to its input, one to a line:
//   name reduction bytes count_include_pad outer inner rank, and for each pooled dimension
//   input_size output_size kernel stride padding
#include <iostream>

#include "emulated_gpu.h"

namespace torch_pool::testing {

constexpr int kMultiprocessors = 132;  // of an H100

// Returns whether the job fills the card from fast kernels, without a conflict.
static bool check(const std::string& name, const Job& job) {
  EmulatedGpu gpu;
  gpu.sampled = 3;
  bool is_good = gpu.run_fast(job);
  std::cout << name << (is_backward(job.op) ? " backward:" : job.offsets ? " with offsets:" : ":");
  for (const EmulatedGpu::Launch& launch : gpu.launches) {
    std::cout << " " << launch.route << ", " << launch.blocks << " blocks, "
              << launch.banks.conflicts << " conflicts in " << launch.banks.requests << ";";
    // A general step only joins the few results of splits.
    is_good &= !launch.is_fast || (launch.blocks >= kMultiprocessors && !launch.banks.conflicts);
  }
  std::cout << (is_good ? "\n" : " FAILED\n");
  return is_good;
}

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
  // Only the pages that those blocks touch are ever mapped.
  using Memory = std::unique_ptr<void, decltype(&free)>;
  const auto zeros = [&] { return Memory(calloc(job.geometry.larger_side(), 4), free); };
  const Memory source = zeros(), dest = zeros(), offsets = zeros();
  job.source = {source.get(), job.type}, job.dest = {dest.get(), job.type};
  bool is_good = check(name, job);
  if (job.is_of(Family::Extreme)) {
    job.offsets = {offsets.get(), integer_of(job.offset_bytes())};
    is_good &= check(name, job);
  }
  job.op = Op::Backward;
  return check(name, job) && is_good;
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
  int layers = 0, failed = !torch_pool::testing::counts_conflicts();
  for (std::string name; std::cin >> name; ++layers)
    failed += !torch_pool::testing::check_layer(name);
  std::cout << layers << " layers, " << failed << " failed\n";
  return failed || !layers;
}
