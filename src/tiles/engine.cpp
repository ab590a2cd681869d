#include "tiles/engine.hpp"

#include <algorithm>
#include <atomic>
#include <weft/creation.hpp>

#include "tiles/execution.hpp"
#include "tiles/peers.hpp"
#include "tiles/text.hpp"

namespace weft::tiles::detail {
namespace {

// After each stretch of tasks, submission waits until the backlog is small. That bounds memory.
constexpr std::uint64_t stretch = 512;
constexpr std::int64_t most_backlog = 2048;

constexpr Digest pacing{1}, waiting{2}, collecting{3};

std::atomic<Engine*> running = nullptr;
std::atomic<std::uint64_t> engines = 0;

}  // namespace

Engine& Engine::current(const char* operation) {
  if (Workers::is_worker_thread()) {
    refuse<Error>(operation, "it was called inside a task, which cannot submit or wait for others; pass futures to ",
                  "spawn as inputs");
  }
  Engine* const engine = running;
  if (engine != nullptr) return *engine;
  refuse<Error>(operation, engines > 0 ? "the tiles::Runtime has ended" : "there is no tiles::Runtime; make one first");
}

Engine::Engine(std::vector<Device> devices)
    : world_(std::move(devices)),
      serial_(++engines),
      pinned_(world_.ranks() > 1 ? PinnedPool::for_devices(world_.devices) : nullptr),
      graph_(std::make_unique<Graph>(world_.ranks() > 1)),
      workshop_(std::make_unique<Workshop>(world_)),
      peers_(std::make_unique<Peers>(world_, *graph_, workshop_->monitor, workshop_->backlog)),
      history_(std::make_unique<Digest>()) {
  running = this;
}

// StarPU's thread may be in the last lines of a callback until the graph has ended.
Engine::~Engine() { graph_.reset(); }

bool Engine::end() {
  const std::lock_guard lock(mutex_);
  running = nullptr;
  drop_copies();
  Agreement agreement = peers_->agree(*history_, Peers::leaving);
  while (!agreement.same_purpose) agreement = peers_->agree(*history_, Peers::leaving);
  if (agreement.same_tasks) workshop_->backlog.wait_until_at_most(0);
  workshop_->workers.stop();
  return agreement.same_tasks;
}

Monitor& Engine::monitor() { return workshop_->monitor; }

const Node& Engine::node_of(const char* operation, const Future& future) const {
  const Node* const node = Access::node(future).get();
  if (node == nullptr)
    refuse<ValueError>(operation, "a Future holds nothing: it was default-constructed or moved from");
  if (node->runtime != serial_) refuse<Error>(operation, "an operand is from a tiles::Runtime that has ended");
  return *node;
}

void Engine::agree(const char* operation, const Digest& purpose) {
  const Agreement agreement = peers_->agree(*history_, purpose);
  if (agreement.same_tasks && agreement.same_purpose) return;
  const std::string cause = agreement.leaving_rank >= 0 ? cat("rank ", agreement.leaving_rank, " has ended its Runtime")
                            : agreement.same_tasks      ? "the ranks wait for different things"
                                                        : "the ranks have submitted different tasks";
  refuse<Error>(operation, cause, "; every rank must submit the same tasks, and make the same calls that wait");
}

Future Engine::new_future(const Task& task) {
  if (tasks_ % stretch == stretch - 1) {
    agree("spawn", pacing);
    std::erase_if(copied_, [](const std::weak_ptr<Node>& node) { return node.expired(); });
    workshop_->backlog.wait_until_at_most(most_backlog);
  }
  history_->add(static_cast<std::uint64_t>(task.place.rank) << 32 | task.inputs.size());
  for (const Future& input : task.inputs) history_->add(Access::node(input)->number);
  ++tasks_;
  std::uint64_t turn = task.turn == Turn::with_inputs && !task.inputs.empty() ? 0 : tasks_;
  for (const Future& input : task.inputs) turn = std::max(turn, Access::node(input)->turn);
  Future future;
  Access::node(future) = std::make_shared<Node>(Node{serial_, tasks_, task.place, task.tile.has_value(), turn});
  return future;
}

std::shared_ptr<Visit> Engine::bring(const std::shared_ptr<Node>& node, int rank) {
  const int owner = node->place.rank, own = world_.rank;
  if (own != owner && own != rank) return nullptr;
  if (!node->visit && node->sent_to.empty()) copied_.push_back(node);
  if (own == rank) {
    if (!node->visit)
      node->visit = std::make_shared<Visit>(own == owner ? node->result : peers_->receive(owner), workshop_->store);
    return node->visit;
  }
  if (std::ranges::count(node->sent_to, rank) == 0) {
    node->sent_to.push_back(rank);
    peers_->send(node->result, node->number, rank);
  }
  return nullptr;
}

void Engine::drop_copies() {
  history_->add(~std::uint64_t{0});  // it decides what is sent again
  for (const std::weak_ptr<Node>& each : copied_) {
    if (const std::shared_ptr<Node> node = each.lock()) {
      node->visit.reset();
      node->sent_to.clear();
    }
  }
  copied_.clear();
}

Future Engine::submit(Task task) {
  for (const Future& input : task.inputs) node_of(task.name.c_str(), input);
  const std::lock_guard lock(mutex_);
  Future future = new_future(task);
  std::vector<Execution::Input> operands;
  operands.reserve(task.inputs.size());
  for (const Future& input : task.inputs)
    operands.push_back({bring(Access::node(input), task.place.rank), Access::order(input)});
  if (task.place.rank != world_.rank) return future;

  Node& node = *Access::node(future);
  Signal done = graph_->new_signal();
  node.result = std::make_shared<Result>(done);
  std::vector<Signal> turns;
  turns.reserve(operands.size());
  for (const Execution::Input& operand : operands) turns.push_back(operand.visit->result().turn(*graph_));
  auto execution = std::make_unique<Execution>(*workshop_, std::move(task), node, std::move(operands));
  execution->inputs = std::move(turns);
  execution->output = std::move(done);
  workshop_->monitor.submitted();
  workshop_->backlog.add();
  graph_->add(std::move(execution));
  return future;
}

// The task itself gives nothing. It leaves its arrays for one more task each, on the same rank, to hand on.
std::vector<Future> Engine::submit_many(Task task, int count, std::function<Arrays(const Arrays&)> body) {
  const auto made = std::make_shared<Arrays>();
  task.body = [made, count, body = std::move(body), is_users = task.kind == BodyKind::user](const Arrays& in) {
    Arrays values = body(in);
    if (std::ssize(values) != count)
      throw ValueError(
          cat("its body gave ", values.size(), values.size() == 1 ? " array" : " arrays", ", not ", count));
    for (Array& value : values) {
      if (!value.has_value()) throw ValueError("its body gave an Array that holds nothing");
      if (is_users) value = copy_on_default_device(value);
    }
    eval_together(values);
    *made = std::move(values);
    return weft::empty({0}, u8);
  };
  Task pick{task.name, task.tile, task.place, {}, {}, BodyKind::view, Turn::urgent};
  pick.inputs = {submit(std::move(task))};
  std::vector<Future> futures;
  for (int i = 0; i < count; ++i) {
    pick.body = [made, i](const Arrays&) { return std::move((*made)[i]); };
    futures.push_back(submit(pick));
  }
  return futures;
}

Future Engine::refer(const Task& task, std::function<Array(Device)> read, std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Future future = new_future(task);
  if (task.place.rank != world_.rank) return future;
  const auto result = Access::node(future)->result = std::make_shared<Result>(nullptr);
  result->set(std::move(read), bytes);
  return future;
}

Future Engine::run_now(Task task) {
  const std::lock_guard lock(mutex_);
  Future future = new_future(task);
  if (task.place.rank != world_.rank) return future;
  Node& node = *Access::node(future);
  node.result = std::make_shared<Result>(nullptr);
  Execution(*workshop_, std::move(task), node, {}).run_here();
  return future;
}

// A tile draws any number of tasks to its rank, and another result just one: so a chain stays put, and the many readers
// of one result spread out.
int Engine::choose_rank(const std::vector<int>& ranks, const std::vector<Future>& inputs) {
  for (const Future& input : inputs) node_of("spawn", input);
  if (ranks.size() == 1) return ranks[0];
  const std::lock_guard lock(mutex_);
  Node* leader = nullptr;
  for (const Future& input : inputs) {
    Node& node = *Access::node(input);
    if (!std::ranges::binary_search(ranks, node.place.rank) || (!node.is_tile && node.followers > 0)) continue;
    if (leader == nullptr || node.followers < leader->followers) leader = &node;
  }
  if (leader == nullptr) return ranks[turn_++ % ranks.size()];
  ++leader->followers;
  return leader->place.rank;
}

void Engine::collect(const char* operation, const std::vector<Future>& futures, Device device,
                     const std::function<void(std::size_t, const Array&)>& use) {
  Digest purpose = collecting;
  for (const Future& future : futures) purpose.add(node_of(operation, future).number);
  std::vector<std::shared_ptr<Visit>> visits;
  {
    const std::lock_guard lock(mutex_);
    agree(operation, purpose);
    for (const Future& future : futures) {
      visits.push_back(bring(Access::node(future), world_.rank));
      for (int step = 1; step < world_.ranks(); ++step)
        bring(Access::node(future), (world_.rank + step) % world_.ranks());
    }
    drop_copies();
  }
  FailurePtr failure;
  for (std::size_t i = 0; i < visits.size(); ++i) {
    const std::shared_ptr<Visit> visit = std::move(visits[i]);
    if (const Signal pending = visit->result().pending()) pending->wait();
    failure = earlier(failure, visit->result().failure());
    if (!failure) use(i, rearranged(visit->anywhere(device), Access::order(futures[i])));
  }
  if (failure) throw TaskFailed(failure->message);
}

void Engine::wait() {
  const std::lock_guard lock(mutex_);
  agree("Runtime::wait", waiting);
  drop_copies();
  workshop_->backlog.wait_until_at_most(0);
  agree("Runtime::wait", waiting);
  for (const Device& device : world_.devices) device.synchronize();
}

void Engine::cancel() { ++workshop_->cancellations; }

Engine::Operation::Operation(const char* name) : engine(current(name)) {
  const std::lock_guard lock(engine.mutex_);
  ++engine.open_operations_;
}

Engine::Operation::~Operation() {
  const std::lock_guard lock(engine.mutex_);
  if (--engine.open_operations_ == 0) engine.drop_copies();
}

}  // namespace weft::tiles::detail
