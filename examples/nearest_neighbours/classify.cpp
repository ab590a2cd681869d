#include "classify.hpp"

#include <algorithm>

using namespace weft;

Array classify(const Array& known, const Array& labels, const Array& asked,
               const std::function<void(std::int64_t)>& progress) {
  const Device device = known.device();
  const std::int64_t count = asked.shape()[0];

  // |a - k|^2 = |a|^2 - 2 a.k + |k|^2 makes the distances one matrix product, and |a|^2 is the same for every k.
  // The terms cancel badly far from the origin, so the origin moves to one of the images. Integers stay exact.
  const Array origin = known(0).astype(f32);
  const Array centred = (known.astype(f32) - origin).eval();
  const Array squares = sum(centred * centred, 1).eval();

  // A batch's table of distances takes 64 MiB at most, and less of a small device.
  const std::int64_t table_bytes = std::min<std::int64_t>(64 << 20, device.capabilities().memory_bytes / 8);
  const std::int64_t batch = std::max<std::int64_t>(table_bytes / 4 / std::max(known.shape()[0], known.shape()[1]), 1);

  const Array answers = empty({count}, labels.dtype(), device);
  for (std::int64_t first = 0; first < count; first += batch) {
    const Slice rows = slice(first, first + batch);
    const Array distance = squares - 2 * matmul(asked(rows).astype(f32) - origin, centred.T());
    answers(rows) = take(labels, argmin(distance, 1), 0);
    device.synchronize();
    progress(std::min(first + batch, count));
  }
  return answers;
}
