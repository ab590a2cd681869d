// The body of a solver's kernel: a work item takes a trajectory from its start to its end, and in reverse mode back.
#include "ode/ensemble/adjoint.hpp"
#include "ode/refuse.hpp"

namespace weft::ode {
namespace {

/// Changing trajectories costs all lanes a few steps' time, so those that have finished wait for up to so many steps.
constexpr int steps_in_turn = 12;

/// Fixed steps with nothing to save, stop for or watch are taken so many at a time, and checked once.
constexpr int burst_steps = 20;

void run_forward(Equations& equations) {
  const Program& program = equations.program;
  const bool bursts = !program.adaptive && equations.unrolled && !equations.tableau.is_implicit() &&
                      program.events.empty() && !program.limits_steps && !equations.has_tangents();
  Trajectory trajectory(equations);
  Solver solver(trajectory);
  Value is_healthy(true, boolean);
  solver.start();
  while_([&] { return solver.is_running(); },
         [&] {
           if (bursts)
             solver.hurry(burst_steps, is_healthy,
                          [&](const auto& stride_of) { return trajectory.burst(burst_steps, stride_of); });
           solver.advance();
         });
  trajectory.finish(solver);
}

/// The items of a group share a run of trajectories, and one that has finished takes the next.
void run_in_turns(Equations& equations) {
  Trajectory trajectory(equations);
  Solver solver(trajectory);
  const Value count = equations.arguments.count, share = group_size() * ((count - 1) / global_size() + 1);
  const Value end = minimum((group_id() + 1) * share, count);
  const Ref next = local_array({}, i32);
  if_(local_id() == 0, [&] { next() = group_id() * share; });
  barrier();
  const auto take_the_next = [&] {
    if_(solver.is_started(), [&] { trajectory.finish(solver); });
    const Value row = atomic_add(next(), 1);
    if_(row >= end, break_);
    equations.move_to(row);
    solver.start();
  };
  while_([] { return Value(true, boolean); },
         [&] {
           if_(!solver.is_running(), take_the_next);
           Value round(0, i32);
           while_([&] { return solver.is_running() && round < steps_in_turn; },
                  [&] {
                    solver.advance();
                    round += 1;
                  });
         });
}

/// Writes or reads the fields of one entry of an array [entries, work items, fields], in turn.
class Cursor {
 public:
  enum class Way : std::uint8_t { write, read };

  Cursor(const Equations& equations, Slot slot, const Value& entry, Way way)
      : array_(*equations.arguments[slot]), entry_(entry), way_(way) {}

  int field() const { return field_; }

  void operator()(Value& x) {
    const DType own = x.dtype(), held = array_.dtype();
    const bool is_packed = own == i32 && held == f32;
    if (way_ == Way::write) {
      array_(entry_, item_, field_++) = is_packed ? x.reinterpret(f32) : x.astype(held);
    } else {
      const Value found = array_(entry_, item_, field_++);
      x = is_packed ? found.reinterpret(i32) : found.astype(own);
    }
  }

  void operator()(Vector& x) {
    each(x.unrolled(), 0, x.size(), [&](const Index& i) {
      if (way_ == Way::write) array_(entry_, item_, (i + field_).value()) = x[i];
      if (way_ == Way::read) x.set(i, array_(entry_, item_, (i + field_).value()));
    });
    field_ += x.size();
  }

 private:
  const Ref& array_;
  Value item_ = global_id(), entry_;
  Way way_;
  int field_ = 0;
};

/// The first pass leaves a checkpoint before each segment of steps, and the last segment on the tape. Each earlier one
/// is then run again from its checkpoint. The tape is a ring, whose length is a power of two and one more than a
/// segment.
class Reversal {
 public:
  explicit Reversal(Equations& equations) : equations_(equations) {}

