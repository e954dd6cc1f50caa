#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <tuple>
#include <vector>

#include "server/commands/support/collections.h"
#include "server/commands/support/hash_access.h"
#include "server/core/access_control.h"
#include "server/core/client.h"
#include "server/core/command.h"
#include "server/store/types/list.h"
#include "server/store/types/set.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

struct SortOptions {
  explicit SortOptions(const Call& call) {
    for (size_t i = 2; i < call.size(); ++i) {
      const size_t following = call.size() - i - 1;
      if (call.is(i, "asc") || call.is(i, "desc")) {
        descending = call.is(i, "desc");
      } else if (call.is(i, "alpha")) {
        as_text = true;
      } else if (call.is(i, "limit") && following >= 2) {
        skipped = to_integer(call[++i]);
        most = to_integer(call[++i]);
      } else if (call.is(i, "store") && following >= 1 && call.name() == "sort") {
        destination = call[++i];
      } else if (call.is(i, "by") && following >= 1) {
        by = call[++i];
        if (by->find('*') == std::string_view::npos) {
          keeps_order = true;
        } else {
          require_all_keys(call, "BY");
        }
      } else if (call.is(i, "get") && following >= 1) {
        require_all_keys(call, "GET");
        columns.push_back(call[++i]);
      } else {
        refuse_syntax();
      }
    }
    if (columns.empty()) columns.emplace_back("#");
  }

  // A pattern can name any key.
  static void require_all_keys(const Call& call, std::string_view option) {
    const Principal* user = call.client().user;
    if (user == nullptr || user->unrestricted()) return;
    if (!user->may_read_any_key_with(call.command(), call.words(), call.database().number())) {
      refuse(fmt::format("{} option of SORT denied due to insufficient ACL permissions.", option));
    }
  }

  RankRange window(size_t size) const {
    const size_t first = std::min<size_t>(std::max<int64_t>(skipped, 0), size);
    return {first, most < 0 ? size : std::min(size, first + most)};
  }

  bool descending = false;
  bool as_text = false;
  bool keeps_order = false;
  int64_t skipped = 0;
  int64_t most = -1;
  std::optional<std::string_view> by;
  std::optional<std::string_view> destination;
  std::vector<std::string_view> columns;
};

// "#" is the element. Otherwise the element replaces the first '*', which gives a string's key, or
// with "->field" after it a hash's.
std::optional<std::string> look_up_pattern(const Call& call, std::string_view pattern,
                                           std::string_view element) {
  if (pattern == "#") return std::string(element);
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return std::nullopt;
  std::string_view suffix = pattern.substr(star + 1);
  const size_t arrow = suffix.find("->");
  const std::string_view field = arrow == std::string_view::npos ? "" : suffix.substr(arrow + 2);
  if (!field.empty()) suffix = suffix.substr(0, arrow);
  const std::string key = std::string(pattern.substr(0, star)).append(element).append(suffix);

  const Entry* entry = call.database().peek(key);
  if (!field.empty() && entry != nullptr && entry->type() == Type::kHash) {
    const std::optional<HashView::Found> found = read_hash(call, key, {&field, 1}).find(field);
    return found ? std::optional<std::string>(found->value.text()) : std::nullopt;
  }
  entry = call.read(key);
  if (!field.empty() || entry == nullptr || entry->type() != Type::kString) return std::nullopt;
  return std::string(string_of(entry->value()));
}

// Looser than other numbers: it may be empty, or start with spaces.
std::optional<double> parse_sort_weight(const std::string& text) {
  char* end = nullptr;
  errno = 0;
  const double weight = std::strtod(text.c_str(), &end);
  if (*end != '\0' || errno == ERANGE || std::isnan(weight)) return std::nullopt;
  return weight;
}

struct SortItem {
  std::string element;
  double weight = 0;
  std::optional<std::string> text;

  bool operator<(const SortItem& other) const {
    return std::tie(weight, text, element) < std::tie(other.weight, other.text, other.element);
  }
};

size_t sortable_size(const Value& value) {
  if (value.type == Type::kList) return ListView(value).size();
  if (value.type == Type::kSet) return SetView(value).size();
  if (value.type != Type::kSortedSet) refuse_wrong_type();
  return SortedSetView(value).size();
}

