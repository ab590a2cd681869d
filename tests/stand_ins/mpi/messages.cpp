// Usage: messages_on_stand_ins LIBRARY results|waits
// What travels between ranks whose MPI does not take a GPU's memory. It prints what is wrong.
#include <dlfcn.h>

#include <iostream>
#include <weft/tiles/pencil.hpp>

#include "../counts.hpp"

namespace {

using namespace weft;
using pencil::Transform;

bool expect(bool holds, const char* what, std::int64_t found) {
  if (!holds) std::cout << "not true: " << what << "; found " << found << '\n';
  return holds;
}

/// On the counting driver: the host waits for a whole stream only where a stage ends.
bool has_few_waits(stand_in::Counts& counts) {
  const pencil::Plan plan(MPI_COMM_WORLD, {512, 512, 512}, std::vector(3, Transform::fft), c64);
  auto [u, spectrum] = plan.allocate();
  plan.forward(u, spectrum);
  counts = {};
  plan.forward(u, spectrum);
  std::cout << counts.waits << " waits, " << counts.stream_waits << " of them for a whole stream\n";
  return expect(counts.stream_waits <= 3, "at most three waits for a stream", counts.stream_waits);
}

/// The stand-in puts each copy off for as long as it may, so a missing wait gives a wrong result.
bool has_right_results(stand_in::Counts& counts) {
  const Array x = Rng(1).normal({128, 256}, f32, cpu()).astype(c64);
  bool is_right = true;
  for (const pencil::Method method : {pencil::Method::point_to_point, pencil::Method::all_to_all}) {
    const pencil::Plan plan(MPI_COMM_WORLD, x.shape(), std::vector(2, Transform::fft), c64, default_device(),
                            {.method = method});
    auto [u, spectrum] = plan.allocate();
    u.scatter(x.to(default_device()));
    plan.forward(u, spectrum);
    const auto error = max(abs(spectrum.gather().to(cpu()) - fft::fftn(x))).item<double>();
    is_right = expect(error < 0.01, "the transform is right", static_cast<std::int64_t>(error)) && is_right;
  }

  const tiles::Runtime runtime({default_device()});
  const auto on_rank = [](int rank, const std::function<Array(const std::vector<Array>&)>& body,
                          const std::vector<tiles::Future>& inputs) {
    return tiles::with_scope(tiles::Scope::rank(rank), [&] { return tiles::spawn("step", body, inputs); });
  };
  constexpr std::int64_t size = 1 << 16;
  counts = {};
  const tiles::Future made = on_rank(0, [](const auto&) { return arange(size, i32); }, {});
  const tiles::Future last = on_rank(1, [](const auto& in) { return in[0](-1) + 1; }, {made});
  const auto found = last.fetch().item<std::int64_t>();
  const std::int64_t pinned = runtime.rank() == 0 ? counts.pinned_downloads : counts.side_uploads;
  return expect(found == size, "the tile arrives", found) &&
         expect(pinned == 4 * size, "it crosses the bus pinned", pinned) && is_right;
}

}  // namespace

int main(int /*count*/, char** words) try {
  stand_in::Counts& counts =
      *reinterpret_cast<stand_in::Counts* (*)()>(dlsym(dlopen(words[1], RTLD_NOW), "stand_in_counts"))();
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  const DeviceScope scope(device("cuda:0"));
  const bool is_well = std::string_view(words[2]) == "waits" ? has_few_waits(counts) : has_right_results(counts);
  MPI_Finalize();
  return is_well ? 0 : 1;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
