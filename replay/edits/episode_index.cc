#include "replay/edits/episode_index.h"

#include <algorithm>
#include <unordered_map>

#include "rollpack/schema/status.h"

namespace rollpack {

void EpisodeIndex::Prepare(const Rows& rows) {
  if (!is_on_) return;
  if (rows.streams.empty() && rows.count > 1) known_from_ = ring_.head() + rows.count;
  if (streams_.empty() && std::ranges::any_of(rows.streams, [](int64_t one) { return one != 0; }))
    streams_.resize(ring_.capacity());
}

void EpisodeIndex::Cut(int64_t stream, int64_t id) {
  if (!is_on_ || id <= ring_.oldest()) return;
  while (!cuts_.empty() && cuts_.begin()->first <= ring_.oldest()) cuts_.erase(cuts_.begin());
  cuts_.emplace(id, stream);
}

void EpisodeIndex::CutAt(int64_t slot) { Cut(StreamAt(slot), ring_.IdAt(slot)); }

absl::StatusOr<std::vector<std::vector<int64_t>>> EpisodeIndex::Group(
    std::span<const int64_t> ids, const std::vector<bool>& ends) const {
  if (!is_on_) return Invalid("a Fifo or a reservoir does not keep episodes");
  if (!ids.empty() && ids.front() < known_from_) {
    return Invalid("the episodes of the rows before id ", known_from_,
                   " are not known: some were added without streams, or come from a file of "
                   "format 1");
  }
  std::vector<std::vector<int64_t>> episodes;
  std::unordered_map<int64_t, size_t> open;  // The unfinished episode of each stream.
  auto cut = cuts_.begin();
  auto cut_of_all = cuts_of_all_.begin();
  for (size_t i = 0; i < ids.size(); ++i) {
    for (; cut != cuts_.end() && cut->first <= ids[i]; ++cut) open.erase(cut->second);
    for (; cut_of_all != cuts_of_all_.end() && *cut_of_all <= ids[i]; ++cut_of_all) open.clear();
    const auto [episode, is_new] =
        open.try_emplace(StreamAt(ring_.SlotOf(ids[i])), episodes.size());
    if (is_new) episodes.emplace_back();
    episodes[episode->second].push_back(ids[i]);
    if (ends[i]) open.erase(episode);
  }
  return episodes;
}

void EpisodeIndex::Save(ArchiveWriter& out) const {
  if (!is_on_) return;
  out.Integer(known_from_);
  out.Integer(streams_.empty() ? 0 : 1);
  for (int64_t slot = 0; slot < std::ssize(streams_); ++slot) {
    if (ring_.IdAt(slot) != kNoRow) out.Integer(streams_[slot]);
  }
  out.Integer(std::ssize(cuts_));
  for (const auto& [id, stream] : cuts_) {
    out.Integer(id);
    out.Integer(stream);
  }
  out.Integer(std::ssize(cuts_of_all_));
  for (const int64_t id : cuts_of_all_) out.Integer(id);
}

void EpisodeIndex::Load(ArchiveReader& in) {
  known_from_ = ring_.head();
  if (!is_on_ || in.version() < 2) return;
  known_from_ = in.Integer(0);
  if (in.Integer(0, 1) == 1) streams_.resize(ring_.capacity());
  for (int64_t slot = 0; slot < std::ssize(streams_); ++slot) {
    if (ring_.IdAt(slot) != kNoRow) streams_[slot] = in.Integer();
  }
  for (int64_t left = in.Integer(0); left > 0 && in.ok(); --left) {
    const int64_t id = in.Integer();
    Cut(in.Integer(), id);
  }
  for (int64_t left = in.Integer(0); left > 0 && in.ok(); --left) cuts_of_all_.insert(in.Integer());
  cuts_of_all_.insert(ring_.head());
  std::erase_if(cuts_of_all_, [&](int64_t id) { return id <= ring_.oldest(); });
}

}  // namespace rollpack
