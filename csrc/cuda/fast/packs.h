// Sixteen bytes of elements, which a thread moves with one instruction, and their offsets.
#pragma once

#include "core/elements.h"
#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

constexpr int kPackBytes = 16;

template <class E>
constexpr int kLanes = kPackBytes / sizeof(E);

// Its alignment makes the access one instruction, and on the host lets the sanitizer check it.
template <int Bytes>
struct __attribute__((aligned(Bytes), may_alias)) Words {
  uint32_t words[Bytes / 4];
};

using Pack = Words<kPackBytes>;

template <class E>
using OffsetPack = Words<kLanes<E>>;

template <class W>
POOL_DEVICE W load_words(const void* from) {
  return *static_cast<const W*>(from);
}

// From a tensor that the kernel does not write, so that loads may overtake stores.
template <class W>
POOL_DEVICE W load_constant(const void* from) {
#if defined(__CUDA_ARCH__)
  using Native = std::conditional_t<sizeof(W) == 16, uint4,
                                    std::conditional_t<sizeof(W) == 8, uint2, unsigned>>;
  return bit_cast<W>(__ldg(static_cast<const Native*>(from)));
#else
  return load_words<W>(from);
#endif
}

template <class W>
POOL_DEVICE void store_words(void* to, W words) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(W) == 16) return void(*static_cast<uint4*>(to) = bit_cast<uint4>(words));
#endif
  *static_cast<W*>(to) = words;
}

template <class E>
using Bits = std::conditional_t<sizeof(E) == 4, uint32_t, uint16_t>;

// Also of offsets, as elements of uint8_t.
template <class E, class W>
POOL_DEVICE E lane_of(const W& pack, int lane) {
  using Own = std::conditional_t<sizeof(E) == 1, uint8_t, Bits<E>>;
  constexpr int kInWord = 4 / sizeof(E);
  return bit_cast<E>(Own(pack.words[lane / kInWord] >> (lane % kInWord * 8 * sizeof(E))));
}

// element(lane) gives each.
template <class W, class Element>
POOL_DEVICE W pack_of(const Element& element) {
  using E = decltype(element(0));
  using Own = std::conditional_t<sizeof(E) == 1, uint8_t, Bits<E>>;
  constexpr int kInWord = 4 / sizeof(E);
  W pack = {};
  POOL_UNROLL
  for (int lane = 0; lane < int(sizeof(W) / sizeof(E)); ++lane) {
    pack.words[lane / kInWord] |= uint32_t(bit_cast<Own>(element(lane)))
                                  << (lane % kInWord * 8 * sizeof(E));
  }
  return pack;
}

// A minimum is the maximum of the elements with their signs flipped.
template <class E>
struct Flip {
  uint32_t signs;

  static Flip of(bool minimum) { return {!minimum ? 0 : sizeof(E) == 4 ? 0x80000000 : 0x80008000}; }

  POOL_DEVICE E operator()(E element) const {
    return bit_cast<E>(Bits<E>(bit_cast<Bits<E>>(element) ^ signs));
  }
  POOL_DEVICE Pack operator()(Pack pack) const {
    POOL_UNROLL
    for (uint32_t& word : pack.words) word ^= signs;
    return pack;
  }
};

}  // namespace torch_pool::cuda
