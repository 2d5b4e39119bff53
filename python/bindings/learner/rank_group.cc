// The RankGroup whose collectives are those of torch.distributed. rollpack/_ranks/group.py is its
// other half.

#include <map>

#include <nanobind/stl/vector.h>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/learner/host.h"

namespace rollpack::python {
namespace {

class PythonRankGroup final : public RankGroup {
 public:
  explicit PythonRankGroup(nb::handle group)
      : RankGroup({nb::cast<int64_t>(group.attr("rank")), nb::cast<int64_t>(group.attr("size")),
                   nb::cast<int64_t>(group.attr("ranks_on_machine")),
                   nb::cast<int64_t>(group.attr("gpu")), nb::cast<std::string>(group.attr("host")),
                   nb::cast<bool>(group.attr("spreads_actors"))}),
        group_(group) {}

  absl::Status UseDevice(const std::string& device, const std::string& collective) override {
    return InHost([&] {
      group_.attr("use_device")(device, collective);
      return absl::OkStatus();
    });
  }

  absl::Status Sum(const Block& values, Stream stream) override {
    return InHost([&] {
      // The learner passes the same few blocks again and again, so each is imported once.
      nb::object& tensor = tensors_[values.data(0)];
      if (!tensor.is_valid()) {
        tensor = nb::module_::import_("torch.utils.dlpack")
                     .attr("from_dlpack")(FieldView(values, 0, /*torch=*/true,
                                                    nb::cast(values, nb::rv_policy::copy)));
      }
      group_.attr("sum")(tensor, reinterpret_cast<uintptr_t>(stream));
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::vector<std::string>> Exchange(const std::string& own) override {
    return InHost([&]() -> absl::StatusOr<std::vector<std::string>> {
      std::vector<std::string> all;
      for (const nb::handle one : group_.attr("exchange")(nb::bytes(own.data(), own.size()))) {
        const auto bytes = nb::cast<nb::bytes>(one);
        all.emplace_back(bytes.c_str(), bytes.size());
      }
      return all;
    });
  }

  void OnTraining() override {
    InHost([&] {
      group_.attr("on_training")();
      return absl::OkStatus();
    }).IgnoreError();
  }

  void Leave(const absl::Status& outcome) override {
    InHost([&] {
      const std::string error = Printable(MessageOf(outcome));
      group_.attr("leave")(nb::bytes(error.data(), error.size()));
      return absl::OkStatus();
    }).IgnoreError();
  }

 private:
  const nb::handle group_;
  std::map<const std::byte*, nb::object> tensors_;
};

}  // namespace

std::unique_ptr<RankGroup> CreateRankGroup(nb::handle group) {
  return std::make_unique<PythonRankGroup>(group);
}

}  // namespace rollpack::python
