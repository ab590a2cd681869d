#pragma once

#include <map>
#include <string>
#include <vector>
#include <weft/ref.hpp>

#include "kernel/printing.hpp"
#include "kernel/signature.hpp"
#include "passes/target.hpp"

namespace weft::kernel {

bool checks_indices(const Target& target);

/// The hole of a recorded function in which the number of a format gets its kernel's own added.
inline constexpr std::uint64_t format_hole = ~std::uint64_t{0};

/// What the Refs and prints of a user's kernel share. It lives while the body is traced.
class BodyScope {
 public:
  explicit BodyScope(bool checks, bool is_recorded = false);
  BodyScope(const BodyScope&) = delete;
  BodyScope& operator=(const BodyScope&) = delete;
  ~BodyScope();

  /// Null unless the function that is being traced is a user's kernel.
  static BodyScope* current();

  bool checks() const { return !faults_.empty(); }
  /// Whether `index` lies below `extent`. If not, the item's first such fault is kept, under the words `place`.
  Value check(const std::string& place, const Value& index, const Value& extent);
  /// Ends the body by reporting that fault. One report in all keeps a checked kernel small.
  void report_faults(int grid_axes);

  std::vector<PrintFormat>& formats() { return formats_; }
  /// The number that the next format will have in the kernel.
  Value next_format() const;

 private:
  struct Fault {
    Value site;
    Value index;
    Value extent;
  };

  BodyScope* outer_;
  std::uint64_t tracer_;
  bool is_recorded_;
  std::map<DType, Fault> faults_;  // by the type of the index
  std::vector<PrintFormat> formats_;
};

/// The launch's array `position`, which messages call `name`.
Ref argument_ref(std::size_t position, const ArrayForm& form, std::string name);

/// What stands for a number where a Ref is expected. Any use of it throws.
Ref number_in_place_of_array();

}  // namespace weft::kernel
