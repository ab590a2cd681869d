// Counts what interpreted kernels would cost on a GPU. The interpreter runs one item at a time, so this notes what each
// does, and afterwards puts together what the items of a warp would have done at once.
#pragma once

#include <map>
#include <span>
#include <weft/analysis.hpp>

#include "ir/ir.hpp"
#include "passes/target.hpp"

namespace weft::backends {

/// While it lives, it counts for the kernels that its thread interprets.
class CostCounter {
 public:
  /// A launch ends early, with the group that passes `most_items`.
  CostCounter(const Target& target, std::int64_t most_items);
  CostCounter(const CostCounter&) = delete;
  CostCounter& operator=(const CostCounter&) = delete;
  ~CostCounter();

  static CostCounter* current();

  /// An instruction with no line of a user's goes by its kernel's name and its memory.
  KernelAnalysis analysis() const;

  // For the interpreter.
  void start_launch(const ir::Kernel& kernel);
  /// False once enough have run.
  bool start_group();
  /// Before an item runs an instruction of the kernel's body.
  void note(std::size_t item, ir::Id id, const Bits* registers);
  /// When all the items have reached a barrier, or the end.
  void settle();

 private:
  struct Event {
    std::uint32_t warp;
    ir::Id run;          // the instructions between two markers or barriers
    std::uint64_t path;  // a hash of the rounds of the loops around it
    ir::Id id;
    std::uint32_t lane;
    std::int64_t value;  // the address in bytes, or the condition

    auto operator<=>(const Event&) const = default;
  };
  /// One instruction, as a warp ran it once.
  using Request = std::span<const Event>;

  struct Item {
    std::vector<std::uint64_t> rounds;
    int events = 0;  // since the last barrier
  };

  const ir::Inst& inst_of(Request request) const { return kernel_->main[request[0].id]; }
  LineCost& cost_of(Request request);
  void count_run(std::vector<Request>& requests);
  void count_sectors(std::span<const Request> requests);
  void count_conflicts(std::span<Request> requests);

  KernelAnalysis totals_;
  std::int64_t most_items_, launch_items_ = 0;
  CostCounter* outer_;
  const ir::Kernel* kernel_ = nullptr;
  std::vector<ir::Id> runs_;
  std::vector<bool> ends_loop_;
  std::vector<LineCost*> known_;  // by instruction
  std::vector<Item> items_;
  std::vector<Event> events_;
  /// By the file, the number of the line, and the kind.
  std::map<std::tuple<std::string, int, LineCost::Kind>, LineCost> costs_;
};

}  // namespace weft::backends
