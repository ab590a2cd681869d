// How one C-like kernel language spells things. In a spelling, $0 to $9 stand for what the comment beside it lists.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace weft::backends::source {

/// The spellings of something for 32 and for 64 bits.
using ByWidth = std::array<std::string_view, 2>;

/// The emitter defines the types i8 to f64 under Weft's names, so spellings may use them.
struct Dialect {
  std::string_view prelude;
  /// Added to the prelude of a kernel that has doubles, 64-bit atomics or f16 conversions.
  std::string_view f64_prelude = {};
  std::string_view atomic_64_prelude = {};
  std::string_view half_prelude = {};
  /// For a kernel with tiles. It defines `Tile<rows, columns, is_bf16>`, whose members are `clear()`,
  /// `multiply<left_by_columns, right_by_columns, left_pitch, right_pitch>(left, right)` and `store<strip, pitch>(to)`.
  std::string_view tile_prelude = {};
  /// For a kernel with shuffles.
  std::string_view shuffle_prelude = {};

  /// The language's own names for i8, i16, i32, i64, u8, u16, u32 and u64.
  std::array<std::string_view, 8> integers;
  std::string_view u64_suffix;

  std::string_view kernel;    // name, the group's three extents, its items
  std::string_view function;  // what precedes one that the kernel calls
  std::string_view no_inline;
  std::string_view buffer_parameter;   // declaration, position
  std::string_view numbers_parameter;  // position; declares `numbers`, a Numbers
  /// A kernel with more than `most_number_bytes` has a parameter `numbers`, a pointer to Numbers, spelled so.
  std::string_view numbers_pointer = {};
  std::size_t most_number_bytes = ~std::size_t{0};
  std::string_view last_parameters = {};

  /// By ir::Space: what qualifies a pointer into it, and the declaration of an array there.
  std::array<std::string_view, 3> pointer_spaces = {};
  std::string_view local_array;
  /// If there is one, it declares the bytes `pool`, which hold the local arrays of a kernel with
  /// `Signature::pool_bytes`.
  std::string_view local_pool = {};
  std::string_view aligned_buffer = {};  // name, pointer type: a statement that tells of a buffer's alignment

  std::string_view cast = "($0)$1";            // type, value
  std::string_view pointer_cast = "(($0)$1)";  // type, pointer
  ByWidth float_from_bits;
  ByWidth bits_from_float;
  std::string_view unpack_half;
  std::string_view pack_half;

  std::string_view local_id;  // the axis as a digit, and as a letter
  std::string_view group_id;

  /// What follows the name of a C function such as sqrt or fma.
  ByWidth float_suffix = {};
  std::string_view float_namespace = {};
  std::string_view mul_high;
  ByWidth clz;
  ByWidth popcount;

  std::string_view barrier;
  std::string_view shuffle = {};  // a u32, lane, the subgroup's size
  /// If there are any, what a kernel with shuffles has in place of `kernel`, and of the item's position in its group.
  /// The driver is then given each group as one row.
  std::string_view shuffling_kernel = {};
  std::string_view shuffling_item = {};

  std::string_view atomic_pointee = "$0";  // type
  /// By ir::Atomic: pointer, value, expected value.
  std::array<ByWidth, 5> atomics;
};

}  // namespace weft::backends::source
