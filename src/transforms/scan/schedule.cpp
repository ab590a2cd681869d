#include "transforms/scan/schedule.hpp"

#include <algorithm>
#include <map>

#include "base/types.hpp"

namespace weft::transforms::fused {
namespace {

using Form = Term::Form;

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

/// A CPU's loop multiplies as fast as `matmul` if a step has many rows or the matrix is small, and then spares the
/// result its way through memory. Any other product of a source is taken out of the program.
std::vector<Hoisted> hoist_products(Program& program, const Target& target, std::int64_t rows) {
  constexpr std::int64_t many_rows = 32, small_matrix = 4096;
  std::map<std::tuple<TermId, std::size_t, std::int64_t>, std::vector<Term*>> slices;
  for (Term& term : program.terms) {
    if (term.form == Form::product && program.terms[term.arguments[0].term].form == Form::source)
      slices[{term.arguments[0].term, term.index, term.row}].push_back(&term);
  }
  std::vector<Hoisted> hoisted;
  for (const auto& [key, terms] : slices) {
    const auto [left, matrix, row] = key;
    std::int64_t elements = 0;
    for (const Term* term : terms) elements += program.terms[left].width * term->width;
    if (target.is_cpu && (rows >= many_rows || elements <= small_matrix)) continue;
    hoisted.push_back({program.terms[left], matrix, row});
    for (Term* term : terms) *term = {Form::source, term->type, term->width, program.operand_count, term->column};
    ++program.operand_count;
  }
  return hoisted;
}

/// A term's level counts the products on the way to it that had to wait for their left sides. Those of one level and
/// one width make a stage.
class Scheduler {
 public:
  explicit Scheduler(Schedule& schedule) : made_(schedule), program_(schedule.program) {}

  void run() {
    made_.tracks.assign(program_.operand_count, {Track::Kind::operand});
    std::vector<TermId> starts;
    starts.reserve(program_.carries.size());
    for (const StepMatrix& carry : program_.carries)
      starts.push_back(program_.add({Form::source, carry.type, carry.width, program_.starts[starts.size()]}));
    made_.homes.resize(program_.terms.size());
    for (TermId id = 0; id < program_.terms.size(); ++id) place_term(id);
    for (const TermId start : starts) levels_[start] = -1;

    for (std::size_t i = 0; i < starts.size(); ++i) store(starts[i], {made_.tracks.size() + i, 0, true});
    for (const StepMatrix& carry : program_.carries) store_matrix(carry, Track::Kind::carry);
    for (const StepMatrix& output : program_.outputs) store_matrix(output, Track::Kind::output);
    for (TermId id = program_.terms.size(); id-- > 0;) {
      if (is_needed_[id] && program_.terms[id].is_computed()) compute(id);
    }
    for (auto& [key, stage] : stages_) {
      stage.width = key.second;
      finish(stage);
      (key.first < 0 ? made_.prologue : made_.stages).push_back(std::move(stage));
    }
  }

 private:
  void place_term(TermId id) {
    const Term& term = program_.terms[id];
    int level = 0;
    for (const Term::Argument& each : term.arguments) {
      const bool waits = term.mixes_columns() && !made_.homes[each.term];
      level = std::max(level, levels_[each.term] + (waits ? 1 : 0));
    }
    levels_.push_back(level);
    is_needed_.push_back(false);
    if (term.form == Form::source) made_.homes[id] = {term.index, term.column};
    if (term.form == Form::carry) made_.homes[id] = {program_.operand_count + term.index, term.column};
    if (term.form == Form::number) add_once(made_.numbers, {term.index, term.type});
    made_.widest_bytes = std::max<std::int64_t>(made_.widest_bytes, itemsize(real_type(term.type)));
  }

  Stage& stage_of(TermId id) { return stages_[{levels_[id], program_.terms[id].width}]; }

  void store(TermId id, const Place& place) {
    stage_of(id).stores.push_back({id, place});
    need(stage_of(id), id);
    if (!made_.homes[id]) made_.homes[id] = place;
  }

  void store_matrix(const StepMatrix& per_step, Track::Kind kind) {
    for (const Piece& piece : per_step.pieces)
      store(piece.term, {made_.tracks.size(), piece.column, kind == Track::Kind::carry});
    made_.tracks.push_back({kind, per_step.type, per_step.width});
  }

  void give_home(TermId id) {
    const Term& term = program_.terms[id];
    if (!made_.homes[id]) store_matrix({term.type, term.width, {{0, id}}}, Track::Kind::relay);
  }

  void need(Stage& stage, TermId id) {
    const Term& term = program_.terms[id];
    is_needed_[id] = true;
    if (term.is_computed() && &stage_of(id) == &stage) return;
    add_once(stage.loads, id);
    if (term.is_computed()) give_home(id);
  }

  void compute(TermId id) {
    const Term& term = program_.terms[id];
    Stage& stage = stage_of(id);
    if (term.form == Form::formula) {
      stage.formulas.insert(stage.formulas.begin(), id);
      for (const Term::Argument& each : term.arguments) need(stage, each.term);
      return;
    }
    const TermId left = term.arguments[0].term;
    give_home(left);
    if (term.form != Form::product) {
      stage.formulas.insert(stage.formulas.begin(), id);
      return;
    }
    const auto bundle = std::ranges::find(stage.bundles, left, &Stage::Bundle::left);
    (bundle == stage.bundles.end() ? stage.bundles.emplace_back(Stage::Bundle{left, {}}) : *bundle)
        .products.push_back(id);
  }

  void finish(Stage& stage) {
    for (const Stage::Bundle& bundle : stage.bundles) {
      add_once(stage.tracks, made_.homes[bundle.left]->track);
      for (const TermId product : bundle.products) add_once(stage.tracks, program_.terms[product].index);
    }
    for (const TermId id : stage.formulas) {
      const Term& term = program_.terms[id];
      if (term.mixes_columns()) add_once(stage.tracks, made_.homes[term.arguments[0].term]->track);
      if (term.multiplies()) add_once(stage.tracks, term.index);
    }
    for (const TermId load : stage.loads) {
      if (program_.terms[load].form != Form::number) add_once(stage.tracks, made_.homes[load]->track);
    }
    for (const Stage::Store& each : stage.stores) add_once(stage.tracks, each.place.track);
    for (const std::size_t track : stage.tracks) add_once(made_.used, track);
  }

  Schedule& made_;
  Program& program_;
  std::vector<int> levels_;
  std::vector<bool> is_needed_;
  std::map<std::pair<int, std::int64_t>, Stage> stages_;
};

}  // namespace

Schedule::Schedule(Program given, const Target& target, std::int64_t rows)
    : program(std::move(given)), hoisted(hoist_products(program, target, rows)), key(program.hash()) {
  Scheduler(*this).run();
}

}  // namespace weft::transforms::fused
