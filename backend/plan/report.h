#pragma once
#include <functional>
#include <string>
#include <vector>

namespace tdl::schedule {

/// What `--emit plan` shows: a line for each nest, under the loop or root that holds it.
class PlanText {
 public:
  /// Adds a line, and indents those that are added while it lives. With no `text` it does nothing.
  class Entry {
   public:
    Entry(PlanText* text, const std::function<std::string()>& line);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

   private:
    PlanText* text_;
  };

  /// Adds to the line of the innermost entry.
  void remark(const std::string& words);
  std::string str() const;

 private:
  std::vector<std::string> lines_;
  std::vector<std::size_t> open_;
};

}  // namespace tdl::schedule
