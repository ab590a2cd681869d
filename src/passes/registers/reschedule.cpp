#include <algorithm>

#include "passes/registers/liveness.hpp"
#include "passes/registers/stages.hpp"

namespace weft::passes {
namespace {

using ir::Id;
using ir::no_id;
using ir::Op;

/// For each instruction, the last one that it may be put just before.
std::vector<Id> latest_places(const ir::Function& function, const std::vector<ir::Memory>& memories) {
  // Buffers may overlap, so they count as one memory.
  const auto region = [&](const ir::Inst& inst) {
    return memories[inst.memory].space == ir::Space::global ? memories.size() : inst.memory;
  };
  std::vector<Id> latest(function.size()), next_store(memories.size() + 1, no_id), next_write(function.size(), no_id);
  Id next_barrier = no_id;
  for (Id id = function.size(); id-- > 0;) {
    const ir::Inst& inst = function[id];
    latest[id] = ir::is_pure(inst.op) ? no_id : id;
    if (inst.op == Op::load) latest[id] = std::min(next_store[region(inst)], next_barrier);
    if (inst.op == Op::read) latest[id] = next_write[inst.args[0]];
    if (ir::writes_memory(inst.op)) next_store[region(inst)] = id;
    if (inst.op == Op::write) next_write[inst.args[0]] = id;
    if (inst.op == Op::barrier || inst.op == Op::atomic) next_barrier = id;
  }
  return latest;
}

class Scheduler {
 public:
  Scheduler(const ir::Function& function, const std::vector<ir::Memory>& memories)
      : function_(function),
        structure_(function),
        latest_(latest_places(function, memories)),
        uses_(ir::count_uses(function)),
        last_(last_needs(function, structure_)),
        height_(function.size()),
        new_ids_(function.size(), no_id),
        out_{function.name, function.parameters, function.results, {}} {}

  ir::Function run() {
    const std::vector<Id> place = choose_places();
    for (Id id = 0; id < function_.size(); ++id) {
      for (const Id arg : function_[id].args) height_[id] = std::max(height_[id], height_[arg] + 1);
    }
    // What waits for a block comes before it. All else that waits is reached through the operands of its user.
    std::vector<std::vector<Id>> waiting(function_.size());
    for (Id id = function_.size(); id-- > 0;) {
      const Op op = function_[place[id]].op;
      if (place[id] != id && (op == Op::if_ || op == Op::loop)) waiting[place[id]].push_back(id);
    }
    for (Id id = 0; id < function_.size(); ++id) {
      for (const Id each : waiting[id]) emit(each);
      if (place[id] == id) emit(id);
    }
    return std::move(out_);
  }

 private:
  /// For each instruction, the one that stays put before which it goes: itself if it stays put.
  std::vector<Id> choose_places() {
    std::vector<Id> place(function_.size()), first_use(function_.size(), no_id);
    for (Id id = function_.size(); id-- > 0;) {
      const Id use = first_use[id];
      const bool moves = use != no_id && use <= latest_[id] && cost_of_moving(id, use, 0) <= words_of(function_[id]);
      place[id] = moves ? use : id;
      for (const Id arg : function_[id].args) {
        Id at = place[id];
        last_[arg] = std::max(last_[arg], at);
        while (structure_.parent[at] != structure_.parent[arg]) at = structure_.parent[at];
        first_use[arg] = std::min(first_use[arg], at);
      }
    }
    return place;
  }

  /// The words that must live longer for the instruction to move to `place`, when its operands follow where they can.
  int cost_of_moving(Id id, Id place, int depth) const {
    constexpr int deepest = 4;
    int cost = 0;
    for (const Id arg : function_[id].args) {
      if (last_[arg] >= place) continue;
      const int words = words_of(function_[arg]);
      const bool follows = uses_[arg] == 1 && place <= latest_[arg] && depth < deepest &&
                           structure_.parent[arg] == structure_.parent[id];
      cost += follows ? std::min(words, cost_of_moving(arg, place, depth + 1)) : words;
    }
    return cost;
  }

  /// Writes the instruction after the operands that are still to come: the tallest first, so that few wait for it.
  void emit(Id root) {
    for (stack_.push_back(root); !stack_.empty();) {
      const Id id = stack_.back();
      Id missing = no_id;
      for (const Id arg : function_[id].args) {
        if (new_ids_[arg] == no_id && (missing == no_id || height_[arg] > height_[missing])) missing = arg;
      }
      if (missing != no_id) {
        stack_.push_back(missing);
        continue;
      }
      stack_.pop_back();
      if (new_ids_[id] != no_id) continue;
      new_ids_[id] = out_.size();
      for (Id& arg : out_.body.emplace_back(function_[id]).args) arg = new_ids_[arg];
    }
  }

  const ir::Function& function_;
  ir::Structure structure_;
  std::vector<Id> latest_;
  std::vector<int> uses_;
  std::vector<Id> last_;
  std::vector<int> height_;
  std::vector<Id> new_ids_;
  std::vector<Id> stack_;
  ir::Function out_;
};

}  // namespace

ir::Function reschedule(const ir::Function& function, const std::vector<ir::Memory>& memories) {
  return Scheduler(function, memories).run();
}

}  // namespace weft::passes
