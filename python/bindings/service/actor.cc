// Runs Python environments in the C++ actor loop. rollpack/_envs/group.py has their interface.

#include <array>
#include <memory>
#include <type_traits>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/service/peers.h"
#include "python/bindings/service/service.h"
#include "rollpack/actors/program.h"
#include "rollpack/actors/stop_signals.h"

namespace rollpack::python {
namespace {

// Runs `call` under the GIL. If Python raises, rollpack._envs.errors.report logs the exception and
// words the returned status.
template <typename Call>
std::invoke_result_t<Call> InPython(Call call) {
  const nb::gil_scoped_acquire gil;
  try {
    return call();
  } catch (const nb::python_error& error) {
    const auto [is_usage, text] = nb::cast<std::pair<bool, std::string>>(
        nb::module_::import_("rollpack._envs.errors").attr("report")(error.value()));
    return is_usage ? Invalid(text) : absl::InternalError(text);
  }
}

// Shares a Python object that is closed when its last owner lets go of it.
SharedObject ShareUntilClosed(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            InPython([held] {
              const std::unique_ptr<nb::object> owned(held);
              owned->attr("close")();
              return absl::OkStatus();
            }).IgnoreError();
          }};
}

class PythonGroup final : public EnvGroup {
 public:
  // Needs the GIL.
  explicit PythonGroup(const nb::object& group) : group_(ShareUntilClosed(group)) {
    ReadStep(group.attr("first"));
    size_ = nb::cast<int64_t>(group.attr("size"));
  }

  int64_t size() const override { return size_; }
  Act act() const override { return act_; }

 private:
  void ReadStep(const nb::object& step) {
    *arrays_ = step.attr("arrays")();
    const nb::object& all = *arrays_;
    act_ = {.observations = ValuesOf<uint8_t>(all[0]),
            .rewards = ValuesOf<float>(all[1]),
            .terminated = ValuesOf<uint8_t>(all[2]),
            .truncated = ValuesOf<uint8_t>(all[3]),
            .final_observations = ValuesOf<uint8_t>(all[4]),
            .idle = ValuesOf<uint8_t>(all[5]),
            .scores = ValuesOf<float>(all[6]),
            .game_goes_on = ValuesOf<uint8_t>(all[7]),
            .waiting = ValuesOf<uint8_t>(all[8]),
            .info_names = nb::cast<std::string_view>(all[9]),
            .info_rows = ValuesOf<uint32_t>(all[10]),
            .info_values = ValuesOf<float>(all[11])};
  }

  absl::Status Apply(std::span<const int64_t> choices, std::span<const float> values) override {
    return InPython([&] {
      ReadStep(group_->attr("step")(values.empty() ? Copied(choices) : Copied(values)));
      return absl::OkStatus();
    });
  }

  SharedObject group_;
  SharedObject arrays_ = Share({});  // What `act_` points into.
  int64_t size_ = 0;
  Act act_;
};

absl::StatusOr<EnvSource> Find(const EnvRequest& request, const EnvUse& use) {
  return InPython([&]() -> absl::StatusOr<EnvSource> {
    constexpr std::array kRoles = {"train", "eval", "check"};
    const nb::module_ module = nb::module_::import_("rollpack._envs.find");
    const nb::object python_use = module.attr("Use")(
        kRoles[static_cast<size_t>(use.role)], use.welcome.flat, use.welcome.envs,
        use.welcome.timeout_ms / 1000.0, use.first_size, use.first_seed);
    const SharedObject source = ShareUntilClosed(
        module.attr("find")(request.name, request.kwargs, request.is_from_command_line, python_use,
                            request.adapters, request.wrappers_are_from_command_line));
    const auto make = [source](int64_t size, uint64_t seed) {
      return InPython([&]() -> absl::StatusOr<std::unique_ptr<EnvGroup>> {
        return std::make_unique<PythonGroup>(source->attr("make")(size, seed));
      });
    };
    return EnvSource{EnvSpecFrom(source->attr("spec")), make};
  });
}

absl::StatusOr<PythonHost::ChooseMove> FindMcts(const EnvRequest& request, uint64_t seed) {
  return InPython([&]() -> absl::StatusOr<PythonHost::ChooseMove> {
    const SharedObject choose = Share(nb::module_::import_("rollpack._envs.mcts")
                                          .attr("mcts_player")(request.name, request.kwargs, seed));
    return [choose](std::span<const int64_t> moves) {
      return InPython([&]() -> absl::StatusOr<int64_t> {
        return nb::cast<int64_t>((*choose)(std::vector(moves.begin(), moves.end())));
      });
    };
  });
}

absl::Status EvaluateApart(const Evaluate& request, const std::stop_token& stop) {
  return InPython([&] {
    nb::module_::import_("rollpack._envs.apart")
        .attr("evaluate")(request.number, request.episodes, request.max_steps,
                          nb::cpp_function([&] { return stop.stop_requested(); }));
    return absl::OkStatus();
  });
}

}  // namespace

void BindActor(nb::module_& module) {
  module.def("run_actor", [](const std::vector<nb::bytes>& given) {
    std::vector<std::string> arguments(given.size());
    std::ranges::transform(given, arguments.begin(), &nb::bytes::c_str);
    return WithoutGil([&] {
      const StopSignals signals;
      const int status =
          RunActorProgram(arguments, {Find, FindMcts, EvaluateApart, signals.token()});
      return StopSignals::received() != 0 ? -StopSignals::received() : status;
    });
  });
}

}  // namespace rollpack::python
