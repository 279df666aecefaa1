#include "cpu/tiles/tensor_reader.h"

namespace torch_pool::cpu {

uint64_t bits_of(double value, Type type) {
  return visit(type, [&](auto tag) {
    using E = typename decltype(tag)::type;
    E element;
    if constexpr (kIsFloat<E>) {
      element = narrow<E>(Wide<E>(value));
    } else {
      element = value <= kLowest<E>            ? kLowest<E>
                : value >= double(kHighest<E>) ? kHighest<E>
                                               : E(value);
    }
    uint64_t bits = 0;
    memcpy(&bits, &element, sizeof(E));
    return bits;
  });
}

TensorReader::TensorReader(const Staging& staging, int64_t Axis::* side, const Operand& tensor,
                           Type wanted, Filler filler)
    : whole_(View::whole(staging.geometry.padded, side, {wanted, 0}, nullptr, nullptr)),
      isa_(staging.machine.isa),
      own_(tensor.type),
      weighs_(side == &Axis::input_size && staging.geometry.weighted && filler == Filler::Zero),
      copier_(
          whole_, side == &Axis::input_size ? staging.geometry.axes : nullptr, tensor.strides,
          side == &Axis::input_size && filler != Filler::Unmasked ? staging.job.mask : Operand{},
          isa_),
      data_(tensor ? tensor.data : &one_) {
  if (!tensor) {
    one_ = bits_of(1, own_);
    copier_.expand();
  }
  copier_.fill_with(bits_of(filler, own_), one_);
  block_ = copier_.block();
}

bool TensorReader::lies_in_place(const View& tile) const {
  if (block_ == 1 || tile.elements() == 0) return false;
  return tile.at % block_ + tile.extent() <= block_;
}

const View& TensorReader::read(const View& tile) {
  view_ = tile;
  view_.format = whole_.format;
  if (own_ == whole_.format.type && lies_in_place(tile)) {
    view_.at = tile.at % block_;
    view_.size = block_;
    view_.values =
        advance(const_cast<void*>(data_), copier_.address_of(tile.at - view_.at), bytes_of(own_));
    note(view_);
  } else {
    buffer_.hold(view_);
    read_into(tile, view_);
  }
  return view_;
}

void TensorReader::rejoin(const Reader& fork) {
  const auto& other = static_cast<const TensorReader&>(fork);
  saw_filler_ |= other.saw_filler_, magnitude_ |= other.magnitude_;
}

void TensorReader::read_unweighted(const View& tile, const View& buffer) {
  const Type lane = buffer.format.type;
  if (own_ == lane) {
    // A bool may be as true as the filler without having its bits.
    saw_filler_ |= copier_.read(data_, tile, buffer) || own_ == Type::Bool;
    note(buffer);
  } else {
    View unconverted = tile;
    unconverted.format = {own_, 0};
    unconverted_.hold(unconverted);
    copier_.read(data_, tile, unconverted);
    note(unconverted);
    convert_values(isa_, lane, unconverted, buffer);
  }
}

void TensorReader::note(const View& elements) {
  if (!magnitude_of_) return;
  for_each_slabs(elements, elements, 0, -1, [&](const Slabs& runs, int64_t length) {
    magnitude_ |= magnitude_of_(elements.values, runs, length);
  });
}

}  // namespace torch_pool::cpu
