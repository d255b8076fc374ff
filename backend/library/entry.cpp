#include "backend/library/entry.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "backend/library/c_text.h"
#include "base/text.h"

namespace tdl::library {
namespace {

std::string position_of(const Location& location) {
  if (!location.file) return "error: ";
  return fmt::format("{}:{}:{}: error: ", location.file->path, location.line(), location.column());
}

/// A format for printf that has an integer between each two pieces.
std::string c_format(const Location& location, std::vector<std::string> pieces) {
  pieces.at(0).insert(0, position_of(location));
  for (std::string& piece : pieces) {
    for (std::size_t k = piece.find('%'); k != std::string::npos; k = piece.find('%', k + 2))
      piece.insert(k, "%");
  }
  return c_string(join(pieces, "%lld"));
}

void write_nodes(const Structure& structure, std::string_view field,
                 std::span<const loops::EffectSite::Leaf>& leaves, std::vector<std::string>& nodes) {
  loops::EffectSite::Leaf leaf{};
  if (structure.kind == Structure::Kind::leaf) {
    leaf = leaves.front();
    leaves = leaves.subspan(1);
  }
  nodes.push_back(fmt::format("{{{}, {}, {}, {}, {}, {}, {}}}", static_cast<int>(structure.kind),
                              c_string(structure.name), c_string(field), structure.children.size(),
                              structure.array_rank, static_cast<int>(leaf.element), leaf.rank));
  for (std::size_t k = 0; k < structure.children.size(); ++k) {
    write_nodes(structure.children[k], k < structure.fields.size() ? structure.fields[k] : "", leaves, nodes);
  }
}

/// Writes one export. In its C, `pK` is a parameter and `vK` the value of a scalar, so that no user's name
/// can clash with another.
class EntryWriter {
 public:
  EntryWriter(const CFunction& signature, const Location& location, const loops::Kernel& kernel)
      : signature_(signature), location_(location), kernel_(kernel) {}

  std::string write() {
    code_ = fmt::format("tdl_kernel {};\n\n", kernel_.symbol);
    if (!kernel_.effects.empty()) write_performer();
    std::vector<std::string> parameters;
    for (const CParameter& parameter : signature_.parameters)
      parameters.push_back(fmt::format("{} p{}", parameter.type, parameters.size()));
    code_ +=
        fmt::format("int {}({}) {{\n", signature_.name, parameters.empty() ? "void" : join(parameters, ", "));
    read_scalars();
    check_tensors();
    call_kernel();
    return code_ + "}\n\n";
  }

 private:
  template <typename... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) {
    code_ += "  " + fmt::format(format, std::forward<Values>(values)...) + "\n";
  }

  std::string message(const std::string& text) const { return fmt::format("{}: {}", signature_.name, text); }

  void refuse_if(const std::string& condition, const std::string& text) {
    line("if ({}) return tdl_fail(TDL_FAULT, {});", condition, c_format(location_, {message(text)}));
  }

  std::string access(std::size_t leaf) const {
    return fmt::format("p{}{}", signature_.leaves[leaf].parameter, signature_.leaves[leaf].member);
  }

  bool is_scalar_input(std::size_t leaf) const {
    return leaf < signature_.first_result && signature_.leaves[leaf].value.type().rank() == 0;
  }

  std::optional<std::string> atom_code(const ir::Atom& atom) const {
    if (atom.kind == ir::Atom::Kind::value) {
      const auto inputs = std::span(signature_.leaves).first(signature_.first_result);
      const auto found = std::ranges::find(inputs, atom.value, &CLeaf::value);
      return found == inputs.end() ? std::nullopt : std::optional(fmt::format("v{}", found - inputs.begin()));
    }
    const std::optional<std::string> left = size_code(atom.left);
    const std::optional<std::string> right = size_code(atom.right);
    if (!left || !right) return std::nullopt;
    if (atom.kind == ir::Atom::Kind::floor_divide)
      return fmt::format("tdl_floor_divide(&overflow, {}, {})", *left, *right);
    return fmt::format("tdl_{}({}, {})", atom.kind == ir::Atom::Kind::minimum ? "minimum" : "maximum", *left,
                       *right);
  }

