#include "runtime/bridge/effects.h"

#include <cstdio>
#include <exception>

#include "runtime/bridge/handler.h"

namespace tdl::runtime {
namespace {

/// Consumes the three lists in step.
struct Decoder {
  const tdl_node* nodes;
  void* const* pointers;
  const std::int64_t* sizes;
  std::vector<Tensor> leaves;

  Structure next() {
    const tdl_node& node = *nodes++;
    Structure structure{static_cast<Structure::Kind>(node.kind), node.name};
    structure.array_rank = static_cast<std::size_t>(node.array_rank);
    if (structure.kind == Structure::Kind::leaf) {
      const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(),
                                                static_cast<std::byte*>(*pointers++));
      leaves.push_back({static_cast<ElementType>(node.element), {sizes, sizes + node.rank}, borrowed});
      sizes += node.rank;
    }
    for (int k = 0; k < node.child_count; ++k) {
      if (structure.kind == Structure::Kind::record) structure.fields.emplace_back(nodes->field);
      structure.children.push_back(next());
    }
    return structure;
  }
};

}  // namespace

int perform_for_library(Saver save, void** handler, int kind, const tdl_node* nodes, void* const* leaves,
                        const int64_t* sizes, char* error, size_t error_size) {
  try {
    if (*handler == nullptr)
      *handler = new EffectHandler(make_output_handler(standard_output(), standard_error(), save));
    Decoder decoder{nodes, leaves, sizes};
    const Effect effect{static_cast<Effect::Kind>(kind), decoder.next().children};
    (*static_cast<EffectHandler*>(*handler))(effect, decoder.leaves);
    return 0;
  } catch (const std::exception& failure) {
    std::snprintf(error, error_size, "%s", failure.what());
    return 1;
  }
}

void finish_for_library(void* handler) { delete static_cast<EffectHandler*>(handler); }

}  // namespace tdl::runtime

const tdl_effects tdl_output_effects{
    [](auto... arguments) { return tdl::runtime::perform_for_library(nullptr, arguments...); },
    tdl::runtime::finish_for_library};
