#include "tiles/result.hpp"

#include <algorithm>
#include <cstring>
#include <weft/creation.hpp>

#include "tiles/store.hpp"

namespace weft::tiles::detail {
namespace {

/// A parcel starts with this. The extents and the elements follow, or else the message of a failure.
struct Label {
  std::uint64_t failed_task;  // 0 for a value
  std::uint32_t type;
  std::uint32_t axes;

  std::size_t bytes_with_extents() const { return sizeof(Label) + axes * sizeof(std::int64_t); }
};

Label label_of(const Parcel& parcel) {
  Label label{};
  std::memcpy(&label, parcel.data(), sizeof label);
  return label;
}

Parcel labelled(const Label& label, std::size_t content_bytes) {
  Parcel parcel(label.bytes_with_extents() + content_bytes);
  std::memcpy(parcel.data(), &label, sizeof label);
  return parcel;
}

Array array_in(const Parcel& parcel, Device device) {
  const Label label = label_of(parcel);
  const std::size_t start = label.bytes_with_extents();
  Shape shape(std::size_t{label.axes});
  std::memcpy(shape.data(), parcel.data() + sizeof label, start - sizeof label);
  return from_bytes(parcel.data() + start, parcel.size() - start, shape, static_cast<DType>(label.type), device);
}

}  // namespace

FailurePtr earlier(const FailurePtr& a, const FailurePtr& b) { return !a || (b && b->task < a->task) ? b : a; }

Signal Result::pending() const {
  Signal signal = signal_.lock();
  return is_set_ ? nullptr : signal;
}

Signal Result::turn(Graph& graph) {
  Signal signal = turn_.lock();
  if (!signal) turn_ = signal = graph.new_signal();
  return signal;
}

void Result::set(Array value, FailurePtr failure) {
  if (!failure) value_ = std::move(value);
  if (value_.has_value()) bytes_ = bytes_of(value_);
  failure_ = std::move(failure);
  is_set_ = true;
}

void Result::set(Source source, std::int64_t bytes) {
  source_ = std::move(source);
  bytes_ = bytes;
  is_set_ = true;
}

std::int64_t Result::unpack(Parcel parcel) {
  const Label label = label_of(parcel);
  const std::size_t content_bytes = parcel.size() - label.bytes_with_extents();
  if (label.failed_task != 0) {
    const char* const message = reinterpret_cast<const char*>(parcel.data()) + sizeof label;
    set(Array(), std::make_shared<Failure>(Failure{label.failed_task, {message, content_bytes}}));
    return 0;
  }
  parcel_ = std::move(parcel);
  set(Source(), static_cast<std::int64_t>(content_bytes));
  return static_cast<std::int64_t>(content_bytes);
}

Array Result::resident() const {
  const std::lock_guard lock(mutex_);
  return value_;
}

Array Result::value(Device device) {
  const std::lock_guard lock(mutex_);
  if (parcel_.size() > 0) {
    value_ = array_in(parcel_, device);
    parcel_ = {};
  }
  return value_.has_value() ? value_ : source_(device);
}

bool Result::charge(std::shared_ptr<void> charge) {
  const std::lock_guard lock(mutex_);
  if (charge_ || !value_.has_value()) return false;
  charge_ = std::move(charge);
  return true;
}

void Result::evict(const std::function<Source(const Array&)>& spill) {
  const std::lock_guard lock(mutex_);
  if (value_.has_value()) source_ = spill(value_);
  value_ = Array();
  charge_.reset();
}

void Result::drop() {
  const std::lock_guard lock(mutex_);
  value_ = Array();
  source_ = nullptr;
  charge_.reset();
}

Parcel Result::pack(const Failure& failure) {
  Parcel parcel = labelled({failure.task, 0, 0}, failure.message.size());
  std::ranges::copy(failure.message, reinterpret_cast<char*>(parcel.data()) + sizeof(Label));
  return parcel;
}

Parcel Result::pack() {
  if (failure_) return pack(*failure_);
  const Array elements = value(cpu());
  const Shape shape = elements.shape();
  const Label label{0, static_cast<std::uint32_t>(elements.dtype()), static_cast<std::uint32_t>(shape.size())};
  const auto bytes = static_cast<std::size_t>(bytes_);
  Parcel parcel = labelled(label, bytes);
  std::memcpy(parcel.data() + sizeof label, shape.data(), label.bytes_with_extents() - sizeof label);
  to_bytes(elements, parcel.data() + label.bytes_with_extents(), bytes);
  return parcel;
}

Array Visit::anywhere(Device device) {
  Array value = result_->value(device);
  store_.keep(result_);
  return value;
}

Array Visit::on(Device device, Monitor& monitor) {
  const std::lock_guard lock(mutex_);
  if (const auto copy = std::ranges::find(copies_, device, &Array::device); copy != copies_.end()) return *copy;
  Array source = anywhere(device);
  if (source.device() == device) return source;
  const Monitor::Time start = Monitor::now();
  Array copy = source.to(device);
  monitor.copied(source.device(), device, bytes_of(source), start);
  if (!store_.is_limited(device)) copies_.push_back(copy);
  return copy;
}

void Visit::drop() {
  const std::lock_guard lock(mutex_);
  copies_.clear();
  result_->drop();
}

}  // namespace weft::tiles::detail
