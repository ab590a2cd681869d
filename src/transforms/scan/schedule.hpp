// A program cut into stages. Within a stage each element is computed by itself: first its products, then its formulas.
#pragma once

#include <optional>

#include "passes/target.hpp"
#include "transforms/scan/program.hpp"

namespace weft::transforms::fused {

/// Memory that the loop reads or writes.
struct Track {
  enum class Kind : std::uint8_t {
    operand,
    carry,   // two matrices, which steps read and write in turn
    output,  // a matrix for each step
    relay    // one matrix, from a stage to later ones
  };
  Kind kind;
  DType type = f32;
  std::int64_t width = 0;  // unless it is an operand
};

/// Some columns of a track.
struct Place {
  std::size_t track;
  std::int64_t column;
  bool is_next = false;  // of a carry: what the next step will read
};

struct Stage {
  /// Products with one left side.
  struct Bundle {
    TermId left;
    std::vector<TermId> products;
  };
  struct Store {
    TermId term;
    Place place;
  };

  /// Of all its terms.
  std::int64_t width = 0;
  std::vector<Bundle> bundles = {};
  /// With them, the terms that mix columns but are no product with a shared matrix.
  std::vector<TermId> formulas = {};
  std::vector<Store> stores = {};
  /// The terms that it loads, but for left sides.
  std::vector<TermId> loads = {};
  /// All that it uses.
  std::vector<std::size_t> tracks = {};
};

/// A product of a source, which is taken for all steps before the loop and becomes one more operand.
struct Hoisted {
  Term left;
  std::size_t matrix;
  std::int64_t row;  // of the matrix
};

struct Schedule {
  Schedule(Program given, const Target& target, std::int64_t rows);

  Program program;
  std::vector<Hoisted> hoisted;
  Hash key;
  /// The operands, the carries, the outputs and the relays, in that order.
  std::vector<Track> tracks;
  /// For each term that a stage loads, where it is. Numbers have none.
  std::vector<std::optional<Place>> homes;
  /// Those that copy the carries' starts, as if in a step before the first, and those of each step.
  std::vector<Stage> prologue, stages;
  /// The tracks that any stage uses.
  std::vector<std::size_t> used;
  /// The index and the type of each number.
  std::vector<std::pair<std::size_t, DType>> numbers;
  /// The bytes of the widest real number in any term.
  std::int64_t widest_bytes = 4;
};

}  // namespace weft::transforms::fused
