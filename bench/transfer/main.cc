// rollpack-bench-transfer DEVICE REQUEST
// The request and what is printed are JSON. `rollpack bench transfer` checks what users type, and
// draws the tables.

#include <cstdio>

#include "bench/transfer/transfer_bench.h"
#include "rollpack/schema/exit_status.h"

namespace rollpack {
namespace {

absl::Status Bench(const std::vector<std::string>& arguments) {
  if (arguments.size() != 2) return Invalid("start this program with `rollpack bench transfer`");
  const auto request = nlohmann::json::parse(arguments[1]);
  std::vector<Field> fields;
  for (const nlohmann::json& field : request.at("fields")) {
    ASSIGN_OR_RETURN(const DType dtype, ParseDType(field.at("dtype").get<std::string>()));
    fields.push_back(
        {field.at("name"), field.at("shape"), dtype, field.at("bits"), field.at("stack")});
  }
  TransferBench bench = {.sizes = request.at("rows"),
                         .density = request.at("density"),
                         .store_bytes = request.at("store_bytes"),
                         .seconds = request.at("seconds")};
  ASSIGN_OR_RETURN(bench.spec, Spec::Create(std::move(fields)));
  ASSIGN_OR_RETURN(bench.device, Device::Open(arguments[0]));
  ASSIGN_OR_RETURN(const Figures report, bench.Run());
  std::puts(report.dump().c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Bench); }
