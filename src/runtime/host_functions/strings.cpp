// Functions from strings to strings, positions and truth values.
#include <re2/re2.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "base/utf8.h"
#include "runtime/host_functions/functions.h"

namespace isorun::runtime::host_functions {
namespace {

using Views = std::vector<std::string_view>;

enum class Case : uint8_t { Keep, Lower, Upper };

utf8proc_int32_t change_case(utf8proc_int32_t point, Case change) {
  // Unicode gives this letter no single capital, though utf8proc does.
  constexpr utf8proc_int32_t kSharpS = 0xdf;
  if (change == Case::Lower) return utf8proc_tolower(point);
  return point == kSharpS ? point : utf8proc_toupper(point);
}

std::string change_case(std::string_view text, Case change) {
  if (change == Case::Keep) return std::string(text);
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    if (const char first = rest[0]; static_cast<uint8_t>(first) < 0x80) {
      const bool changes = change == Case::Lower ? first >= 'A' && first <= 'Z' : first >= 'a' && first <= 'z';
      result += changes ? static_cast<char>(first ^ ('a' ^ 'A')) : first;
      rest.remove_prefix(1);
      continue;
    }
    const std::optional<uint32_t> point = take_utf8(rest);
    if (!point) user_error("a string is not UTF-8: {}", quoted_text(text));
    append_utf8(change_case(static_cast<utf8proc_int32_t>(*point), change), result);
  }
  return result;
}

/// Lists of strings, one after another.
struct Lists {
  Views items;
  std::vector<int64_t> lengths;
};

/// Has `split` add the items of a list for each of `texts`.
template <typename Split>
Lists split_each(const Views& texts, const Split& split) {
  Lists lists;
  for (const std::string_view text : texts) {
    const int64_t before = std::ssize(lists.items);
    split(text, lists.items);
    lists.lengths.push_back(std::ssize(lists.items) - before);
  }
  return lists;
}

void split_at_delimiter(std::string_view text, std::string_view delimiter, uint64_t most_splits, Views& parts) {
  for (uint64_t splits = 0; splits < most_splits; ++splits) {
    const size_t end = text.find(delimiter);
    if (end == std::string_view::npos) break;
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  parts.push_back(text);
}

void split_at_whitespace(std::string_view text, uint64_t most_splits, Views& parts) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  for (uint64_t splits = 0; !text.empty(); ++splits) {
    while (is_space(text.front())) text.remove_prefix(1);
    parts.push_back(splits < most_splits ? text.substr(0, std::ranges::find_if(text, is_space) - text.begin()) : text);
    text.remove_prefix(parts.back().size());
  }
}

/// The lists as the rows of a tensor, filled up with `padding`.
HostTensor as_rows(std::vector<int64_t> shape, const Lists& lists, std::string_view padding = {}) {
  const int64_t longest = lists.lengths.empty() ? 0 : std::ranges::max(lists.lengths);
  Views all(lists.lengths.size() * longest, padding);
  auto item = lists.items.begin();
  for (int64_t i = 0; i < std::ssize(lists.lengths); ++i)
    item = std::ranges::copy_n(item, lists.lengths[i], all.begin() + i * longest).in;
  shape.push_back(longest);
  return make_text(shape, all);
}

using Pattern = std::shared_ptr<const RE2>;

Pattern compile_pattern(const std::string& text, bool takes_longest = false) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(takes_longest);
  auto pattern = std::make_shared<const RE2>(text, options);
  if (!pattern->ok()) user_error("the pattern {} is not valid RE2: {}", quoted_text(text), pattern->error());
  return pattern;
}

/// Takes the first character off `text`, which is not empty.
std::string_view take_character(std::string_view& text) {
  const std::string_view before = text;
  if (!take_utf8(text)) user_error("a string is not UTF-8: {}", quoted_text(before));
  return before.substr(0, before.size() - text.size());
}

Views characters_of(std::string_view text) {
  Views characters;
  while (!text.empty()) characters.push_back(take_character(text));
  return characters;
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) take_character(text);
  return count;
}

class Tokenizer {
 public:
  explicit Tokenizer(Attributes attributes) : are_separators_(attributes[0] == "separators") {
    std::from_chars(attributes[1].data(), attributes[1].data() + attributes[1].size(), fewest_characters_);
    for (const std::string& text : attributes.subspan(4)) patterns_.push_back(compile_pattern(text, true));
  }

  Views split(std::string_view text) const {
    if (patterns_.empty()) return characters_of(text);
    Views tokens(std::min<size_t>(count_characters(text), 1), text);
    for (const Pattern& pattern : patterns_) {
      Views finer;
      for (const std::string_view token : tokens) search(token, *pattern, finer);
      tokens = std::move(finer);
    }
    return tokens;
  }

 private:
  /// Adds `token` if it is long enough, and says whether it was.
  bool keep(std::string_view token, Views& tokens) const {
    const bool is_kept = !token.empty() && count_characters(token) >= fewest_characters_;
    if (is_kept) tokens.push_back(token);
    return is_kept;
  }

