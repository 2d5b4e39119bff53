#include "rollpack/service/security.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <zmq.h>

#include "rollpack/schema/files.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

namespace fs = std::filesystem;

constexpr size_t kKeySize = 40;
constexpr const char* kServerSecret = "server.secret";
constexpr const char* kServerPublic = "server.public";
constexpr const char* kClientSecret = "client.secret";
constexpr const char* kClientPublic = "client.public";
constexpr const char* kAllowed = "allowed-clients";

// Reads one key from the first word of each line. A Z85 key may start with '#', so a comment starts
// with "# ".
absl::StatusOr<std::vector<std::string>> ReadKeys(const fs::path& path) {
  const absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return Invalid(text.status().message(), "; rollpack keygen makes the keys");
  std::vector<std::string> keys;
  int number = 0;
  for (const auto line : absl::StrSplit(absl::StripPrefix(*text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty() || (words[0].starts_with('#') && words[0].size() != kKeySize)) continue;
    std::array<uint8_t, 32> bytes{};
    if (words[0].size() != kKeySize || std::strlen(words[0].c_str()) != kKeySize ||
        zmq_z85_decode(bytes.data(), words[0].c_str()) == nullptr) {
      return Invalid(Quote(path.string()), ", line ", number, ": expected a key of ", kKeySize,
                     " characters, as rollpack keygen writes them");
    }
    keys.push_back(words[0]);
  }
  if (keys.empty()) return Invalid(Quote(path.string()), " holds no key");
  return keys;
}

absl::StatusOr<std::string> ReadSecret(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::vector<std::string> keys, ReadKeys(path));
  if ((fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) !=
      fs::perms::none) {
    return Invalid(Quote(path.string()), " is open to other users; run chmod 600 on it");
  }
  return keys.front();
}

absl::Status WriteNew(const fs::path& path, const std::string& key, mode_t mode) {
  const std::string line = key + "\n";
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  const bool written =
      file >= 0 && std::cmp_equal(write(file, line.data(), line.size()), line.size());
  const int error = errno;
  if (file >= 0) close(file);
  return written ? absl::OkStatus() : SystemError("cannot write " + Quote(path.string()), error);
}

}  // namespace

Security Security::Parse(const std::string& argument) {
  constexpr std::string_view kKeys = "keys:";
  if (argument.starts_with(kKeys)) return {.keys = argument.substr(kKeys.size())};
  return {.insecure = argument == "insecure"};
}

absl::StatusOr<ServerKeys> ReadServerKeys(const fs::path& folder) {
  ASSIGN_OR_RETURN(std::string secret, ReadSecret(folder / kServerSecret));
  ASSIGN_OR_RETURN(const std::vector<std::string> allowed, ReadKeys(folder / kAllowed));
  return ServerKeys{std::move(secret), {allowed.begin(), allowed.end()}};
}

absl::StatusOr<ClientKeys> ReadClientKeys(const fs::path& folder) {
  ASSIGN_OR_RETURN(std::string secret, ReadSecret(folder / kClientSecret));
  ASSIGN_OR_RETURN(const std::vector<std::string> server, ReadKeys(folder / kServerPublic));
  std::array<char, kKeySize + 1> own{};
  if (zmq_curve_public(own.data(), secret.c_str()) != 0) return SystemError("CURVE");
  return ClientKeys{std::move(secret), own.data(), server.front()};
}

absl::Status GenerateKeys(const fs::path& folder) {
  std::error_code error;
  for (const char* name : {kServerSecret, kServerPublic, kClientSecret, kClientPublic, kAllowed}) {
    if (!exists(symlink_status(folder / name, error))) continue;
    return Invalid(Quote((folder / name).string()), " exists already; choose another folder");
  }
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error)
    return Invalid("cannot make the folder ", Quote(folder.string()), ": ", error.message());
  std::array<char, kKeySize + 1> public_key{};
  std::array<char, kKeySize + 1> secret{};
  for (const auto& [public_name, secret_name] :
       {std::pair{kServerPublic, kServerSecret}, {kClientPublic, kClientSecret}}) {
    if (zmq_curve_keypair(public_key.data(), secret.data()) != 0) return SystemError("CURVE");
    RETURN_IF_ERROR(WriteNew(folder / secret_name, secret.data(), 0600));
    RETURN_IF_ERROR(WriteNew(folder / public_name, public_key.data(), 0644));
  }
  return WriteNew(folder / kAllowed, public_key.data(), 0644);
}

}  // namespace rollpack
