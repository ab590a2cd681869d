#include <atomic>
#include <latch>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "tiles/support.hpp"

namespace weft::test {
namespace {

using tiles::spawn;
using tiles::TaskFailed;

class Tasks : public WithRuntime {};
class Scopes : public WithRuntime {};
class Faults : public WithRuntime {};
class Visibility : public WithRuntime {};

Array pass(const Inputs& in) { return in[0]; }

Future failing(const std::string& name, const std::string& message) {
  return spawn(name, [=](const Inputs&) -> Array { throw std::runtime_error(message); });
}

float value_of(const Future& future) { return future.fetch().item<float>(); }

TEST_F(Tasks, RandomGraphsWithFailuresMatchASerialRun) {
  struct Expected {
    std::int32_t value;
    std::optional<int> failed;
  };
  for (unsigned seed = 0; seed < 3; ++seed) {
    Dice dice(seed);
    std::vector<Future> futures;
    std::vector<Expected> serial;
    const auto check = [&](std::size_t i) {
      const auto fetch = [&] { return futures[i].fetch().item<std::int32_t>(); };
      if (!serial[i].failed) {
        EXPECT_EQ(fetch(), serial[i].value);
        return;
      }
      const std::string number = std::to_string(*serial[i].failed);
      EXPECT_TRUE(throws<TaskFailed>(fetch, {"\"task " + number + '"', "fault " + number}));
    };
    for (int task = 0; task < 700; ++task) {
      const bool fails = dice.between(0, 99) == 0;
      std::vector<Future> inputs;
      Expected expected{task, fails ? std::optional(task) : std::nullopt};
      for (std::int64_t count = task == 0 ? 0 : dice.between(0, task % 50 == 0 ? 20 : 2); count > 0; --count) {
        const std::int64_t input = dice.between(std::max(task - 40, 0), task - 1);
        inputs.push_back(futures[input]);
        expected.value = (expected.value * 3 + serial[input].value) % 1009;
        if (serial[input].failed) expected.failed = std::min(*serial[input].failed, expected.failed.value_or(task));
      }
      const auto body = [=](const Inputs& in) {
        if (fails) throw std::runtime_error("fault " + std::to_string(task));
        std::int32_t value = task;
        for (const Array& each : in) value = (value * 3 + each.item<std::int32_t>()) % 1009;
        return asarray(std::vector{value});
      };
      const std::array scopes{Scope::any(), Scope::on(second()), Scope::rank(int(dice.between(0, ranks() - 1)))};
      futures.push_back(with_scope(scopes.at(dice.between(0, 2)),
                                   [&] { return spawn("task " + std::to_string(task), body, inputs); }));
      serial.push_back(expected);
      if (dice.between(0, 199) == 0) check(dice.between(0, task));
    }
    for (std::size_t task = 0; task < futures.size(); task += 17) check(task);
  }
}

TEST_F(Tasks, NobodyCanChangeAResult) {
  const Array held = ones({1});
  const Future source = spawn("source", [=](const Inputs&) { return held; });
  source.fetch(first()).assign(5);
  held.assign(6);
  const auto write = [](const Inputs& in) {
    in[0].assign(7);
    return in[0];
  };
  EXPECT_TRUE(throws<TaskFailed>([&] { spawn("writer", write, {source}).fetch(); }, {"writer", "read-only"}));
  EXPECT_EQ(value_of(source), 1);
}

TEST_F(Tasks, GiveEmptyAndRankZeroArraysAndViews) {
  for (const Array& value : {zeros({0, 3}, i8), full({}, 2.5, f16), flip(arange(6, i32).reshape({2, 3}).T(), 0)}) {
    const Future made = spawn("made", [=](const Inputs&) { return value; });
    const Future moved = with_scope(Scope::rank(ranks() - 1), [&] { return spawn("moved", pass, {made, made}); });
    EXPECT_TRUE(matches(moved.fetch(), value));
    EXPECT_EQ(moved.fetch(second()).device(), second());
  }
}

TEST_F(Tasks, RunOnAllDevicesAtOnce) {
  constexpr int count = 6;
  std::vector<Device> devices;
  devices.reserve(count);
  for (int i = 0; i < count; ++i) devices.push_back(device("reference,max-buffers=" + std::to_string(8 + i)));
  runtime.emplace(devices);
  std::latch all_running(count);
  const auto meet = [&](const Inputs&) {
    all_running.arrive_and_wait();
    return ones({1});
  };
  for (int i = 0; i < count * ranks(); ++i) spawn("meet", meet);
  runtime->wait();
  EXPECT_EQ(runtime->progress().finished, count);
}

TEST_F(Tasks, DoNotWaitForUnrelatedOnes) {
  std::latch released(1);
  const Future slow = with_scope(Scope::on(first()), [&] {
    return spawn("slow", [&](const Inputs&) {
      released.wait();
      return ones({1});
    });
  });
  with_scope(Scope::on(second()), [] {
    for (int i = 0; i < 3000; ++i) constant(i);
    EXPECT_EQ(value_of(constant(2)), 2);
  });
  released.count_down();
  EXPECT_EQ(value_of(slow), 1);
}

TEST_F(Tasks, MayComeFromSeveralThreadsOfOneProcess) {
  if (ranks() > 1) GTEST_SKIP() << "ranks must submit in one order";
  std::array<std::thread, 3> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([] {
      Future chain = constant(0);
      for (int i = 0; i < 300; ++i) chain = spawn("step", [](const Inputs& in) { return in[0] + 1; }, {chain});
      EXPECT_EQ(value_of(chain), 300);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_F(Tasks, ThatAreDroppedLeaveNothingBehind) {
  const auto run = [&](int count) {
    const Future shared = constant(1);
    for (int i = 0; i < count / 2; ++i) {
      const Future made = spawn("made", [](const Inputs&) { return empty({0}); }, {shared});
      with_scope(Scope::rank(i / 2 % ranks()), [&] { spawn("used", pass, {made}); });
    }
    runtime->wait();
  };
  const std::int64_t live = stats().live_bytes;
  run(10'000);
  const std::int64_t before = memory_in_use();
  run(ranks() == 1 ? 100'000 : 30'000);
  EXPECT_EQ(stats().live_bytes, live);
  EXPECT_LT(memory_in_use() - before, 24 << 20);  // what a full backlog takes, which the first run may not have had
}

TEST_F(Scopes, DecideWhereBodiesRunAndTheirArraysLand) {
  const Future source = constant(1);
  for (const Device& target : {first(), second()}) {
    for (int place = 0; place < ranks(); ++place) {
      const auto where = [&](const Inputs& in) {
        return full({1}, in[0].device() == target && zeros({1}).device() == target ? rank() : -1);
      };
      const Scope scope = (Scope::on(target) | Scope::rank(ranks())) & (Scope::rank(place) | Scope::rank(-1));
      EXPECT_EQ(value_of(with_scope(scope, [&] { return spawn("where", where, {source}); })), place);
    }
  }
}

TEST_F(Scopes, CountFromTheInsideAndEndWithAnException) {
  const auto on_second = [twin = second()](const Inputs&) { return full({1}, default_device() == twin); };
  with_scope(Scope::on(first()), [&] {
    EXPECT_EQ(with_scope(Scope::on(second()), [&] { return value_of(spawn("inner", on_second)); }), 1);
    EXPECT_TRUE(throws<ValueError>([] { with_scope(Scope::on(second()), [] { throw ValueError(""); }); }));
    EXPECT_EQ(value_of(spawn("outer", on_second)), 0);
  });
}

TEST_F(Scopes, ThatAreEmptyAreRefused) {
  const Device absent = device("reference,max-group=2");
  for (const Scope& scope : {Scope::on(first()) & Scope::on(second()), Scope::rank(ranks()), Scope::on(absent)}) {
    EXPECT_TRUE(throws<ValueError>([&] { with_scope(scope, [] { constant(1); }); }, {"scope is empty"}));
    EXPECT_TRUE(throws<ValueError>([&] { with_scope(scope, [] { tiles::ones({4}, f32, {2}); }); }, {"scope is empty"}));
  }
  EXPECT_EQ(value_of(constant(1)), 1);
}

TEST_F(Scopes, FindADeviceThatOneRankAloneHas) {
  const bool is_last = rank() == ranks() - 1;
  runtime.emplace(is_last ? std::vector{first(), second()} : std::vector{first()});
  const auto tell = [&](const Inputs&) { return full({1}, rank()); };
  EXPECT_EQ(with_scope(Scope::on(second()), [&] { return value_of(spawn("tell", tell)); }), ranks() - 1);
  EXPECT_TRUE(matches(sum(tiles::ones({9, 9}, f32, {2, 2})), full({}, 81)));
}

TEST_F(Faults, NameTheFirstTaskThatFailedAndLeaveTheRestRunning) {
  const Future early = failing("early", "no such tile"), late = failing("late", "other");
  const Future both = spawn("both", pass, {spawn("left", pass, {late}), spawn("right", pass, {early})});
  EXPECT_TRUE(throws<TaskFailed>([&] { both.fetch(); }, {"\"early\"", "no such tile", "rank 0", first().spec()}));
  EXPECT_TRUE(throws<TaskFailed>([] { spawn("odd", [](const Inputs&) -> Array { throw 3; }).fetch(); }, {"odd"}));
  EXPECT_TRUE(
      throws<TaskFailed>([] { spawn("no", [](const Inputs&) { return Array(); }).fetch(); }, {"holds nothing"}));
  EXPECT_EQ(value_of(constant(4)), 4);
}

TEST_F(Faults, OfLazyWorkBelongToTheTaskThatCausedThem) {
  const auto bad_take = [](const Inputs&) { return take(ones({3}), asarray(std::vector{7}), 0); };
  const auto bad_take_then_throw = [&](const Inputs& in) -> Array {
    bad_take(in).eval();
    throw std::runtime_error("gave up");
  };
  with_scope(Scope::on(first()) & Scope::rank(0), [&] {
    const Future lazy = spawn("lazy", bad_take), hasty = spawn("hasty", bad_take_then_throw), innocent = constant(1);
    EXPECT_TRUE(throws<TaskFailed>([&] { spawn("reader", pass, {lazy}).fetch(); }, {"\"lazy\"", "index 7"}));
    EXPECT_TRUE(throws<TaskFailed>([&] { hasty.fetch(); }, {"gave up"}));
    EXPECT_EQ(value_of(innocent), 1);
  });
  const auto huge = [](const Inputs&) { return ones({1 << 20, 1 << 20}); };
  EXPECT_TRUE(throws<TaskFailed>([&] { spawn("huge", huge).fetch(); }, {"\"huge\""}));
}

TEST_F(Faults, IncludeAMatrixThatIsNotPositiveDefinite) {
  const Array matrix = eye(12);
  matrix(9, 9) = -1;
  const TiledArray l = cholesky(tiles::distribute(matrix, {4, 4}));
  EXPECT_TRUE(throws<TaskFailed>([&] { l.gather(); }, {"cholesky [2, 2]", "not positive definite", "rows 8 to 11"}));
  EXPECT_TRUE(matches(l.tile({1, 1}).fetch(), eye(4)));
}

TEST_F(Faults, IncludeWaitingOrSubmittingInsideATask) {
  const Future one = constant(1);
  const TiledArray array = tiles::ones({2});
  const std::array<std::function<void()>, 5> misuses{[&] { one.fetch(); }, [&] { array.gather(); }, [] { constant(1); },
                                                     [&] { -array; }, [&] { runtime->wait(); }};
  for (const std::function<void()>& misuse : misuses) {
    const auto body = [&](const Inputs&) {
      misuse();
      return ones({1});
    };
    EXPECT_TRUE(throws<TaskFailed>([&] { spawn("nested", body).fetch(); }, {"nested", "inside a task"}));
  }
}

TEST_F(Faults, IncludeUseAfterTheRuntimeHasEnded) {
  const Future old = constant(1);
  const TiledArray array = tiles::ones({2});
  const Array fetched = old.fetch();
  runtime.reset();
  EXPECT_TRUE(throws<Error>([&] { old.fetch(); }, {"Runtime has ended"}));
  EXPECT_TRUE(throws<Error>([&] { array + 1; }, {"Runtime has ended"}));
  EXPECT_TRUE(throws<Error>([] { constant(1); }, {"Runtime has ended"}));
  runtime.emplace();
  EXPECT_TRUE(throws<Error>([&] { spawn("late", pass, {old}); }, {"Runtime that has ended"}));
  EXPECT_TRUE(throws<Error>([&] { array.gather(); }, {"Runtime that has ended"}));
  EXPECT_EQ(fetched.item<float>() + value_of(constant(1)), 2);
}

TEST_F(Faults, IncludeAGradientThroughTiles) {
  const auto total = [](const Array& x) { return sum(tiles::distribute(x, {1})).gather(first()); };
  EXPECT_TRUE(throws<ValueError>([&] { vjp(total, ones({4})); }, {"tiles::distribute", "gradient"}));
  const auto captured = [](const Array& x) { return spawn("sum", [x](const Inputs&) { return sum(x); }).fetch(); };
  EXPECT_TRUE(throws<TaskFailed>([&] { vjp(captured, ones({4})); }, {"gradient"}));
}

TEST_F(Faults, IncludeBadArguments) {
  EXPECT_TRUE(throws<ValueError>([] { Future().fetch(); }, {"holds nothing"}));
  EXPECT_TRUE(throws<ValueError>([] { spawn("t", pass, {Future()}); }, {"holds nothing"}));
  EXPECT_TRUE(throws<ValueError>([] { spawn("t", nullptr); }, {"empty"}));
  EXPECT_TRUE(throws<Error>([] { const tiles::Runtime another; }, {"already"}));
  const std::vector<Device> none_on_rank_0(rank() == 0 ? 0 : 1, first());
  EXPECT_TRUE(throws<ValueError>([&] { runtime.emplace(none_on_rank_0); }, {"rank 0 lists 0 devices"}));
  EXPECT_TRUE(throws<ValueError>([&] { runtime.emplace(std::vector{first(), first()}); }, {"twice"}));
}

TEST_F(Faults, IncludeRanksThatWaitForDifferentThings) {
  if (ranks() == 1) GTEST_SKIP() << "it needs several ranks";
  const Future a = constant(1), b = constant(2);
  EXPECT_TRUE(throws<Error>([&] { (rank() == 0 ? a : b).fetch(); }, {"wait for different things"}));
  EXPECT_EQ(value_of(b), 2);
  if (rank() == 0) {
    EXPECT_TRUE(throws<Error>([&] { a.fetch(); }, {"has ended its Runtime"}));
  }
}

TEST_F(Visibility, TheCallbackHearsOfEachTask) {
  std::vector<std::int64_t> heard;
  runtime->on_progress([&](const tiles::Progress& progress) { heard.push_back(progress.finished); });
  for (int i = 0; i < 10; ++i) constant(i);
  spawn("after", pass, {failing("bad", "no")});
  runtime->wait();
  const tiles::Progress progress = runtime->progress();
  EXPECT_EQ(progress.submitted, std::ssize(heard));
  for (std::size_t i = 0; i < heard.size(); ++i) EXPECT_EQ(heard[i], i + 1);

  runtime->on_progress([](const tiles::Progress&) { throw std::runtime_error("cancelled"); });
  EXPECT_TRUE(throws<TaskFailed>([] { constant(1).fetch(); }, {"cancelled"}));
  runtime->on_progress({});
  EXPECT_EQ(over_all_ranks(progress.finished), 12);
  EXPECT_EQ(over_all_ranks(progress.failed), 2);
}

TEST_F(Visibility, TheTraceHoldsEachRanksTasksAndTransfers) {
  const std::filesystem::path path = shared_folder() / "trace.json";
  const std::string odd = "a \"name\"\\\n\xFF";
  runtime->wait();  // for the sends of the path
  runtime->start_trace();
  const Future source = with_scope(Scope::on(first()) & Scope::rank(0),
                                   [&] { return spawn(odd, [](const Inputs&) { return ones({25}); }); });
  for (int each = 0; each < ranks(); ++each)
    with_scope(Scope::on(second()) & Scope::rank(each), [&] { spawn("reader", pass, {source}); });
  failing("bad", "why");
  runtime->save_trace(path);

  std::multiset<std::string> names;
  std::set<int> readers;
  std::int64_t bytes = 0;
  const nlohmann::json trace = nlohmann::json::parse(read_file(path));
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event.at("ph") != "X" && event.at("ph") != "b") continue;
    names.insert(event.at("name"));
    if (event.at("name") == "reader") readers.insert(event.at("pid").get<int>());
    bytes += event.at("args").value("bytes", 0);
    EXPECT_EQ(event.at("args").contains("error"), event.at("name") == "bad");
  }
  EXPECT_EQ(names.count("a \"name\"\\\n\uFFFD"), 1);
  EXPECT_EQ(names.count("copy from " + first().spec()), 1);
  EXPECT_EQ(readers.size(), ranks());
  EXPECT_EQ(bytes, 100 * ranks());
  EXPECT_TRUE(throws<FileError>([&] { runtime->save_trace(path / "below a file"); }, {"cannot write"}));
}

}  // namespace
}  // namespace weft::test
