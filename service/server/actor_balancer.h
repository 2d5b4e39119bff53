// Spreads actors evenly over several servers, or over the socket threads of one.
#ifndef ROLLPACK_SERVICE_SERVER_ACTOR_BALANCER_H_
#define ROLLPACK_SERVICE_SERVER_ACTOR_BALANCER_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "rollpack/service/server_options.h"

namespace rollpack {

// Destination 0 is the one that actors connect to first, and whose actors evaluate. Not
// thread-safe.
class ActorBalancer {
 public:
  size_t size() const { return destinations_.size(); }
  void Resize(size_t size) { destinations_.resize(size); }
  const std::string& address(size_t destination) const {
    return destinations_[destination].address;
  }
  void SetAddress(size_t destination, const std::string& address) {
    destinations_[destination].address = address;
  }

  void SetLoad(size_t destination, const ActorLoad& load) {
    Destination& own = destinations_[destination];
    own.on_their_way = std::max<int64_t>(own.on_their_way - (load.arrivals - own.load.arrivals), 0);
    own.load = load;
  }
  ActorLoad total() const {
    ActorLoad sum;
    for (const Destination& own : destinations_)
      sum = {sum.actors + own.load.actors, sum.arrivals + own.load.arrivals};
    return sum;
  }

  // Returns the destination with the fewest actors, and expects one more there.
  size_t Choose() {
    ForgetLateActors();
    const auto emptiest = std::ranges::min_element(destinations_, {}, &Destination::expected);
    ++emptiest->on_their_way;
    emptiest->chosen_at = Clock::now();
    return emptiest - destinations_.begin();
  }

  // Whether one of the destination's actors should move. That holds for one destination at most.
  bool IsOverloaded(size_t destination) {
    if (destinations_.empty()) return false;
    ForgetLateActors();
    const auto fullest = std::ranges::max_element(destinations_, {}, &Destination::expected);
    const auto emptiest = std::ranges::min_element(destinations_, {}, &Destination::expected);
    const int64_t allowed = destinations_.front().expected() == 0 ? 0 : 1;
    return &*fullest == &destinations_[destination] &&
           fullest->load.actors - emptiest->expected() > allowed;
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Destination {
    std::string address;
    ActorLoad load;
    int64_t on_their_way = 0;
    Clock::time_point chosen_at;

    int64_t expected() const { return load.actors + on_their_way; }
  };

  void ForgetLateActors() {
    for (Destination& own : destinations_) {
      if (Clock::now() - own.chosen_at > std::chrono::seconds(5)) own.on_their_way = 0;
    }
  }

  std::vector<Destination> destinations_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_ACTOR_BALANCER_H_