  /// Nothing, if only the kernel can work it out.
  std::optional<std::string> size_code(const ir::Size& size) const {
    std::string sum = std::to_string(size.offset());
    for (const ir::Size::Term& term : size.terms()) {
      std::string product = std::to_string(term.coefficient);
      for (const ir::Size::Factor& factor : term.factors) {
        const std::optional<std::string> code = atom_code(*factor);
        if (!code) return std::nullopt;
        product = product == "1" ? *code : fmt::format("tdl_multiply(&overflow, {}, {})", product, *code);
      }
      sum = sum == "0" ? product : fmt::format("tdl_add(&overflow, {}, {})", sum, product);
    }
    return sum;
  }

  std::optional<std::string> bytes_code(const ir::Type& type) const {
    std::vector<std::string> sizes;
    for (const ir::Size& size : type.shape) {
      const std::optional<std::string> code = size_code(size);
      if (!code) return std::nullopt;
      sizes.push_back(*code);
    }
    if (sizes.empty()) return std::to_string(byte_size(type.element));
    return fmt::format("tdl_bytes(&overflow, {}, {}, (int64_t[]){{{}}})", byte_size(type.element),
                       sizes.size(), join(sizes, ", "));
  }

  /// Scalars are copied, so a result may overwrite the one that a struct points to.
  void read_scalars() {
    for (std::size_t k = 0; k < signature_.parameters.size(); ++k) {
      const CParameter& parameter = signature_.parameters[k];
      if (parameter.kind == CParameter::Kind::structure)
        refuse_if(fmt::format("!p{}", k), parameter.name + " is null");
    }
    for (std::size_t k = 0; k < signature_.first_result; ++k) {
      if (!is_scalar_input(k)) continue;
      const CLeaf& leaf = signature_.leaves[k];
      if (!leaf.member.empty()) refuse_if("!" + access(k), leaf.label + " is null");
      line("{} v{} = {}{};", c_type(leaf.value.element()), k, leaf.member.empty() ? "" : "*", access(k));
      if (leaf.value.op()->kind != ir::Kind::size_variable) continue;
      const std::int64_t least = *leaf.value.op()->sizes[0].constant();
      line("if (v{0} < {1}) return tdl_fail(TDL_FAULT, {2}, (long long)v{0});", k, least,
           c_format(location_,
                    {message(fmt::format("the size {} is ", leaf.label)),
                     least == 0 ? ", which is negative" : fmt::format(", but must be at least {}", least)}));
    }
  }

  /// A result with a negative size is left to the kernel, which says where in the program that arose.
  void check_tensors() {
    line("bool overflow = false;");
    for (std::size_t k = 0; k < signature_.leaves.size(); ++k) {
      const CLeaf& leaf = signature_.leaves[k];
      const std::optional<std::string> bytes = bytes_code(leaf.value.type());
      if (is_scalar_input(k) || !bytes) continue;
      const std::string described = fmt::format("{}, which is {},", leaf.label, type_text(signature_, leaf));
      line("const int64_t bytes{} = {};", k, *bytes);
      refuse_if("overflow", "the size of " + described + " overflows");
      if (k < signature_.first_result)
        refuse_if(fmt::format("bytes{} < 0", k), described + " has a negative size");
      refuse_if(fmt::format("bytes{} > 0 && !{}", k, access(k)), leaf.label + " is null");
    }
  }

  void copy_conflicting_parameters() {
    std::map<std::size_t, std::vector<std::string>> tests;
    for (const loops::Conflict& conflict : kernel_.conflicts) {
      if (is_scalar_input(conflict.parameter)) continue;
      tests[conflict.parameter].push_back(fmt::format("arguments[{}] == arguments[{}]", conflict.parameter,
                                                      signature_.first_result + conflict.result));
    }
    for (const auto& [parameter, matches] : tests) {
      line("if (({0}) && !tdl_copy_argument(&arguments[{1}], bytes{1})) {{", join(matches, " || "),
           parameter);
      line("  tdl_unwind(mark);");
      line("  return tdl_fail(TDL_OUT_OF_MEMORY, {});",
           c_format(location_,
                    {message("out of memory for a copy of " + signature_.leaves[parameter].label)}));
      line("}}");
    }
  }

