// A user's function is traced into IR of its own, kept once for each distinct text of that IR, and copied into the
// kernels that use it.
#include <weft/map.hpp>
#include <weft/reduction.hpp>

#include "base/lru_cache.hpp"
#include "base/settings.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/reduce/reduce.hpp"
#include "trace/tracer.hpp"

namespace weft {
namespace {

using array::Input;

struct Recorded : array::Definition {
  ir::Kernel kernel;  // of which the last function is the user's
  array::Formula formula;
  array::Reducer reducer;

  const ir::Function& function() const { return kernel.functions.back(); }
};

Value call_recorded(const void* context, const Values& operands, DType /*type*/) {
  const Recorded& recorded = static_cast<const Recorded&>(*static_cast<const array::Definition*>(context));
  trace::Tracer& tracer = trace::Tracer::current();
  ir::Kernel& kernel = tracer.context().kernel;
  const auto [entry, is_new] =
      tracer.context().functions.try_emplace({cat("map ", context), {}}, kernel.functions.size());
  if (is_new) {
    for (ir::Function function : recorded.kernel.functions) {
      for (ir::Inst& inst : function.body) inst.imm += inst.op == ir::Op::call ? entry->second : 0;
      kernel.functions.push_back(std::move(function));
    }
    kernel.origins.insert(recorded.kernel.origins.begin(), recorded.kernel.origins.end());
  }
  ir::Inst call{ir::Op::call, boolean, {}, entry->second + recorded.kernel.functions.size() - 1};
  for (const Value& operand : operands) call.args.push_back(tracer.id_of(operand));
  return tracer.wrap(tracer.add({ir::Op::result, recorded.function().results[0], {tracer.add(std::move(call))}}));
}

Values combine_recorded(const array::Reducer& self, const Values& a, const Values& b) {
  return {self.user({a[0], b[0]}, a[0].dtype())};
}

std::shared_ptr<const Recorded> record(const std::string& name, const std::vector<DType>& types,
                                       FunctionRef<Value(const Values&)> f) {
  const auto body = [&] {
    Values arguments;
    for (const DType type : types) arguments.push_back(trace::constant(0, type));
    trace::call(name, arguments, [&](const Values& x) { return Values{f(x)}; });
  };
  ir::Kernel kernel = trace::trace_kernel(name, body).kernel;

  static auto* const known = new SharedCache<Recorded>(settings().cache_kernels);
  return known->get(ir::identity(kernel), [&] {
    const auto made = std::make_shared<Recorded>();
    made->kernel = std::move(kernel);
    const bool expensive = made->function().size() > 32 || ir::any_inst(made->kernel, [](const ir::Inst& inst) {
                             return ir::class_of(inst.op) == ir::OpClass::math || inst.op == ir::Op::loop;
                           });
    const array::Definition* const context = made.get();
    made->formula = {call_recorded, context, expensive ? array::Formula::Cost::large : array::Formula::Cost::small,
                     true};
    made->reducer = {.name = "reduce", .combine = combine_recorded, .user = made->formula};
    return made;
  });
}

}  // namespace

Array detail::map(const std::function<Value(const Values&)>& f, const std::vector<MapOperand>& operands) {
  constexpr std::size_t most_operands = 64;
  if (operands.size() > most_operands)
    fail<ValueError>("map: ", operands.size(), " operands were given, and it takes ", most_operands);
  std::optional<DType> common;
  for (const MapOperand& operand : operands) {
    if (operand.number) continue;
    const DType type = array::view_of(operand.array, "map").type;
    common = result_type(common.value_or(type), type);
  }
  if (!common) fail<ValueError>("map: no operand is an array");

  std::vector<Input> inputs;
  std::vector<DType> types;
  for (const MapOperand& operand : operands) {
    types.push_back(operand.number ? promote_with_weak(*common, kind_of(*operand.number), i32) : operand.array.dtype());
    if (operand.number) check_fits("map", *operand.number, types.back());
    inputs.push_back(operand.number ? Input::of(*operand.number, types.back()) : Input::of(operand.array));
  }
  Shape shape;
  runtime::DeviceState& device = ops::broadcast_inputs("map", inputs, shape);
  const std::shared_ptr<const Recorded> recorded = record("map", types, f);
  return ops::elementwise("map", recorded->formula, inputs, shape, recorded->function().results[0], device);
}

Array reduce(const std::function<Value(const Value&, const Value&)>& combine, const Array& x, Scalar neutral) {
  return reduce(combine, x, neutral, detail::every_axis(x));
}

Array reduce(const std::function<Value(const Value&, const Value&)>& combine, const Array& x, Scalar neutral,
             const Axes& axes, bool keepdims) {
  const array::View& view = array::view_of(x, "reduce");
  const AxisSet set = check_axes("reduce", axes, view.layout.rank());
  if (!combine) fail<ValueError>("reduce: the operator is empty");
  const DType type = accumulator_type(view.type);
  check_fits("reduce", neutral, type);
  const std::shared_ptr<const Recorded> recorded = record("reduce", {type, type}, [&](const Values& in) {
    const Value both = combine(in[0], in[1]);
    if (kind_of(both.dtype()) > kind_of(type)) {
      fail<TypeError>("reduce: the operator gives ", both.dtype(), " for elements of ", view.type,
                      "; convert the array with astype");
    }
    return both.astype(type);
  });
  return ops::reduce({"reduce", recorded->reducer, neutral, type, view.type}, x, set, keepdims);
}

}  // namespace weft
