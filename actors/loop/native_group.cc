#include "actors/loop/native_group.h"

namespace rollpack {

EnvSource NativeSource(const EnvironmentFactory& factory) {
  std::unique_ptr<Environment> first = factory();
  const EnvSpec spec = first->spec();
  if (dynamic_cast<const ArrayEnvironment*>(first.get()) != nullptr) {
    const auto model =
        std::static_pointer_cast<ArrayEnvironment>(std::shared_ptr(std::move(first)));
    return {spec, [model](int64_t size, uint64_t seed) { return model->MakeGroup(size, seed); },
            factory};
  }
  const auto make = [factory, row_bytes = spec.observation.row_bytes()](int64_t size,
                                                                        uint64_t seed) {
    return std::make_unique<NativeGroup<std::unique_ptr<Environment>>>(size, row_bytes, factory,
                                                                       seed);
  };
  return {spec, make, factory};
}

}  // namespace rollpack
