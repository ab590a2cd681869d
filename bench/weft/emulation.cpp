// What it costs to supply what a device lacks, on $WEFT_DEVICE.
//   emulation             nanoseconds for each operation: native, under no-f64, and under no-i64,no-f64
//   emulation COUNT...    seconds to the first result of a kernel with so many live i64 values
#include <functional>

#include "side.hpp"

using namespace weft;

namespace {

struct Operation {
  const char* name;
  DType type;
  std::function<Value(Value, Value)> apply;
};

constexpr int items = 1 << 14, rounds = 32;

/// Each round takes the last one's result, so that none can be skipped, and memory takes no part.
double nanoseconds(const Operation& operation, const Device& where) {
  const Kernel chain("chain", [&](Ref out, Ref in, Value count) {
    const Value y = in(global_id());
    Value x = y;
    for_(0, count, [&](Value) { x = operation.apply(x, y); });
    out(global_id()) = x;
  });
  const Array near_one = input(1, {items}, f64) / 4 + 1;
  const Array in = (operation.type == f64 ? near_one : near_one * 1e11).astype(operation.type).to(where).eval();
  const Array out = empty({items}, operation.type, where);
  std::vector<double> times;
  for (int repeat = 0; repeat < 22; ++repeat) {
    const double start = now();
    chain({{items}}, out, in, rounds);
    where.synchronize();
    if (repeat > 0) times.push_back(now() - start);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] * 1e9 / (items * rounds);
}

void time_operations() {
  const Operation operations[]{
      {"i64 add, xor", i64, [](Value x, Value y) { return (x + y) ^ 0x5555555555555555; }},
      {"i64 multiply", i64, [](Value x, Value y) { return x * y; }},
      {"i64 divide", i64, [](Value x, Value y) { return (x | std::int64_t{1} << 62) / y; }},
      {"f64 add", f64, [](Value x, Value y) { return x + y; }},
      {"f64 multiply", f64, [](Value x, Value y) { return x * y; }},
      {"f64 fma", f64, [](Value x, Value y) { return fma(x, y, y); }},
      {"f64 divide", f64, [](Value x, Value y) { return x / y; }},
      {"f64 sqrt", f64, [](Value x, Value) { return sqrt(x); }},
      {"f64 exp", f64, [](Value x, Value) { return exp(-x); }},
      {"f64 sin", f64, [](Value x, Value) { return sin(x); }},
  };
  const std::string spec = default_device().spec();
  std::printf("operation\tnative\tno-f64\tno-i64,no-f64\n");
  for (const Operation& operation : operations) {
    std::printf("%s", operation.name);
    for (const char* restrictions : {"", ",no-f64", ",no-i64,no-f64"})
      std::printf("\t%.3g", nanoseconds(operation, device(spec + restrictions)));
    std::printf("\n");
  }
}

void time_live_values(int count) {
  const Kernel add_total("add_total", [count](Ref rows) {
    Values x;
    for (int k = 0; k < count; ++k) x.push_back(rows(global_id(), k));
    Value total(0, i64);
    for (const Value& each : x) total += each;
    for (int k = 0; k < count; ++k) rows(global_id(), k) = x[k] + total;
  });
  const Array rows = ones({3, count}, i64).eval();
  const double start = now();
  add_total({{3}}, rows);
  default_device().synchronize();
  std::printf("%d live values\t%.3g\n", count, now() - start);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 1) time_operations();
  for (int i = 1; i < argc; ++i) time_live_values(std::stoi(argv[i]));
}
