// Groups of environments that are written in C++.
#ifndef ROLLPACK_ACTORS_NATIVE_GROUP_H_
#define ROLLPACK_ACTORS_NATIVE_GROUP_H_

#include "actors/env_group.h"

namespace rollpack {

EnvSource NativeSource(const EnvironmentFactory& factory);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_NATIVE_GROUP_H_
