// The events of the options are in the kernel language. For `integrate` each of their functions is a kernel of one
// item.
#include "ode/integrate/dynamics.hpp"
#include "ode/refuse.hpp"

namespace weft::ode::large {
namespace {

using weft::detail::RecordedFunction;

/// Each element is a line of such a kernel.
constexpr std::int64_t most_states = 1 << 16;

enum class Mode : std::uint8_t { value, push, pull };

/// `x` is the state's elements and then the time. `seed` is their tangents, or the results' cotangents.
Array launch(const RecordedFunction& f, Mode mode, const Array& x, const Array& seed, const Like& result) {
  const std::array<std::uint64_t, 3> key{f.identity()[0], f.identity()[1], static_cast<std::uint64_t>(mode)};
  const auto kernel = std::static_pointer_cast<const Kernel>(weft::detail::remembered(key, [&] {
    return std::make_shared<const Kernel>(
        "event", [f, mode, inputs = x.size(), seeds = seed.size()](const Ref& in, const Ref& along, const Ref& out) {
          const auto load = [](const Ref& from, std::int64_t count) {
            Values all;
            for (std::int64_t i = 0; i < count; ++i) all.push_back(from(i));
            return all;
          };
          const auto call = [&](const Values& at) { return f(at); };
          const Values results = mode == Mode::value  ? call(load(in, inputs))
                                 : mode == Mode::push ? jvp(call, load(in, inputs), load(along, seeds)).second
                                                      : vjp(call, load(in, inputs), load(along, seeds)).second;
          for (std::size_t i = 0; i < results.size(); ++i) out(i) = results[i];
        });
  }));
  Array out = empty(result.shape, result.type, result.device);
  (*kernel)({{1}}, x, seed, out);
  return out;
}

Array apply(const RecordedFunction& f, const Array& u, const Array& t) {
  const Array x = concat({u.reshape({-1}).astype(t.dtype()), t.reshape({1})});
  const Like input{x.shape(), x.dtype(), x.device()}, result{{std::ssize(f.results())}, f.results()[0], x.device()};
  const auto derivative = [f](Mode mode, const Like& like, const Arrays& given) {
    const auto run = [=](const Arrays& in) { return Arrays{launch(f, mode, in[0], in[1], like)}; };
    return weft::detail::apply_operation({"the derivative of an event", {like}, run}, given);
  };
  return weft::detail::apply_operation(
      {"an event",
       {result},
       [=](const Arrays& in) { return Arrays{launch(f, Mode::value, in[0], in[0], result)}; },
       [=](const Arrays& in, const Arrays& /*outputs*/, const Arrays& tangents) {
         return result.type == boolean ? Arrays{Array()} : derivative(Mode::push, result, {in[0], tangents[0]});
       },
       [=](const Arrays& in, const Arrays& /*outputs*/, const Arrays& cotangents, const std::vector<bool>& /*wanted*/) {
         return derivative(Mode::pull, input, {in[0], cotangents[0]});
       }},
      {x})[0];
}

}  // namespace

ArrayEvent as_array_event(const Event& event, const Like& state) {
  std::int64_t states = 1;
  for (const std::int64_t extent : state.shape) states *= extent;
  if (state.type == c64 || state.type == c128 || states > most_states || states == 0) {
    refuse<ValueError>("the events of the options take a real state of 1 to ", most_states,
                       " elements; those of the System take any");
  }
  if (event.affect_parameters) refuse<ValueError>("an event has affect_parameters, but a System has no parameters");
  const auto record = [&](const Rhs& f, bool may_be_truth) {
    const auto split = [&](const Values& x) {
      Values results = f(Values(x.begin(), x.end() - 1), {}, x.back());
      if (!may_be_truth && std::ssize(results) != states)
        refuse<ShapeError>("an event's affect returns ", results.size(), " values, but must return ", states);
      Values converted;
      for (const Value& each : results)
        converted.push_back(may_be_truth && each.dtype() == boolean ? each : each.astype(state.type));
      return converted;
    };
    return RecordedFunction(split, states + 1, state.type, state.device);
  };
  const RecordedFunction condition =
      record([&](const Values& u, const Values& p, const Value& t) { return Values{event.condition(u, p, t)}; }, true);
  ArrayEvent made{.condition = [condition](const Array& u, const Array& t) { return apply(condition, u, t); },
                  .direction = event.direction,
                  .terminate = event.terminate};
  if (event.affect) {
    made.affect = [affect = record(event.affect, false)](const Array& u, const Array& t) {
      return apply(affect, u, t).reshape(u.shape());
    };
  }
  return made;
}

}  // namespace weft::ode::large
