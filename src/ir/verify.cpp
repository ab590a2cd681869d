#include <algorithm>

#include "base/text.hpp"
#include "ir/ir.hpp"

namespace weft::ir {
namespace {

bool takes(Op op, DType type) {
  switch (op) {
    case Op::rem:
    case Op::shl:
    case Op::shr:
    case Op::clz:
    case Op::popcount:
      return is_integer(type);
    case Op::mul_high:
      return type == u32;
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
      return !is_inexact(type);
    case Op::fma:
    case Op::sqrt:
      return is_inexact(type);
    case Op::abs:
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint:
    case Op::ldexp:
      return is_float(type);
    default:
      if (class_of(op) != OpClass::math) return type != boolean;
      return op <= Op::pow ? is_inexact(type) : is_float(type);
  }
}

class Verifier {
 public:
  Verifier(const Kernel& kernel, const Function& function, std::size_t callable)
      : kernel_(kernel), function_(function), callable_(callable), visible_(function.size()) {}

  void run() {
    for (id_ = 0; id_ < function_.size(); ++id_) {
      check_operands();
      check_nesting();
      require(well_typed(), "has the wrong types");
      visible_[id_] = has_value(inst().op);
    }
    --id_;
    require(open_.empty(), "leaves a block open");
    require(is_main() || (!function_.body.empty() && inst().op == Op::ret), "is not a ret");
  }

 private:
  struct Block {
    Op op;
    Id start;
    bool tested;
  };

  const Inst& inst() const { return function_[id_]; }
  bool is_main() const { return &function_ == &kernel_.main; }
  DType arg_type(std::size_t i) const { return function_[inst().args[i]].type; }

  void require(bool holds, std::string_view otherwise) const {
    if (holds) return;
    internal_error(
        cat("instruction %", id_, " of ", quote(function_.name), ' ', otherwise, " in\n", to_string(kernel_)));
  }

  void check_operands() const {
    const Op op = inst().op;
    const int count = info(op).operands;
    require(count < 0 || inst().args.size() == static_cast<std::size_t>(count), "has the wrong number of operands");
    for (std::size_t i = 0; i < inst().args.size(); ++i) {
      const Id arg = inst().args[i];
      require(arg < id_ && visible_[arg], "uses a value that is not in scope");
      require((function_[arg].op == Op::variable) == (i == 0 && (op == Op::read || op == Op::write)),
              "confuses a variable with a value");
      require((function_[arg].op == Op::call) == (op == Op::result), "confuses a call with a value");
    }
    const bool outside = class_of(op) == OpClass::memory || class_of(op) == OpClass::group ||
                         (class_of(op) == OpClass::source && op != Op::constant && op != Op::argument);
    require(is_main() || !outside, "reaches outside its function");
  }

  void check_nesting() {
    const Op op = inst().op;
    if (op == Op::test) {
      require(!open_.empty() && open_.back().op == Op::loop, "is not directly inside a loop");
      open_.back().tested = true;
    }
    if (op == Op::else_ || op == Op::end) {
      require(!open_.empty() && (op == Op::end || open_.back().op == Op::if_), "closes nothing");
      require(open_.back().op != Op::loop || open_.back().tested, "closes a loop that has no test");
      std::fill(visible_.begin() + open_.back().start, visible_.begin() + id_, false);
      open_.pop_back();
    }
    if (op == Op::if_ || op == Op::else_ || op == Op::loop) open_.push_back({op, id_, false});
  }

  bool args_are(const std::vector<DType>& types) const {
    return std::ranges::equal(inst().args, types, [&](Id arg, DType type) { return function_[arg].type == type; });
  }

  bool memory_well_typed() const {
    if (inst().memory >= kernel_.memories.size() || inst().args.empty()) return false;
    if (is_on_tile(inst().op))
      return kernel_.memories[inst().memory].space == Space::local && args_are(std::vector(inst().args.size(), i32));
    std::vector<DType> types{arg_type(0) == i64 ? i64 : i32};
    if (inst().op == Op::store || inst().op == Op::atomic) types.push_back(inst().type);
    if (inst().op == Op::atomic && Atomic(inst().imm) == Atomic::compare_exchange) types.push_back(inst().type);
    if (inst().condition() != no_id) types.push_back(boolean);
    return args_are(types);
  }

  bool well_typed() const {
    const DType type = inst().type;
    const auto plain = [](DType each) { return each != boolean && !is_complex(each); };
    switch (class_of(inst().op)) {
      case OpClass::arithmetic:
      case OpClass::math:
        return takes(inst().op, type) && args_are(std::vector(inst().args.size(), type));
      case OpClass::comparison:
        return type == boolean && arg_type(0) == arg_type(1) && !is_complex(arg_type(0)) &&
               (arg_type(0) != boolean || inst().op <= Op::ne);
      case OpClass::memory:
        return memory_well_typed();
      default:
        break;
    }
    switch (inst().op) {
      case Op::constant:
        return !is_complex(type) && (inst().imm & ~bit_mask(type)) == 0;
      case Op::argument:
        return inst().imm < function_.parameters.size() && function_.parameters[inst().imm] == type;
      case Op::select:
        return args_are({boolean, type, type});
      case Op::cast:
        return type == arg_type(0) || (plain(type) && plain(arg_type(0)));
      case Op::bitcast:
        return plain(type) && plain(arg_type(0)) && itemsize(type) == itemsize(arg_type(0));
      case Op::unpack_half:
        return type == f32 && args_are({u16});
      case Op::pack_half:
        return type == u16 && args_are({f32});
      case Op::dot_bf16:
        return type == f32 && args_are({u32, u32, f32});
      case Op::low_word:
      case Op::high_word:
        return type == u32 && args_are({f64});
      case Op::from_words:
        return type == f64 && args_are({u32, u32});
      case Op::complex:
        return is_complex(type) && args_are({real_type(type), real_type(type)});
      case Op::real:
      case Op::imag:
        return is_complex(arg_type(0)) && real_type(arg_type(0)) == type;
      case Op::variable:
      case Op::read:
      case Op::tangent:
      case Op::track:
      case Op::collective:
        return args_are({type});
      case Op::write:
      case Op::seed:
        return args_are({type, type});
      case Op::shuffle:
        return args_are({type, i32});
      case Op::if_:
      case Op::test:
        return args_are({boolean});
      case Op::call:
        return inst().imm < callable_ && args_are(kernel_.functions[inst().imm].parameters);
      case Op::result: {
        const std::vector<DType>& results = kernel_.functions[function_[inst().args[0]].imm].results;
        return inst().imm < results.size() && results[inst().imm] == type;
      }
      case Op::ret:
        return !is_main() && id_ + 1 == function_.size() && args_are(function_.results);
      default:
        return true;
    }
  }

  const Kernel& kernel_;
  const Function& function_;
  std::size_t callable_;
  std::vector<bool> visible_;
  std::vector<Block> open_;
  Id id_ = 0;
};

}  // namespace

void verify(const Kernel& kernel) {
  for (std::size_t i = 0; i < kernel.functions.size(); ++i) Verifier(kernel, kernel.functions[i], i).run();
  Verifier(kernel, kernel.main, kernel.functions.size()).run();
}

}  // namespace weft::ir
