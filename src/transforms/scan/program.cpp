#include "transforms/scan/program.hpp"

#include <weft/creation.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "ops/elementwise/elementwise.hpp"
#include "trace/trace.hpp"
#include "transforms/scan/stepwise.hpp"

namespace weft::transforms::fused {
namespace {

using array::Formula;
using array::Input;
using Form = Term::Form;

constexpr Formula zero_formula{[](const void*, const Values&, DType type) { return trace::constant(0, type); }, nullptr,
                               Formula::Cost::none};
constexpr Formula sum_formula{[](const void*, const Values& in, DType) { return in[0] + in[1]; }, nullptr,
                              Formula::Cost::small};

/// `slices` has this step's part of each operand that is a source.
Array evaluate(const Term& term, const Arrays& earlier, const Arrays& carry, const Arrays& slices,
               const RunSettings& settings) {
  const Slice columns = slice(term.column, term.column + term.width);
  if (term.form == Form::source) return slices[term.index](all(), columns);
  if (term.form == Form::carry) return carry[term.index](all(), columns);
  if (term.form == Form::largest) return max(earlier[term.arguments[0].term], 1, true);
  if (term.multiplies()) {
    const Array& left = earlier[term.arguments[0].term];
    const Array block = slices[term.index](ellipsis, slice(term.row, term.row + left.shape()[1]), columns);
    return term.form == Form::product ? matmul(left, block) : matmul(left(all(), newaxis), block(0))(all(), 0);
  }
  std::vector<Input> inputs;
  if (term.form == Form::number) inputs.push_back({nullptr, term.type, settings.numbers[term.index]});
  for (const Term::Argument& each : term.arguments) inputs.push_back(Input::of(earlier[each.term], each.type));
  return ops::elementwise("scan", term.formula, inputs, {settings.rows, term.width}, term.type, *settings.device);
}

Arrays assembled(const std::vector<StepMatrix>& matrices, const Arrays& terms) {
  Arrays arrays;
  for (const StepMatrix& per_step : matrices) {
    Arrays parts;
    for (const Piece& piece : per_step.pieces) parts.push_back(terms[piece.term]);
    arrays.push_back(concat(parts, 1));
  }
  return arrays;
}

}  // namespace

TermId Program::add(Term term) {
  if (term.formula.is_defined) definitions.push_back(term.formula.definition());
  terms.push_back(std::move(term));
  return terms.size() - 1;
}

TermId Program::zero(DType type, std::int64_t width) {
  return add({.form = Form::formula, .type = type, .width = width, .formula = zero_formula});
}

TermId Program::sum(TermId a, TermId b) {
  const DType type = terms[a].type;
  return add({Form::formula, type, terms[a].width, 0, 0, 0, {{a, type}, {b, type}}, sum_formula});
}

TermId Program::converted(TermId term, DType type) {
  if (terms[term].type == type) return term;
  return add(
      {.form = Form::formula, .type = type, .width = terms[term].width, .arguments = {{term, terms[term].type}}});
}

Hash Program::hash() const {
  Key key;
  for (const std::size_t count : {terms.size(), carries.size(), outputs.size(), operand_count}) key.add(count);
  for (const Term& term : terms) {
    key.add(term.form, term.type, term.arguments.size());
    key.add(Shape{term.width, term.index, term.column, term.row});
    key.add(term.formula);
    for (const Term::Argument& each : term.arguments) key.add(Shape{each.term, static_cast<int>(each.type)});
  }
  for (const std::vector<StepMatrix>* matrices : {&carries, &outputs}) {
    for (const StepMatrix& per_step : *matrices) {
      key.add(per_step.pieces.size());
      for (const Piece& piece : per_step.pieces) key.add(piece.term);
    }
  }
  for (const std::size_t start : starts) key.add(start);
  return key.hash();
}

ScanResult interpret(const Program& program, const Arrays& operands, const RunSettings& settings) {
  const auto varies = [](const Array& operand) { return operand.ndim() == 3 && operand.shape()[0] > 1; };
  Arrays start, inputs{arange(settings.steps, i32, detail::Access::device(*settings.device))}, slices = operands;
  for (const std::size_t operand : program.starts) start.push_back(operands[operand](0));
  for (Array& each : slices) {
    if (varies(each)) inputs.push_back(each);
    if (each.ndim() == 3) each = each(0);
  }
  const auto step = [&](const Arrays& carry, const Arrays& given) {
    for (std::size_t i = 0, next = 1; i < operands.size(); ++i) {
      if (varies(operands[i])) slices[i] = given[next++];
    }
    Arrays terms;
    for (const Term& term : program.terms) terms.push_back(evaluate(term, terms, carry, slices, settings));
    return ScanResult{assembled(program.carries, terms), assembled(program.outputs, terms)};
  };
  return step_by_step(step, step(start, slices_at(inputs, settings.reverse ? -1 : 0)), inputs, settings.reverse);
}

}  // namespace weft::transforms::fused
