// The thread that owns a server's socket.
#ifndef ROLLPACK_SERVICE_SERVER_LOOP_H_
#define ROLLPACK_SERVICE_SERVER_LOOP_H_

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "service/buffer_sessions.h"
#include "service/server.h"
#include "service/sessions.h"

namespace rollpack {

class Server::State {
 public:
  State(ServerOptions options, std::unique_ptr<Router> router);

 private:
  friend class Server;
  using Clock = std::chrono::steady_clock;

  void Run();
  void Serve();
  void SayFarewell();
  // These need the lock.
  void Wait(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds timeout);
  void ReceiveSome();
  absl::Status Handle(Router::Incoming& incoming);
  void SendAnswers();
  void Refuse(const std::string& peer, const absl::Status& why);
  void LogRefusal(const std::string& line);

  const ServerOptions options_;
  const std::unique_ptr<Router> router_;  // The socket thread's, apart from Wake.

  std::mutex mutex_;  // Guards all below but the thread.
  ReplayBuffer* buffer_ = nullptr;
  Policy* policy_ = nullptr;
  bool paused_ = false;
  Sessions::Routes routes_;
  Sessions sessions_;
  BufferSessions clients_;
  std::unique_ptr<Inference> inference_;
  std::unique_ptr<Inference> evaluator_;
  std::vector<std::shared_ptr<Group>> answered_;
  Latencies latencies_;
  int64_t refused_messages_ = 0;
  int64_t refused_keys_ = 0;
  int64_t logged_refusals_ = 0;
  std::optional<Message> farewell_;  // Set by Stop, or by a failure.
  bool finished_ = false;            // Whether the peers have been told.
  absl::Status health_;              // Written by the socket thread alone.
  std::jthread thread_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_LOOP_H_
