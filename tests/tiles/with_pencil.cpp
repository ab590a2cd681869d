// A Runtime and a Plan in one program, which does not start MPI itself. It prints what is wrong.
#include <iostream>
#include <weft/tiles/pencil.hpp>

using namespace weft;

int main() try {
  using T = pencil::Transform;
  const tiles::Runtime runtime;
  const pencil::Plan plan(MPI_COMM_WORLD, {5, 7, 6}, {T::fft, T::fft, T::fft}, c128);
  const Array x = Rng(1).normal({5, 7, 6}, f64).astype(c128);
  pencil::PencilArray spectrum = plan.allocate_output();
  plan.forward(tiles::to_pencil(tiles::distribute(x, {2, 3, 4}), plan.input_decomposition()), spectrum);
  const std::int64_t before = runtime.progress().bytes_received;
  const tiles::TiledArray tiled = tiles::from_pencil(spectrum, {3, 2, 4});
  runtime.wait();
  const bool is_lean = runtime.progress().bytes_received - before < x.size() * 16 / 2;
  const auto error = max(abs(tiled.gather(default_device()) - fft::fftn(x))).item<double>();
  std::cout << "error " << error << (is_lean ? "\n" : ", and a rank got half of the array\n");
  return error < 1e-12 && is_lean ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
