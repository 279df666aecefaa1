// What kernels are told about their memory. Positions and pitches count elements.
#pragma once

#include "core/job.h"

namespace torch_pool::cpu {

// Forward, the source is the input and the destination the output; backward, the reverse.
// Offsets are bytes, or as wide as a lane.
struct Source {
  const void* values;
  const void* offsets;
  int offset_bytes;
  int64_t size;             // any of these elements may be read
  int64_t field_pitch = 0;  // from a value to its accumulator's next field
};

struct Dest {
  void* values;
  void* offsets;
  int offset_bytes;
  int64_t field_pitch = 0;
};

// What a sum is multiplied by, or if `divides` divided by.
struct Scale {
  double value = 1;
  bool divides = false;
};

// How many bytes ahead of a stream of loads or stores to prefetch; measured on Zen 3 and 4.
constexpr int64_t kPrefetchBytes = 4096;
// The same for a kernel that does not go in the order of memory, and so must look past its tile.
constexpr int64_t kFarPrefetchBytes = 8 * kPrefetchBytes;

// The two makers' processors want to prefetch differently.
extern const bool kIsAmd __attribute__((visibility("hidden")));

// Evenly spaced parts of a tensor that are all pooled alike, such as its planes or images.
struct Slabs {
  int64_t count;
  int64_t source_at, dest_at;  // of the first
  int64_t source_pitch, dest_pitch;

  int64_t from(int64_t slab) const { return source_at + slab * source_pitch; }
  int64_t to(int64_t slab) const { return dest_at + slab * dest_pitch; }
};

// For a kernel that takes each element by itself. Each slab is `length` adjacent ones.
struct RunParams {
  const void* source;
  void* dest;
  Slabs slabs;
  int64_t length;
  const void* operand = nullptr;  // whatever else the kernel needs
};

using RunKernel = void (*)(const RunParams&);

}  // namespace torch_pool::cpu
