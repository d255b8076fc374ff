#pragma once
#include <string>
#include <unordered_set>
#include <vector>

namespace tdl::ir::printer {

/// The names in scope. A new one never shadows another, or anything that printed code needs.
class Names {
 public:
  /// `hint`, numbered if it is taken. An empty hint gives a temporary's name.
  std::string fresh(const std::string& hint);
  std::string fresh_index(const std::string& hint);
  /// Takes a name that cannot be changed.
  void claim(const std::string& name);

  std::size_t mark() const { return order_.size(); }
  /// Frees the names taken since `mark`.
  void release(std::size_t mark);

 private:
  bool is_free(const std::string& name) const;

  std::unordered_set<std::string> taken_;
  std::vector<std::string> order_;
  int temporaries_ = 0;
};

/// `text`, with whatever cannot be in a name replaced.
std::string identifier(std::string text);

}  // namespace tdl::ir::printer
