// Writing LLVM IR as text.
#pragma once

#include <concepts>
#include <initializer_list>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bits.hpp"
#include "base/function_ref.hpp"

namespace weft::backends::cpu {

/// Like `cat`, but without a stream: this is on the path to a kernel's first result.
template <class... Parts>
std::string join(const Parts&... parts) {
  std::string text;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::integral<Part> && !std::same_as<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

/// A scalar type, or a vector of it.
struct Type {
  std::string element;
  std::int64_t lanes = 1;

  static Type of(DType type, std::int64_t lanes = 1);
  Type with(std::string other) const { return {std::move(other), lanes}; }
  std::string text() const { return lanes == 1 ? element : join('<', lanes, " x ", element, '>'); }
  /// As the names of intrinsics spell it.
  std::string mangled() const;
};

/// A register or a constant.
struct Operand {
  Type type;
  std::string name;

  std::string typed() const { return type.text() + ' ' + name; }
};

Operand constant(Bits bits, DType type, std::int64_t lanes = 1);
Operand constant(std::span<const Bits> lanes, DType type);
inline Operand integer(std::int64_t value) { return {{"i64"}, std::to_string(value)}; }

/// The body of one function.
class Writer {
 public:
  explicit Writer(std::set<std::string>& declarations) : declarations_(declarations) {}

  const std::string& entry_text() const { return entry_; }
  const std::string& body_text() const { return body_; }

  void line(const std::string& text);
  /// An instruction with a result. With `at_entry` it goes to the function's start.
  Operand value(const Type& type, const std::string& text, bool at_entry = false);

  Operand binary(std::string_view op, const Operand& a, const Operand& b);
  Operand compare(std::string_view how, const Operand& a, const Operand& b);
  Operand convert(std::string_view op, const Operand& a, const Type& to);
  Operand select(const Operand& condition, const Operand& a, const Operand& b);
  /// Calls an intrinsic, and declares it.
  Operand intrinsic(const Type& result, const std::string& name, std::initializer_list<Operand> arguments);

  Operand splat(const Operand& scalar, std::int64_t lanes);
  Operand extract(const Operand& vector, const Operand& lane);
  /// `count` lanes, of which lane i is the vector's lane `from(i)`, or 0 where that is negative.
  Operand permute(const Operand& vector, std::int64_t count, FunctionRef<std::int64_t(std::int64_t)> from);
  /// Vectors of one type, end to end. The last is repeated until their number is a power of two.
  Operand concatenate(std::span<const Operand> vectors);
  Operand any(const Operand& mask);
  Operand all(const Operand& mask);

  Operand stack_slot(const Type& type);
  Operand element_pointer(const Type& element, const Operand& base, const Operand& index);
  Operand load(const Type& type, const Operand& pointer, std::string_view suffix = "", bool is_volatile = false);
  void store(const Operand& value, const Operand& pointer, std::string_view suffix = "", bool is_volatile = false);

  std::string new_label() { return join('b', ++names_); }
  void place(const std::string& label) { body_ += label + ":\n"; }
  void jump(const std::string& label) { line("br label %" + label); }
  void branch(const Operand& condition, const std::string& then, const std::string& otherwise,
              std::string_view suffix = "");
  void if_else(const Operand& condition, FunctionRef<void()> then, FunctionRef<void()> otherwise);
  /// The value of whichever of the two is run.
  Operand choose(const Type& type, const Operand& condition, FunctionRef<Operand()> then,
                 FunctionRef<Operand()> otherwise);
  /// A loop over the numbers, as i64, of the mask's set lanes.
  void for_each_lane(const Operand& mask, FunctionRef<void(const Operand&)> body);

  /// Calls a new function with what `body` writes, and returns that function's text. `inputs` has all that it uses, and
  /// it gives what is used later. Registers keep their names on both sides.
  std::string apart(const std::vector<Operand>& inputs, FunctionRef<std::vector<Operand>()> body);

 private:
  Operand mask_bits(const Operand& mask);

  std::set<std::string>& declarations_;
  std::string entry_, body_;
  std::int64_t names_ = 0;
};

}  // namespace weft::backends::cpu
