// The program behind `rollpack serve` and `keygen`, which check the arguments that users type.
//   rollpack-serve CONFIG_FILE FOLDER ADDRESS SECURITY [KEY=VALUE ...]
//   rollpack-serve --keygen FOLDER

#include <cstdio>

#include "rollpack/schema/exit_status.h"
#include "rollpack/schema/files.h"
#include "rollpack/service/process.h"
#include "service/serve/serve.h"

namespace rollpack {
namespace {

absl::Status Main(const std::vector<std::string>& arguments) {
  if (arguments.size() == 2 && arguments[0] == "--keygen") return GenerateKeys(arguments[1]);
  if (arguments.size() < 4) return Invalid("start this program with `rollpack serve`");
  BecomeServerProcess();
  const absl::StatusOr<std::string> text = ReadFile(arguments[0]);
  if (!text.ok()) return Invalid(text.status().message());
  ASSIGN_OR_RETURN(ServeConfig config, ParseServeConfig(*text, Quote(arguments[0]),
                                                        {arguments.begin() + 4, arguments.end()}));
  const auto print_address = [&](const std::string& address, int64_t rows) {
    std::puts(
        Printable(absl::StrCat("serving ", rows, " rows from ", arguments[1], " at ", address))
            .c_str());
    std::fflush(stdout);
  };
  return Serve({std::move(config), arguments[1], arguments[2], Security::Parse(arguments[3]),
                [] { return received_signal != 0; }, print_address});
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Main); }
