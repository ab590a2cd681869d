#include "backends/cpu/llvm_text.hpp"

#include <numeric>
#include <utility>
#include <vector>

namespace weft::backends::cpu {
namespace {

std::string literal(Bits bits, DType type) {
  if (type == boolean) return bits != 0 ? "true" : "false";
  if (is_integer(type)) return std::to_string(sign_extend(bits, type));
  // Both widths are written as a double's bits. A NaN is moved by hand, since converting it would make it quiet.
  const bool narrow_nan = type == f32 && (bits & 0x7FFFFFFF) > 0x7F800000;
  const Bits wide =
      narrow_nan ? (bits >> 31) << 63 | Bits{0x7FF} << 52 | (bits & 0x7FFFFF) << 29 : convert(bits, type, f64);
  std::string text = "0x";
  for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789ABCDEF"[wide >> shift & 15];
  return text;
}

}  // namespace

Type Type::of(DType type, std::int64_t lanes) {
  if (is_float(type)) return {type == f32 ? "float" : "double", lanes};
  return {join('i', type == boolean ? 1 : bit_width(type)), lanes};
}

std::string Type::mangled() const {
  const std::string name = element == "float" ? "f32" : element == "double" ? "f64" : element == "ptr" ? "p0" : element;
  return lanes == 1 ? name : join('v', lanes, name);
}

Operand constant(Bits bits, DType type, std::int64_t lanes) {
  const Operand scalar{Type::of(type), literal(bits, type)};
  return lanes == 1 ? scalar : Operand{Type::of(type, lanes), "splat (" + scalar.typed() + ')'};
}

Operand constant(std::span<const Bits> lanes, DType type) {
  std::string text;
  for (const Bits bits : lanes) text += (text.empty() ? "<" : ", ") + constant(bits, type).typed();
  return {Type::of(type, std::ssize(lanes)), text + '>'};
}

void Writer::line(const std::string& text) { body_.append("  ").append(text) += '\n'; }

Operand Writer::value(const Type& type, const std::string& text, bool at_entry) {
  Operand result{type, join("%v", ++names_)};
  (at_entry ? entry_ : body_).append("  ").append(result.name).append(" = ").append(text) += '\n';
  return result;
}

Operand Writer::binary(std::string_view op, const Operand& a, const Operand& b) {
  return value(a.type, join(op, ' ', a.typed(), ", ", b.name));
}

Operand Writer::compare(std::string_view how, const Operand& a, const Operand& b) {
  return value(a.type.with("i1"), join(how, ' ', a.typed(), ", ", b.name));
}

Operand Writer::convert(std::string_view op, const Operand& a, const Type& to) {
  return a.type.text() == to.text() ? a : value(to, join(op, ' ', a.typed(), " to ", to.text()));
}

Operand Writer::select(const Operand& condition, const Operand& a, const Operand& b) {
  return value(a.type, join("select ", condition.typed(), ", ", a.typed(), ", ", b.typed()));
}

Operand Writer::intrinsic(const Type& result, const std::string& name, std::initializer_list<Operand> arguments) {
  std::string types, given;
  for (const Operand& argument : arguments) {
    types += (types.empty() ? "" : ", ") + argument.type.text();
    given += (given.empty() ? "" : ", ") + argument.typed();
  }
  const std::string callee = join(result.text(), " @llvm.", name, '(');
  declarations_.insert(join("declare ", callee, types, ")\n"));
  if (result.element != "void") return value(result, join("call ", callee, given, ')'));
  line(join("call ", callee, given, ')'));
  return {};
}

Operand Writer::splat(const Operand& scalar, std::int64_t lanes) {
  if (scalar.type.lanes == lanes) return scalar;
  const Type type{scalar.type.element, lanes};
  if (scalar.name[0] != '%') return {type, "splat (" + scalar.typed() + ')'};
  const Operand first = value(type, join("insertelement ", type.text(), " poison, ", scalar.typed(), ", i64 0"));
  return value(
      type, join("shufflevector ", first.typed(), ", ", type.text(), " poison, <", lanes, " x i32> zeroinitializer"));
}

Operand Writer::extract(const Operand& vector, const Operand& lane) {
  return vector.type.lanes == 1
             ? vector
             : value({vector.type.element}, join("extractelement ", vector.typed(), ", ", lane.typed()));
}

Operand Writer::permute(const Operand& vector, std::int64_t count, FunctionRef<std::int64_t(std::int64_t)> from) {
  std::vector<Bits> picks;
  picks.reserve(static_cast<std::size_t>(count));
  for (std::int64_t lane = 0; lane < count; ++lane)
    picks.push_back(static_cast<Bits>(from(lane) < 0 ? vector.type.lanes : from(lane)));
  return value({vector.type.element, count}, join("shufflevector ", vector.typed(), ", ", vector.type.text(),
                                                  " zeroinitializer, ", constant(picks, i32).typed()));
}

Operand Writer::concatenate(std::span<const Operand> vectors) {
  if (vectors.size() == 1) return vectors[0];
  std::vector<Bits> picks(static_cast<std::size_t>(2 * vectors[0].type.lanes));
  std::iota(picks.begin(), picks.end(), 0);
  std::vector<Operand> pairs;
  for (std::size_t i = 0; i < vectors.size(); i += 2) {
    const Operand &a = vectors[i], &b = vectors[std::min(i + 1, vectors.size() - 1)];
    pairs.push_back(value({a.type.element, 2 * a.type.lanes},
                          join("shufflevector ", a.typed(), ", ", b.typed(), ", ", constant(picks, i32).typed())));
  }
  return concatenate(pairs);
}

Operand Writer::mask_bits(const Operand& mask) { return convert("bitcast", mask, {join('i', mask.type.lanes)}); }

Operand Writer::any(const Operand& mask) {
  return mask.type.lanes == 1 ? mask : compare("icmp ne", mask_bits(mask), integer(0));
}

Operand Writer::all(const Operand& mask) {
  return mask.type.lanes == 1 ? mask : compare("icmp eq", mask_bits(mask), integer(-1));
}

Operand Writer::stack_slot(const Type& type) { return value({"ptr"}, "alloca " + type.text(), true); }

Operand Writer::element_pointer(const Type& element, const Operand& base, const Operand& index) {
  return value({"ptr", index.type.lanes},
               join("getelementptr ", element.element, ", ", base.typed(), ", ", index.typed()));
}

Operand Writer::load(const Type& type, const Operand& pointer, std::string_view suffix, bool is_volatile) {
  return value(type, join(is_volatile ? "load volatile " : "load ", type.text(), ", ", pointer.typed(), suffix));
}

void Writer::store(const Operand& value, const Operand& pointer, std::string_view suffix, bool is_volatile) {
  line(join(is_volatile ? "store volatile " : "store ", value.typed(), ", ", pointer.typed(), suffix));
}

void Writer::branch(const Operand& condition, const std::string& then, const std::string& otherwise,
                    std::string_view suffix) {
  line(join("br ", condition.typed(), ", label %", then, ", label %", otherwise, suffix));
}

void Writer::if_else(const Operand& condition, FunctionRef<void()> then, FunctionRef<void()> otherwise) {
  const std::string yes = new_label(), no = new_label(), after = new_label();
  branch(condition, yes, no);
  place(yes);
  then();
  jump(after);
  place(no);
  otherwise();
  jump(after);
  place(after);
}

Operand Writer::choose(const Type& type, const Operand& condition, FunctionRef<Operand()> then,
                       FunctionRef<Operand()> otherwise) {
  const Operand slot = stack_slot(type);
  if_else(condition, [&] { store(then(), slot); }, [&] { store(otherwise(), slot); });
  return load(type, slot);
}

void Writer::for_each_lane(const Operand& mask, FunctionRef<void(const Operand&)> body) {
  const Type word{"i64"};
  const Operand slot = stack_slot(word);
  store(convert("zext", mask_bits(mask), word), slot);
  const std::string top = new_label(), inside = new_label(), after = new_label();
  jump(top);
  place(top);
  const Operand left = load(word, slot);
  branch(compare("icmp ne", left, integer(0)), inside, after);
  place(inside);
  body(intrinsic(word, "cttz.i64", {left, constant(1, boolean)}));
  store(binary("and", left, binary("add", left, integer(-1))), slot);
  jump(top);
  place(after);
}

std::string Writer::apart(const std::vector<Operand>& inputs, FunctionRef<std::vector<Operand>()> body) {
  std::set<std::string> names;
  const auto is_new_register = [&](const Operand& x) { return x.name.starts_with('%') && names.insert(x.name).second; };
  std::string parameters, fields;
  for (const Operand& input : inputs) {
    if (is_new_register(input)) parameters += (parameters.empty() ? "" : ", ") + input.typed();
  }
  std::string outer_entry = std::exchange(entry_, {}), outer_body = std::exchange(body_, {});
  std::vector<Operand> outputs;
  for (const Operand& output : body()) {
    if (!is_new_register(output)) continue;
    fields += (fields.empty() ? "" : ", ") + output.type.text();
    outputs.push_back(output);
  }
  Operand results{{'{' + fields + '}'}, "poison"};
  for (std::size_t i = 0; i < outputs.size(); ++i)
    results = value(results.type, join("insertvalue ", results.typed(), ", ", outputs[i].typed(), ", ", i));
  line("ret " + results.typed());

  const std::string head = join("fastcc ", results.type.text(), " @piece", ++names_, '(', parameters, ')');
  std::string text = join("define internal ", head, " nounwind noinline alignstack(64) {\n", entry_, body_, "}\n\n");
  entry_ = std::move(outer_entry);
  body_ = std::move(outer_body);
  results = value(results.type, "call " + head);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    line(join(outputs[i].name, " = extractvalue ", results.typed(), ", ", i));
  return text;
}

}  // namespace weft::backends::cpu
