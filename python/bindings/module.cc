// rollpack._core: the buffer for Python. The package's own modules convert what users pass, and
// are the only callers. _core.pyi has the signatures.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/arrays.h"
#include "python/bindings/buffer.h"
#include "python/bindings/downloads.h"
#include "python/bindings/interop.h"
#include "python/bindings/service.h"
#include "replay/named_counts.h"
#include "rollpack/prefetcher.h"
#include "schema/block_layout.h"

namespace rollpack::python {
namespace {

template <typename T>
T Attribute(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

bool IsA(nb::handle object, const char* kind) {
  return nb::isinstance(object, nb::module_::import_("rollpack._options").attr(kind));
}

SamplerOptions SamplerFrom(nb::handle sampler) {
  if (sampler.is_none() || IsA(sampler, "Uniform")) return Uniform{};
  if (IsA(sampler, "Fifo")) return Fifo{};
  if (IsA(sampler, "Prioritized")) {
    return Prioritized{Attribute<double>(sampler, "alpha"), Attribute<double>(sampler, "beta"),
                       Attribute<double>(sampler, "epsilon")};
  }
  throw nb::type_error("sampler: expected rollpack.Uniform(), Prioritized() or Fifo()");
}

WindowOptions WindowFrom(nb::handle window) {
  if (window.is_none()) return {};
  if (IsA(window, "Rollout")) return Rollout{Attribute<int64_t>(window, "length")};
  if (IsA(window, "NStep")) {
    return NStep{Attribute<int64_t>(window, "n"), Attribute<double>(window, "gamma")};
  }
  if (IsA(window, "Sequence")) {
    return Sequence{Attribute<int64_t>(window, "length"), Attribute<int64_t>(window, "stride")};
  }
  throw nb::type_error("window: expected rollpack.NStep(n), Sequence(length) or Rollout(length)");
}

std::optional<RateLimit> LimiterFrom(nb::handle limiter) {
  if (limiter.is_none()) return std::nullopt;
  if (!IsA(limiter, "RateLimit")) throw nb::type_error("limiter: expected a rollpack.RateLimit");
  return RateLimit{Attribute<double>(limiter, "samples_per_insert"),
                   Attribute<int64_t>(limiter, "min_size"),
                   Attribute<double>(limiter, "tolerance")};
}

std::unique_ptr<Buffer> Create(int64_t capacity, const nb::dict& fields, nb::handle sampler,
                               nb::handle window, nb::handle limiter, const std::string& device,
                               uint64_t seed, const std::string& route, int64_t threads) {
  return std::make_unique<Buffer>(Check(ReplayBuffer::Create({.capacity = capacity,
                                                              .spec = SpecFrom(fields),
                                                              .fields_follow = true,
                                                              .sampler = SamplerFrom(sampler),
                                                              .window = WindowFrom(window),
                                                              .limiter = LimiterFrom(limiter),
                                                              .device = Check(Device::Open(device)),
                                                              .seed = seed,
                                                              .route = Check(ParseRoute(route)),
                                                              .gather_threads = threads})));
}

nb::dict StatsOf(const Buffer& buffer) {
  const ReplayStats stats = WithoutGil([&] { return buffer.get().stats(); });
  nb::dict out;
  for (const auto& [name, value] : NamedCounts(stats)) out[name] = value;
  out["route"] = NameOf(stats.route);
  return out;
}

absl::StatusOr<Batch> Halted() { return absl::AbortedError("its server has failed"); }

struct Fetcher {
  const Buffer& buffer;
  Prefetcher ahead;
};

void BindBuffer(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Buffer>(module, "Buffer")
      .def_static("create", Create, nb::arg(), nb::arg(), any, any, any, nb::arg(), nb::arg(),
                  nb::arg(), nb::arg())
      .def_static("load",
                  [](const nb::bytes& name, const std::string& device, const std::string& way,
                     int64_t threads) {
                    const Route route = Check(ParseRoute(way));
                    const std::filesystem::path path = PathFrom(name);
                    const std::shared_ptr<Device> opened = Check(Device::Open(device));
                    return std::make_unique<Buffer>(Check(WithoutGil(
                        [&] { return ReplayBuffer::Load(path, opened, route, threads); })));
                  })
      .def("describe",
           [](const Buffer& self) {
             const ReplayOptions options = self.options();
             return nb::make_tuple(options.capacity, FieldsOf(options.spec), !options.fields_follow,
                                   std::holds_alternative<NStep>(options.window),
                                   std::holds_alternative<Fifo>(options.sampler));
           })
      .def("set_fields", &Buffer::SetFields, nb::arg(), nb::arg(), any, any)
      .def("set_fields_from", &Buffer::SetFieldsFrom)
      .def("add_from", &Buffer::AddFrom, nb::arg(), nb::arg(), nb::arg(), nb::arg(), any)
      .def("update_priorities_from",
           [](Buffer& self, const OpenDevice& device, uintptr_t stream, const nb::tuple& rows,
              const nb::tuple& values) {
             const DeviceArray ids = ArrayFrom(rows);
             const DeviceArray priorities = ArrayFrom(values);
             Check(WithoutGil([&] {
               return self.get().UpdatePrioritiesFrom({device.device, AddressFrom(stream)}, ids,
                                                      priorities);
             }));
           })
      .def("flush",
           [](const Buffer& self) {
             Check(Interruptibly(std::nullopt,
                                 [&](Timeout slice) { return self.get().Flush(slice); }));
           })
      .def("add", &Buffer::Add, nb::arg(), any, any, any, nb::arg())
      .def(
          "close_stream",
          [](Buffer& self, int64_t stream) { WithoutGil([&] { self.get().CloseStream(stream); }); })
      .def(
          "sample",
          [](Buffer& self, int64_t size, uintptr_t stream, Seconds timeout,
             std::optional<double> beta) {
            return Check(Interruptibly(timeout, [&](Timeout slice) {
              return self.halted ? Halted()
                                 : self.get().Sample(size, AddressFrom(stream), slice, beta);
            }));
          },
          nb::arg(), nb::arg(), any, any)
      .def("get",
           [](Buffer& self, nb::handle array, uintptr_t stream) {
             const auto ids = PerRow<int64_t>(array, -1, "ids");
             return Check(WithoutGil([&] { return self.get().Get(ids, AddressFrom(stream)); }));
           })
      .def("update_priorities",
           [](Buffer& self, nb::handle array, nb::handle values) {
             const auto ids = PerRow<int64_t>(array, -1, "ids");
             const auto priorities = PerRow<double>(values, std::ssize(ids), "priorities");
             Check(WithoutGil([&] { return self.get().UpdatePriorities(ids, priorities); }));
           })
      .def("save",
           [](const Buffer& self, const nb::bytes& name) {
             const std::filesystem::path path = PathFrom(name);
             Check(WithoutGil([&] { return self.get().Save(path); }));
           })
      .def("close", [](Buffer& self) { WithoutGil([&] { self.get().Close(); }); })
      .def("stats", StatsOf);

  nb::class_<Fetcher>(module, "Prefetcher")
      .def(
          "__init__",
          [](Fetcher* self, Buffer& buffer, int64_t size, int64_t depth,
             std::optional<double> beta) {
            new (self) Fetcher{buffer, Prefetcher(buffer.get(), size, depth, beta)};
          },
          nb::arg(), nb::arg(), nb::arg(), any, nb::keep_alive<1, 2>())
      .def(
          "next",
          [](Fetcher& self, uintptr_t stream, Seconds timeout) {
            return Check(Interruptibly(timeout, [&](Timeout slice) {
              return self.buffer.halted ? Halted() : self.ahead.Next(AddressFrom(stream), slice);
            }));
          },
          nb::arg(), any)
      .def("stop", [](Fetcher& self) { WithoutGil([&] { self.ahead.Stop(); }); });
}

void BindBlocks(nb::module_& module) {
  nb::class_<Batch>(module, "Batch")
      .def("fields", [](const Batch& self) { return FieldsOf(self.block().spec()); })
      .def("use_on",
           [](const Batch& self, uintptr_t stream) { Check(self.UseOn(AddressFrom(stream))); })
      .def("array",
           [](nb::pointer_and_handle<Batch> self, size_t field, bool torch) {
             if (field >= self.p->block().spec().size()) throw nb::index_error();
             return FieldView(self.p->block(), field, torch, self.h);
           })
      .def("packed", [](nb::pointer_and_handle<Batch> self, bool torch) {
        return PackedView(self.p->block(), torch, self.h);
      });

  nb::class_<Block>(module, "Block")
      .def_static(
          "create",
          [](const nb::dict& fields, int64_t rows, const std::string& device) {
            return Check(Block::Create(SpecFrom(fields), rows, Check(Device::Open(device))));
          })
      .def("starts", [](const Block& self) { return BlockOffsets(self.spec(), self.rows()); })
      .def("packed",
           [](nb::pointer_and_handle<Block> self) { return PackedView(*self.p, false, self.h); });
}

void BindTypes(nb::module_& module) {
  module.def("dtype_number",
             [](const std::string& name) { return static_cast<int>(Check(ParseDType(name))); });
  module.def("convert", [](nb::handle array, const std::string& from, const std::string& to) {
    return Converted(array, Check(ParseDType(from)), Check(ParseDType(to)));
  });
}

}  // namespace
}  // namespace rollpack::python

NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(false);  // A daemon thread may hold a buffer at exit.
  rollpack::python::ImportNumpy();
  rollpack::python::BindBlocks(module);
  rollpack::python::BindBuffer(module);
  rollpack::python::BindDownloads(module);
  rollpack::python::BindTypes(module);
#ifdef ROLLPACK_WITH_SERVICE
  rollpack::python::BindActor(module);
  rollpack::python::BindQuerier(module);
  rollpack::python::BindRemote(module);
  rollpack::python::BindServer(module);
#endif
}
