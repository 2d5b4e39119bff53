// What a game offers so that a person can play it.
#ifndef ROLLPACK_ACTORS_PLAY_PLAYABLE_H_
#define ROLLPACK_ACTORS_PLAY_PLAYABLE_H_

#include <cstdint>
#include <string>

namespace rollpack {

// An Environment for two players, with `action_mask` and `player`, may also derive from this.
class Playable {
 public:
  virtual ~Playable() = default;

  // What the player in `seat` can see, in lines that each end with a newline.
  virtual std::string Describe(int seat) const = 0;
  // What a person types for a legal action: lower-case words and numbers. Several such names are
  // joined by " or ".
  virtual std::string NameOfAction(int64_t action) const = 0;
  // The unit of the rewards, in the plural. Empty if a game is only won, drawn or lost.
  virtual std::string unit() const { return {}; }
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_PLAY_PLAYABLE_H_
