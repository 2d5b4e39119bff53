#include "python/bindings/buffer/edits.h"

#include <algorithm>
#include <vector>

#include "python/bindings/buffer/arrays.h"

namespace rollpack::python {
namespace {

nb::object IdArray(const std::vector<int64_t>& ids) {
  const auto [array, values] = NewIds(std::ssize(ids));
  std::ranges::copy(ids, values.begin());
  return array;
}

// `fields` are some of the buffer's, and `arrays` has a converted array for each.
void UpdateRows(Buffer& self, nb::handle id_array, const nb::dict& fields, const nb::dict& arrays) {
  const Spec given = SpecFrom(fields);
  BorrowedArrays borrowed;
  const Rows rows = borrowed.RowsOf(given, NamesOf(given), arrays, true).value();
  const auto ids = PerRow<int64_t>(id_array, rows.count, "ids");
  std::vector<Column> columns(self.spec().size());
  for (size_t i = 0; i < given.size(); ++i)
    columns[self.spec().Find(given[i].name).value()] = rows.columns[i];
  Check(Interruptibly(std::nullopt,
                      [&](Timeout slice) { return self.get().Update(ids, columns, slice); }));
}

}  // namespace

void BindEdits(nb::class_<Buffer>& buffer_class) {
  buffer_class.def("update", UpdateRows)
      .def("remove",
           [](Buffer& self, nb::handle array) {
             const auto ids = PerRow<int64_t>(array, -1, "ids");
             Check(Interruptibly(std::nullopt,
                                 [&](Timeout slice) { return self.get().Remove(ids, slice); }));
           })
      .def("truncate_stream",
           [](Buffer& self, int64_t stream) {
             Check(Interruptibly(std::nullopt, [&](Timeout slice) {
               return self.get().TruncateStream(stream, slice);
             }));
           })
      .def("clear",
           [](Buffer& self) {
             Check(Interruptibly(std::nullopt,
                                 [&](Timeout slice) { return self.get().Clear(slice); }));
           })
      .def("ids",
           [](const Buffer& self) {
             return IdArray(Check(Interruptibly(
                 std::nullopt, [&](Timeout slice) { return self.get().Ids(slice); })));
           })
      .def("episodes", [](const Buffer& self) {
        const auto episodes = Check(
            Interruptibly(std::nullopt, [&](Timeout slice) { return self.get().Episodes(slice); }));
        nb::list arrays;
        for (const std::vector<int64_t>& ids : episodes) arrays.append(IdArray(ids));
        return arrays;
      });
}

}  // namespace rollpack::python
