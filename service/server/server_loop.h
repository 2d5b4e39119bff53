// A socket thread, which receives messages, records steps, and sends the policy's answers.
#ifndef ROLLPACK_SERVICE_SERVER_SERVER_LOOP_H_
#define ROLLPACK_SERVICE_SERVER_SERVER_LOOP_H_

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "rollpack/service/server.h"
#include "service/serve/buffer_sessions.h"
#include "service/server/actor_sessions.h"
#include "service/server/router.h"

namespace rollpack {

struct SharedByLoops {
  const ServerOptions options;
  const std::vector<std::unique_ptr<Router>> routers;  // One for each loop.
  ActorDirectory directory;
  std::mutex inference_mutex = {};  // Guards the pointer below, which the first loop in need sets.
  std::unique_ptr<InferenceThread> inference = nullptr;
};

// Other threads call the methods of Server, which take the same mutex as the socket thread.
class ServerLoop {
 public:
  // Starts the thread. `shared` must outlive the loop.
  ServerLoop(SharedByLoops& shared, size_t index);

 private:
  friend class Server;
  using Clock = std::chrono::steady_clock;

  void Run();
  void Serve();
  void SendFinalMessage();
  // The caller of these methods must hold `mutex_`.
  void Wait(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds timeout);
  void ReceiveSome();
  void StartInferenceOnceReady();
  absl::Status Handle(Router::Incoming& incoming);
  void DispatchInference(std::unique_lock<std::mutex>& lock);
  void SendAnswers();
  void Refuse(const std::string& peer, const absl::Status& why);
  void LogRefusal(const std::string& line);

  SharedByLoops& shared_;
  const size_t index_;
  const ServerOptions& options_;
  Router* const router_;  // Used by the socket thread only, except for Wake.

  std::mutex mutex_;                // Guards every member below except `thread_`.
  std::condition_variable served_;  // Notified after each pass of the socket thread.
  ReplayBuffer* buffer_ = nullptr;
  Policy* policy_ = nullptr;
  bool paused_ = false;
  ActorSessions::Queues queues_;
  ActorSessions sessions_;
  BufferSessions clients_;
  InferenceThread* inference_ = nullptr;
  std::unique_ptr<InferenceThread> evaluator_;  // Only the first loop has one.
  std::vector<std::shared_ptr<InferenceJob>> answered_;
  Latencies latencies_;
  int64_t refused_messages_ = 0;
  int64_t refused_keys_ = 0;
  int64_t logged_refusals_ = 0;
  std::optional<Message> final_message_;  // Set by Stop, or by a failure.
  bool final_message_sent_ = false;       // Whether the final message has been sent.
  absl::Status health_;                   // Written by the socket thread alone.
  std::jthread thread_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_SERVER_LOOP_H_