  void call_kernel() {
    std::string arguments;
    for (std::size_t k = 0; k < signature_.leaves.size(); ++k)
      arguments += is_scalar_input(k) ? fmt::format("&v{}, ", k) : fmt::format("(void*){}, ", access(k));
    line("void* arguments[] = {{{}0}};", arguments);
    line("tdl_call call = {{0}};");
    if (!kernel_.effects.empty()) {
      line("tdl_context context = {{0, arguments + {}}};", signature_.first_result);
      line("call.context = &context;");
      line("call.perform = {}_perform;", kernel_.symbol);
    }
    if (!kernel_.conflicts.empty()) line("const uint64_t mark = tdl_mark();");
    copy_conflicting_parameters();
    line("const int status = tdl_run({}, &call, arguments);", kernel_.symbol);
    if (!kernel_.conflicts.empty()) line("tdl_unwind(mark);");
    if (has_effects(kernel_)) line("tdl_effect_finish(context.handler);");
    line("static const char* const faults[] = {{");
    for (const loops::FaultSite& site : kernel_.faults)
      line("  {},", c_format(site.location.file ? site.location : location_, site.message.pieces));
    line("0}};");
    line("return status == TDL_OK ? 0 : tdl_report(status, &call, faults);");
  }

  void write_performer() {
    code_ += fmt::format(
        "static int {}_perform(tdl_call* call, int32_t effect, void* const* leaves, const int64_t* sizes) "
        "{{\n",
        kernel_.symbol);
    line("tdl_context* context = call->context;");
    for (std::size_t k = 0; k < kernel_.effects.size(); ++k) {
      const loops::EffectSite& site = kernel_.effects[k];
      line("if (effect == {}) {{", k);
      if (site.delivered_result) {
        const std::string& label = signature_.leaves[signature_.first_result + *site.delivered_result].label;
        line("  return tdl_deliver(context->results[{}], leaves[0], {}, {}, sizes, {});",
             *site.delivered_result, byte_size(site.leaves[0].element), site.leaves[0].rank,
             c_string(position_of(location_) + message(label + " is null")));
      } else {
        std::vector<std::string> nodes;
        std::span leaves(site.leaves);
        write_nodes({.kind = Structure::Kind::tuple, .children = site.effect.arguments}, "", leaves, nodes);
        line("  static const tdl_node nodes[] = {{{}}};", join(nodes, ", "));
        line("  return tdl_effect(context, {}, {}, nodes, leaves, sizes);",
             c_string(position_of(site.location)), static_cast<int>(site.effect.kind));
      }
      line("}}");
    }
    code_ += "  return 1;\n}\n\n";
  }

  const CFunction& signature_;
  const Location& location_;
  const loops::Kernel& kernel_;
  std::string code_;
};

}  // namespace

std::string write_entries(const Interface& interface, const Exports& exports) {
  // The header comes first, before any macro of the C library can change a name in it.
  std::string code =
      "#pragma GCC visibility push(default)\n#include \"interface.h\"\n#pragma GCC visibility pop\n#include "
      "\"entry.h\"\n\n";
  for (std::size_t k = 0; k < exports.kernels.size(); ++k) {
    code += EntryWriter(interface.functions[k], exports.functions[k].location, exports.kernels[k]).write();
  }
  return code + fmt::format("const char* {}_last_error(void) {{ return tdl_error; }}\n", interface.prefix);
}

bool has_effects(const loops::Kernel& kernel) {
  return std::ranges::any_of(kernel.effects,
                             [](const loops::EffectSite& site) { return !site.delivered_result; });
}

}  // namespace tdl::library
