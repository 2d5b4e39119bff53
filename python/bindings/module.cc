// rollpack._core: the buffer for Python. The package's own modules convert what users pass, and
// are the only callers. _core.pyi has the signatures.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/arrays.h"
#include "python/bindings/interop.h"
#include "rollpack/prefetcher.h"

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

// NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives a stream's handle as a number.
Stream StreamFrom(uintptr_t handle) { return reinterpret_cast<Stream>(handle); }

std::filesystem::path PathFrom(const nb::bytes& path) {
  if (std::strlen(path.c_str()) != path.size()) throw nb::value_error("path: holds a null byte");
  return path.c_str();
}

// A spec, with its names as Python strings.
struct Fields {
  explicit Fields(Spec known = {}) : spec(std::move(known)) {
    for (const Field& field : spec.fields()) {
      names.push_back(nb::steal(PyUnicode_InternFromString(field.name.c_str())));
    }
  }

  std::optional<Rows> Borrow(Borrowed& borrowed, const nb::dict& arrays, nb::handle streams,
                             nb::handle priorities, bool converted) const {
    std::optional<Rows> rows = borrowed.RowsOf(spec, names, arrays, converted);
    if (!rows) return rows;
    rows->streams = PerRow<int64_t>(streams, rows->count, "streams");
    rows->priorities = PerRow<double>(priorities, rows->count, "priorities");
    return rows;
  }

  Spec spec;
  std::vector<nb::object> names;
};

// Its members change only under the GIL.
class Buffer {
 public:
  explicit Buffer(std::unique_ptr<ReplayBuffer> buffer) : buffer_(std::move(buffer)) { Refresh(); }

  ReplayBuffer& get() const { return *buffer_; }

  // Does nothing if another thread was first.
  void SetFields(const nb::dict& all, const nb::dict& arrays, nb::handle streams,
                 nb::handle priorities) {
    const Fields fields(SpecFrom(all));
    Borrowed borrowed;
    const Rows rows = fields.Borrow(borrowed, arrays, streams, priorities, true).value();
    const absl::Status set = WithoutGil([&] { return buffer_->SetFields(fields.spec, &rows); });
    if (!absl::IsAlreadyExists(set)) Check(set);
    Refresh();
  }

  // None if the arrays need converting first.
  nb::object Add(const nb::dict& arrays, nb::handle streams, nb::handle priorities,
                 std::optional<double> timeout, bool converted) {
    Borrowed borrowed;
    const std::optional<Rows> rows =
        fields_.Borrow(borrowed, arrays, streams, priorities, converted);
    if (!rows) return nb::none();
    const auto ids = NewIds(rows->count);
    Check(Interruptibly(timeout,
                        [&](Timeout slice) { return buffer_->Add(*rows, slice, ids.second); }));
    return ids.first;
  }

  ReplayOptions options() const {
    return WithoutGil([&] { return buffer_->options(); });
  }

 private:
  void Refresh() {
    const ReplayOptions now = options();
    if (!now.fields_follow && fields_.names.empty()) fields_ = Fields(now.spec);
  }

  std::unique_ptr<ReplayBuffer> buffer_;
  Fields fields_;
};

std::unique_ptr<Buffer> Create(int64_t capacity, const nb::dict& fields, nb::handle sampler,
                               nb::handle window, nb::handle limiter, const std::string& device,
                               uint64_t seed) {
  return std::make_unique<Buffer>(Check(ReplayBuffer::Create({.capacity = capacity,
                                                              .spec = SpecFrom(fields),
                                                              .fields_follow = true,
                                                              .sampler = SamplerFrom(sampler),
                                                              .window = WindowFrom(window),
                                                              .limiter = LimiterFrom(limiter),
                                                              .device = Check(Device::Open(device)),
                                                              .seed = seed})));
}