  void run() {
    solver_.start();
    Passage opening = trajectory_.last;
    const Moment at_start = opening.settled_at;
    Value any_fired(false, boolean);
    for (const Value& fired : opening.fired) any_fired = any_fired || fired;
    opening.settled = any_fired;
    const Value saves_at_start = trajectory_.saves.passed(), most = equations_.arguments[Slot::checkpoints]->extent(0);

    Value segment(-1, i32), end(std::numeric_limits<std::int32_t>::max(), i32), is_first_pass(true, boolean),
        is_known = is_first_pass;
    while_([&] { return is_first_pass || segment >= 0; },
           [&] {
             if_(!is_first_pass, [&] { transfer_checkpoint(segment, Cursor::Way::read); });
             while_([&] { return solver_.is_running() && solver_.steps() < end; },
                    [&] {
                      if_(is_first_pass && solver_.steps() == (segment + 1) * length_, [&] {
                        segment += 1;
                        if_(segment < most, [&] { transfer_checkpoint(segment, Cursor::Way::write); });
                      });
                      advance();
                    });
             if_(is_first_pass, [&] {
               adjoint_.start(trajectory_.events_fired);
               // Rounding may take this kernel through other steps than the solve's, but hardly twice as many.
               is_known = segment < most;
               segment = where(is_known, segment, -1);
               // A trajectory may fail before it has a step in its last segment, and the one before is then on the
               // tape.
               segment -= (segment > 0 && solver_.steps() == segment * length_).astype(i32);
             });
             is_first_pass = false;
             end = segment * length_;
             for_(where(segment >= 0, solver_.steps(), end) - 1, end - 1, -1, [&](const Value& step) { undo(step); });
             segment -= 1;
           });
    adjoint_.finish(opening, at_start, saves_at_start, is_known);
  }

 private:
  void transfer_checkpoint(const Value& segment, Cursor::Way way) {
    Cursor cursor(equations_, Slot::checkpoints, segment, way);
    solver_.visit(std::ref(cursor));
    trajectory_.visit(std::ref(cursor), std::ref(cursor));
    for (Schedule* schedule : {static_cast<Schedule*>(&trajectory_.saves), &trajectory_.stops}) {
      Value passed = schedule->passed();
      cursor(passed);
      if (way == Cursor::Way::read) schedule->go_to(passed);
    }
    check_width(cursor, checkpoint_width(equations_.program));
  }

  void transfer_start(Cursor& cursor, Vector& u, Value& saves_passed) {
    cursor(u);
    cursor(saves_passed);
    if (!equations_.program.changes_parameters()) return;
    for (Value& each : *equations_.held_parameters) cursor(each);
  }

  void advance() {
    const Value step = solver_.steps();
    Cursor cursor(equations_, Slot::tape, step & length_, Cursor::Way::write);
    Value saves_passed = trajectory_.saves.passed();
    transfer_start(cursor, trajectory_.u, saves_passed);
    solver_.advance();
    saves_passed = trajectory_.saves.passed();
    cursor(saves_passed);
    trajectory_.last.visit(std::ref(cursor));
    check_width(cursor, tape_width(equations_.program));
  }

  void undo(const Value& step) {
    Cursor cursor(equations_, Slot::tape, step & length_, Cursor::Way::read);
    Vector u = equations_.vector();
    SavesPassed saves{Value(0, i32), Value(0, i32)};
    Passage passage(equations_);
    transfer_start(cursor, u, saves.before);
    cursor(saves.after);
    passage.visit(std::ref(cursor));
    adjoint_.undo_step(u, passage, saves);
  }

  static void check_width(const Cursor& cursor, int width) {
    if (cursor.field() > width)
      refuse<Error>("internal error: an entry of ", cursor.field(), " fields has room for ", width);
  }

  Equations& equations_;
  Trajectory trajectory_{equations_};
  Solver<Trajectory> solver_{trajectory_};
  Adjoint adjoint_{equations_, trajectory_.saves};
  /// Of a segment.
  Value length_ = equations_.arguments[Slot::tape]->extent(0) - 1;
};

int changing_parameters(const Program& program) { return program.changes_parameters() ? program.parameters : 0; }

}  // namespace

int tape_width(const Program& program) {
  return program.states + changing_parameters(program) + static_cast<int>(program.events.size()) + 18;
}

int checkpoint_width(const Program& program) {
  return 3 * program.states + changing_parameters(program) + program.folded +
         6 * static_cast<int>(program.events.size()) + 21;
}

void trace_solver(const Program& program, const Arguments& arguments) {
  if (arguments.mode == Mode::reverse) {
    // A work item may take several trajectories, so that its tape is still in the cache for the next.
    return for_(global_id(), arguments.count, global_size(), [&](const Value& row) {
      Equations equations(program, arguments, row);
      Reversal(equations).run();
    });
  }
  Equations equations(program, arguments, global_id());
  arguments.mode == Mode::in_turns ? run_in_turns(equations) : run_forward(equations);
}

}  // namespace weft::ode
