#include "transforms/scan/lower.hpp"

#include <map>
#include <set>

#include "base/types.hpp"

namespace weft::transforms::fused {
namespace {

using Form = Term::Form;

constexpr std::size_t most_terms = 2000;
/// A sum in the loop is added up in order, which is neither quick nor accurate for a longer one.
constexpr std::int64_t longest_sum = 4096;
/// The largest element is sought one by one.
constexpr std::int64_t longest_search = 512;

struct Unfusable {};

void require(bool condition) {
  if (!condition) throw Unfusable();
}

class Lowering {
 public:
  Lowering(const Step& step, std::int64_t rows) : step_(step), rows_(rows) {}

  Lowered run() && {
    for (std::size_t i = 0; i < step_.carries; ++i)
      program_.starts.push_back(add_operand({Recipe::Form::start, step_.nodes[i].type, i, step_.nodes[i].shape}));
    for (std::size_t i = step_.first_result; i < step_.uses.size(); ++i) {
      const Shape shape = step_.uses[i].layout.shape;
      const bool is_carry = i < step_.first_result + step_.carries;
      (is_carry ? program_.carries : program_.outputs)
          .push_back({step_.uses[i].type, width_of(shape), pieces({i, shape})});
    }
    return {std::move(program_), std::move(recipes_), rows_};
  }

 private:
  /// A use, broadcast to a shape.
  struct Reading {
    std::size_t use;
    Shape shape;
  };

  /// A run of a node's columns, or its only one repeated.
  struct Columns {
    std::size_t node;
    std::int64_t first;
    bool repeats;
  };

  std::int64_t width_of(const Shape& shape) const {
    require(element_count(shape) % rows_ == 0);
    return element_count(shape) / rows_;
  }

  /// Whether the last axis is the columns.
  bool is_matrix(const Shape& shape) const { return !shape.empty() && element_count(shape) == rows_ * shape.back(); }

  std::size_t add_operand(Recipe recipe) {
    recipes_.push_back(std::move(recipe));
    return program_.operand_count++;
  }

  /// The operand that belongs to a use.
  std::size_t operand(Recipe::Form form, const Reading& reading) {
    const auto [entry, is_new] = operands_.try_emplace(reading.use, program_.operand_count);
    if (is_new) add_operand({form, step_.uses[reading.use].own_type, reading.use, reading.shape});
    return entry->second;
  }

  std::optional<Columns> as_columns(const Reading& reading) const {
    const Use& use = step_.uses[reading.use];
    const std::int64_t size = element_count(step_.nodes[use.index].shape), width = width_of(reading.shape);
    const std::optional<array::Layout> seen = use.layout.broadcast(reading.shape).reshaped({rows_, width});
    if (!seen || size % rows_ != 0 || (rows_ > 1 && seen->strides[0] != size / rows_)) return std::nullopt;
    if (width > 1 && seen->strides[1] != 0 && seen->strides[1] != 1) return std::nullopt;
    const bool repeats = width > 1 && seen->strides[1] == 0;
    if (seen->offset + (repeats ? 1 : width) > size / rows_) return std::nullopt;
    return Columns{use.index, seen->offset, repeats};
  }

  /// Where the loop computes what is read. Nothing if it is given as an operand.
  std::optional<Columns> in_loop(const Reading& reading) const {
    const Use& use = step_.uses[reading.use];
    if (use.of != Use::Of::node) return std::nullopt;
    const Node& node = step_.nodes[use.index];
    const std::optional<Columns> columns = as_columns(reading);
    if (node.is_carried) {
      require(columns.has_value());
      return columns;
    }
    const bool stays = node.form == Node::Form::formula || (node.form == Node::Form::product && is_matrix(node.shape));
    return stays && columns && !columns->repeats ? columns : std::nullopt;
  }

  /// The columns within a node at which one part of a join ends and another begins.
  const std::set<std::int64_t>& seams(std::size_t id) {
    if (const auto known = seams_.find(id); known != seams_.end()) return known->second;
    const Node& node = step_.nodes[id];
    std::set<std::int64_t> found;
    std::int64_t start = 0;
    for (std::size_t use = node.first_use; use < node.first_use + node.use_count; ++use) {
      if (node.form == Node::Form::formula) found.merge(seams({use, node.shape}));
      if (node.form != Node::Form::join) continue;
      const Shape part = shape_of_part(node, use);
      for (const std::int64_t seam : seams({use, part})) found.insert(start + seam);
      found.insert(start += part.back());
    }
    return seams_[id] = std::move(found);
  }

  std::set<std::int64_t> seams(const Reading& reading) {
    std::set<std::int64_t> found;
    const std::optional<Columns> columns = in_loop(reading);
    if (!columns || columns->repeats) return found;
    for (const std::int64_t seam : seams(columns->node)) {
      if (seam > columns->first && seam < columns->first + width_of(reading.shape)) found.insert(seam - columns->first);
    }
    return found;
  }

  Shape shape_of_part(const Node& join, std::size_t use) const {
    require(is_matrix(join.shape));
    return step_.uses[use].layout.shape;
  }

  /// All that is read, in the use's type.
  std::vector<Piece> pieces(const Reading& reading) {
    std::set<std::int64_t> ends = seams(reading);
    ends.insert(width_of(reading.shape));
    std::vector<Piece> found;
    std::int64_t start = 0;
    for (const std::int64_t end : ends) {
      found.push_back({start, program_.converted(read(reading, start, end - start), step_.uses[reading.use].type)});
      start = end;
    }
    return found;
  }

  TermId source(const Reading& reading, std::int64_t column, std::int64_t width) {
    const DType type = step_.uses[reading.use].own_type;
    return program_.add({Form::source, type, width, operand(Recipe::Form::source, reading), column});
  }

