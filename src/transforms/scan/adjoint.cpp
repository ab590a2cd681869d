#include "transforms/scan/adjoint.hpp"

#include <algorithm>
#include <map>

#include "base/types.hpp"
#include "ops/elementwise/partial.hpp"

namespace weft::transforms::fused {
namespace {

using ops::Partial;
using ops::partial;
using Form = Term::Form;
using Pieces = std::vector<Piece>;

class Differentiation {
 public:
  Differentiation(const Program& program, const std::vector<bool>& wanted, const std::vector<std::int64_t>& widths)
      : program_(program),
        wanted_(wanted),
        widths_(widths),
        back_(made_.backward),
        moves_(program.terms.size()),
        is_gate_(program.terms.size()),
        values_(program.terms.size()),
        saved_(program.terms.size()),
        cotangents_(program.terms.size()) {
    made_.forward = program;
    back_.operand_count = program.operand_count + program.outputs.size();
  }

  std::optional<Adjoint> run() && {
    for (TermId id = 0; id < program_.terms.size(); ++id) classify(id);
    const std::vector<Pieces> carried = seed();
    for (TermId id = program_.terms.size(); id-- > 0;) {
      if (cotangents_[id] && program_.terms[id].form == Form::largest) return std::nullopt;
      if (cotangents_[id] && program_.terms[id].is_computed()) pull_back(id);
    }
    gather_sources();
    gather_products();
    for (std::size_t i = 0; i < carried.size(); ++i) {
      const StepMatrix& carry = program_.carries[made_.carry_of[i]];
      back_.carries.push_back(matrix_of_cotangents(carried[i], carry.type, carry.width));
      back_.starts.push_back(back_.operand_count++);
    }
    return std::move(made_);
  }

 private:
  std::shared_ptr<const Partial> partial_of(const Term& term, std::size_t argument) const {
    SmallVector<DType, 8> types;
    for (const Term::Argument& each : term.arguments) types.push_back(each.type);
    return partial(term.formula, {types.data(), types.size()}, term.type, argument);
  }

  /// A gate mixes columns, or is a sum with such a term in it.
  void classify(TermId id) {
    const Term& term = program_.terms[id];
    is_gate_[id] = term.mixes_columns();
    if (!is_inexact(term.type)) return;
    moves_[id] = term.form == Form::carry || (term.reads_operand() && wanted_[term.index]);
    for (std::size_t i = 0; i < term.arguments.size(); ++i) {
      const TermId argument = term.arguments[i].term;
      if (!moves_[argument]) continue;
      const Partial::Form form = term.mixes_columns() ? Partial::Form::formula : partial_of(term, i)->form;
      if (form != Partial::Form::zero) moves_[id] = true;
      if (form == Partial::Form::cotangent && is_gate_[argument]) is_gate_[id] = true;
    }
  }

  /// Deals terms that may overlap out to as few layers as it takes for none to overlap another of its layer.
  std::vector<Pieces> layered(Pieces pieces) const {
    std::ranges::stable_sort(pieces, {}, &Piece::column);
    std::vector<Pieces> layers;
    for (const Piece& piece : pieces) {
      const auto layer = std::ranges::find_if(layers, [&](const Pieces& each) {
        return each.back().column + program_.terms[each.back().term].width <= piece.column;
      });
      (layer == layers.end() ? layers.emplace_back() : *layer).push_back(piece);
    }
    return layers;
  }

  void add_cotangent(TermId id, TermId gradient) {
    const TermId part = back_.converted(gradient, program_.terms[id].type);
    cotangents_[id] = cotangents_[id] ? back_.sum(*cotangents_[id], part) : part;
  }

  void seed_matrix(const StepMatrix& per_step, Form form, std::size_t index) {
    for (const auto& [column, term] : per_step.pieces) {
      if (moves_[term])
        add_cotangent(term, back_.add({form, per_step.type, program_.terms[term].width, index, column}));
    }
  }

  /// Gives the results their cotangents. Returns, for each carry of the backward program, the terms whose cotangents
  /// it holds.
  std::vector<Pieces> seed() {
    for (std::size_t i = 0; i < program_.outputs.size(); ++i)
      seed_matrix(program_.outputs[i], Form::source, program_.operand_count + i);
    std::vector<Pieces> carried;
    for (std::size_t carry = 0; carry < program_.carries.size(); ++carry) {
      if (!is_inexact(program_.carries[carry].type)) continue;
      Pieces reads;
      for (TermId id = 0; id < program_.terms.size(); ++id) {
        const Term& term = program_.terms[id];
        if (term.form == Form::carry && term.index == carry) reads.push_back({term.column, id});
      }
      for (Pieces& layer : reads.empty() ? std::vector<Pieces>(1) : layered(reads)) {
        seed_matrix(program_.carries[carry], Form::carry, carried.size());
        made_.carry_of.push_back(carry);
        carried.push_back(std::move(layer));
      }
    }
    return carried;
  }

