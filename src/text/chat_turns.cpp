#include "text/chat_turns.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <tuple>

#include "text/chat_messages.h"
#include "text/words.h"

namespace ingot {
namespace {

using jinja::List;
using jinja::Value;
using Part = MarkedChat::Omission::Part;
using Place = std::optional<size_t>;

constexpr std::string_view probe_start = "@@probe";

size_t common_prefix(const auto& first, const auto& second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

/// The place within `range` where `text` agrees furthest back with the end of `prompt`. It need not
/// start with all of it: templates move the system message, and drop the reasoning of earlier
/// turns.
size_t end_of_prompt(std::string_view text, ByteRange range, std::string_view prompt) {
  if (text.starts_with(prompt) && prompt.size() <= range.end) return prompt.size();
  // Where a prompt ends in something that a finished turn lacks, such as <think>, they part at
  // the start of that tag.
  size_t best = common_prefix(text, prompt);
  const size_t bracket = prompt.substr(0, best).find_last_of("<>");
  if (prompt.find('>', best) < prompt.find('<', best) && bracket != std::string::npos)
    best = bracket;
  best = std::clamp(best, range.begin, range.end);
  size_t longest = 3;  // Less is chance.
  const std::string_view tail = prompt.substr(prompt.size() - std::min<size_t>(prompt.size(), 256));
  for (size_t offset = range.begin; offset <= range.end; ++offset) {
    const std::string_view before = text.substr(0, offset);
    const size_t length =
        std::mismatch(tail.rbegin(), tail.rend(), before.rbegin(), before.rend()).first -
        tail.rbegin();
    if (length > longest) std::tie(best, longest) = std::pair(offset, length);
  }
  return best;
}

/// Where each message's text and last call, and the last tool, end in the rendered text. A numbered
/// probe is added to each of them, and looked for.
class Places {
 public:
  Places(const RenderChat& render, const List& messages, const Value& tools, std::string_view text)
      : messages_(messages), tools_(tools), places_(2 * messages.size() + 1) {
    const auto render_with = [&](size_t first, size_t end) {
      List probed = messages;
      for (size_t i = first; i < std::min(end, tools_number()); ++i)
        probed[i / 2] = with_probe(probed[i / 2], i);
      return render(probed,
                    end > tools_number() ? with_probe_in_last(tools, tools_number()) : tools, false)
          .text;
    };
    if (take_probes(render_with(0, places_.size())) == text) return;
    // The probes change what the template does, so each needs a rendering of its own.
    for (size_t i = 0; i < places_.size(); ++i) {
      const std::string other = is_probed(i) ? render_with(i, i + 1) : std::string(text);
      places_[i] = other == text ? Place() : common_prefix(text, other);
    }
  }

  Place of_text(size_t message) const { return places_[2 * message]; }
  Place of_calls(size_t message) const { return places_[2 * message + 1]; }
  Place last_of(size_t message) const { return std::max(of_text(message), of_calls(message)); }

  bool lacks_text(size_t message) const { return lacks(2 * message); }
  bool lacks_calls(size_t message) const { return lacks(2 * message + 1); }
  bool lacks_tools() const { return lacks(tools_number()); }

 private:
  size_t tools_number() const { return places_.size() - 1; }
  bool lacks(size_t number) const { return is_probed(number) && !places_[number]; }

  bool is_probed(size_t number) const {
    if (number == tools_number()) return tools_.is_list() && tools_.list().back().is_dict();
    const Value& message = messages_[number / 2];
    const bool has_calls = message["tool_calls"].is_list();
    if (number % 2 == 1) return has_calls;
    return message["content"].is_string() && (!trim(message["content"].string()).empty() ||
                                              (message["role"] == "assistant" && !has_calls));
  }

  /// Before any white space at the end, which the template may trim.
  static Value extended(const Value& object, std::string_view key, size_t number) {
    std::string text = object[key].to_string();
    return with(object, key,
                text.insert(trim_end(text).size(), fmt::format("{}{}@", probe_start, number)));
  }

  Value with_probe_in_last(const Value& functions, size_t number) const {
    if (!is_probed(number)) return functions;
    List list = functions.list();
    Value& last = list.back();
    last = last["function"].is_dict()
               ? with(last, "function", extended(last["function"], "name", number))
               : extended(last, "name", number);
    return list;
  }

  Value with_probe(const Value& message, size_t number) const {
    if (!is_probed(number)) return message;
    return number % 2 == 0
               ? extended(message, "content", number)
               : with(message, "tool_calls", with_probe_in_last(message["tool_calls"], number));
  }

  /// Notes where each first appears, and returns the text without them.
  std::string take_probes(std::string_view rest) {
    std::string text;
    for (size_t found = 0; (found = rest.find(probe_start)) != std::string_view::npos;) {
      text += rest.substr(0, found);
      rest.remove_prefix(found + probe_start.size());
      size_t number = places_.size();
      const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr;
      if (number < places_.size() && !places_[number]) places_[number] = text.size();
      rest.remove_prefix(std::min<size_t>(end - rest.data() + 1, rest.size()));
    }
    return text.append(rest);
  }

  const List& messages_;
  const Value& tools_;
  std::vector<Place> places_;
};

/// For a template that does not mark them. A turn starts where its prompt ends, and runs through
/// what closes it. Each kind of opening is learnt from one turn, and looked for in the others.
class Turns {
 public:
  Turns(const RenderChat& render, const List& messages, const Value& tools, std::string_view text,
        const Places& places, std::string closing)
      : render_(render),
        messages_(messages),
        tools_(tools),
        text_(text),
        places_(places),
        closings_{std::move(closing)} {}

  std::vector<ByteRange> find() {
    size_t last_question = 0;
    for (size_t i = 0; i < messages_.size(); ++i) {
      if (messages_[i]["role"] == "user") last_question = i;
    }
    std::vector<ByteRange> ranges;
    size_t done = 0;
    for (size_t i = 0; i < messages_.size(); ++i) {
      const Place inside = places_.last_of(i);
      if (messages_[i]["role"] != "assistant" || !inside || *inside < done) continue;
      const size_t begin = begin_of(i, {done, *inside}, i > last_question);
      done = end_of(i, *inside);
      ranges.push_back({begin, done});
    }
    return ranges;
  }

 private:
  std::string render_first(size_t count, bool add_generation_prompt) const {
    const List first(messages_.begin(), messages_.begin() + static_cast<ptrdiff_t>(count));
    return render_(first, tools_, add_generation_prompt).text;
  }

  /// Templates show reasoning in the turns that follow the last question, or in the very last.
  size_t begin_of(size_t index, ByteRange range, bool is_late) {
    if (index == 0)
      return range.end - std::min(range.end, messages_[0]["content"].to_string().size());
    const size_t from = std::clamp(places_.last_of(index - 1).value_or(0), range.begin, range.end);
    const std::string_view between = text_.substr(from, range.end - from);
    std::string& opening = openings_[{messages_[index - 1]["role"].string(), is_late}];
    if (const size_t found = between.find(opening);
        !opening.empty() && found != std::string_view::npos && index + 1 < messages_.size()) {
      return from + found + opening.size();
    }
    const size_t begin = end_of_prompt(text_, range, render_first(index, true));
    opening = trim_start(between.substr(0, std::max(begin, from) - from));
    return begin;
  }

  size_t end_of(size_t index, size_t inside) {
    const Place next = index + 1 < messages_.size() ? places_.last_of(index + 1) : Place();
    const std::string_view own = text_.substr(0, next > inside ? *next : text_.size());
    for (const std::string& closing : closings_) {
      if (const size_t found = own.find(closing, inside); found != std::string_view::npos) {
        return found + closing.size();
      }
    }
    // A call may have a closing of its own, which ends the conversation so far.
    size_t end = std::max(common_prefix(own, trim_end(render_first(index + 1, false))), inside);
    const size_t bracket = own.substr(0, end).find_last_of("<>");
    if (bracket != std::string_view::npos && bracket >= inside && own[bracket] == '<')
      end = bracket;
    const size_t tag = own.substr(0, end).rfind('<');
    if (tag != std::string_view::npos && tag >= inside)
      closings_.emplace_back(own.substr(tag, end - tag));
    return end;
  }

  const RenderChat& render_;
  const List& messages_;
  const Value& tools_;
  std::string_view text_;
  const Places& places_;
  std::vector<std::string> closings_;
  std::map<std::pair<std::string, bool>, std::string> openings_;
};

bool marks_other_roles(const std::vector<ByteRange>& ranges, const List& messages,
                       const Places& places) {
  for (size_t i = 0; i < messages.size(); ++i) {
    const Place place = places.of_text(i);
    if (messages[i]["role"] == "assistant" || !place) continue;
    const auto range = std::ranges::lower_bound(ranges, *place, {}, &ByteRange::end);
    if (range != ranges.end() && range->begin < *place) return true;
  }
  return false;
}

/// A model writes the space before its first word itself, unless its prompt ends in one.
void include_first_spaces(MarkedChat& chat, std::string_view prompt) {
  for (ByteRange& range : chat.assistant_ranges) {
    if (range.begin > 0 && chat.text[range.begin - 1] == ' ' && !prompt.ends_with(' '))
      --range.begin;
  }
}

void find_omissions(const List& messages, const Places& places, MarkedChat& chat) {
  if (places.lacks_tools()) chat.omissions.push_back({Part::tools});
  size_t done = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    const Value& message = messages[i];
    const size_t end = std::max(places.last_of(i).value_or(0), done);
    const std::string_view own = std::string_view(chat.text).substr(done, end - done);
    done = end;
    const auto lacks = [&](const char* key) {
      return message[key].is_string() &&
             own.find(trim(message[key].string())) == std::string_view::npos;
    };
    const bool thinks = message["content"].to_string().find("</think>") != std::string::npos;
    if (places.lacks_calls(i)) {
      chat.omissions.push_back({Part::tool_calls, i});
    } else if (places.lacks_text(i)) {
      chat.omissions.push_back({places.of_calls(i) ? Part::some_text : Part::message, i});
    } else if (lacks("reasoning_content") || lacks("thinking") ||
               (thinks && own.find("</think>") == std::string_view::npos)) {
      chat.omissions.push_back({Part::some_text, i});
    }
  }
}

}  // namespace

MarkedChat find_turns(const RenderChat& render, const List& messages, const Value& tools,
                      const std::function<std::string()>& closing) {
  auto [text, ranges] = render(messages, tools, false);
  MarkedChat chat{std::move(text), std::move(ranges)};
  const Places places(render, messages, tools, chat.text);
  find_omissions(messages, places, chat);
  const auto first =
      std::ranges::find_if(messages, [](const Value& it) { return it["role"] == "assistant"; });
  if (chat.assistant_ranges.empty() || marks_other_roles(chat.assistant_ranges, messages, places)) {
    chat.assistant_ranges = Turns(render, messages, tools, chat.text, places, closing()).find();
  } else if (first != messages.begin()) {
    include_first_spaces(chat, render(List(messages.begin(), first), tools, true).text);
  }
  return chat;
}

}  // namespace ingot
