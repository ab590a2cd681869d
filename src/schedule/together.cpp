#include "schedule/together.hpp"

#include <deque>
#include <map>
#include <numeric>
#include <unordered_set>

#include "array/claim.hpp"
#include "array/listener.hpp"
#include "schedule/epilogue.hpp"
#include "schedule/rows.hpp"

namespace weft::ops {
namespace {

using array::view_of;

/// More outputs than this gain little, and leave too few buffers for the operands.
constexpr std::size_t most_outputs = 4;
/// So many share a launch. Equal groups then make one kernel, which is compiled once.
std::size_t most_members(const Target& target) { return target.is_cpu || target.loops_over_items ? 8 : 32; }

/// On a CPU a larger array hides the cost of a launch, and gains from a schedule of its own. On a GPU each launch also
/// ends with most of the cores idle.
constexpr std::int64_t most_small_elements = 1 << 18, most_gpu_elements = 1 << 28;

/// Stores that share a fusion.
struct Member {
  explicit Member(const Shape& shape) : fusion(shape) {}

  std::vector<Store*> stores;
  Fusion fusion;
  std::vector<Fusion::Output> outputs;

  std::int64_t size() const { return element_count(fusion.shape()); }

  bool is_large() const { return size() > most_small_elements; }

  bool reduces() const {
    return std::ranges::any_of(stores, [](const Store* store) {
      const Node* const node = view_of(store->source).storage->pending.get();
      return node != nullptr && node->reduces;
    });
  }

