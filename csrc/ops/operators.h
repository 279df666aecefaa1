// The operators and their schemas, for any back end. Each takes its tensors, then the Options.
#pragma once

#include "ops/boxing.h"
#include "ops/call.h"

namespace torch_pool {

template <class Backend>
struct Operators {
  using Optional = std::optional<Tensor>;

  // Stacked results lie along a further, last dimension, which is the outermost in memory.
  static Tensor pool(const Tensor& input, const Optional& mask, const Options& options) {
    if (!options.is_wide_mean) return pooling(input, mask, options, Numbering::None).run();
    Options today = options;
    today.reduction = reduction_named("var_mean"), today.parameters = {0};
    return pool_several<false>(input, mask, today)[1];
  }

  // All results of a statistic that has several, and perhaps after them what it keeps.
  template <bool Keeps>
  static Tensors pool_several(const Tensor& input, const Optional& mask, const Options& options) {
    Call<Backend> call = pooling(input, mask, options, Numbering::None, true);
    Tensors results = call.allocate_further();
    const Optional kept = Keeps ? Optional(call.use_kept()) : std::nullopt;
    results.insert(results.begin(), call.run());
    for (size_t i = 1; i < results.size(); ++i)
      results[i] = call.reordered(results[i], call.job.type);
    if (kept) results.push_back(*kept);
    return results;
  }

  // Also gives what backward needs of each window: its winners' offsets, or what a statistic keeps.
  static Pair pool_and_keep(const Tensor& input, const Optional& mask, const Options& options) {
    if (options.reduction->family != Family::Statistic)
      return with_winners(input, mask, options, false);
    Call<Backend> call = pooling(input, mask, options, Numbering::None);
    const Tensor kept = call.use_kept();
    return {call.run(), kept};
  }

  static Pair pool_with_indices(const Tensor& input, const Optional& mask, const Options& options) {
    if (options.reduction->family == Family::Extreme)
      return with_winners(input, mask, options, true);
    require_one_winner(job_with(Op::Pool, options, true));
    const auto [values, offsets] = with_winners(input, mask, options, false);
    return {values, offsets_to_indices(offsets, options)};
  }

  // A sum needs just the mask, and a winner just `kept`. The others need the input and the mask,
  // and a statistic needs `kept` too. If that is needed and missing, the input is pooled again.
  template <Op Which>
  static Tensor derivative(const Tensor& first, const Optional& input, const Optional& mask,
                           Optional kept, const Options& options) {
    Job job = job_with(Which, options, mask.has_value());
    const bool has_winners =
        job.is_of(Family::Rank) || (job.is_of(Family::Extreme) && job.ties == Ties::First);
    const bool is_statistic = job.is_of(Family::Statistic);
    if (has_winners) require_one_winner(job);
    require(!is_statistic || Which == Op::Backward, "there is no kernel for the jvp of ",
            job.reduction->name);
    require(input || job.is_of(Family::Linear) || (has_winners && kept),
            "input must be a tensor, got None");
    const bool finds_as_it_goes = job.is_of(Family::Extreme) && Which != Op::Jvp;
    if (!kept && (is_statistic || (has_winners && !finds_as_it_goes)))
      kept = pool_and_keep(*input, mask, options).second;
    const bool has_offsets = has_winners && kept;
    if (has_offsets || is_statistic) job.min_count = 0;  // `kept` knows of it
    const Numbering numbering = !has_winners       ? Numbering::None
                                : Which == Op::Jvp ? Numbering::OnlyIndexes
                                                   : Numbering::Offsets;
    const char* name = Which == Op::Jvp        ? "tangent"
                       : Which == Op::Backward ? "grad_output"
                                               : "input";
    Call<Backend> call(std::move(job), first, name, options, numbering);
    has_offsets ? call.read_offsets(*kept, "kept") : call.read_mask(mask);
    if (!has_offsets && !call.job.is_of(Family::Linear))
      call.job.input = call.read(*input, "input", Side::Input, call.job.type);
    if (is_statistic) call.read_other(options.other), call.use_kept(kept);
    return call.run(Which == Op::Switches ? Type::Bool : call.job.type);
  }

  static Tensor max_switches(const Tensor& input, const Optional& mask, const Options& options) {
    require(options.reduction->family == Family::Extreme && !options.min_count,
            "switches need a maximum or a minimum without min_count, got ",
            options.reduction->name);
    return derivative<Op::Switches>(input, input, mask, {}, options);
  }

  static Tensor offsets_to_indices(const Tensor& offsets, const Options& options) {
    Call<Backend> call(job_with(Op::Indices, options, true), offsets, "offsets", options,
                       Numbering::OnlyIndexes);
    call.read_offsets(offsets, "offsets");
    return call.run(Type::Int64);
  }

  // Of the windows, only the sizes count. Reduction "sum" adds up the values of duplicate indices.
  template <Op Which>
  static Tensor by_indices(const Tensor& input, const Tensor& indices, const Options& options) {
    Call<Backend> call(job_with(Which, options, true), input, "input", options,
                       Numbering::OnlyIndexes);
    const Type type = call.job.type;
    require(Which != Op::Unpool || !call.job.is_of(Family::Linear) ||
                (is_float(type) && bytes_of(type) > 2),
            "input must have dtype float32 or float64 to be added up, got ", name_of(type));
    call.job.offsets = call.read(indices, "indices", Side::Output, Type::Int64);
    return call.run();
  }

