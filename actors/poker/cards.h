// Sets of playing cards, and the ranks of poker hands.
#ifndef ROLLPACK_ACTORS_POKER_CARDS_H_
#define ROLLPACK_ACTORS_POKER_CARDS_H_

#include <array>
#include <bit>
#include <cstdint>
#include <string>

namespace rollpack {

// A set of cards has 16 bits for each suit, of which bit 0 is the two and bit 12 the ace.
using Cards = uint64_t;
// A set of ranks, laid out as one suit.
using Ranks = uint32_t;

inline constexpr int kDeckSize = 52;

// Cards are numbered 4 x rank + suit, as in OpenSpiel.
constexpr Cards CardNumbered(int number) { return Cards{1} << (16 * (number % 4) + number / 4); }
constexpr Ranks RanksInSuit(Cards cards, int suit) { return cards >> (16 * suit) & 0x1fff; }
constexpr Ranks RanksOf(Cards cards) {
  return (cards | cards >> 16 | cards >> 32 | cards >> 48) & 0x1fff;
}
// How many ranks a set holds. Most builds may not use the processor's own instruction for this.
inline int CountOf(Ranks ranks) {
  static constexpr auto kCounts = [] {
    std::array<uint8_t, 1 << 13> counts = {};
    for (Ranks set = 1; set < counts.size(); ++set) counts[set] = counts[set / 2] + set % 2;
    return counts;
  }();
  return kCounts[ranks];
}

// A card that is not among `taken`, each with the same probability.
template <typename Random>
Cards DrawCard(Cards taken, Random& random) {
  while (true) {
    const Cards card = CardNumbered(static_cast<int>((random() >> 32) * kDeckSize >> 32));
    if ((card & taken) == 0) return card;
  }
}

// Such as "As Td", from the highest card down.
std::string TextOfCards(Cards cards);

// The set's ranks with the ace also below the two, so that bit 0 is the ace and bit 1 the two.
constexpr Ranks WithLowAce(Ranks ranks) { return ranks << 1 | ranks >> 12; }

// The strength of the best five of up to seven cards. A greater number wins.
struct HandRank {
  enum Category : uint8_t {
    kHighCard,
    kPair,
    kTwoPair,
    kTrips,
    kStraight,
    kFlush,
    kFullHouse,
    kQuads,
    kStraightFlush
  };

  static HandRank Of(Cards cards);
  Category category() const { return static_cast<Category>(value >> 26); }
  auto operator<=>(const HandRank&) const = default;

  uint32_t value;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_CARDS_H_
