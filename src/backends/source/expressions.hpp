// The spelling of pure instructions. C's arithmetic is not the IR's: it promotes small integers, and leaves signed
// overflow and long shifts undefined. So integers are computed as unsigned words, and converted back.
#pragma once

#include <initializer_list>
#include <span>
#include <string>

#include "backends/source/dialect.hpp"
#include "ir/ir.hpp"

namespace weft::backends::source {

/// The pattern, with each $N replaced by that part.
std::string spell(std::string_view pattern, std::initializer_list<std::string_view> parts);

std::string type_name(DType type);

/// Source text that can stand as an operand of any operator.
struct Term {
  std::string text;
  DType type = boolean;
};

class Expressions {
 public:
  explicit Expressions(const Dialect& dialect) : dialect_(dialect) {}

  Term constant(Bits bits, DType type) const;
  Term cast(const Term& x, DType type) const;
  Term bitcast(const Term& x, DType type) const;

  /// The value whose bits are in one u32, or in two with the low one first.
  Term from_words(const Term& low, const Term& high, DType type) const;
  Term word(const Term& x, int index) const;

  /// An arithmetic, comparison or mixed instruction.
  std::string operation(ir::Op op, DType type, std::span<const Term> x) const;

 private:
  std::string integer_operation(ir::Op op, DType type, std::span<const Term> x) const;
  std::string float_operation(ir::Op op, DType type, std::span<const Term> x) const;

  const Dialect& dialect_;
};

}  // namespace weft::backends::source
