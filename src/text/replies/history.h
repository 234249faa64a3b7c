#pragma once

#include <optional>
#include <string>

#include "ingot/chat.h"
#include "text/replies/form.h"

namespace ingot::replies {

/// Rewrites conversations so that a template shows all of them. What it cannot show is found by
/// rendering examples, with tools or without, as some templates treat those apart.
class History {
 public:
  History(const ChatTemplate& chat_template, const ReplyForm& form, bool has_tools);

  /// `tools` may change too. A role that is not known is an error.
  jinja::List fit(jinja::List messages, jinja::List& tools, const Tokenizer* escaper) const;

 private:
  jinja::Value fit_reasoning(const jinja::Value& message) const;
  jinja::List fit_calls(const jinja::List& messages) const;
  void add_tools(jinja::List& messages, const jinja::Value& tools) const;

  ChatTemplate template_;
  CallForm calls_;
  bool has_channels_;
  bool shows_tools_ = true;
  bool needs_descriptions_ = false;
  bool needs_single_types_ = false;
  bool shows_later_systems_ = true;
  bool shows_results_ = true;
  bool shows_calls_ = true;
  bool shows_several_calls_ = true;
  bool needs_short_ids_ = false;
};

}  // namespace ingot::replies
