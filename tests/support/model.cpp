#include "support/model.hpp"

#include <algorithm>
#include <cstring>

#include "base/bits.hpp"
#include "base/shapes.hpp"

namespace weft::test {
namespace {

std::int64_t flat(const Shape& index, const Shape& shape) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + index[axis];
  return position;
}

/// Whether a step along an axis moves by the same distance everywhere.
bool is_evenly_spaced(const Model& model) {
  std::int64_t inner = 1;
  for (int axis = model.ndim() - 1; axis >= 0; inner *= model.shape[axis--]) {
    for (std::int64_t i = 0; i < model.size(); ++i) {
      if (i / inner % model.shape[axis] == 0) continue;
      if (model.places[i] - model.places[i - inner] != model.places[inner] - model.places[0]) return false;
    }
  }
  return true;
}

}  // namespace

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& f) {
  Shape index(shape.size());
  for (std::int64_t left = element_count(shape); left > 0; --left) {
    f(index);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

Model::Model(const Elements& values, const Shape& shape, DType type, bool wraps)
    : storage(std::make_shared<std::string>(values.size() * itemsize(type), '\0')),
      places(values.size()),
      shape(shape),
      type(type) {
  for (std::int64_t i = 0; i < size(); ++i) places[i] = i * itemsize(type);
  if (wraps && is_integer(type)) {
    for (std::int64_t i = 0; i < size(); ++i) {
      const auto whole = static_cast<std::int64_t>(values[i].real());
      std::memcpy(storage->data() + places[i], &whole, itemsize(type));
    }
  } else {
    convert_elements(values.data(), c128, storage->data(), type, values.size());
  }
}

std::string Model::bytes() const {
  std::string out;
  for (const std::int64_t place : places) out.append(*storage, place, itemsize(type));
  return out;
}

Elements Model::values() const {
  Elements out(places.size());
  convert_elements(bytes().data(), type, out.data(), c128, out.size());
  return out;
}

void Model::write(const Model& source) const {
  const std::string all = source.bytes();
  const int width = itemsize(type);
  for (std::int64_t i = 0; i < size(); ++i) std::memcpy(storage->data() + places[i], &all[i * width], width);
}

Model Model::view(const Shape& view_shape, const std::function<Shape(Shape)>& source) const {
  Model out = *this;
  out.shape = view_shape;
  out.places.clear();
  for_each_index(view_shape, [&](const Shape& index) { out.places.push_back(places[flat(source(index), shape)]); });
  return out;
}

Model Model::permuted(const Axes& order) const {
  Shape target;
  for (const int axis : order) target.push_back(shape[axis]);
  return view(target, [&](const Shape& index) {
    Shape source = index;
    for (int axis = 0; axis < ndim(); ++axis) source[order[axis]] = index[axis];
    return source;
  });
}

Model Model::broadcast(const Shape& target) const {
  if (target == shape) return *this;
  return view(target, [&](const Shape& index) {
    Shape source(index.end() - ndim(), index.end());
    for (int axis = 0; axis < ndim(); ++axis) source[axis] %= shape[axis];
    return source;
  });
}

Model Model::reshaped(const Shape& target) const {
  Model out = *this;
  out.shape = target;
  if (is_evenly_spaced(out)) return out;
  const Model copy(Elements(places.size()), target, type);
  copy.write(out);
  return copy;
}

Model Model::converted(DType target) const { return {values(), shape, target, is_integer(type)}; }

Model Model::along(int axis, std::int64_t length, DType result, const std::function<Elements(Elements)>& f) const {
  Shape target = shape;
  target[axis] = length;
  const std::int64_t outer = element_count(Shape(shape.begin(), shape.begin() + axis));
  const std::int64_t inner = element_count(Shape(shape.begin() + axis + 1, shape.end()));
  const Elements in = values();
  Elements out(element_count(target));
  for (std::int64_t line = 0; line < outer * inner; ++line) {
    const auto at = [&](std::int64_t i, std::int64_t extent) {
      return (line / inner * extent + i) * inner + line % inner;
    };
    Elements given(shape[axis]);
    for (std::int64_t i = 0; i < shape[axis]; ++i) given[i] = in[at(i, shape[axis])];
    const Elements made = f(std::move(given));
    for (std::int64_t i = 0; i < length; ++i) out[at(i, length)] = made[i];
  }
  return {out, target, result, true};
}

bool share_a_byte(const Model& a, const Model& b) {
  if (a.storage != b.storage) return false;
  std::string marks(a.storage->size(), ' ');
  for (const std::int64_t place : a.places) marks.replace(place, itemsize(a.type), itemsize(a.type), 'a');
  return std::ranges::any_of(b.places, [&](std::int64_t place) {
    return marks.substr(place, itemsize(b.type)).find('a') != std::string::npos;
  });
}

}  // namespace weft::test
