#pragma once
#include <nlohmann/json.hpp>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace tdl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Structure, kind, name, fields, children, array_rank)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Effect, kind, arguments)

}  // namespace tdl

namespace tdl::driver {

/// Tells functions apart by all that their code and its messages can depend on, in any process.
class Fingerprint {
 public:
  void add(const ir::Function& function);
  void add(std::string_view text);
  std::string digest() const;

  // What the functions refer to, in an order that follows from the digest.
  std::vector<std::shared_ptr<const SourceFile>> files;
  std::vector<Tensor> data;

 private:
  void add_number(std::int64_t number);
  void add_json(const nlohmann::json& value);
  void add(const ir::Region& region);
  void add(const ir::Op& op);
  void add(const ir::Values& values);
  void add(const ir::Value& value);
  void add(const ir::Sizes& sizes);
  void add(const Location& location);

  std::string bytes_;
  std::unordered_map<const ir::Operation*, std::int64_t> numbers_;
};

}  // namespace tdl::driver