  // Declares the schemas, which one library must do for all.
  template <class Library>
  static void define(Library& library) {
    for (const Row& row : table()) {
      const std::string arguments = std::string(row.tensors) + ", " + kOptionsSchema;
      library.def(
          (std::string(row.name) + "(" + arguments + ") -> " + kResults[row.kernels.returns])
              .c_str());
    }
    // Each further argument costs time, even if it is left out.
    const std::string more =
        "(Tensor first, str call, Tensor? second=None, Tensor? third=None, Tensor? fourth=None, "
        "Tensor? fifth=None) -> ";
    library.def("_run_prepared(Tensor first, str call) -> Tensor");
    library.def(("_run_prepared.more" + more + kResults[kTensor]).c_str());
    library.def(("_run_prepared.pair" + more + kResults[kPair]).c_str());
    library.def(("_run_prepared.list" + more + kResults[kList]).c_str());
  }

  template <class Library>
  static void implement(Library& library) {
    for (const Row& row : table()) library.impl(row.name.data(), row.kernels.boxed);
    library.impl("_run_prepared", guarded<run_prepared<1, kTensor>>);
    library.impl("_run_prepared.more", guarded<run_prepared<5, kTensor>>);
    library.impl("_run_prepared.pair", guarded<run_prepared<5, kPair>>);
    library.impl("_run_prepared.list", guarded<run_prepared<5, kList>>);
  }

 private:
  struct Row {
    std::string_view name;
    const char* tensors;
    EntryPoints kernels;
  };

  static constexpr const char* kResults[] = {"Tensor", "(Tensor, Tensor)", "Tensor[]"};

  static const std::vector<Row>& table() {
    static const std::vector<Row> rows = {
        {"pool", "Tensor input, Tensor? mask", entry_points_of<pool>()},
        {"pool_and_keep", "Tensor input, Tensor? mask", entry_points_of<pool_and_keep>()},
        {"pool_with_indices", "Tensor input, Tensor? mask", entry_points_of<pool_with_indices>()},
        {"pool_several", "Tensor input, Tensor? mask", entry_points_of<pool_several<false>>()},
        {"pool_several_and_keep", "Tensor input, Tensor? mask",
         entry_points_of<pool_several<true>>()},
        {"pool_backward", "Tensor grad_output, Tensor? input, Tensor? mask, Tensor? kept",
         entry_points_of<derivative<Op::Backward>>()},
        {"pool_jvp", "Tensor tangent, Tensor? input, Tensor? mask, Tensor? kept",
         entry_points_of<derivative<Op::Jvp>>()},
        {"max_switches", "Tensor input, Tensor? mask", entry_points_of<max_switches>()},
        {"offsets_to_indices", "Tensor offsets", entry_points_of<offsets_to_indices>()},
        {"unpool", "Tensor input, Tensor indices", entry_points_of<by_indices<Op::Unpool>>()},
        {"unpool_backward", "Tensor grad_output, Tensor indices",
         entry_points_of<by_indices<Op::UnpoolBackward>>()},
    };
    return rows;
  }

  template <int Taken, Returns Results>
  static void run_prepared(StableIValue* stack) {
    PreparedArguments arguments(stack, Taken);
    for (const Row& row : table()) {
      if (row.name == arguments.name && row.kernels.returns == Results)
        return row.kernels.prepared(arguments, stack);
    }
    fail("there is no operator '", std::string(arguments.name), "' that gives ", kResults[Results]);
  }

  static Call<Backend> pooling(const Tensor& input, const Optional& mask, const Options& options,
                               Numbering numbering, bool gives_several = false) {
    require((options.reduction->results > 1) == gives_several, "reduction '",
            options.reduction->name, "' has ", options.reduction->results, " results");
    Call<Backend> call(job_with(Op::Pool, options, mask.has_value()), input, "input", options,
                       numbering);
    call.read_mask(mask), call.read_other(options.other);
    if (call.job.asks(Question::OwnRank)) require_own_windows(options);
    return call;
  }

  // Each input must be a tap of the window at its own position.
  static void require_own_windows(const Options& o) {
    int64_t offset = 0;
    for (size_t i = 0; i < o.dims.size(); ++i) {
      const int64_t before = o.padding[2 * i], tap = before / o.dilation[i];
      require(o.stride[i] == 1 && o.input_size[i] == o.output_size[i] &&
                  before % o.dilation[i] == 0 && tap < o.kernel_size[i],
              "padding must give each input a window that holds it, at stride 1, got ", before,
              " before it at stride ", o.stride[i]);
      if (!o.footprint.empty()) offset = offset * o.kernel_size[i] + tap;
    }
    require(o.footprint.empty() || o.footprint[offset], "footprint must hold each input itself");
  }

  static void require_one_winner(const Job& job) {
    require(job.is_of(Family::Extreme) || (job.asks(Question::AtRanks) && job.winners() == 1),
            "reduction '", job.reduction->name, "' has no single winner here");
  }

  static Pair with_winners(const Tensor& input, const Optional& mask, const Options& options,
                           bool as_indices) {
    Call<Backend> call = pooling(input, mask, options, Numbering::Offsets);
    require(call.job.is_of(Family::Extreme) || call.job.asks(Question::AtRanks), "reduction '",
            call.job.reduction->name, "' has no winners");
    const Type type = as_indices ? Type::Int64 : call.offset_type();
    const Tensor offsets = call.allocate_offsets(type);
    call.job.as_indices = as_indices;
    const Tensor values = call.run();
    return {values, call.in_order(offsets, type, call.job.winners())};
  }
};

}  // namespace torch_pool
