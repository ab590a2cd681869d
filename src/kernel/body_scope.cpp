#include "kernel/body_scope.hpp"

#include <weft/group.hpp>
#include <weft/kernel.hpp>

#include "base/settings.hpp"
#include "runtime/faults.hpp"
#include "trace/tracer.hpp"

namespace weft::kernel {
namespace {

thread_local BodyScope* innermost = nullptr;

}  // namespace

bool checks_indices(const Target& target) { return settings().check || target.name.starts_with("reference"); }

BodyScope::BodyScope(bool checks, bool is_recorded)
    : outer_(innermost), tracer_(trace::Tracer::current().serial()), is_recorded_(is_recorded) {
  for (const DType type : {i32, u32, i64, u64}) {
    if (checks)
      faults_.emplace(type, Fault{trace::constant(0, u32), trace::constant(0, type), trace::constant(0, type)});
  }
  innermost = this;
}

BodyScope::~BodyScope() { innermost = outer_; }

BodyScope* BodyScope::current() {
  const trace::Tracer* tracer = trace::Tracer::current_or_null();
  return innermost != nullptr && tracer != nullptr && tracer->serial() == innermost->tracer_ ? innermost : nullptr;
}

Value BodyScope::next_format() const {
  const Value number = trace::constant(formats_.size(), u32);
  return is_recorded_ ? trace::emit(ir::Op::hole, u32, {number}, format_hole) : number;
}

Value BodyScope::check(const std::string& place, const Value& index, const Value& extent) {
  DType type = itemsize(index.dtype()) < 4 ? i32 : index.dtype();
  if (extent.dtype() == i64 && type != u64) type = i64;
  const Value at = index.astype(type), limit = extent.astype(type);
  const Value valid = at >= 0 && at < limit;

  Fault& fault = faults_.at(type);
  const Value keep = valid || fault.site != 0;
  fault.index = where(keep, fault.index, at);
  fault.extent = where(keep, fault.extent, limit);
  fault.site = where(keep, fault.site, runtime::fault_site(place));
  return valid;
}

void BodyScope::report_faults(int grid_axes) {
  trace::Tracer::current().close_guards();  // an item that has returned still reports
  for (const auto& entry : faults_) {
    const Fault& fault = entry.second;
    if_(fault.site != 0, [&] {
      Values item;
      for (int axis = 0; axis < grid_axes; ++axis) item.push_back(global_id(axis));
      runtime::report_fault(trace::Memory::buffer(fault_slot, u32), fault.site, fault.index, fault.extent, item);
    });
  }
}

}  // namespace weft::kernel
