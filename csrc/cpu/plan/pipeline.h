// Takes a tile through the steps of a plan, on one thread.
#pragma once

#include "cpu/plan/routes.h"

namespace torch_pool::cpu {

// Lays `view`, whose box and format are set, over a dense buffer.
class Buffer {
 public:
  void hold(View& view) {
    view.make_dense();
    view.values = values_.reserve(view.size * bytes_of(view.format.type));
    view.offsets =
        view.format.offset_bytes ? offsets_.reserve(view.size * view.format.offset_bytes) : nullptr;
  }

 private:
  Scratch values_, offsets_;
};

class Pipeline {
 public:
  explicit Pipeline(const Plan& plan);

  void run(const View& source, const View& dest);

 private:
  const Plan& plan_;
  std::vector<std::unique_ptr<Stage>> stages_;
  Buffer buffers_[2];  // the stages take turns
};

}  // namespace torch_pool::cpu
