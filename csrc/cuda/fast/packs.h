// Sixteen bytes of elements, which a thread moves with one instruction, and their offsets.
#pragma once

#include <tuple>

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

#if defined(__CUDA_ARCH__)
template <int Bytes>
using Native = std::tuple_element_t<(Bytes < 4 ? Bytes - 1 : 2 + Bytes / 8),
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint2, uint4>>;
#endif

// From a tensor that the kernel does not write, so that loads may overtake stores.
template <class W>
POOL_DEVICE W load_constant(const void* from) {
#if defined(__CUDA_ARCH__)
  return bit_cast<W>(__ldg(static_cast<const Native<sizeof(W)>*>(from)));
#else
  return *static_cast<const W*>(from);
#endif
}

template <class W>
POOL_DEVICE void store_words(void* to, W words) {
#if defined(__CUDA_ARCH__)
  __stwb(static_cast<Native<sizeof(W)>*>(to), bit_cast<Native<sizeof(W)>>(words));
#else
  *static_cast<W*>(to) = words;
#endif
}

// An address in a tensor, which one instruction moves. It may be moved outside if it is not used.
struct Cursor {
  uintptr_t address;

  static POOL_DEVICE Cursor at(const void* pointer) { return {uintptr_t(pointer)}; }
  POOL_DEVICE void* pointer() const { return reinterpret_cast<void*>(address); }
  POOL_DEVICE Cursor moved(unsigned bytes, unsigned count) const {
    return {address + uint64_t(bytes) * count};
  }
  POOL_DEVICE Cursor pinned() const { return {cuda::pinned(address)}; }

  // The compiler would branch around the store and all that leads to it.
  template <class E>
  POOL_DEVICE void store_if(bool wanted, E element) const {
#if defined(__CUDA_ARCH__)
#define POOL_STORE_IF(width, bits)                                                      \
  asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p st.global." width " [%0], %1;}" \
               :                                                                        \
               : "l"(address), "r"(uint32_t(bit_cast<bits>(element))), "r"(int(wanted)))
    if constexpr (sizeof(E) == 1) POOL_STORE_IF("u8", uint8_t);
    if constexpr (sizeof(E) == 2) POOL_STORE_IF("u16", uint16_t);
    if constexpr (sizeof(E) == 4) POOL_STORE_IF("u32", uint32_t);
#undef POOL_STORE_IF
#else
    if (wanted) *static_cast<E*>(pointer()) = element;
#endif
  }
};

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