  /// The term's value as a source of the backward program.
  TermId stored(TermId id) {
    const Term& term = program_.terms[id];
    if (term.form == Form::source) return value(id);
    if (!saved_[id]) {
      made_.forward.outputs.push_back({term.type, term.width, {{0, id}}});
      saved_[id] = back_.add({Form::source, term.type, term.width, back_.operand_count++});
    }
    return *saved_[id];
  }

  /// The term's value in the backward program. Carries and gates are saved, and the rest is computed again from them.
  TermId value(TermId id) {
    Term term = program_.terms[id];
    if (term.form == Form::carry || is_gate_[id]) return stored(id);
    if (!values_[id]) {
      for (Term::Argument& each : term.arguments) each.term = value(each.term);
      values_[id] = back_.add(std::move(term));
    }
    return *values_[id];
  }

  void pull_back(TermId id) {
    const Term& term = program_.terms[id];
    const TermId cotangent = *cotangents_[id];
    for (std::size_t i = 0; i < term.arguments.size(); ++i) {
      const auto [argument, type] = term.arguments[i];
      if (!moves_[argument]) continue;
      const Term& given = program_.terms[argument];
      if (term.multiplies()) {
        if (term.form == Form::product && given.form == Form::source) continue;  // no later step waits for it
        add_cotangent(
            argument,
            back_.add({term.form, type, given.width, term.index, term.row, term.column, {{cotangent, type}}}));
        continue;
      }
      const std::shared_ptr<const Partial> slope = partial_of(term, i);
      if (slope->form == Partial::Form::cotangent) add_cotangent(argument, cotangent);
      if (slope->form != Partial::Form::formula) continue;
      Term gradient{Form::formula, type, term.width, 0, 0, 0, {{cotangent, term.type}}, slope->formula};
      for (const std::size_t used : slope->uses)
        gradient.arguments.push_back({value(term.arguments[used].term), term.arguments[used].type});
      if (slope->uses_result) gradient.arguments.push_back({value(id), term.type});
      add_cotangent(argument, back_.add(std::move(gradient)));
    }
  }

  StepMatrix matrix_of_cotangents(const Pieces& layer, DType type, std::int64_t width) {
    StepMatrix per_step{type, width};
    std::int64_t covered = 0;
    const auto fill_to = [&](std::int64_t column) {
      if (covered < column) per_step.pieces.push_back({covered, back_.zero(type, column - covered)});
    };
    for (const auto& [column, term] : layer) {
      if (!cotangents_[term]) continue;
      fill_to(column);
      per_step.pieces.push_back({column, *cotangents_[term]});
      covered = column + program_.terms[term].width;
    }
    fill_to(width);
    return per_step;
  }

  /// The output that holds the cotangents of a layer of terms that read `operand`. Biases and products share theirs.
  std::size_t output_for(const Pieces& layer, std::size_t operand) {
    StepMatrix per_step = matrix_of_cotangents(layer, program_.terms[layer[0].term].type, widths_[operand]);
    const auto index = static_cast<std::size_t>(std::ranges::find(back_.outputs, per_step) - back_.outputs.begin());
    if (index == back_.outputs.size()) back_.outputs.push_back(std::move(per_step));
    return index;
  }

  void gather_sources() {
    std::map<std::size_t, Pieces> reads;
    for (TermId id = 0; id < program_.terms.size(); ++id) {
      const Term& term = program_.terms[id];
      if (term.form == Form::source && cotangents_[id]) reads[term.index].push_back({term.column, id});
    }
    for (const auto& [operand, pieces] : reads) {
      for (const Pieces& layer : layered(pieces)) made_.sources.push_back({output_for(layer, operand), operand});
    }
  }

  bool is_left_due(const Term& product) const {
    const TermId left = product.arguments[0].term;
    return product.form == Form::product && moves_[left] && program_.terms[left].form == Form::source;
  }

  void gather_products() {
    std::map<std::tuple<std::size_t, std::int64_t, TermId>, Pieces> products;
    for (TermId id = 0; id < program_.terms.size(); ++id) {
      const Term& term = program_.terms[id];
      if (!term.multiplies() || !cotangents_[id]) continue;
      const TermId left = term.arguments[0].term;
      if (wanted_[term.index] || is_left_due(term)) products[{term.index, term.row, left}].push_back({term.column, id});
    }
    for (const auto& [key, pieces] : products) {
      const auto [matrix, row, left] = key;
      const TermId kept = stored(left);
      for (const Pieces& layer : layered(pieces)) {
        const std::size_t output = output_for(layer, matrix);
        made_.products.push_back({output, matrix, row, back_.terms[kept], is_left_due(program_.terms[layer[0].term])});
      }
    }
  }

  const Program& program_;
  const std::vector<bool>& wanted_;
  const std::vector<std::int64_t>& widths_;
  Adjoint made_;
  Program& back_;
  // For each of the program's terms.
  std::vector<bool> moves_, is_gate_;
  std::vector<std::optional<TermId>> values_, saved_, cotangents_;
};

}  // namespace

std::optional<Adjoint> differentiate(const Program& program, const std::vector<bool>& wanted,
                                     const std::vector<std::int64_t>& widths) {
  return Differentiation(program, wanted, widths).run();
}

}  // namespace weft::transforms::fused
