// Python environments in the actor's loop. rollpack/_envs/group.py says what they must offer.

#include <memory>
#include <type_traits>

#include <nanobind/stl/pair.h>

#include "actors/program.h"
#include "python/bindings/peers.h"
#include "python/bindings/service.h"

namespace rollpack::python {
namespace {

// An object that any thread may let go of.
using Shared = std::shared_ptr<nb::object>;

Shared Share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

// Takes the GIL for `call`, and has Python report what it raises.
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

class PythonGroup final : public EnvGroup {
 public:
  // Needs the GIL.
  explicit PythonGroup(const nb::object& group) : group_(Share(group)) {
    Take(group.attr("first"));
    size_ = nb::cast<int64_t>(group.attr("size"));
  }

  ~PythonGroup() override {
    InPython([&] {
      group_->attr("close")();
      return absl::OkStatus();
    }).IgnoreError();
  }

  int64_t size() const override { return size_; }
  Act act() const override { return act_; }

 private:
  void Take(const nb::object& step) {
    *arrays_ = step.attr("arrays")();
    const nb::object& all = *arrays_;
    act_ = {.observations = ValuesOf<uint8_t>(all[0]),
            .rewards = ValuesOf<float>(all[1]),
            .terminated = ValuesOf<uint8_t>(all[2]),
            .truncated = ValuesOf<uint8_t>(all[3]),
            .final_observations = ValuesOf<uint8_t>(all[4]),
            .idle = ValuesOf<uint8_t>(all[5]),
            .scores = ValuesOf<float>(all[6]),
            .game_goes_on = ValuesOf<uint8_t>(all[7])};
  }

  absl::Status Apply(std::span<const int64_t> choices, std::span<const float> values) override {
    return InPython([&] {
      Take(group_->attr("step")(values.empty() ? Copied(choices) : Copied(values)));
      return absl::OkStatus();
    });
  }

  Shared group_;
  Shared arrays_ = Share({});  // What `act_` points into.
  int64_t size_ = 0;
  Act act_;
};

absl::StatusOr<EnvSource> Find(const EnvRequest& request, bool flat) {
  return InPython([&]() -> absl::StatusOr<EnvSource> {
    const Shared source =
        Share(nb::module_::import_("rollpack._envs.find")
                  .attr("find")(request.name, request.kwargs, request.is_own_choice, flat));
    const auto make = [source](int64_t size, uint64_t seed) {
      return InPython([&]() -> absl::StatusOr<std::unique_ptr<EnvGroup>> {
        return std::make_unique<PythonGroup>(source->attr("make")(size, seed));
      });
    };
    return EnvSource{EnvSpecFrom(source->attr("spec")), make};
  });
}

}  // namespace

void BindActor(nb::module_& module) {
  module.def("run_actor", [](const std::vector<nb::bytes>& given) {
    std::vector<std::string> arguments(given.size());
    std::ranges::transform(given, arguments.begin(), &nb::bytes::c_str);
    return WithoutGil([&] { return RunActorProgram(arguments, Find); });
  });
}

}  // namespace rollpack::python