  bool may_share_launch(const Target& target) const {
    constexpr std::size_t most_steps = 48;  // a large member's code is unrolled
    const bool takes_large = !target.is_cpu && !target.loops_over_items && fusion.steps().size() <= most_steps;
    const auto is_plain = [](const Fusion::Stream& each) {
      return each.walk.strides[0] == 0 || each.walk.strides[0] == 1;
    };
    return fusion.rank() == 1 && !fusion.has_rows() &&
           size() <= (takes_large ? most_gpu_elements : most_small_elements) &&
           std::ranges::all_of(fusion.streams(), is_plain);
  }
};

/// The pending elementwise nodes of the source's size that are under it.
std::vector<const Storage*> nodes_under(const Array& source) {
  std::vector<const Storage*> found;
  const auto visit = [&](const Array& each) {
    if (!each.has_value() || !is_pending_elementwise(each)) return;
    const Storage* const storage = view_of(each).storage.get();
    if (element_count(storage->pending->shape) == source.size() && std::ranges::count(found, storage) == 0)
      found.push_back(storage);
  };
  visit(source);
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (const Operand& operand : found[i]->pending->operands()) visit(operand.array);
  }
  return found;
}

std::deque<Member> grouped(std::vector<Store>& stores, const Target& target) {
  // Each store leads to an earlier one that it shares a node with, or to itself.
  std::vector<std::size_t> leaders(stores.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader = [&](std::size_t i) {
    while (leaders[i] != i) i = leaders[i];
    return i;
  };
  std::map<const Storage*, std::size_t> first_users;
  for (std::size_t i = 0; i < stores.size(); ++i) {
    for (const Storage* node : nodes_under(stores[i].source)) {
      const std::size_t own = leader(i), other = leader(first_users.try_emplace(node, i).first->second);
      if (stores[own].source.shape() == stores[other].source.shape())
        leaders[std::max(own, other)] = std::min(own, other);
    }
  }
  const std::size_t most = std::clamp<std::size_t>(static_cast<std::size_t>(target.max_buffers) / 4, 1, most_outputs);
  std::deque<Member> members;
  std::map<std::size_t, Member*> open;
  for (std::size_t i = 0; i < stores.size(); ++i) {
    Member*& member = open[leader(i)];
    if (member == nullptr || member->stores.size() == most) member = &members.emplace_back(stores[i].source.shape());
    member->stores.push_back(&stores[i]);
  }
  return members;
}

void plan(DeviceState& device, Member& member) {
  const Shape shape = member.fusion.shape();
  const Fusion::Options options{std::ssize(member.stores), rows_may_fuse(device.target, shape),
                                std::ranges::all_of(member.stores, &Store::is_fresh) && may_be_epilogue(device, shape)};
  member.fusion.plan(device, options, [&] {
    member.outputs.clear();
    for (const Store* store : member.stores) member.outputs.push_back({member.fusion.add(view_of(store->source)), 0});
  });
}

/// The targets' storages that some kernel reads anywhere but where it writes them itself.
std::unordered_set<const Storage*> read_elsewhere(const std::deque<Member>& members) {
  std::unordered_set<const Storage*> found;
  for (const Member& member : members) {
    for (const Fusion::Stream& stream : member.fusion.streams()) {
      const auto is_in_place = [&](const Store* store) {
        const View& target = view_of(store->target);
        return target.storage.get() == stream.storage && target.type == stream.type && !stream.wraps &&
               stream.walk.same(Walk::of(target.layout, member.fusion.rank()), member.fusion.rank());
      };
      if (std::ranges::none_of(member.stores, is_in_place)) found.insert(stream.storage);
    }
  }
  return found;
}

/// A GPU's item takes so many elements of a chunk.
constexpr std::int64_t gpu_run = 4;

/// In a GPU's kernel. All the loads come first, since none may pass a store.
void compute_chunk(const FusedCode& code, std::span<const Fusion::Output> outputs, const Value& start,
                   std::int64_t lanes) {
  std::deque<FusedCode::Point> points;
  for (std::int64_t k = 0; k < gpu_run; ++k) {
    FusedCode::Point& point = points.emplace_back(code);
    point.coordinates[0] = (start + local_id() + k * lanes).astype(code.index());
    for (const Fusion::Output& output : outputs) point[output.step];
  }
  for (FusedCode::Point& point : points) point.store(outputs);
}

/// Each group takes a chunk of one member.
void run_side_by_side(DeviceState& device, std::span<Member* const> members) {
  const Target& target = device.target;
  if (members.size() == 1) return run_fusion(device, members[0]->fusion, members[0]->outputs);
  std::int64_t lanes = group_size(target, 256), groups = 0, work = 0;
  for (const Member* each : members)
    lanes = target.is_cpu ? std::min(lanes, fusion_lanes(target, each->fusion)) : lanes;
  const std::int64_t chunk = target.is_cpu ? 2048 : gpu_run * lanes;

  struct Slots {
    FusedCode code;
    NumberSlot size, first_group;
  };
  Launch launch(device, "together");
  std::deque<Slots> slots;
  for (const Member* each : members) {
    slots.push_back({FusedCode(launch, each->fusion), launch.integer(each->size(), i32), launch.integer(groups, i32)});
    for (const Fusion::Output& output : each->outputs)
      launch.depends_on(output.step, static_cast<std::uint16_t>(output.stream));
    if (!target.is_cpu) launch.depends_on(each->is_large());
    groups += ceil_div(each->size(), chunk);
    work += fusion_work(each->fusion);
  }
  launch.run(Extent::of_groups({groups, 1, 1}, lanes, work), [&] {
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Value start = (group_id(0, i32) - *slots[i].first_group) * chunk,
                  end = minimum(start + chunk, *slots[i].size);
      const auto compute = [&](const Value& place) {
        FusedCode::Point point(slots[i].code);
        point.coordinates[0] = place.astype(slots[i].code.index());
        point.store(members[i]->outputs);
      };
      if_(start >= 0 && start < end, [&] {
        const auto one_by_one = [&] { loop(start + local_id(), end, lanes, compute); };
        if (!target.is_cpu && !members[i]->is_large()) return one_by_one();
        if (!target.is_cpu)
          return if_(
              end - start == chunk, [&] { compute_chunk(slots[i].code, members[i]->outputs, start, lanes); },
              one_by_one);
        const Value whole = end & -lanes;
        loop(start, whole, lanes, [&](const Value& first) { compute(first + local_id()); });
        if_(whole + local_id() < end, [&] { compute(whole + local_id()); });
      });
    }
  });
}

void run(DeviceState& device, std::deque<Member>& members) {
  // A host's operands may be among the targets, so those go first.
  for (Member& member : members) {
    if (member.fusion.host() != nullptr) run_fusion(device, member.fusion, member.outputs);
  }
  std::vector<Member*> waiting;
  std::int64_t buffers = 0, number_bytes = 0;
  const auto flush = [&] {
    if (!waiting.empty()) run_side_by_side(device, std::exchange(waiting, {}));
    buffers = number_bytes = 0;
  };
  for (Member& member : members) {
    if (member.fusion.host() != nullptr) continue;
    member.fusion.simplify_axes(member.outputs[0].stream);
    if (!member.may_share_launch(device.target)) {
      run_fusion(device, member.fusion, member.outputs);
      continue;
    }
    if (waiting.size() == most_members(device.target) ||
        buffers + member.fusion.buffer_count() > device.target.max_buffers ||
        number_bytes + member.fusion.number_bytes() > device.target.number_bytes) {
      flush();
    }
    waiting.push_back(&member);
    buffers += member.fusion.buffer_count();
    number_bytes += member.fusion.number_bytes();
  }
  flush();
}

}  // namespace

