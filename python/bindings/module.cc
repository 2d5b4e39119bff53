// The extension module rollpack._core. Its only callers are the package's own Python modules, which
// convert what users pass. _core.pyi has the signatures.

#include <absl/cleanup/cleanup.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/buffer/batches.h"
#include "python/bindings/buffer/buffer.h"
#include "python/bindings/buffer/downloads.h"
#include "python/bindings/buffer/edits.h"
#include "python/bindings/buffer/options.h"
#include "python/bindings/interop.h"
#include "python/bindings/learner/learner.h"
#include "python/bindings/service/service.h"
#include "rollpack/prefetcher.h"
#include "rollpack/replay/field_roles.h"
#include "rollpack/replay/named_counts.h"
#include "rollpack/replay/polling.h"
#include "rollpack/replay/sampler_traits.h"

namespace rollpack::python {
namespace {

nb::dict Describe(const Buffer& buffer) {
  const ReplayOptions options = buffer.options();
  nb::dict description;
  description["capacity"] = options.capacity;
  description["fields"] = FieldsOf(options.spec);
  description["complete"] = !options.fields_follow;
  description["is_nstep"] = std::holds_alternative<NStep>(options.window);
  description["is_hindsight"] = std::holds_alternative<Hindsight>(options.window);
  description["is_queue"] = DeliversOnce(options.sampler);
  description["has_priorities"] = std::holds_alternative<Prioritized>(options.sampler);
  description["roles"] = options.roles;
  return description;
}

nb::tuple HindsightFields(const Buffer& buffer) {
  const ReplayOptions options = buffer.options();
  const FieldRoles roles = Check(FieldRoles::Create(options.spec, options.roles));
  const FieldRoles::Goals goals = Check(roles.FindGoals());
  nb::list rewards;
  for (const size_t reward : Check(roles.Rewards("Hindsight")))
    rewards.append(options.spec[reward].name);
  return nb::make_tuple(options.spec[goals.next_achieved].name, options.spec[goals.desired[0]].name,
                        rewards);
}

nb::dict StatsOf(const Buffer& buffer) {
  const ReplayStats stats = WithoutGil([&] { return buffer.get().stats(); });
  nb::dict out;
  for (const auto& [name, value] : NamedCounts(stats)) out[name] = value;
  out["route"] = NameOf(stats.route);
  return out;
}

absl::Status ServerFailedError() { return absl::AbortedError("its server has failed"); }

nb::object Sample(Buffer& self, int64_t size, uintptr_t stream, Seconds timeout,
                  std::optional<double> beta) {
  const PolledBuffer halves(self.get());
  Batch batch = Check(Interruptibly(timeout, [&](Timeout slice) -> absl::StatusOr<Batch> {
    if (self.server_failed) return ServerFailedError();
    return self.is_queue() ? halves.Fetch(size, beta, slice)
                           : self.get().Sample(size, AddressFrom(stream), slice, beta);
  }));
  if (self.is_queue()) {
    absl::Cleanup put_back = [&] { WithoutGil([&] { halves.PutBack(batch); }); };
    CheckSignals();
    std::move(put_back).Cancel();
    Check(WithoutGil([&] { return halves.Deliver(batch, AddressFrom(stream)); }));
  }
  return ToPython(std::move(batch));
}

struct PythonPrefetcher {
  const Buffer& buffer;
  Prefetcher prefetcher;
};

void BindBuffer(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Buffer> buffer_class(module, "Buffer");
  BindEdits(buffer_class);
  buffer_class
      .def_static(
          "create",
          [](const nb::kwargs& arguments) {
            return std::make_unique<Buffer>(Check(ReplayBuffer::Create(OptionsFrom(arguments))));
          })
      .def_static("load",
                  [](const nb::bytes& name, const std::string& device,
                     const std::string& route_name, int64_t threads, const nb::bytes& store_name) {
                    const std::filesystem::path store_path = PathFrom(store_name);
                    const Route route = Check(ParseRoute(route_name));
                    const std::filesystem::path path = PathFrom(name);
                    const std::shared_ptr<Device> opened = Check(Device::Open(device));
                    return std::make_unique<Buffer>(Check(WithoutGil([&] {
                      return ReplayBuffer::Load(path, opened, route, threads, store_path);
                    })));
                  })
      .def("describe", Describe)
      .def("hindsight_fields", HindsightFields)
      .def("diverge", [](Buffer& self, uint64_t copy_number) { self.get().Diverge(copy_number); })
      .def(
          "sample_on_host",
          [](Buffer& self, int64_t size, Seconds timeout, std::optional<double> beta) {
            return ToPython(
                Check(Interruptibly(timeout, [&](Timeout slice) -> absl::StatusOr<Batch> {
                  if (self.server_failed) return ServerFailedError();
                  return self.get().SampleOnHost(size, slice, beta);
                })));
          },
          nb::arg(), any, any)
      .def("set_fields", &Buffer::SetFields, nb::arg(), nb::arg(), any, any)
      .def("set_fields_from", &Buffer::SetFieldsFrom)
      .def("add_from", &Buffer::AddFrom, nb::arg(), nb::arg(), nb::arg(), nb::arg(), any)
      .def("update_priorities_from",
           [](Buffer& self, const OpenDevice& device, uintptr_t stream, const nb::tuple& rows,
              const nb::tuple& values) {
             const DeviceArray ids = ArrayFrom(rows);
             const DeviceArray priorities = ArrayFrom(values);
             Check(Interruptibly(std::nullopt, [&](Timeout slice) {
               return self.get().UpdatePrioritiesFrom({device.device, AddressFrom(stream)}, ids,
                                                      priorities, slice);
             }));
           })
      .def("flush",
           [](const Buffer& self) {
             Check(Interruptibly(std::nullopt,
                                 [&](Timeout slice) { return self.get().Flush(slice); }));
           })
      .def("add", &Buffer::Add, nb::arg(), any, any, any, nb::arg())
      .def("close_stream",
           [](Buffer& self, int64_t stream) {
             Check(Interruptibly(std::nullopt,
                                 [&](Timeout slice) { return self.get().Flush(slice); }));
             WithoutGil([&] { self.get().CloseStream(stream); });
           })
      .def("sample", Sample, nb::arg(), nb::arg(), any, any)
      .def("get",
           [](Buffer& self, nb::handle array, uintptr_t stream) {
             const auto ids = PerRow<int64_t>(array, -1, "ids");
             return ToPython(Check(Interruptibly(std::nullopt, [&](Timeout slice) {
               return self.get().Get(ids, AddressFrom(stream), slice);
             })));
           })
      .def("update_priorities",
           [](Buffer& self, nb::handle array, nb::handle values) {
             const auto ids = PerRow<int64_t>(array, -1, "ids");
             const auto priorities = PerRow<double>(values, std::ssize(ids), "priorities");
             Check(Interruptibly(std::nullopt, [&](Timeout slice) {
               return self.get().UpdatePriorities(ids, priorities, slice);
             }));
           })
      .def("save",
           [](const Buffer& self, const nb::bytes& name) {
             const std::filesystem::path path = PathFrom(name);
             Check(Interruptibly(std::nullopt,
                                 [&](Timeout slice) { return self.get().Save(path, slice); }));
           })
      .def("close",
           [](Buffer& self) {
             Check(Interruptibly(std::nullopt,
                                 [&](Timeout slice) { return self.get().CloseAndFlush(slice); }));
           })
      .def("stats", StatsOf);

  nb::class_<PythonPrefetcher>(module, "Prefetcher")
      .def(
          "__init__",
          [](PythonPrefetcher* self, Buffer& buffer, int64_t size, int64_t depth,
             std::optional<double> beta) {
            new (self) PythonPrefetcher{buffer, Prefetcher(buffer.get(), size, depth, beta)};
          },
          nb::arg(), nb::arg(), nb::arg(), any, nb::keep_alive<1, 2>())
      .def(
          "next",
          [](PythonPrefetcher& self, uintptr_t stream, Seconds timeout) {
            if (self.buffer.is_queue()) {
              Check(Interruptibly(timeout, [&](Timeout slice) {
                return self.buffer.server_failed ? ServerFailedError()
                                                 : self.prefetcher.Await(slice);
              }));
              CheckSignals();
            }
            return ToPython(
                Check(Interruptibly(timeout, [&](Timeout slice) -> absl::StatusOr<Batch> {
                  if (self.buffer.server_failed) return ServerFailedError();
                  return self.prefetcher.Next(AddressFrom(stream), slice);
                })));
          },
          nb::arg(), any)
      .def("stop", [](PythonPrefetcher& self) { WithoutGil([&] { self.prefetcher.Stop(); }); });
}

void BindTypes(nb::module_& module) {
  module.def("dtype_number",
             [](const std::string& name) { return static_cast<int>(Check(ParseDType(name))); });
  module.def("is_reward_name",
             [](const std::string& name, const Roles& roles) { return IsRewardName(name, roles); });
  module.def("convert", [](nb::handle array, const std::string& from, const std::string& to) {
    return Converted(array, Check(ParseDType(from)), Check(ParseDType(to)));
  });
}

}  // namespace
}  // namespace rollpack::python

NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(false);  // A daemon thread may hold a buffer at exit.
  rollpack::python::ImportNumpy();
  rollpack::python::BindBatches(module);
  rollpack::python::BindBuffer(module);
  rollpack::python::BindDownloads(module);
  rollpack::python::BindTypes(module);
#ifdef ROLLPACK_WITH_SERVICE
  rollpack::python::BindActor(module);
  rollpack::python::BindLearner(module);
  rollpack::python::BindQueries(module);
  rollpack::python::BindRemoteBuffer(module);
  rollpack::python::BindSearch(module);
  rollpack::python::BindServer(module);
#endif
}
