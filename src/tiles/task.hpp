// A task as it is submitted, and what stands behind its future.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <weft/tiles/tiled_array.hpp>

#include "tiles/world.hpp"

namespace weft::tiles::detail {

class Result;
class Visit;

using Arrays = std::vector<Array>;
using Body = std::function<Array(const Arrays&)>;

/// Where a task runs: every rank knows the rank beforehand, and that one takes whichever of the devices is free.
struct Place {
  int rank;
  DeviceSet devices;

  auto operator<=>(const Place&) const = default;
};

/// How far a body is trusted.
enum class BodyKind : std::uint8_t {
  /// A user's. Its inputs are read-only, its result is copied, and the device is waited for.
  user,
  /// Weft's own, whose work may still be in the device's queue when it ends.
  plain,
  /// Gives a view of its input, which stays on whichever device it is.
  view,
};

/// Which of the tasks that are ready goes first.
enum class Turn : std::uint8_t {
  /// As if it had been submitted right after its newest input. So a tile is used up before the next is made.
  with_inputs,
  /// As it was submitted: for the steps of a factorisation, which keeps all its tiles anyway.
  in_order,
  /// Before those, since many others wait for it.
  urgent,
};

struct Task {
  std::string name;
  /// The position of the tile that it is for. None for a task of `spawn`'s.
  std::optional<Shape> tile;
  Place place;
  Body body;
  std::vector<Future> inputs = {};
  BodyKind kind = BodyKind::plain;
  Turn turn = Turn::with_inputs;
  /// Its body may write to its first input, which is a copy unless nothing else can see the value.
  bool updates = false;
};

/// Every rank has one for each task. All but `result` belongs to the thread that submits.
struct Node {
  std::uint64_t runtime;
  std::uint64_t number;  // in the order of submission, from 1
  Place place;
  bool is_tile;
  /// The number of the task whose turn it shares.
  std::uint64_t turn;
  /// Null on the other ranks.
  std::shared_ptr<Result> result = {};

  /// How many of `spawn`'s tasks were placed beside it.
  std::int64_t followers = 0;
  // Until the copies are next dropped: those on this rank, and the ranks that it has been sent to.
  std::shared_ptr<Visit> visit = {};
  std::vector<int> sent_to = {};
};

/// The way into the public classes' private parts.
struct Access {
  static auto& node(auto& future) { return future.node_; }
  static auto& order(auto& future) { return future.order_; }
  static auto& terms(auto& scope) { return scope.terms_; }
  static auto& tiles(auto& array) { return array.tiles_; }
};

inline Array copy_on_default_device(const Array& x) {
  return x.device() == default_device() ? x.copy() : x.to(default_device());
}

/// A view whose axis `i` is `array`'s axis `order[i]`, or a new one for -1. Those left out must have extent 1.
Array rearranged(const Array& array, const std::optional<Axes>& order);
Future rearranged(const Future& future, const Axes& order);

/// `values[order[i]]` for each `i`, and `fresh` for -1.
Shape rearranged(const Shape& values, const Axes& order, std::int64_t fresh);

}  // namespace weft::tiles::detail
