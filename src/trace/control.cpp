// Branches, loops and jumps.
#include <weft/control.hpp>

#include "trace/tracer.hpp"

namespace weft {
namespace {

using detail::JumpFrame;
using detail::SourceLine;
using detail::Tracer;
using ir::Op;

/// Traces a statement. If it may jump, the rest of the block runs only in the items that did not.
void statement(Tracer& tracer, FunctionRef<void()> trace) {
  const int before = tracer.frames().empty() ? 0 : tracer.frames().back().jumps;
  trace();
  if (!tracer.frames().empty() && tracer.frames().back().jumps != before)
    tracer.open_guard(!tracer.frames().back().skip);
}

/// Ends the block even if the body throws, so that a kernel that catches the exception is still well formed.
void block(Tracer& tracer, ir::Inst marker, FunctionRef<void()> body) {
  const std::size_t frames = tracer.frames().size();
  const bool is_loop = marker.op == Op::loop;
  tracer.open(std::move(marker));
  try {
    body();
  } catch (...) {
    while (tracer.frames().size() > frames) tracer.frames().pop_back();
    tracer.close_guards();
    if (is_loop) tracer.add({Op::test, boolean, {tracer.as(false, boolean)}});
    tracer.close();
    throw;
  }
  tracer.close();
}

void loop(FunctionRef<Value()> condition, FunctionRef<void()> body, FunctionRef<void()> advance,
          const SourceLine& line) {
  Tracer& tracer = Tracer::current();
  const auto test = [&](const Value& holds) {
    tracer.note_line(line);
    tracer.add({Op::test, boolean, {tracer.as(holds, boolean)}});
  };
  statement(tracer, [&] {
    block(tracer, {Op::loop}, [&] {
      const JumpFrame& frame = tracer.frames().emplace_back();
      const Value holds = condition();
      if (frame.jumps != 0) tracer.fail<ValueError>("the condition of a while_ may not break_, continue_ or return_");
      test(holds);
      body();
      tracer.close_guards();
      if (frame.leaves) test(!frame.leave);
      tracer.frames().pop_back();
      advance();
    });
  });
}

/// Skips the rest of every frame from `first` on.
void jump(Tracer& tracer, std::size_t first, bool leave) {
  statement(tracer, [&] {
    for (std::size_t i = first; i < tracer.frames().size(); ++i) {
      JumpFrame& frame = tracer.frames()[i];
      ++frame.jumps;
      frame.skip = true;
      if (leave) frame.leave = true;
      frame.leaves = frame.leaves || leave;
    }
  });
}

void jump_in_loop(std::string_view name, bool leave) {
  Tracer& tracer = Tracer::current();
  if (tracer.frames().size() < 2) tracer.fail<ValueError>(name, " was used outside a while_ or a for_");
  jump(tracer, tracer.frames().size() - 1, leave);
}

DType counter_type(Tracer& tracer, const std::array<detail::Term, 3>& terms) {
  std::optional<DType> strong;
  DType weak = i32;
  for (const detail::Term& term : terms) {
    const DType type = tracer.type_of(term);
    if (!is_integer(type)) tracer.fail<TypeError>("for_: the bounds and the step must be integers, not ", type);
    if (term.state == detail::Term::State::typed) {
      strong = result_type(strong.value_or(type), type);
    } else {
      weak = std::max(weak, type);
    }
  }
  if (strong && !is_integer(*strong)) tracer.fail<TypeError>("for_: no integer type holds both u64 and a signed type");
  return strong.value_or(weak);
}

}  // namespace

void trace::trace_body(Tracer& tracer, FunctionRef<void()> body) {
  tracer.frames().emplace_back();
  body();
  tracer.close_guards();
}

void if_(const Value& condition, const std::function<void()>& then, const std::function<void()>& otherwise,
         SourceLine where) {
  Tracer& tracer = Tracer::current();
  tracer.note_line(where);
  statement(tracer, [&] {
    block(tracer, {Op::if_, boolean, {tracer.as(condition, boolean)}}, [&] {
      if (then) then();
      if (!otherwise) return;
      tracer.open_else();
      otherwise();
    });
  });
}

void while_(const std::function<Value()>& condition, const std::function<void()>& body, SourceLine where) {
  if (!condition || !body) Tracer::current().fail<ValueError>("while_: the condition or the body is empty");
  loop(condition, body, [] {}, where);
}

void for_(const Value& begin, const Value& end, const std::function<void(Value)>& body, SourceLine where) {
  for_(begin, end, 1, body, where);
}

void for_(const Value& begin, const Value& end, const Value& step, const std::function<void(Value)>& body,
          SourceLine where) {
  Tracer& tracer = Tracer::current();
  if (!body) tracer.fail<ValueError>("for_: the body is empty");
  const std::array terms{tracer.read(begin), tracer.read(end), tracer.read(step)};
  const DType type = counter_type(tracer, terms), distance = unsigned_type(itemsize(type));
  const ir::Id first = tracer.as(terms[0], type, false), last = tracer.as(terms[1], type, false);
  const ir::Id stride = tracer.as(terms[2], type, false);
  const bool unit = terms[2].state == detail::Term::State::literal && terms[2].literal.detail_parts().real == 1;
  const auto at = [&](ir::Id id) { return tracer.wrap(id); };

  Value counter = at(first);
  if (unit) {
    loop([&] { return counter < at(last); }, [&] { body(counter); }, [&] { counter += 1; }, where);
    return;
  }
  // The distance left decides whether to go on, since a counter near its type's limit would wrap past the end.
  Value going = (at(stride) > 0 && counter < at(last)) || (at(stride) < 0 && counter > at(last));
  loop([&] { return going; }, [&] { body(counter); },
       [&] {
         const Value left = weft::where(at(stride) > 0, at(last) - counter, counter - at(last)).astype(distance);
         going = left > abs(at(stride)).astype(distance);
         counter += at(stride);
       },
       where);
}

void break_() { jump_in_loop("break_", true); }

void continue_() { jump_in_loop("continue_", false); }

void return_(const Values& results) {
  Tracer& tracer = Tracer::current();
  if (tracer.is_kernel() && !results.empty()) tracer.fail<ValueError>("return_: a kernel gives no results; store them");
  std::optional<Values>& held = tracer.results();
  if (!held) {
    held.emplace(results.size());
    for (Value& each : *held) Tracer::move_to_outermost(each);
  }
  if (held->size() != results.size()) {
    tracer.fail<ValueError>("a function returns ", held->size(), " results in one place and ", results.size(),
                            " in another");
  }
  for (std::size_t i = 0; i < results.size(); ++i) (*held)[i] = results[i];
  jump(tracer, 0, true);
}

}  // namespace weft
