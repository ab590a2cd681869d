// A loop over steps in which every value is a matrix, all with the same rows, and no row depends on another.
//
// Slices have been pushed down to what is loaded, so a term's operands line up with it column by column. Only products
// and the largest of a row mix columns. That makes a program simple to differentiate, and to cut into kernels.
#pragma once

#include <weft/scan.hpp>

#include "array/node.hpp"
#include "base/hash.hpp"

namespace weft::transforms::fused {

using Arrays = std::vector<Array>;
using Number = std::array<Bits, 2>;
using TermId = std::size_t;

struct Term {
  enum class Form : std::uint8_t {
    number,       // number `index`, in every column
    source,       // the columns from `column` on of operand `index`, which is [steps or 1, rows, columns]
    carry,        // the same of carry `index`
    formula,      // `formula` of the arguments
    product,      // the argument times the block at (`row`, `column`) of operand `index`, which is a matrix
    row_product,  // the same with a matrix for each row, in an operand that is [1, rows, height, width]
    largest       // the largest of the argument's columns, in one
  };
  struct Argument {
    TermId term;
    DType type;  // to which it is converted
  };

  Form form;
  DType type;
  std::int64_t width;
  std::size_t index = 0;
  std::int64_t column = 0, row = 0;
  std::vector<Argument> arguments = {};
  array::Formula formula = array::identity;

  bool multiplies() const { return form == Form::product || form == Form::row_product; }
  bool mixes_columns() const { return multiplies() || form == Form::largest; }
  bool is_computed() const { return form == Form::formula || mixes_columns(); }
  bool reads_operand() const { return form == Form::source || multiplies(); }
};

/// A term that stands at some column of a wider matrix.
struct Piece {
  std::int64_t column;
  TermId term;

  bool operator==(const Piece&) const = default;
};

/// A matrix that each step gives. Its pieces are in order, have its type, and cover it.
struct StepMatrix {
  DType type;
  std::int64_t width;
  std::vector<Piece> pieces = {};

  bool operator==(const StepMatrix&) const = default;
};

struct Program {
  /// Each after its arguments.
  std::vector<Term> terms;
  std::vector<StepMatrix> carries, outputs;
  /// For each carry, the operand that it starts from.
  std::vector<std::size_t> starts;
  std::size_t operand_count = 0;
  std::vector<std::shared_ptr<const array::Definition>> definitions;  // of the terms' formulas

  TermId add(Term term);
  TermId zero(DType type, std::int64_t width);
  TermId sum(TermId a, TermId b);
  /// The term itself if it has the type.
  TermId converted(TermId term, DType type);

  Hash hash() const;
};

/// What a run of a program is given besides its operands.
struct RunSettings {
  runtime::DeviceState* device;
  std::int64_t steps, rows;
  bool reverse;
  std::vector<Number> numbers;
};

/// Runs the program as ordinary array code, which can be recorded. Carries come as [rows, width], and outputs as
/// [steps, rows, width].
ScanResult interpret(const Program& program, const Arrays& operands, const RunSettings& settings);

/// Words that identify something.
class Key {
 public:
  template <class T>
  void add(T number) {
    words_.push_back(static_cast<Bits>(number));
  }
  /// Numbers below 2^16, in one word.
  template <class... Small>
    requires(sizeof...(Small) > 1 && sizeof...(Small) <= 4)
  void add(Small... numbers) {
    Bits word = 0;
    ((word = word << 16 | static_cast<Bits>(numbers)), ...);
    add(word);
  }
  void add(const Shape& shape) { words_.insert(words_.end(), shape.begin(), shape.end()); }
  void add(const array::Formula& formula) {
    add(reinterpret_cast<std::uintptr_t>(formula.expression));
    add(formula.identity());
  }
  Hash hash() const { return hash_bytes(words_.data(), words_.size() * sizeof(Bits)); }

 private:
  SmallVector<Bits, 256> words_;
};

}  // namespace weft::transforms::fused
