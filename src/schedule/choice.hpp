// How a schedule is chosen. Each candidate says whether it is legal, which is whether it would give the right result,
// and whether it pays. Both are pure functions of the target and of the work's shapes, types and strides.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace weft::ops {

enum class Schedule : std::uint8_t {
  // Elementwise work. The last two also serve look-ups, reductions and running totals.
  flat,
  lines,
  long_lines,
  tiles,
  rows,
  small_matrices,
  narrow_lines,
  short_rows,
  // Reductions and running totals.
  sweep_along,
  sweep_strips,
  sweep_flat,
  // Products.
  product_interleaved,
  product_in_parts,
  product_by_dots,
  product_by_rows,
  product_in_tiles,
  // Sorts.
  sort_by_words,
  merge_sort,
  tile_sort,
  rank_sort,
  radix_sort,
  counted_sort,
  // Concatenation.
  join_by_rows,
  // Scatters.
  scatter_by_tally,
  // Running totals.
  single_pass_scan,
  // Products, convolutions and attention on a GPU's matrix units.
  matrix_tiles,
  // Convolutions and pooling.
  convolution_as_product,
  convolution_by_winograd,
  convolution_by_pixels,
  convolution_in_tiles,
  convolution_in_parts,
  unpool_by_images,
  // Attention, and its derivative.
  attention_by_rows,
  attention_in_tiles,
  attention_in_one_pass,
  attention_in_two_passes,
  // The loops of `scan` on a GPU.
  loop_in_bands,
  loop_by_products,
  loop_by_stages,
  // Fourier transforms on a CPU.
  fft_along_lines,
  count
};

/// Fewer elements than this do not repay the compilation of a kernel that is special to their layout.
constexpr std::int64_t least_for_special_kernel = 1 << 13;

struct Candidate {
  Schedule schedule;
  bool is_legal, pays;
};

/// The first that is legal and pays, or else the last.
Schedule choose(std::initializer_list<Candidate> candidates);

/// For a schedule whose rivals are chosen among later.
inline bool is_chosen(const Candidate& candidate) {
  return choose({candidate, {Schedule::count, true, true}}) == candidate.schedule;
}

/// For tests: while this lives, its thread chooses the schedule wherever it is legal, so that small inputs reach it.
class ForcedSchedule {
 public:
  explicit ForcedSchedule(Schedule schedule);
  ForcedSchedule(const ForcedSchedule&) = delete;
  ForcedSchedule& operator=(const ForcedSchedule&) = delete;
  ~ForcedSchedule();

  /// How often it has been chosen.
  int uses() const { return uses_; }

 private:
  friend Schedule choose(std::initializer_list<Candidate> candidates);

  Schedule schedule_;
  int uses_ = 0;
  ForcedSchedule* outer_;
};

}  // namespace weft::ops
