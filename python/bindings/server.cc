// A server whose policy is a Python callable. rollpack/_answering.py prepares both ends of a call.

#include "service/server.h"

#include <algorithm>
#include <bit>

#include <nanobind/stl/pair.h>

#include "python/bindings/arrays.h"
#include "python/bindings/buffer.h"
#include "python/bindings/peers.h"
#include "python/bindings/service.h"
#include "service/configs.h"
#include "service/server_report.h"

namespace rollpack::python {
namespace {

// Made and destroyed under the GIL.
class PythonPolicy final : public Policy {
 public:
  PythonPolicy(nb::object answering, std::shared_ptr<Device> device, int64_t envs)
      : answering_(std::move(answering)), device_(std::move(device)), envs_(envs) {}

  absl::Status Prepare(const EnvSpec& spec) override {
    std::vector<Field> fields = spec.observation.fields();
    fields.insert(
        fields.end(),
        {{kStream, {}, DType::kInt64}, {kFirst, {}, DType::kBool}, {kQuery, {}, DType::kBool}});
    ASSIGN_OR_RETURN(const Spec row, Spec::Create(std::move(fields)));
    constexpr int64_t kMostBytes = int64_t{32} << 20;
    const int64_t most = std::max(envs_, std::min<int64_t>(kMostBytes / row.row_bytes(), 1 << 14));
    for (int64_t rows = 1; rows < 2 * most; rows *= 2) {
      ASSIGN_OR_RETURN(Block block, Block::Create(row, rows, device_));
      requests_.push_back(std::move(block));
    }
    spec_ = spec;
    return absl::OkStatus();
  }

  bool is_to_blame() const override { return true; }
  int64_t max_rows() const override { return requests_.empty() ? envs_ : requests_.back().rows(); }

  const Block& Request(int64_t rows) override {
    return requests_[std::bit_width(static_cast<uint64_t>(rows - 1))];
  }

  absl::StatusOr<Reply> Answer(int64_t rows) override {
    const nb::gil_scoped_acquire gil;
    try {
      if (!python_spec_.is_valid()) python_spec_ = ToPython(spec_);
      answer_ = answering_(python_spec_, nb::cast(Request(rows), nb::rv_policy::copy), rows);
      const auto known = nb::cast<nb::dict>(answer_[1]);
      const auto get = [&](const char* name) { return known.attr("get")(name); };
      extra_fields_ = SpecFrom(nb::cast<nb::dict>(answer_[2]));
      const std::optional<Rows> extras = borrowed_.RowsOf(extra_fields_, NamesOf(extra_fields_),
                                                          nb::cast<nb::dict>(answer_[3]), true);
      Reply reply = {.action_probs = ValuesOf<float>(get("action_probs")),
                     .sample_probs = ValuesOf<float>(get("sample_probs")),
                     .version = nb::cast<int64_t>(answer_[0]),
                     .log_probs = ValuesOf<float>(get(fields::kLogProb)),
                     .extra_fields = &extra_fields_};
      if (extra_fields_.size() > 0) reply.extras = extras.value().columns;
      if (spec_.is_continuous()) {
        reply.values = ValuesOf<float>(get(fields::kAction));
      } else {
        reply.actions = ValuesOf<int64_t>(get(fields::kAction));
      }
      return reply;
    } catch (const nb::python_error& error) {
      return absl::InternalError(
          absl::StrCat("its policy raised ", nb::repr(error.value()).c_str()));
    }
  }

 private:
  nb::object answering_;
  std::shared_ptr<Device> device_;
  int64_t envs_;
  EnvSpec spec_;
  nb::object python_spec_;
  std::vector<Block> requests_;  // Of 1, 2, 4, ... rows.
  // What the latest reply points into.
  nb::object answer_;
  Spec extra_fields_;
  Borrowed borrowed_;
};

class PythonServer {
 public:
  PythonServer(nb::handle endpoint, Buffer& buffer, const nb::object& answering,
               const std::vector<std::string>& config)
      : buffer_(buffer) {
    ServerOptions options = Check(ParseServerConfig(config));
    const Endpoint where = EndpointFrom(endpoint);
    options.address = where.address;
    options.security = where.security;
    options.has_policy = !answering.is_none();
    options.shares_buffer = true;
    options.on_failure = [&buffer] { buffer.halted = true; };
    if (options.has_policy) policy_.emplace(answering, buffer.options().device, options.envs);
    server_ = Check(Server::Listen(std::move(options)));
    server_->Start(buffer.get(), policy_ ? &*policy_ : nullptr);
  }

  // Its threads may be waiting for the GIL.
  ~PythonServer() { Stop(); }

  void Stop() {
    if (std::exchange(stopped_, true)) return;
    WithoutGil([&] { server_->Stop(); });
    buffer_.halted = false;
  }

  template <typename Method>
  auto Ask(Method method) const {
    return WithoutGil([&] { return (*server_.*method)(); });
  }

 private:
  Buffer& buffer_;
  std::optional<PythonPolicy> policy_;
  std::unique_ptr<Server> server_;
  bool stopped_ = false;
};

std::string StatsOf(const PythonServer& self) {
  const ServerStats stats = self.Ask(&Server::stats);
  nlohmann::json report = ServerReport(stats, self.Ask(&Server::TakeLatencies));
  report["ledger"] = {{"received", stats.ledger.received},
                      {"stored", stats.ledger.stored},
                      {"discarded", stats.ledger.discarded}};
  return report.dump();
}

}  // namespace

void BindServer(nb::module_& module) {
  nb::class_<PythonServer>(module, "Server")
      .def(nb::init<nb::handle, Buffer&, const nb::object&, const std::vector<std::string>&>(),
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::keep_alive<1, 3>())
      .def("address", [](const PythonServer& self) { return self.Ask(&Server::address); })
      .def("spec", [](const PythonServer& self) { return ToPython(self.Ask(&Server::spec)); })
      .def("check", [](const PythonServer& self) { Check(self.Ask(&Server::health)); })
      .def("episodes",
           [](const PythonServer& self) {
             nb::list all;
             for (const auto& [total, length] : self.Ask(&Server::TakeEpisodes))
               all.append(std::pair(total, length));
             return all;
           })
      .def("stats", StatsOf)
      .def("stop", &PythonServer::Stop);
}

}  // namespace rollpack::python
