#include "actors/poker/cards.h"

namespace rollpack {
namespace {

Ranks Highest(Ranks ranks, int count) {
  for (int extra = CountOf(ranks) - count; extra > 0; --extra) ranks &= ranks - 1;
  return ranks;
}

// One bit for the highest run of five ranks, or 0 if there is none.
Ranks BestStraight(Ranks ranks) {
  const Ranks all = WithLowAce(ranks);
  return std::bit_floor(all & all >> 1 & all >> 2 & all >> 3 & all >> 4);
}

// Sets of equally many ranks compare as numbers, so two of them break any tie within a category.
HandRank Ranked(HandRank::Category category, Ranks first, Ranks second = 0) {
  return {uint32_t{category} << 26 | first << 13 | second};
}

}  // namespace

HandRank HandRank::Of(Cards cards) {
  // Seven cards that hold a flush hold neither a full house nor four of a kind.
  for (int suit = 0; suit < 4; ++suit) {
    const Ranks suited = RanksInSuit(cards, suit);
    if (CountOf(suited) < 5) continue;
    const Ranks straight = BestStraight(suited);
    return straight != 0 ? Ranked(kStraightFlush, straight) : Ranked(kFlush, Highest(suited, 5));
  }
  const Ranks c = RanksInSuit(cards, 0);
  const Ranks d = RanksInSuit(cards, 1);
  const Ranks h = RanksInSuit(cards, 2);
  const Ranks s = RanksInSuit(cards, 3);
  // The ranks that are there at least once, twice, and so on.
  const Ranks once = c | d | h | s;
  const Ranks twice = (c & d) | (h & s) | ((c | d) & (h | s));
  const Ranks thrice = (c & d & (h | s)) | (h & s & (c | d));
  if (const Ranks quads = c & d & h & s) return Ranked(kQuads, quads, std::bit_floor(once ^ quads));
  const Ranks trips = std::bit_floor(thrice);
  if (trips != 0 && twice != trips) return Ranked(kFullHouse, trips, std::bit_floor(twice ^ trips));
  if (const Ranks straight = BestStraight(once)) return Ranked(kStraight, straight);
  if (trips != 0) return Ranked(kTrips, trips, Highest(once ^ trips, 2));
  if (CountOf(twice) >= 2) {
    const Ranks pairs = Highest(twice, 2);
    return Ranked(kTwoPair, pairs, std::bit_floor(once ^ pairs));
  }
  return twice != 0 ? Ranked(kPair, twice, Highest(once ^ twice, 3))
                    : Ranked(kHighCard, Highest(once, 5));
}

std::string TextOfCards(Cards cards) {
  std::string text;
  for (int number = kDeckSize - 1; number >= 0; --number) {
    if ((cards & CardNumbered(number)) == 0) continue;
    if (!text.empty()) text += ' ';
    text += {"23456789TJQKA"[number / 4], "cdhs"[number % 4]};
  }
  return text;
}

}  // namespace rollpack