nb::dict StatsOf(const Buffer& buffer) {
  const ReplayStats stats = WithoutGil([&] { return buffer.get().stats(); });
  nb::dict out;
  for (const auto& [name, value] : {std::pair{"size", stats.size},
                                    {"bytes", stats.bytes},
                                    {"added", stats.added},
                                    {"evicted", stats.evicted},
                                    {"delivered", stats.delivered},
                                    {"stalled", stats.stalled},
                                    {"unfinished", stats.unfinished},
                                    {"skipped", stats.skipped},
                                    {"windows_ready", stats.windows_ready},
                                    {"windows_completed", stats.windows_completed},
                                    {"windows_sampled", stats.windows_sampled},
                                    {"stale_updates", stats.stale_updates},
                                    {"batches", stats.batches},
                                    {"batch_transfers", stats.batch_transfers}}) {
    out[name] = value;
  }
  return out;
}

void BindBuffer(nb::module_& module) {
  using Seconds = std::optional<double>;
  const auto any = nb::arg().none();
  nb::class_<Buffer>(module, "Buffer")
      .def_static("create", Create, nb::arg(), nb::arg(), any, any, any, nb::arg(), nb::arg())
      .def_static("load",
                  [](const nb::bytes& name, const std::string& device) {
                    const std::filesystem::path path = PathFrom(name);
                    const std::shared_ptr<Device> opened = Check(Device::Open(device));
                    return std::make_unique<Buffer>(
                        Check(WithoutGil([&] { return ReplayBuffer::Load(path, opened); })));
                  })
      .def("describe",
           [](const Buffer& self) {
             const ReplayOptions options = self.options();
             return nb::make_tuple(options.capacity, FieldsOf(options.spec), !options.fields_follow,
                                   std::holds_alternative<NStep>(options.window),
                                   std::holds_alternative<Fifo>(options.sampler));
           })
      .def("set_fields", &Buffer::SetFields, nb::arg(), nb::arg(), any, any)
      .def("add", &Buffer::Add, nb::arg(), any, any, any, nb::arg())
      .def(
          "close_stream",
          [](Buffer& self, int64_t stream) { WithoutGil([&] { self.get().CloseStream(stream); }); })
      .def(
          "sample",
          [](Buffer& self, int64_t size, uintptr_t stream, Seconds timeout,
             std::optional<double> beta) {
            return Check(Interruptibly(timeout, [&](Timeout slice) {
              return self.get().Sample(size, StreamFrom(stream), slice, beta);
            }));
          },
          nb::arg(), nb::arg(), any, any)
      .def("get",
           [](Buffer& self, nb::handle array, uintptr_t stream) {
             const auto ids = PerRow<int64_t>(array, -1, "ids");
             return Check(WithoutGil([&] { return self.get().Get(ids, StreamFrom(stream)); }));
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

  nb::class_<Prefetcher>(module, "Prefetcher")
      .def(
          "__init__",
          [](Prefetcher* self, Buffer& buffer, int64_t size, int64_t depth,
             std::optional<double> beta) {
            new (self) Prefetcher(buffer.get(), size, depth, beta);
          },
          nb::arg(), nb::arg(), nb::arg(), any, nb::keep_alive<1, 2>())
      .def(
          "next",
          [](Prefetcher& self, uintptr_t stream, Seconds timeout) {
            return Check(Interruptibly(
                timeout, [&](Timeout slice) { return self.Next(StreamFrom(stream), slice); }));
          },
          nb::arg(), any)
      .def("stop", [](Prefetcher& self) { WithoutGil([&] { self.Stop(); }); });
}

void BindBlocks(nb::module_& module) {
  nb::class_<Batch>(module, "Batch")
      .def("fields", [](const Batch& self) { return FieldsOf(self.block().spec()); })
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
      .def("spans",
           [](const Block& self) {
             nb::list spans;
             for (size_t i = 0; i < self.spec().size(); ++i) {
               const int64_t start = self.data(i) - self.packed().data();
               spans.append(nb::slice(start, start + self.rows() * self.spec()[i].bytes()));
             }
             return spans;
           })
      .def("packed",
           [](nb::pointer_and_handle<Block> self) { return PackedView(*self.p, false, self.h); });
}

}  // namespace
}  // namespace rollpack::python

NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(false);  // A daemon thread may hold a buffer at exit.
  rollpack::python::ImportNumpy();
  rollpack::python::BindBlocks(module);
  rollpack::python::BindBuffer(module);
  module.def("check_dtype",
             [](const std::string& name) { rollpack::python::Check(rollpack::ParseDType(name)); });
}
