// Encryption and authentication settings, and their key files (docs/cluster.md).
#ifndef ROLLPACK_SERVICE_SECURITY_H_
#define ROLLPACK_SERVICE_SECURITY_H_

#include <filesystem>
#include <set>
#include <string>

#include <absl/status/statusor.h>

namespace rollpack {

struct Security {
  std::filesystem::path keys = {};  // A folder that GenerateKeys filled. Empty for no encryption.
  bool insecure = false;            // Allows any address without keys.

  // Parses the command-line form: "secure", "insecure" or "keys:FOLDER".
  static Security Parse(const std::string& argument);
};

// Keys are 40 characters of Z85.
struct ServerKeys {
  std::string secret;
  std::set<std::string> allowed;
};
struct ClientKeys {
  std::string secret;
  std::string own;
  std::string server;
};

// Both functions fail if the secret key's file is open to other users.
absl::StatusOr<ServerKeys> ReadServerKeys(const std::filesystem::path& folder);
absl::StatusOr<ClientKeys> ReadClientKeys(const std::filesystem::path& folder);
// Writes a key pair for a server and another for a client, and lists that client as allowed. Never
// overwrites a file.
absl::Status GenerateKeys(const std::filesystem::path& folder);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SECURITY_H_
