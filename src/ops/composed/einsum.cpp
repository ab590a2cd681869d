// `einsum`: its notation, and the products and sums that it comes to.
#include <algorithm>
#include <limits>
#include <map>
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>

#include "array/storage.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft {
namespace {

/// A letter for each axis. The axes of an ellipsis get the codes 1, 2, ..., counted from its end.
using Labels = std::string;

constexpr std::size_t most_operands = 256;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

class Notation {
 public:
  Notation(std::string_view subscripts, const std::vector<Array>& operands) : subscripts_(subscripts) {
    std::string text(subscripts);
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    std::string_view rest = std::string_view(text).substr(0, arrow);
    const auto count = static_cast<std::size_t>(std::ranges::count(rest, ',')) + 1;
    if (count != operands.size())
      refuse<ValueError>("it names ", count, " operands, but ", operands.size(), " were given");
    if (count > most_operands) refuse<ValueError>("it has more than ", most_operands, " operands");
    for (const Array& operand : operands) {
      const std::string_view term = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(term.size() + 1, rest.size()));
      add_input(term, array::view_of(operand, "einsum").shape());
    }
    output = arrow == std::string::npos ? implicit_output() : explicit_output(std::string_view(text).substr(arrow + 2));
  }

  std::vector<Labels> inputs;
  Labels output;
  std::map<char, std::int64_t> extents;

 private:
  template <class Kind>
  [[noreturn]] void refuse(const auto&... why) const {
    fail<Kind>("einsum: ", quote(subscripts_), ": ", why...);
  }

  /// With `count` axes in place of its ellipsis, if it has one.
  Labels labels_of(std::string_view term, std::size_t count) const {
    Labels labels(term);
    const std::size_t dots = labels.find("...");
    if (dots != Labels::npos) labels.erase(dots, 3);
    if (!std::ranges::all_of(labels, is_letter))
      refuse<ValueError>(quote(term), " may hold only letters, and ... once");
    for (std::size_t i = 1; dots != Labels::npos && i <= count; ++i) labels.insert(dots, 1, static_cast<char>(i));
    return labels;
  }

  void add_input(std::string_view term, const Shape& shape) {
    const std::size_t letters = labels_of(term, 0).size();
    const Labels& labels = inputs.emplace_back(labels_of(term, shape.size() - std::min(letters, shape.size())));
    if (labels.size() != shape.size()) refuse<ShapeError>(quote(term), " does not fit an operand of shape ", shape);
    broadcast_axes_ = std::max(broadcast_axes_, labels.size() - letters);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::int64_t& extent = extents.try_emplace(labels[axis], 1).first->second;
      if ((extent != 1 && shape[axis] != 1 && extent != shape[axis]) ||
          shape[labels.find(labels[axis])] != shape[axis]) {
        refuse<ShapeError>("axis ", axis, " of an operand of shape ", shape, " does not fit an extent of ", extent,
                           " for ", is_letter(labels[axis]) ? std::string(1, labels[axis]) : "...");
      }
      if (extent == 1) extent = shape[axis];
    }
  }

  Labels implicit_output() const {
    Labels labels = labels_of("...", broadcast_axes_), all;
    for (const Labels& each : inputs) all += each;
    for (const auto& [label, extent] : extents) {
      if (is_letter(label) && std::ranges::count(all, label) == 1) labels += label;
    }
    return labels;
  }

  Labels explicit_output(std::string_view term) const {
    Labels labels = labels_of(term, broadcast_axes_);
    if (broadcast_axes_ > 0 && !has(labels, 1)) refuse<ValueError>("the result needs ... too");
    for (const char label : labels) {
      if (!extents.contains(label)) refuse<ValueError>("no operand has the letter ", label);
      if (std::ranges::count(labels, label) > 1) refuse<ValueError>("the result has the letter ", label, " twice");
    }
    return labels;
  }

  std::string_view subscripts_;
  std::size_t broadcast_axes_ = 0;
};

/// An array whose labels are all different, and which has no axis of extent 1.
struct Term {
  Array array;
  Labels labels;

  static Term of(const Array& x, const Labels& given) {
    const array::Layout& layout = array::view_of(x).layout;
    array::Layout diagonal{{}, {}, layout.offset};
    Labels labels;
    for (std::size_t axis = 0; axis < given.size(); ++axis) {
      if (layout.shape[axis] == 1) continue;
      if (!has(labels, given[axis])) {
        labels += given[axis];
        diagonal.shape.push_back(layout.shape[axis]);
        diagonal.strides.push_back(0);
      }
      diagonal.strides[labels.find(given[axis])] += layout.strides[axis];
    }
    return {array::with_layout(array::view_of(x), std::move(diagonal)), labels};
  }

