// Users' programs that are hard on a library. Each is chosen by its name, and ends with status 0 if Weft behaved.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <cstdio>
#include <fstream>
#include <map>
#include <thread>
#include <weft/ode.hpp>
#include <weft/weft.hpp>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

using namespace weft;

namespace {

void require(bool holds, const std::string& claim) {
  if (holds) return;
  std::printf("It is not true that %s.\n", claim.c_str());
  std::fflush(stdout);
  _exit(1);
}

/// A kernel that no other call has.
Array new_kernel(const Array& x, double k) {
  return map([=](const Value& v) { return v * k; }, x).eval();
}

void in_a_child(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(100);
    body();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  require(status == 0, "the child ends well; its status is " + std::to_string(status));
}

void fork_beside_busy_threads() {
  std::atomic<bool> done = false;
  const auto busy = [&](bool compiles) {
    const Array a = ones({300, 300}, f32, cpu());
    for (double k = 2; !done; ++k) compiles ? new_kernel(a, k) : matmul(a, a);
  };
  std::thread multiplying(busy, false), compiling(busy, true);
  for (int round = 0; round < 8; ++round) {
    usleep(20'000);
    in_a_child([&] { require(new_kernel(ones({}, f32, cpu()), -round).item<int>() == -round, "a child compiles"); });
  }
  done = true;
  multiplying.join();
  compiling.join();
}

void fork_with_a_driver() {
  Array x = ones({9}).eval();
  in_a_child([&] {
    try {
      require(sum(x).item<int>() == 9, "a child that computes is right");
    } catch (const DeviceError& error) {
      require(std::string(error.what()).find("fork") != std::string::npos, "the error names the fork");
    }
    x = Array();
    require(sum(ones({9}, f32, cpu())).item<int>() == 9, "a child has the CPU");
  });
  require(sum(x).item<int>() == 9, "the parent works on");
}

void exit_beside_a_compiler() {
  for (int round = 0; round < 6; ++round) {
    in_a_child([&] {
      static_cast<void>(std::atexit([] { usleep(100'000); }));
      std::thread([] {
        for (double k = getpid();; k += 0.125) new_kernel(ones({1000}), k);
      }).detach();
      while (stats().compiles < round / 2 + 1) usleep(200);
      usleep(3000 * (round % 2));
      std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is the point
    });
  }
}

void join_a_compiler_at_exit() {
  static struct Worker {
    ~Worker() { thread.join(); }
    std::thread thread;
  } worker;
  worker.thread = std::thread([] {
    for (int k = 2; k < 20; ++k) require(new_kernel(ones({}, f32, cpu()), k).item<int>() == k, "it computes");
  });
  while (stats().compiles < 2) usleep(200);
}

void unusual_float_modes() {
  constexpr int n = 1 << 20;
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);  // flush to zero
#endif
  std::feclearexcept(FE_ALL_EXCEPT);
#if defined(__GLIBC__)
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
#endif
  const Array x = arange(n, f32), thirds = (x / 3 + 0.7).eval(), tiny = (full({n}, 1e-39) * 0.5).eval();
  const Array wild = (log(x - 1) + x * 1e300 + 1 / x).eval(), lines = fft::fft(x(slice(0, 60))).eval();
  const ode::Rhs decay = [](const Values& u, const Values&, const Value&) { return Values{-u[0]}; };
  ode::solve({decay, ones({3, 1}), {}, 0, 1}, ode::Method::tsit5).u.eval();
  require(std::fegetround() == FE_UPWARD && std::fetestexcept(FE_INVALID | FE_DIVBYZERO) == 0, "the mode is restored");
  std::fesetenv(FE_DFL_ENV);

  const std::vector<float> found = thirds.to_vector<float>();
  for (int i = 0; i < n; ++i) require(found[i] == static_cast<float>(i) / 3 + 0.7F, "results are rounded to nearest");
  require(count_nonzero(tiny.reinterpret(i32)).item<int>() == n, "subnormals are kept");
}

void small_stack() {
  const auto work = [](void*) -> void* {
    Array chain = zeros({37, 37}), sums = ones({9000, 2});
    for (int i = 0; i < 90; ++i) chain = chain.T() + 1;
    for (int i = 0; i < 20; ++i) sums = broadcast_to(mean(sums, 0), {9000, 2}) * 1;
    require(sum(chain).item<int>() == 90 * 1369 && sums(0, 0).item<int>() == 1, "deep graphs compute");
    require(real(fft::fft(ones({1234})))(0).item<double>() > 1233.9, "an FFT computes");
    require(solve(eye(40), ones({40}))(7).item<int>() == 1, "a solve computes");
    const auto loss = [](const Tree& p) { return sum(tanh(matmul(p.at("w"), p.at("w")))); };
    value_and_grad(loss, {{"w", ones({4, 4})}}).second.at("w").eval();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::max<std::size_t>(64 << 10, PTHREAD_STACK_MIN));
  pthread_t thread{};
  require(pthread_create(&thread, &attributes, work, nullptr) == 0, "the thread starts");
  pthread_join(thread, nullptr);
}

long mappings() {
  std::ifstream maps("/proc/self/maps");
  long count = 0;
  for (std::string line; std::getline(maps, line);) ++count;
  return count;
}

long resident_bytes() {
  long whole = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> whole >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

/// With the gradient of every tenth, and one array that stays pending throughout.
void many_kernels(int count) {
  const Array x = ones({}).eval(), pending = map([](const Value& v) { return v + 41; }, x);
  long maps = 0, bytes = 0;
  for (int k = 0; k < count; ++k) {
    if (k == count / 4) maps = mappings(), bytes = resident_bytes();
    require(new_kernel(x, k).item<int>() == k, "each kernel is its own");
    if (k % 10 == 0)
      require(vjp([&](const Array& v) { return new_kernel(v, k); }, x).second(x).item<int>() == k,
              "and each derivative");
  }
  std::printf("%ld more mappings, and %ld more bytes\n", mappings() - maps, resident_bytes() - bytes);
  require(mappings() - maps < 60 && resident_bytes() - bytes < 1'000'000 + 30L * count, "memory stays flat");
  require(pending.item<int>() == 42 && new_kernel(x, 3).item<int>() == 3, "what was dropped comes back");
}

void idle_cache() {
  const Device on = default_device();
  ones({200 << 20}, u8).eval();
  const long full = resident_bytes();
  require(on.cached_bytes() >= 200 << 20, "a freed block is kept");
  for (int waited = 0; on.cached_bytes() > 0; ++waited) {
    require(waited < 1000, "an idle cache is emptied");
    usleep(50'000);
  }
  require(full - resident_bytes() > 190 << 20, "the system has it back");
}

/// Prints a hash of results that threads share the work on.
void results() {
  Rng rng(1);
  const auto show = [](const std::string& name, const Array& x) {
    std::string bytes(static_cast<std::size_t>(x.size() * itemsize(x.dtype())), '\0');
    to_bytes(x, bytes.data(), bytes.size());
    std::printf("%s %s %zx\n", name.c_str(), to_string(x.shape()).c_str(), std::hash<std::string>()(bytes));
  };
  for (const std::int64_t rows : {1, 2, 3, 4, 9, 70}) {
    const Array a = rng.normal({rows, 1501}), b = rng.normal({1501, 1003});
    show("product", matmul(a, b));
    show("product", matmul(b.T(), a.T()));
  }
  for (const Shape& shape : {Shape{96, 64, 80}, Shape{67, 2, 4096}, Shape{1031, 12, 30}, Shape{3, 100'000}}) {
    const Array x = rng.normal(shape).eval();
    show("fft", fft::fftn(x));
    show("fft", fft::rfftn(x));
    show("running sum", cumulative_sum(x.reshape({-1}), 0));
    show("sum", concat({sum(x, 0).reshape({-1}), var(x, -1).reshape({-1}), mean(x).reshape({1})}));
  }
  const Array square = rng.normal({300, 300}).eval(), w = square / 20;
  show("solve", solve(square, square(0)));
  show("cholesky", cholesky(matmul(square, square.T()) + eye(300)));
  const auto step = [&](const std::vector<Array>& h, const std::vector<Array>& x) {
    return ScanResult{{tanh(matmul(h[0], w) + x[0])}};
  };
  show("scan", scan(step, {zeros({13, 300})}, {rng.normal({20, 13, 300})}).carry[0]);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, std::function<void()>> programs{{"fork", fork_beside_busy_threads},
                                                              {"fork_driver", fork_with_a_driver},
                                                              {"exit", exit_beside_a_compiler},
                                                              {"join", join_a_compiler_at_exit},
                                                              {"modes", unusual_float_modes},
                                                              {"stack", small_stack},
                                                              {"kernels", [&] { many_kernels(std::stoi(argv[2])); }},
                                                              {"idle", idle_cache},
                                                              {"results", results}};
  require(argc > 1 && programs.contains(argv[1]), "a program is named");
  programs.at(argv[1])();
}
