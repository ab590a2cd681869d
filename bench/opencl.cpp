// Hand-written OpenCL C, on the first device of the first platform that has a CPU.
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include "harness.hpp"

namespace {

constexpr const char* source = R"(
kernel void mandelbrot(global float* out, int size) {
  const int i = get_global_id(1), j = get_global_id(0);
  const float cx = j * (2.5f / size) - 2, cy = i * (2.5f / size) - 1.25f;
  float x = 0, y = 0;
  int count = 0;
  while (count < 256 && x * x + y * y <= 4) {
    const float next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
    ++count;
  }
  out[i * size + j] = count;
}

kernel __attribute__((reqd_work_group_size(64, 1, 1))) void nbody(global float* out, global const float* bodies, int n) {
  local float tile[64][4];
  const int i = get_global_id(0), lane = get_local_id(0);
  const float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2];
  float ax = 0, ay = 0, az = 0;
  for (int first = 0; first < n; first += 64) {
    for (int c = 0; c < 4; ++c) tile[lane][c] = bodies[4 * (first + lane) + c];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 64; ++k) {
      const float dx = tile[k][0] - x, dy = tile[k][1] - y, dz = tile[k][2] - z;
      const float squared = dx * dx + dy * dy + dz * dz + 0.01f;
      const float pull = tile[k][3] / (squared * sqrt(squared));
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[3 * i] = ax;
  out[3 * i + 1] = ay;
  out[3 * i + 2] = az;
}
)";

}  // namespace

int main(int argc, char** argv) {
  const std::string workload = argc > 1 ? argv[1] : "";
  if (workload != "mandelbrot" && workload != "nbody") return 2;
  constexpr int size = 1024, count = 8192;
  const bool nbody = workload == "nbody";
  const cl::Context context(CL_DEVICE_TYPE_CPU);
  cl::CommandQueue queue(context);
  cl::Kernel kernel(cl::Program(context, source, true), workload.c_str());

  const Buffer<float> result(nbody ? 3 * count : size * size), bodies = data(1, 4 * count);
  const cl::Buffer out(context, CL_MEM_WRITE_ONLY, result.size() * sizeof(float));
  const cl::Buffer in(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bodies.size() * sizeof(float), bodies.data());
  kernel.setArg(0, out);
  if (nbody) kernel.setArg(1, in);
  kernel.setArg(nbody ? 2 : 1, nbody ? count : size);

  const double seconds = median_seconds([&] {
    queue.enqueueNDRangeKernel(kernel, cl::NullRange, nbody ? cl::NDRange(count) : cl::NDRange(size, size),
                               nbody ? cl::NDRange(64) : cl::NullRange);
    queue.finish();
  });
  queue.enqueueReadBuffer(out, CL_TRUE, 0, result.size() * sizeof(float), result.data());
  report(workload, "opencl", seconds, result);
}