  /// With an axis for each group of labels, which are all of its own.
  Array grouped(const std::vector<Labels>& groups) const {
    Axes order;
    Shape shape(groups.size(), 1);
    for (std::size_t i = 0; i < groups.size(); ++i) {
      for (const char label : groups[i]) {
        order.push_back(static_cast<int>(labels.find(label)));
        shape[i] *= array.shape()[order.back()];
      }
    }
    return array.permute(order).reshape(shape);
  }

  void sum_all_but(const Labels& kept) {
    Axes summed;
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      if (!has(kept, labels[axis])) summed.push_back(static_cast<int>(axis));
    }
    if (!summed.empty()) array = sum(array, summed, array.dtype());
    std::erase_if(labels, [&](char label) { return !has(kept, label); });
  }
};

class Contraction {
 public:
  Contraction(const Notation& notation, std::vector<Term> terms) : notation_(notation), terms_(std::move(terms)) {}

  Array result() {
    for (std::size_t i = 0; i < terms_.size(); ++i) terms_[i].sum_all_but(wanted_without(i, i));
    while (terms_.size() > 1) {
      const auto [i, j] = cheapest_pair();
      terms_[i] = product(terms_[i], terms_[j], wanted_without(i, j));
      terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(j));
    }
    std::vector<Labels> axes;
    for (const char label : notation_.output) axes.emplace_back(has(terms_[0].labels, label) ? 1 : 0, label);
    return terms_[0].grouped(axes);
  }

 private:
  /// The labels of the result, and of all the terms but these.
  Labels wanted_without(std::size_t i, std::size_t j) const {
    Labels labels = notation_.output;
    for (std::size_t k = 0; k < terms_.size(); ++k) labels += k == i || k == j ? "" : terms_[k].labels;
    return labels;
  }

  /// The one whose product takes the fewest multiplications. Outer products come last.
  std::pair<std::size_t, std::size_t> cheapest_pair() const {
    std::pair<std::size_t, std::size_t> best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (std::size_t j = 1; j < terms_.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i) {
        if (terms_[i].labels.find_first_of(terms_[j].labels) == Labels::npos) continue;
        auto work = static_cast<double>(terms_[i].array.size());
        for (const char label : terms_[j].labels)
          work *= has(terms_[i].labels, label) ? 1 : static_cast<double>(notation_.extents.at(label));
        if (work < least) best = {i, j};
        least = std::min(least, work);
      }
    }
    return best;
  }

  Term product(const Term& a, const Term& b, const Labels& wanted) const {
    Labels batch, inner, rows, columns;
    for (const char label : a.labels) (!has(b.labels, label) ? rows : has(wanted, label) ? batch : inner) += label;
    for (const char label : b.labels) columns += has(a.labels, label) ? "" : Labels(1, label);
    Term made{{}, batch + rows + columns};
    Shape shape;
    for (const char label : made.labels) shape.push_back(notation_.extents.at(label));
    const Array left = a.grouped({batch, rows, inner}), right = b.grouped({batch, inner, columns});
    made.array = (inner.empty() ? left * right : matmul(left, right)).reshape(shape);
    return made;
  }

  const Notation& notation_;
  std::vector<Term> terms_;
};

}  // namespace

Array linalg::einsum(std::string_view subscripts, const std::vector<Array>& operands) {
  const Notation notation(subscripts, operands);
  DType type = operands[0].dtype();
  for (const Array& each : operands) {
    array::check_device("einsum", array::view_of(operands[0]).device(), array::view_of(each));
    type = result_type(type, each.dtype());
  }
  // A lone product of 16-bit floats is summed in f32 as it is. Anything more would be rounded on the way.
  const auto is_plain = [&](char label) {
    const auto holds = [&](const Labels& labels) { return has(labels, label); };
    return has(notation.output, label) || std::ranges::all_of(notation.inputs, holds);
  };
  const bool is_one_product =
      operands.size() == 2 && std::ranges::all_of(notation.inputs[0] + notation.inputs[1], is_plain);
  const DType working = is_one_product ? type : accumulator_type(type);
  std::vector<Term> terms;
  terms.reserve(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i)
    terms.push_back(
        Term::of(operands[i].dtype() == working ? operands[i] : operands[i].astype(working), notation.inputs[i]));
  const Array result = Contraction(notation, std::move(terms)).result();
  return result.dtype() != type || array::view_of(result).storage == array::view_of(operands[0]).storage
             ? result.astype(type)
             : result;
}

}  // namespace weft