// `ranks` count from the end at which `direction` starts.
std::vector<SortItem> copy_sort_items(const Value& value, RankRange ranks, Direction direction) {
  std::vector<SortItem> items;
  if (ranks.size() == 0) return items;
  items.reserve(ranks.size());
  const size_t size = sortable_size(value);
  const bool forward = direction == Direction::kForward;
  if (value.type == Type::kList) {
    ListView(value).walk(forward ? ranks.first : size - 1 - ranks.first, direction,
                         [&](const Element& element) {
                           items.push_back({std::string(element.text())});
                           return items.size() < ranks.size();
                         });
  } else if (value.type == Type::kSortedSet) {
    SortedSetView(value).for_each(
        forward ? ranks : RankRange{size - ranks.end, size - ranks.first}, direction,
        [&](const ScoredMember& scored) { items.push_back({std::string(scored.member)}); });
  } else {
    size_t rank = 0;
    SetView(value).for_each([&](std::string_view member) {
      if (rank++ >= ranks.first && rank <= ranks.end) items.push_back({std::string(member)});
    });
  }
  return items;
}

std::vector<SortItem> select_sorted(const Call& call, const Value& value, SortOptions options) {
  const size_t size = sortable_size(value);
  const RankRange window = options.window(size);
  // A set's own order differs from server to server, so it must not reach the data.
  if (options.keeps_order && value.type == Type::kSet &&
      (options.destination || call.client().kind == Client::Kind::kScript)) {
    options.keeps_order = false;
    options.as_text = true;
    options.by.reset();
  }
  if (options.keeps_order) return copy_sort_items(value, window, Direction{options.descending});

  std::vector<SortItem> items = copy_sort_items(value, {0, size}, Direction::kForward);
  bool all_are_numbers = true;
  for (SortItem& item : items) {
    if (options.by) item.text = look_up_pattern(call, *options.by, item.element);
    if (options.as_text) continue;
    if (item.text || !options.by) {
      const std::optional<double> weight = parse_sort_weight(item.text ? *item.text : item.element);
      all_are_numbers &= weight.has_value();
      item.weight = weight.value_or(0);
    }
    item.text.reset();
  }
  if (!all_are_numbers) refuse("One or more scores can't be converted into double");
  const auto before = [&](const SortItem& left, const SortItem& right) {
    return options.descending ? right < left : left < right;
  };
  const auto first = items.begin() + std::ptrdiff_t(window.first);
  const auto end = items.begin() + std::ptrdiff_t(window.end);
  std::nth_element(items.begin(), end, items.end(), before);
  std::sort(items.begin(), end, before);
  return {std::make_move_iterator(first), std::make_move_iterator(end)};
}

void sort_elements(Call& call) {
  const SortOptions options(call);
  const Entry* entry = call.read(call[1]);
  const std::vector<SortItem> items =
      select_sorted(call, entry != nullptr ? entry->value() : Value{Type::kList}, options);
  const size_t size = items.size() * options.columns.size();

  DetachedValue result(call.context(), Type::kList);
  Reply& reply = call.reply();
  if (!options.destination) reply.array(size);
  for (const SortItem& item : items) {
    for (const std::string_view column : options.columns) {
      const std::optional<std::string> found = look_up_pattern(call, column, item.element);
      if (options.destination) {
        ListEditor(result).push(ListEnd::kTail, found.value_or(""));
      } else {
        found ? reply.bulk(*found) : reply.null();
      }
    }
  }
  if (!options.destination) return;
  store_collection(call, *options.destination, result, size, KeyEvent::kList, "sortstore");
  // Redis leaves the order of equal texts to chance.
  if (options.as_text && options.by && size != 0) log_as_stored(call, *options.destination);
}

void find_sort_keys(Arguments words, KeyVisitor& visitor) {
  visitor.visit(words[1], kKeyRO | kKeyAccess);
  size_t destination = 0;
  for (size_t i = 2; i + 1 < words.size(); ++i) {
    const auto is = [&](std::string_view option) { return equals_ignoring_case(words[i], option); };
    if (is("store")) destination = i + 1;
    i += is("limit") ? 2 : is("get") || is("by") || is("store") ? 1 : 0;
  }
  if (destination != 0) visitor.visit(words[destination], kKeyOW | kKeyUpdate);
}

}  // namespace

CommandFamily sorting_commands() {
  constexpr uint32_t kCategories = kAclList | kAclSet | kAclSortedSet | kAclDangerous;
  constexpr uint16_t kReads = kKeyRO | kKeyAccess;
  // clang-format off
  static constexpr Command kCommands[] = {
    {"sort", sort_elements, -2, kWrite | kDenyOom, kCategories, {key_at(1, kReads), keys_unknown(kReads), keys_unknown(kKeyOW | kKeyUpdate)}, "Gives or stores the elements of a list, set or sorted set in order.", find_sort_keys},
    {"sort_ro", sort_elements, -2, kReadOnly, kCategories, {key_at(1, kReads), keys_unknown(kReads)}, "Gives the elements of a list, set or sorted set in order."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
