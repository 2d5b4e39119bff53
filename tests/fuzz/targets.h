// What is fuzzed. Each takes any bytes, and returns whether they were accepted.
#ifndef ROLLPACK_TESTS_FUZZ_TARGETS_H_
#define ROLLPACK_TESTS_FUZZ_TARGETS_H_

#include <map>
#include <string>
#include <string_view>

namespace rollpack {

const std::map<std::string, bool (*)(std::string_view)>& FuzzTargets();

}  // namespace rollpack

#endif  // ROLLPACK_TESTS_FUZZ_TARGETS_H_
