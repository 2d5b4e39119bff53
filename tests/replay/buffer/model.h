// A replay buffer written the plain way, to check the real one against. It keeps every row whole,
// and works out its windows from scratch each time.
#ifndef ROLLPACK_TESTS_REPLAY_BUFFER_MODEL_H_
#define ROLLPACK_TESTS_REPLAY_BUFFER_MODEL_H_

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "rollpack/replay_options.h"

namespace rollpack {

// Fields by name, each flattened.
using Record = std::map<std::string, std::vector<double>>;

class ModelBuffer {
 public:
  struct Row {
    int64_t id = 0;
    Record values;
    double priority = 0;

    bool Is(const char* flag) const { return values.at(flag)[0] != 0; }
    bool ends() const { return Is("terminated") || Is("truncated"); }
  };
  using Piece = std::vector<size_t>;  // Positions in the order of adding.

  explicit ModelBuffer(ReplayOptions options) : options_(std::move(options)) {}

  void Add(int64_t stream, int64_t id, Record values, std::optional<double> priority) {
    rows_.push_back({id, std::move(values), priority.value_or(highest_ > 0 ? highest_ : 1)});
    highest_ = std::max(highest_, rows_.back().priority);
    if (!open_.contains(stream)) {
      open_[stream] = streams_.size();
      streams_.emplace_back();
    }
    streams_[open_[stream]].push_back(rows_.size() - 1);
  }

  void CloseStream(int64_t stream) { open_.erase(stream); }
  void TruncateStream(int64_t stream) {
    if (open_.contains(stream)) truncated_.insert(streams_[open_[stream]].back());
    CloseStream(stream);
  }
  void Deliver(const Piece& window) { delivered_.insert(window.front()); }

  // Returns whether the row is still held.
  bool Update(size_t position, double priority) {
    if (!Holds(position)) return false;
    rows_[position].priority = priority;
    highest_ = std::max(highest_, priority);
    return true;
  }

  const std::vector<Row>& rows() const { return rows_; }
  bool is_queue() const { return std::holds_alternative<Fifo>(options_.sampler); }
  bool Holds(size_t position) const {
    return is_queue() || position + options_.capacity >= rows_.size();
  }

  // The windows that can be sampled, in order of completion.
  std::vector<Piece> Ready() const {
    std::vector<Piece> ready;
    for (const Piece& stream : streams_) {
      Piece run;
      for (const size_t position : stream) {
        run.push_back(position);
        if (!StaysInEpisode() || !(rows_[position].ends() || truncated_.contains(position)))
          continue;
        Cut(run, /*ended=*/true, ready);
        run.clear();
      }
      Cut(run, /*ended=*/false, ready);
    }
    std::ranges::sort(ready, {}, [](const Piece& w) { return std::pair(w.back(), w.front()); });
    return ready;
  }

  double Mass(const Piece& window) const {
    const auto* prioritized = std::get_if<Prioritized>(&options_.sampler);
    if (prioritized == nullptr) return 1;
    return std::pow(rows_[window.front()].priority + prioritized->epsilon, prioritized->alpha);
  }

  // What a batch holds for the window.
  Record Expected(const Piece& window) const {
    if (const auto* steps = std::get_if<NStep>(&options_.window)) return Fold(window, steps->gamma);
    Record out;
    for (size_t t = 0; t < Length(); ++t) {
      const bool real = t < window.size();
      for (const auto& [name, values] : rows_[window[real ? t : 0]].values) {
        for (const double value : values) out[name].push_back(real ? value : 0);
      }
      if (StaysInEpisode()) out["valid"].push_back(real ? 1 : 0);
    }
    return out;
  }

 private:
  bool StaysInEpisode() const {
    return std::holds_alternative<NStep>(options_.window) ||
           std::holds_alternative<Sequence>(options_.window);
  }

  size_t Length() const {
    if (const auto* steps = std::get_if<NStep>(&options_.window)) return steps->n;
    if (const auto* sequence = std::get_if<Sequence>(&options_.window)) return sequence->length;
    if (const auto* rollout = std::get_if<Rollout>(&options_.window)) return rollout->length;
    return 1;
  }

  void Cut(const Piece& run, bool ended, std::vector<Piece>& ready) const {
    size_t stride = std::holds_alternative<NStep>(options_.window) ? 1 : Length();
    if (const auto* sequence = std::get_if<Sequence>(&options_.window)) stride = sequence->stride;
    for (size_t start = 0; start < run.size(); start += stride) {
      const Piece window(&run[start], run.data() + std::min(run.size(), start + Length()));
      if ((ended || window.size() == Length()) && Holds(run[start]) &&
          !delivered_.contains(run[start])) {
        ready.push_back(window);
      }
    }
  }

  Record Fold(const Piece& window, double gamma) const {
    Record out = rows_[window.front()].values;
    const Row& last = rows_[window.back()];
    for (const char* name : {"next_obs", "terminated", "truncated"}) {
      if (out.contains(name)) out[name] = last.values.at(name);
    }
    for (size_t t = 1; t < window.size(); ++t) {
      out["reward"][0] += std::pow(gamma, t) * rows_[window[t]].values.at("reward")[0];
    }
    out["discount"] = {last.Is("terminated") ? 0 : std::pow(gamma, window.size())};
    return out;
  }

  ReplayOptions options_;
  std::vector<Row> rows_;
  std::vector<Piece> streams_;
  std::map<int64_t, size_t> open_;
  std::set<size_t> delivered_;
  std::set<size_t> truncated_;  // The last rows of truncated streams.
  double highest_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_TESTS_REPLAY_BUFFER_MODEL_H_
