#include "backend/library/description.h"

#include <nlohmann/json.hpp>

#include "base/complex.h"
#include "ir/queries.h"

namespace tdl::library {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;

Json describe_leaf(const CFunction& function, std::size_t argument, bool is_complex) {
  const ir::Type& type = function.leaves[argument].value.type();
  Json shape = Json::array();
  for (const ir::Size& size : type.shape)
    shape.push_back(size.constant() ? Json(*size.constant()) : Json(*size_text(function, size)));
  if (is_complex) shape.erase(shape.size() - 1);
  return {{"kind", "tensor"},
          {"argument", argument},
          {"element", is_complex ? complex_name_of(type.element) : name_of(type.element)},
          {"shape", shape}};
}

Json describe_type(const CFunction& function, const Structure& structure, std::size_t& next_argument) {
  using Kind = Structure::Kind;
  if (structure.kind == Kind::leaf) return describe_leaf(function, next_argument++, is_complex(structure));
  if (structure.kind == Kind::text || structure.kind == Kind::symbol)
    return {{"kind", structure.kind == Kind::text ? "string" : "constant"}, {"text", structure.name}};
  Json children = Json::array();
  for (std::size_t k = 0; k < structure.children.size(); ++k) {
    const Json type = describe_type(function, structure.children[k], next_argument);
    children.push_back(structure.kind == Kind::tuple ? type
                                                     : Json{{"name", structure.fields[k]}, {"type", type}});
  }
  if (structure.kind == Kind::tuple)
    return {{"kind", "tuple"}, {"elements", children}, {"array_rank", structure.array_rank}};
  return {{"kind", "struct"},
          {"name", structure.name},
          {"fields", children},
          {"array_rank", structure.array_rank}};
}

void label_leaves(const Structure& structure, const std::string& path, std::vector<CLeaf>::iterator& next) {
  if (structure.kind == Structure::Kind::leaf) {
    next->label = path;
    next++->member.clear();
  }
  for (std::size_t k = 0; k < structure.children.size(); ++k) {
    const std::string step =
        structure.fields.empty() ? "[" + std::to_string(k) + "]" : "." + structure.fields[k];
    label_leaves(structure.children[k], path + step, next);
  }
}

/// So that sizes are spelt as the source does, and not as C must.
CFunction with_source_labels(const ir::Function& function, CFunction signature) {
  auto next = signature.leaves.begin();
  for (const ir::Value& parameter : function.body.parameters) {
    if (is_size_variable(parameter)) next++->label = parameter.name();
  }
  for (const ir::Parameter& parameter : function.parameters)
    label_leaves(parameter.structure, parameter.name, next);
  return signature;
}

Json describe_function(const ir::Function& function, const CFunction& signature) {
  std::size_t next_argument = 0;
  Json sizes = Json::array();
  for (const ir::Value& parameter : function.body.parameters) {
    if (!is_size_variable(parameter)) break;
    sizes.push_back(parameter.name());
    ++next_argument;
  }
  Json parameters = Json::array();
  for (const ir::Parameter& parameter : function.parameters)
    parameters.push_back(
        {{"name", parameter.name}, {"type", describe_type(signature, parameter.structure, next_argument)}});
  return {{"name", function.name},
          {"symbol", signature.name},
          {"cuda_symbol", signature.cuda_name.empty() ? Json() : Json(signature.cuda_name)},
          {"doc", function.documentation},
          {"sizes", sizes},
          {"parameters", parameters},
          {"result", describe_type(signature, function.result, next_argument)}};
}

}  // namespace

std::string write_description(const Interface& interface, const Exports& exports) {
  Json functions = Json::array();
  for (std::size_t k = 0; k < exports.functions.size(); ++k)
    functions.push_back(describe_function(exports.functions[k],
                                          with_source_labels(exports.functions[k], interface.functions[k])));
  const Json description{{"format", format_version},
                         {"prefix", interface.prefix},
                         {"target", exports.target},
                         {"functions", functions}};
  // The name of a data file's column need not be UTF-8.
  return description.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tdl::library
