// A server whose policy is a Python callable. rollpack/_service/policy_adapter.py builds the
// policy's requests and validates its answers.

#include "rollpack/service/server.h"

#include <algorithm>
#include <bit>

#include <nanobind/stl/pair.h>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/buffer/buffer.h"
#include "python/bindings/service/peers.h"
#include "python/bindings/service/service.h"
#include "rollpack/replay/owner_process.h"
#include "rollpack/service/configs.h"
#include "rollpack/service/server_report.h"

namespace rollpack::python {
namespace {

// Made and destroyed under the GIL.
class PythonPolicy final : public Policy {
 public:
  PythonPolicy(nb::object adapter, std::shared_ptr<Device> device, int64_t envs)
      : adapter_(std::move(adapter)), device_(std::move(device)), envs_(envs) {}

  absl::Status Prepare(const EnvSpec& spec) override {
    std::vector<Field> fields = spec.observation.fields();
    fields.insert(
        fields.end(),
        {{kStream, {}, DType::kInt64}, {kFirst, {}, DType::kBool}, {kQuery, {}, DType::kBool}});
    ASSIGN_OR_RETURN(const Spec row, Spec::CreateExtended(std::move(fields)));
    constexpr int64_t kMaxBytes = int64_t{32} << 20;
    const int64_t most =
        std::max(envs_ * spec.agents, std::min<int64_t>(kMaxBytes / row.row_bytes(), 1 << 14));
    for (int64_t rows = 1; rows < 2 * most; rows *= 2) {
      ASSIGN_OR_RETURN(Block block, Block::Create(row, rows, device_));
      requests_.push_back(std::move(block));
    }
    spec_ = spec;
    return absl::OkStatus();
  }

  bool fails_on_bad_answer() const override { return true; }
  int64_t max_rows() const override { return requests_.empty() ? envs_ : requests_.back().rows(); }

  const Block& Request(int64_t rows) override {
    return requests_[std::bit_width(static_cast<uint64_t>(rows - 1))];
  }

  void Finish() override {
    if (thread_state_ == nullptr) return;
    PyEval_RestoreThread(std::exchange(thread_state_, nullptr));
    PyGILState_Release(PyGILState_UNLOCKED);
  }

  absl::StatusOr<Reply> Answer(int64_t rows) override {
    // For a thread that Python did not start, Python discards the thread's state, with its
    // thread-local values, at the outermost PyGILState_Release. Keep the state until Finish.
    if (thread_state_ == nullptr) {
      PyGILState_Ensure();
      thread_state_ = PyEval_SaveThread();
    }
    // Otherwise PyTorch would switch this thread back to GPU 0, and create a CUDA context there.
    const std::shared_ptr<void> current = device_->MakeCurrent();
    const nb::gil_scoped_acquire gil;
    try {
      if (!python_spec_.is_valid()) python_spec_ = ToPython(spec_);
      answer_ = adapter_(python_spec_, nb::cast(Request(rows), nb::rv_policy::copy), rows);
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
  nb::object adapter_;
  std::shared_ptr<Device> device_;
  int64_t envs_;
  EnvSpec spec_;
  nb::object python_spec_;
  PyThreadState* thread_state_ = nullptr;
  std::vector<Block> requests_;  // Of 1, 2, 4, ... rows.
  // What the latest reply points into.
  nb::object answer_;
  Spec extra_fields_;
  BorrowedArrays borrowed_;
};

class PythonServer {
 public:
  PythonServer(nb::handle endpoint, Buffer& buffer, const nb::object& adapter,
               const std::vector<std::string>& config)
      : buffer_(buffer) {
    ServerOptions options = Check(ParseServerConfig(config));
    const Endpoint where = EndpointFrom(endpoint);
    options.address = where.address;
    options.security = where.security;
    options.has_policy = !adapter.is_none();
    options.shares_buffer = true;
    options.on_failure = [&buffer] { buffer.server_failed = true; };
    if (options.has_policy) policy_.emplace(adapter, buffer.options().device, options.envs);
    server_ = Check(Server::Listen(std::move(options)));
    server_->Start(buffer.get(), policy_ ? &*policy_ : nullptr);
  }

  // Stop releases the GIL, because the server's threads may be waiting for it.
  ~PythonServer() {
    Stop();
    owner_.AbandonInChild(server_);
  }

  void Stop() {
    if (!owner_.is_current() || std::exchange(stopped_, true)) return;
    WithoutGil([&] { server_->Stop(); });
    buffer_.server_failed = false;
  }

  void CheckProcess() const {
    CheckOwner(owner_, "a Server cannot cross a fork; connect a Client to it in this process");
  }
  const std::string& address() const { return server_->address(); }

  template <typename Method>
  auto CallWithoutGil(Method method) const {
    CheckProcess();
    return WithoutGil([&] { return (*server_.*method)(); });
  }

 private:
  Buffer& buffer_;
  std::optional<PythonPolicy> policy_;
  std::unique_ptr<Server> server_;
  bool stopped_ = false;
  OwnerProcess owner_;
};

std::string StatsOf(const PythonServer& self) {
  const ServerStats stats = self.CallWithoutGil(&Server::stats);
  nlohmann::json report = ServerReport(stats, self.CallWithoutGil(&Server::TakeLatencies));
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
      .def("address", &PythonServer::address)
      .def("check_process", &PythonServer::CheckProcess)
      .def("spec",
           [](const PythonServer& self) { return ToPython(self.CallWithoutGil(&Server::spec)); })
      .def("check", [](const PythonServer& self) { Check(self.CallWithoutGil(&Server::health)); })
      .def("episodes",
           [](const PythonServer& self) {
             nb::list all;
             for (const Episode& episode : self.CallWithoutGil(&Server::TakeEpisodes))
               all.append(std::pair(episode.total_reward, episode.length));
             return all;
           })
      .def("stats", StatsOf)
      .def("stop", &PythonServer::Stop);
}

}  // namespace rollpack::python
