#include "backend/plan/report.h"

namespace tdl::schedule {

PlanText::Entry::Entry(PlanText* text, const std::function<std::string()>& line) : text_(text) {
  if (text_ == nullptr) return;
  text_->lines_.push_back(std::string(2 * text_->open_.size(), ' ') + line());
  text_->open_.push_back(text_->lines_.size() - 1);
}

PlanText::Entry::~Entry() {
  if (text_ == nullptr) return;
  text_->open_.pop_back();
}

void PlanText::remark(const std::string& words) {
  if (!open_.empty() && lines_[open_.back()].find(words) == std::string::npos)
    lines_[open_.back()] += "; " + words;
}

std::string PlanText::str() const {
  std::string text;
  for (const std::string& line : lines_) text += line + "\n";
  return text;
}

}  // namespace tdl::schedule
