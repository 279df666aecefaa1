// Which kernels exist. Every instantiation here is compiled once per instruction set.
#pragma once

namespace torch_pool::POOL_TARGET {

template <class Reduction, class Element>
PassKernel by_method(Method method) {
  if (method == Method::Rows) return by_rows<RowsKernel, Reduction, Element>;
  if constexpr (!kRoutes<Reduction>) {
    if (method == Method::Along) return along<Reduction, Element>;
  }
  if constexpr (!kRoutes<Reduction> && !kIsHalf<Element>) {
    if (method == Method::Sliding) return by_rows<SlidingKernel, Reduction, Element>;
  }
  if constexpr (std::is_void_v<Element>) {
    if (method == Method::Shift) return ShiftKernel<Reduction, Method::Shift>::run;
    if constexpr (!kRoutes<Reduction>) {
      if (method == Method::Halve) return ShiftKernel<Reduction, Method::Halve>::run;
    }
    if constexpr (!Reduction::kCompares) {
      if (method == Method::Double) return ShiftKernel<Reduction, Method::Double>::run;
      if constexpr (!kRoutes<Reduction>) {
        if (method == Method::Repeat) return repeat<Reduction>;
      }
    }
  }
  return nullptr;
}

template <class T, class Element = void>
PassKernel by_fold(Fold fold, Method method) {
  using L = Lanes<T>;
  if (fold == Fold::Max) return by_method<Max<L>, Element>(method);
  if constexpr (sizeof(T) > 1) {
    if (fold == Fold::Sum) return by_method<Sum<L>, Element>(method);
    if (fold == Fold::ArgMaxFirst) return by_method<ArgMax<L, false>, Element>(method);
    if constexpr (std::is_void_v<Element>) {
      if (fold == Fold::ArgMaxNext) return by_method<ArgMax<L, true>, Element>(method);
    }
  }
  if constexpr (kIsFloat<T> && !kIsHalf<Element>) {
    if (fold == Fold::Route) return by_method<Route<L, true>, Element>(method);
    if (fold == Fold::RouteLast) return by_method<Route<L, false>, Element>(method);
  }
  return nullptr;
}

template <class F>
bool fused_tile(const FusedCall& call) {
  switch (call.fusing) {
    case Fusing::Sweep:
      return (call.shifts == 2 ? SweepKernel<F, 3>::run : SweepKernel<F, 5>::run)(call);
    case Fusing::Lines:
      return (call.stride == 1   ? LineKernel<F, 1>::run
              : call.stride == 2 ? LineKernel<F, 2>::run
              : call.stride == 3 ? LineKernel<F, 3>::run
                                 : LineKernel<F, 4>::run)(call);
    case Fusing::Flat:
      return (call.square == 3   ? FlatKernel<F, 3>::run
              : call.square == 5 ? FlatKernel<F, 5>::run
                                 : FlatKernel<F, 0>::run)(call);
    default: return PixelKernel<F>::run(call);
  }
}

template <class Outer, class Last, class Element, bool Backward>
constexpr TensorKernel kFused = fused_tile<Fused<Outer, Last, Element, Backward>>;

template <class T, class E>
TensorKernel fused_by_fold(Fold first, bool backward) {
  using L = Lanes<T>;
  if (first == Fold::Max) return kFused<Max<L>, Max<L>, E, false>;
  if constexpr (kIsFloat<T>) {
    if (first == Fold::ArgMaxFirst) return kFused<ArgMax<L, false>, ArgMax<L, true>, E, false>;
    if (first != Fold::Sum) return kFused<Route<L, true>, Route<L, false>, E, true>;
    return backward ? kFused<Sum<L>, Sum<L>, E, true> : kFused<Sum<L>, Sum<L>, E, false>;
  }
  return nullptr;
}

// Calls f(Tag<E>) if lanes of T read and write tensors of `type` in place. Only the types of
// training and of masks are worth their own kernels; the rest go through a tile.
template <class T, class Kernel, class F>
Kernel in_place([[maybe_unused]] Type type, [[maybe_unused]] F f) {
  if constexpr (std::is_same_v<T, float> && POOL_X86) {
    if (type == Type::Float16) return f(Tag<Half>{});
    if (type == Type::BFloat16) return f(Tag<BFloat16>{});
  }
  if constexpr (sizeof(T) <= 4) {
    if (bytes_of(type) == sizeof(T)) return f(Tag<T>{});
  }
  return nullptr;
}

template <class T>
PassKernel tensor_pass(Fold fold, Method method, Type type) {
  return in_place<T, PassKernel>(
      type, [=](auto tag) { return by_fold<T, typename decltype(tag)::type>(fold, method); });
}

template <class T>
TensorKernel fused_by_type(Fold first, bool backward, Type type) {
  return in_place<T, TensorKernel>(type, [=](auto tag) {
    return fused_by_fold<T, typename decltype(tag)::type>(first, backward);
  });
}

template <class T>
constexpr KernelSet kKernels = {kLanes<T>,
                                sizeof(T),
                                by_fold<T>,
                                tensor_pass<T>,
                                fused_by_type<T>,
                                read<T>,
                                write<T>,
                                read_offsets<IndexOf<T>>,
                                write_offsets<IndexOf<T>>,
                                transpose<IndexOf<T>, true>,
                                transpose<IndexOf<T>, false>,
                                locate};

const KernelSet& kernel_set(Lane lane) {
  switch (lane) {
    case Lane::Float32: return kKernels<float>;
#if POOL_X86 == 64  // rare types are not worth compiling a third time
    case Lane::Float64:
    case Lane::Int64: return avx2::kernel_set(lane);
#else
    case Lane::Float64: return kKernels<double>;
    case Lane::Int64: return kKernels<int64_t>;
#endif
    default: return kKernels<uint8_t>;
  }
}

}  // namespace torch_pool::POOL_TARGET
