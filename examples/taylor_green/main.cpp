// The decay of the Taylor-Green vortex at a Reynolds number of 1600, on any number of ranks.
#include <cstdio>
#include <fstream>
#include <sstream>

#include "flow.hpp"

using namespace weft;

namespace {

constexpr const char* usage = "usage: mpirun -n RANKS taylor_green [POINTS=64 [END_TIME=4 [PICTURE=vorticity.ppm]]]";

/// From black through red and yellow to white.
void write_picture(const std::string& path, const Array& field) {
  const Array level = expand_dims(3 * field / max(field), 2);
  const Array pixels = (255 * clip(level - arange(3, f64), 0, 1)).astype(u8);
  std::string bytes(pixels.size(), '\0');
  to_bytes(pixels, bytes.data(), bytes.size());
  std::ofstream file(path, std::ios::binary);
  file << "P6\n" << field.shape()[1] << ' ' << field.shape()[0] << "\n255\n" << bytes;
  if (!file.flush()) throw FileError("cannot write " + path);
  std::printf("wrote %s\n", path.c_str());
}

template <class Number>
Number argument(const char* text, Number least, Number most) {
  Number value{};
  std::istringstream stream(text);
  if (!(stream >> value) || !stream.eof() || value < least || value > most) throw ValueError(usage);
  return value;
}

void run(int argc, char** argv, bool prints) {
  if (argc > 4) throw ValueError(usage);
  const int n = argc > 1 ? argument(argv[1], 4, 1 << 16) : 64;
  const double end_time = argc > 2 ? argument(argv[2], 1e-6, 1e3) : 4;
  constexpr int reports = 10;

  Flow flow(MPI_COMM_WORLD, n, 1.0 / 1600);
  if (prints) std::printf("time  energy          dissipation\n");
  for (int report = 0; report <= reports; ++report) {
    if (report > 0) flow.advance(end_time / reports);
    const double energy = flow.energy(), dissipation = flow.dissipation();
    if (prints) std::printf("%4.2f  %.12f  %.8f\n", end_time * report / reports, energy, dissipation);
  }
  const Array picture = flow.vorticity_slice();
  if (prints) write_picture(argc > 3 ? argv[3] : "vorticity.ppm", picture);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  try {
    run(argc, argv, rank == 0);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