  /// Some columns of what is read, with no seam among them.
  TermId read(const Reading& reading, std::int64_t column, std::int64_t width) {
    const Use& use = step_.uses[reading.use];
    if (use.of == Use::Of::number) return program_.add({Form::number, use.type, width, use.index});
    const std::optional<Columns> columns = in_loop(reading);
    if (!columns) return source(reading, column, width);
    if (!columns->repeats) return term(columns->node, columns->first + column, width);
    const TermId one = term(columns->node, columns->first, 1);
    const DType type = program_.terms[one].type;
    require(is_float(type));
    return product({{0, one}}, add_operand({Recipe::Form::ones, type, 0, {1, width}}), 0, width);
  }

  TermId product(const std::vector<Piece>& left, std::size_t matrix, std::int64_t column, std::int64_t width,
                 Form form = Form::product) {
    std::optional<TermId> total;
    for (const Piece& piece : left) {
      const DType type = program_.terms[piece.term].type;
      const TermId part = program_.add({form, type, width, matrix, column, piece.column, {{piece.term, type}}});
      total = total ? program_.sum(*total, part) : part;
    }
    return *total;
  }

  /// The first operand of a product or a sum, which all slices of the result share.
  const std::vector<Piece>& left_of(const Node& node) {
    if (const auto known = lefts_.find(node.first_use); known != lefts_.end()) return known->second;
    const Use& use = step_.uses[node.first_use];
    const Reading reading{node.first_use, use.layout.shape};
    require(is_matrix(reading.shape));
    std::vector<Piece> left =
        node.is_carried
            ? pieces(reading)
            : std::vector<Piece>{{0, program_.converted(source(reading, 0, reading.shape.back()), use.type)}};
    return lefts_[node.first_use] = std::move(left);
  }

  TermId joined(const Node& node, std::int64_t column, std::int64_t width) {
    for (std::size_t use = node.first_use;; ++use) {
      const Shape part = shape_of_part(node, use);
      if (column < part.back()) return program_.converted(read({use, part}, column, width), node.type);
      column -= part.back();
    }
  }

  TermId summed(const Node& node) {
    const Use& use = step_.uses[node.first_use];
    require(use.layout.shape.back() <= longest_sum);
    const std::vector<Piece>& left = left_of(node);
    return product(left, add_operand({Recipe::Form::ones, use.type, 0, {use.layout.shape.back(), 1}}), 0, 1);
  }

  TermId largest(const Node& node) {
    const std::vector<Piece>& left = left_of(node);
    const Term& row = program_.terms[left[0].term];
    require(left.size() == 1 && row.width <= longest_search);
    return program_.converted(
        program_.add({.form = Form::largest, .type = row.type, .width = 1, .arguments = {{left[0].term, row.type}}}),
        node.type);
  }

  TermId make_term(std::size_t id, std::int64_t column, std::int64_t width) {
    const Node& node = step_.nodes[id];
    if (node.form == Node::Form::carry) return program_.add({Form::carry, node.type, width, id, column});
    if (node.form == Node::Form::join) return joined(node, column, width);
    if (node.form == Node::Form::product) {
      const std::vector<Piece>& left = left_of(node);
      return product(left, operand(Recipe::Form::matrix, {node.first_use + 1, {}}), column, width);
    }
    if (node.form == Node::Form::row_product) {
      const std::vector<Piece>& left = left_of(node);
      return product(left, operand(Recipe::Form::row_matrices, {node.first_use + 1, {}}), column, width,
                     Form::row_product);
    }
    if (node.form == Node::Form::largest) return largest(node);
    Term made{.form = Form::formula, .type = node.type, .width = width, .formula = node.formula};
    for (std::size_t use = node.first_use; use < node.first_use + node.use_count; ++use) {
      const bool is_total = node.form == Node::Form::sum && use == node.first_use;
      made.arguments.push_back(
          {is_total ? summed(node) : read({use, node.shape}, column, width), step_.uses[use].type});
    }
    return program_.add(std::move(made));
  }

  TermId term(std::size_t node, std::int64_t column, std::int64_t width) {
    const std::tuple key{node, column, width};
    if (const auto known = terms_.find(key); known != terms_.end()) return known->second;
    require(program_.terms.size() < most_terms);
    const TermId made = make_term(node, column, width);
    return terms_[key] = made;
  }

  const Step& step_;
  std::int64_t rows_;
  Program program_;
  std::vector<Recipe> recipes_;
  std::map<std::size_t, std::size_t> operands_;
  std::map<std::size_t, std::set<std::int64_t>> seams_;
  std::map<std::size_t, std::vector<Piece>> lefts_;
  std::map<std::tuple<std::size_t, std::int64_t, std::int64_t>, TermId> terms_;
};

}  // namespace

std::optional<Lowered> lower(const Step& step) {
  // The rows are those of a carry, unless they are too short to fill a vector: then one long row is tried first. A
  // vector may also be a column.
  constexpr std::int64_t short_row = 8;
  std::vector<std::int64_t> choices, others{1};
  for (const Node& carry : std::span(step.nodes).first(step.carries)) {
    if (carry.shape.empty()) continue;
    (carry.shape.back() < short_row ? others : choices).push_back(element_count(carry.shape) / carry.shape.back());
    if (carry.shape.size() == 1) others.push_back(carry.shape[0]);
  }
  choices.insert(choices.end(), others.begin(), others.end());
  for (const std::int64_t rows : choices) {
    try {
      return Lowering(step, rows).run();
    } catch (const Unfusable&) {  // NOLINT(bugprone-empty-catch): the next choice may do
    }
  }
  return std::nullopt;
}

}  // namespace weft::transforms::fused
