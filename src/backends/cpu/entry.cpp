#include "backends/cpu/entry.hpp"

namespace weft::backends::cpu {
namespace {

constexpr std::string_view next_group = R"(  br label %group_end
group_end:
  %x = add nsw i64 %g0, 1
  %more = icmp slt i64 %x, %last
  br i1 %more, label %group, label %row_end
row_end:
)";

std::string over_one_row(const Writer& packet) {
  return join(R"(  %last = add nsw i64 %x0, %count
  br label %group
group:
  %g0 = phi i64 [%x0, %entry], [%x, %group_end]
)",
              packet.body_text(), next_group);
}

/// Each axis has a loop, so that LLVM hoists what depends on the outer ones alone.
std::string over_rows(const Writer& packet) {
  return join(R"(  br label %layer
layer:
  %layer_x = phi i64 [%x0, %entry], [0, %layer_end]
  %layer_y = phi i64 [%y0, %entry], [0, %layer_end]
  %g2 = phi i64 [%z0, %entry], [%z, %layer_end]
  %layer_left = phi i64 [%count, %entry], [%rest, %layer_end]
  br label %row
row:
  %first = phi i64 [%layer_x, %layer], [0, %next_row]
  %g1 = phi i64 [%layer_y, %layer], [%y, %next_row]
  %left = phi i64 [%layer_left, %layer], [%rest, %next_row]
  %reach = add i64 %first, %left
  %ends = icmp sle i64 %reach, %width
  %last = select i1 %ends, i64 %reach, i64 %width
  br label %group
group:
  %g0 = phi i64 [%first, %row], [%x, %group_end]
)",
              packet.body_text(), next_group, R"(  %rest = sub i64 %reach, %width
  br i1 %ends, label %done, label %next_row
next_row:
  %y = add i64 %g1, 1
  %wraps = icmp eq i64 %y, %height
  br i1 %wraps, label %layer_end, label %row
layer_end:
  %z = add i64 %g2, 1
  br label %layer
done:
)");
}

}  // namespace

// Without alignstack, LLVM leaves spilled vectors across cache lines.
std::string entry_function(const Writer& packet, bool streams, bool has_rows) {
  return join(
      "define internal void @run(ptr noalias %buffers, ptr noalias %numbers, ptr noalias align 64 %scratch, "
      "i64 %x0, i64 %y0, i64 %z0, i64 %count, i64 %width, i64 %height) nounwind noinline alignstack(64) {\nentry:\n",
      packet.entry_text(), has_rows ? over_rows(packet) : over_one_row(packet), streams ? "  fence seq_cst\n" : "",
      "  ret void\n}\n\n");
}

std::string entry_symbol(std::int64_t scratch_bytes, bool has_rows) {
  return join("\n@", symbol_placeholder, " = constant {ptr, i64, i64} {ptr @run, i64 ", scratch_bytes, ", i64 ",
              has_rows ? 1 : 0, "}\n");
}

}  // namespace weft::backends::cpu