  void search(std::string_view text, const RE2& pattern, Views& tokens) const {
    std::string_view rest = text;
    re2::StringPiece found;
    while (!rest.empty() && pattern.Match({text.data(), text.size()}, text.size() - rest.size(), text.size(),
                                          RE2::UNANCHORED, &found, 1)) {
      const std::string_view before = rest.substr(0, found.data() - rest.data());
      rest.remove_prefix(before.size());
      if (are_separators_) keep(before, tokens);
      if (are_separators_ ? !found.empty() : keep(rest.substr(0, found.size()), tokens)) {
        rest.remove_prefix(found.size());
      } else if (!rest.empty()) {
        take_character(rest);
      }
    }
    if (are_separators_) keep(rest, tokens);
  }

  bool are_separators_;
  size_t fewest_characters_ = 1;
  std::vector<Pattern> patterns_;
};

}  // namespace

HostFunction text_concat(Attributes) {
  return [](Operands operands) -> Results {
    const Views heads = strings_of(operands[0]);
    const Views tails = strings_of(operands[1]);
    ISORUN_ASSERT(heads.size() == tails.size());
    std::vector<std::string> joined(heads.begin(), heads.end());
    for (size_t i = 0; i < joined.size(); ++i) joined[i] += tails[i];
    return {make_text(text_shape(operands[0]), joined)};
  };
}

HostFunction text_find(Attributes attributes) {
  const auto keys = std::make_shared<const std::vector<std::string>>(attributes.begin(), attributes.end());
  std::unordered_map<std::string_view, int32_t> places(2 * keys->size());
  for (int32_t i = 0; i < std::ssize(*keys); ++i) places[(*keys)[i]] = i;
  return [keys, places = std::move(places)](Operands operands) -> Results {
    const Views texts = strings_of(operands[0]);
    std::vector<int32_t> found(texts.size());
    std::ranges::transform(texts, found.begin(), [&](std::string_view text) {
      const auto entry = places.find(text);
      return entry == places.end() ? -1 : entry->second;
    });
    return {make_tensor(DType::I32, text_shape(operands[0]), found)};
  };
}

HostFunction text_match(Attributes attributes) {
  return [pattern = compile_pattern(attributes[0])](Operands operands) -> Results {
    std::vector<uint8_t> matches;
    for (const std::string_view text : strings_of(operands[0])) {
      matches.push_back(RE2::FullMatch({text.data(), text.size()}, *pattern) ? 1 : 0);
    }
    return {make_tensor(DType::Bool, text_shape(operands[0]), matches)};
  };
}

HostFunction text_normalize(Attributes attributes) {
  const Case change = attributes[0] == "lower" ? Case::Lower : attributes[0] == "upper" ? Case::Upper : Case::Keep;
  const Case compared = attributes[1] == "exact" ? Case::Keep : Case::Lower;
  std::set<std::string> stop_words;
  for (const std::string& word : attributes.subspan(2)) stop_words.insert(change_case(word, compared));
  return [change, compared, stop_words = std::move(stop_words)](Operands operands) -> Results {
    std::vector<std::string> kept;
    for (const std::string_view word : strings_of(operands[0])) {
      if (stop_words.empty() || !stop_words.contains(change_case(word, compared))) {
        kept.push_back(change_case(word, change));
      }
    }
    if (kept.empty()) kept.emplace_back();
    return {make_text({std::ssize(kept)}, kept)};
  };
}

HostFunction text_split(Attributes attributes) {
  uint64_t most_splits = UINT64_MAX;
  std::from_chars(attributes[1].data(), attributes[1].data() + attributes[1].size(), most_splits);
  return [delimiter = attributes[0], most_splits](Operands operands) -> Results {
    const Lists lists = split_each(strings_of(operands[0]), [&](std::string_view text, Views& parts) {
      if (delimiter.empty()) return split_at_whitespace(text, most_splits, parts);
      split_at_delimiter(text, delimiter, most_splits, parts);
    });
    const std::vector<int64_t> shape = text_shape(operands[0]);
    return {as_rows(shape, lists), make_tensor(DType::I64, shape, lists.lengths)};
  };
}

HostFunction text_tokenize(Attributes attributes) {
  return [tokenizer = Tokenizer(attributes), is_marked = attributes[2] == "marked",
          padding = attributes[3]](Operands operands) -> Results {
    const Views texts = strings_of(operands[0]);
    Lists lists = split_each(texts, [&](std::string_view text, Views& tokens) {
      if (is_marked) tokens.emplace_back("\x02");
      std::ranges::copy(tokenizer.split(text), std::back_inserter(tokens));
      if (is_marked) tokens.emplace_back("\x03");
    });
    // Where no text has a token, there are no marks either.
    if (is_marked && lists.items.size() == 2 * texts.size()) lists = {};
    return {as_rows(text_shape(operands[0]), lists, padding)};
  };
}

}  // namespace isorun::runtime::host_functions
