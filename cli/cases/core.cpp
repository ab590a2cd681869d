// Transfers, the basic array operations and users' kernels.
#include <limits>
#include <weft/weft.hpp>

#include "base/bits.hpp"
#include "base/text.hpp"
#include "cases.hpp"

namespace weft::cli {
namespace {

void add_transfers(Cases& cases) {
  cases.push_back({"transfer, odd bytes", 0, [] { return sample({1001}, u8)(slice(3, -3)); }});
  cases.push_back({"transfer, from pinned memory", 0, [] {
                     const Array pinned = empty_pinned({100'003}, i32, default_device());
                     pinned.assign(sample({100'003}, i32).to(cpu()));
                     Array copy = default_device() == cpu() ? pinned.copy() : pinned.to(default_device());
                     pinned.assign(0);
                     return copy;
                   }});
  cases.push_back({"transfer, large", 0, [] { return sample({(17 << 18) + 5}, u32); }});
}

void add_elementwise(Cases& cases) {
  for (const DType type : all_dtypes) {
    cases.push_back({cat("arithmetic, ", type), tolerance_of(type), [type] {
                       const Array x = sample({1000}, type), y = sample({1000}, type, 2);
                       if (type == boolean) return logical_xor(x, y) | (x & y);
                       if (is_inexact(type)) return x * y + x / (y + 3) - 0.1;
                       return (x * y - floor_divide(x, y >> 3) + x % 7) ^ (maximum(x, y) << 2);
                     }});
  }
  for (const DType type : {f32, f64}) {
    cases.push_back({cat("math, ", type), tolerance_of(type), [type] {
                       const Array x = sample({500}, type), size = abs(x);
                       return exp(x) + log(size) * tanh(x) + sin(x * 1024) + pow(size, x / 2) + atan2(x, sqrt(size)) +
                              erf(x) + erfc(x * 2);
                     }});
    cases.push_back({cat("rounding, ", type), 0, [type] {
                       const Array x = sample({1000}, type), y = sample({1000}, type, 2);
                       return (x + y) * round(x * 9) * floor(y * 5) * 0.1;
                     }});
  }
  cases.push_back({"rsqrt", 1e-6, [] { return rsqrt(exp2(60 * sample({500}))) * exp2(30 * sample({500})); }});
  cases.push_back({"a product and a sum, rounded twice and once", 0, [] {
                     const Array x = sample({1000}), y = sample({1000}, f32, 2);
                     return stack({x * y + x, fma(x, y, x)});
                   }});
  // Apple's compiler has been seen to get these wrong.
  cases.push_back({"quotients of large u32", 0, [] {
                     const Array x = sample({1000}, u32) | 0x80000000U,
                                 y = sample({1000}, u32, 2) >> (arange(1000, u32) % 32);
                     const auto by_constants = [](const Value& a) {
                       return floor_divide(a, 3) + a % 65535 + ((a & 0xFFFF) >> 1) % 3;
                     };
                     return stack({floor_divide(x, y), x % y, map(by_constants, x)});
                   }});
  cases.push_back({"integers compared with floats", 0, [] {
                     const Array x = sample({1000}, i32);
                     return stack({x < x.astype(f32), x == x.astype(f32)});
                   }});
  cases.push_back({"NaN, infinity and -0", 0, [] {
                     constexpr float infinity = std::numeric_limits<float>::infinity();
                     const Array x = asarray(
                         std::vector{0.0F, -0.0F, infinity, -infinity, std::numeric_limits<float>::quiet_NaN(), 2.5F});
                     const Array y = expand_dims(x, 1);
                     return where(x < y, 1 / (x * 0), where(x == y, -round(y), maximum(x, y) + y));
                   }});
  cases.push_back({"casts", 0, [] {
                     const Array x = sample({1000}) * 3e9;
                     return x.astype(i32) + x.astype(u8) + x.astype(i64) + (x * 1e-5).astype(f16).reinterpret(u16);
                   }});
  cases.push_back({"arange", 0, [] { return arange(-5, 70000, 3, i32); }});
  cases.push_back({"uniform random numbers", 0, [] { return Rng(7).uniform({3001}); }});
  cases.push_back({"normal random numbers", 2e-5, [] { return Rng(7).normal({3001}); }});
}

void add_views(Cases& cases) {
  cases.push_back({"roll, fused", 0, [] {
                     const Array x = sample({33, 70}, i32);
                     return roll(x, 1, {0}) + roll(x, -3, {1}) - roll(x * x, {2, 5}, {0, 1});
                   }});
  cases.push_back({"transpose", 0, [] { return sample({150, 203}).T() + sample({203, 150}, f32, 2); }});
  cases.push_back({"steps and broadcasts", 0, [] {
                     return flip(sample({9, 14, 11}, i16), {0, 2})(all(), slice(1, none, 3)).permute({2, 0, 1}) +
                            sample({9, 1}, i16);
                   }});
  cases.push_back({"overlapping write", 0, [] {
                     const Array x = sample({5000}, i32);
                     x(slice(1, none)) += x(slice(none, -1));
                     return x;
                   }});
  cases.push_back({"concat", 0, [] { return concat({sample({7, 30}), sample({7, 1}), sample({9, 7}).T()}, 1); }});
  cases.push_back({"take", 0, [] { return take(sample({100, 33}), sample({5, 40}, i32) % 200 - 100, 0); }});
}

void add_reductions(Cases& cases) {
  cases.push_back({"sum, all", 0, [] { return sum(sample({100003}, i32), i32); }});
  cases.push_back({"sum, long rows", 2e-5, [] { return sum(sample({20, 3001}), 1); }});
  cases.push_back({"sum, short rows", 2e-5, [] { return sum(sample({2001, 7}), 1); }});
  cases.push_back({"sum, columns", 2e-5, [] { return sum(sample({1001, 70}), 0); }});
  cases.push_back({"sum, f64", 1e-13, [] { return sum(sample({9, 700}, f64), 1); }});
  cases.push_back({"sum, pending and stored", 0, [] {
                     const auto terms = [] { return exp(sample({70, 13})) * sample({13}, f32, 2); };
                     return sum(terms()) - sum(terms().eval());
                   }});
  cases.push_back({"norms of huge numbers", 2e-5, [] { return vector_norm(sample({20, 3001}) * 1e30, 1); }});
  cases.push_back({"variance, f16", 2e-3, [] { return var(sample({9, 700}, f16), 1); }});
  cases.push_back({"argmax", 0, [] { return argmax(sample({30, 900}, i8), 1, i32); }});
  cases.push_back({"softmax", 2e-5, [] {
                     const Array x = sample({40, 500}), weights = exp(x - max(x, 1, true));
                     return weights / sum(weights, 1, true);
                   }});
  cases.push_back({"cumulative sum, long", 0, [] { return cumulative_sum(sample({130001}, i32), 0, i32); }});
  cases.push_back({"cumulative sum, columns", 2e-5, [] { return cumulative_sum(sample({100, 300}), 0); }});
  cases.push_back({"sort, long", 0, [] { return sort(sample({40007})); }});
  cases.push_back({"sort, short rows", 0, [] { return sort(sample({50, 40}, i64)); }});
  cases.push_back({"argsort, with ties", 0, [] { return argsort(sample({2, 5000}, u8), -1, i32); }});
}

void add_kernels(Cases& cases) {
  cases.push_back({"kernel, loops and branches", 0, [] {
                     const Array steps = zeros({500}, i32);
                     Kernel("collatz", [](Ref out) {
                       Value n = global_id() + 1, count = n * 0;
                       while_([&] { return n != 1; },
                              [&] {
                                if_(n % 2 == 0, [&] { n = n / 2; }, [&] { n = 3 * n + 1; });
                                count += 1;
                              });
                       out(global_id()) = count;
                     })({{500}}, steps);
                     return steps;
                   }});
  cases.push_back({"kernel, groups and subgroups", 0, [] {
                     const Array out = zeros({250}, i32);
                     Kernel("groups", [](Ref y, Ref x) {
                       const Ref shared = local_array({64}, i32), own = private_array({4}, i32);
                       for_(0, 4, [&](Value k) { own(k) = k * x(global_id()); });
                       shared(local_id()) = own(global_id() % 4);
                       barrier();
                       const Value mine = shared(0) + x(global_id());
                       y(global_id()) = group_exclusive_scan(mine) - group_reduce(mine, Combine::max);
                     })({{250}, {64}}, out, sample({250}, i32));
                     return out;
                   }});
  for (const DType type : {i32, f32, u8}) {
    cases.push_back({cat("kernel, atomics on ", type), 0, [type] {
                       const Array totals = zeros({3, 8}, type);
                       Kernel("atomics", [](Ref out, Ref x) {
                         const Value element = x(global_id()), bin = element % 8;
                         atomic_add(out(0, bin), element.astype(out.dtype()));
                         atomic_max(out(1, bin), element.astype(out.dtype()));
                         atomic_min(out(2, bin), (-element).astype(out.dtype()));
                       })({{1000}}, totals, sample({1000}, u8));
                       return totals;
                     }});
  }
  cases.push_back({"kernel, 64-bit atomics", 0, [] {
                     const Array highest = zeros({3}, i64);
                     Kernel("highest", [](Ref out, Ref x) { atomic_max(out(global_id() % 3), x(global_id())); })(
                         {{5000}}, highest, sample({5000}, i64));
                     return highest;
                   }});
  cases.push_back({"kernel, atomic sums of f64", 0, [] {
                     const Array total = zeros({3}, f64);
                     Kernel("add", [](const Ref& x) { atomic_add(x(global_id() % 3), global_id()); })({{1000}}, total);
                     return total;
                   }});
  cases.push_back({"kernel, large local memory", 0, [] {
                     const std::int64_t words =
                         std::min<std::int64_t>(default_device().capabilities().local_bytes - 1024, 200 << 10) / 4;
                     const Array out = zeros({64}, i32);
                     Kernel("roomy", [words](const Ref& x) {
                       const Ref near = local_array({words}, i32);
                       for_(local_id(), words, 64, [&](const Value& i) { near(i) = words - i; });
                       barrier();
                       x(local_id()) = near(words - 1 - 7 * local_id());
                     })({{64}, {64}}, out);
                     return out;
                   }});
  cases.push_back({"kernel, 20 KB of private memory", 0, [] {
                     const Array out = zeros({70}, i32);
                     Kernel("private", [](Ref y) {
                       const Ref own = private_array({5000}, i32);
                       for_(0, 5000, [&](Value k) { own(k) = k ^ global_id(); });
                       y(global_id()) = own(own(global_id() * 50));
                     })({{70}, {32}}, out);
                     return out;
                   }});
  cases.push_back({"kernel, 70,000 rows", 0, [] {
                     const Array out = zeros({70000}, i32);
                     Kernel("rows", [](Ref y) { y(global_id(1)) = global_id(1); })({{1, 70000}, {1, 1}}, out);
                     return out;
                   }});
}

const Topics topics{add_transfers, add_elementwise, add_views, add_reductions, add_kernels};

}  // namespace
}  // namespace weft::cli
