// The program behind `rollpack actor`, which checks the arguments that users type.
//   rollpack-actor ADDRESS secure|insecure [env.KEY=VALUE ...]
//   rollpack-actor --check ENV_TOML

#include "actors/actor.h"
#include "actors/registry.h"
#include "schema/exit_status.h"

int main(int argc, char** argv) {
  return rollpack::RunProgram(argc, argv, [](const std::vector<std::string>& arguments) {
    if (arguments.size() < 2) return rollpack::Invalid("start this program with `rollpack actor`");
    if (arguments[0] == "--check") return rollpack::FindEnvironment(arguments[1]).status();
    return rollpack::RunActor({.address = arguments[0],
                               .insecure = arguments[1] == "insecure",
                               .overrides = {arguments.begin() + 2, arguments.end()}});
  });
}