bool is_pending_elementwise(const Array& array) {
  const Node* const node = view_of(array).storage->pending.get();
  return node != nullptr && node->reducer == nullptr && !node->is_opaque && node->layers == 0;
}

void store_together(DeviceState& device, std::vector<Store> stores) {
  std::erase_if(stores, [](const Store& each) { return each.source.size() == 0; });
  std::deque<Member> members = grouped(stores, device.target);
  // Reductions that cannot be fused are computed first, so that any member may load what their kernels store.
  for (Member& member : members) {
    if (members.size() == 1 || !member.reduces()) continue;
    plan(device, member);
    member.fusion.forget();
  }
  for (Member& member : members) plan(device, member);
  const std::unordered_set<const Storage*> busy = read_elsewhere(members);
  std::vector<Store> staged;
  for (Member& member : members) {
    for (std::size_t i = 0; i < member.stores.size(); ++i) {
      Array target = member.stores[i]->target;
      if (busy.contains(view_of(target).storage.get())) {
        staged.push_back({target, array::allocate("assign", target.shape(), target.dtype(), device), false});
        target = staged.back().source;
      }
      const View& view = view_of(target);
      member.outputs[i].stream =
          member.fusion.add_stream(Walk::of(view.layout, member.fusion.rank()), view.storage.get(), view.type);
    }
  }
  run(device, members);
  if (!staged.empty()) store_together(device, std::move(staged));
}

void compute_together(const std::vector<Array>& arrays) {
  std::map<DeviceState*, std::vector<const Array*>> by_device;
  for (const Array& each : arrays) by_device[&view_of(each).device()].push_back(&each);
  for (const auto& [device, list] : by_device) {
    const array::Claim claim(*device);
    claim.add_all([&arrays = list](auto visit) {
      for (const Array* each : arrays) visit(*view_of(*each).storage);
    });
    for (const Array* each : list) {
      if (!is_pending_elementwise(*each) || each->size() == 0) view_of(*each).storage->compute();
    }
    std::vector<Store> stores;
    std::unordered_set<const Storage*> listed;
    for (const Array* each : list) {
      const std::shared_ptr<Storage>& storage = view_of(*each).storage;
      if (!storage->pending || !listed.insert(storage.get()).second) continue;
      Node& node = *storage->pending;
      node.fused = false;
      stores.push_back({array::allocate(node.name, node.shape, node.type, *device),
                        array::make_array({storage, array::Layout::row_major(node.shape), node.type, false}), true});
    }
    store_together(*device, stores);
    for (const Store& store : stores)
      view_of(store.source).storage->fill(std::move(view_of(store.target).storage->buffer));
  }
}

}  // namespace weft::ops

void weft::eval_together(const std::vector<Array>& arrays) {
  std::vector<Array> real;
  for (const Array& each : arrays) {
    if (!array::view_of(each, "eval_together").storage->is_placeholder || !array::has_listener(each))
      real.push_back(each);
  }
  ops::compute_together(real);
}
