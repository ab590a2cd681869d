// Control flow and functions inside a kernel. Each body is run once, while tracing.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <weft/value.hpp>

namespace weft {

/// Runs `then` in the work items whose `condition` is not zero, and `otherwise` in the rest.
void if_(const Value& condition, const std::function<void()>& then, const std::function<void()>& otherwise = {},
         detail::SourceLine where = detail::SourceLine());

/// Repeats `body` as long as `condition` is not zero.
void while_(const std::function<Value()>& condition, const std::function<void()>& body,
            detail::SourceLine where = detail::SourceLine());

/// Runs `body` for begin, begin + 1, ... up to but without `end`. The counter has its bounds' type, else i32.
void for_(const Value& begin, const Value& end, const std::function<void(Value)>& body,
          detail::SourceLine where = detail::SourceLine());

/// The same in steps of `step`, which may be negative. A step of 0 runs nothing.
void for_(const Value& begin, const Value& end, const Value& step, const std::function<void(Value)>& body,
          detail::SourceLine where = detail::SourceLine());

/// Leaves the innermost `while_` or `for_`.
void break_();

/// Goes on to the next round of the innermost `while_` or `for_`.
void continue_();

/// Ends the work item. Inside a DeviceFunction it ends the call instead, with these results.
void return_(const Values& results = {});

/// A function that kernels call. It is traced and compiled once in a kernel for each combination of argument types,
/// however often it is called. It sees its arguments alone: no Ref, no id and no Value of the caller.
/// It may call other functions, but not itself.
class DeviceFunction {
 public:
  using Body = std::function<Values(const Values&)>;

  DeviceFunction(std::string name, Body body);

  /// Weak arguments take the type that the typed ones meet in, if it can hold them, else i32 or f32.
  Values operator()(const Values& arguments) const;

 private:
  struct Definition;
  std::shared_ptr<const Definition> definition_;
};

}  // namespace weft
