/* How an emitted library, which is C, reaches the runtime's effects. Only one that has an effect links this.
 */
#ifndef TDL_BRIDGE_EFFECTS_H
#define TDL_BRIDGE_EFFECTS_H
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A tdl::Structure. Its children follow it, each with all its own. */
typedef struct tdl_node {
  int kind;
  const char* name;
  const char* field; /* its name in the record above it */
  int child_count;
  int array_rank;
  int element; /* of a leaf */
  int rank;
} tdl_node;

typedef struct tdl_effects {
  /* Performs a tdl::Effect whose arguments are the children of nodes[0]. `*handler` starts as null, and lasts
   * for one call of an export. Returns 0, or else leaves a message in `error`. */
  int (*perform)(void** handler, int kind, const tdl_node* nodes, void* const* leaves, const int64_t* sizes,
                 char* error, size_t error_size);
  void (*finish)(void* handler);
} tdl_effects;

/* Each is the one symbol of an object that holds what it needs of the C++ libraries. The first cannot save.
 */
extern const tdl_effects tdl_output_effects, tdl_all_effects;

#ifdef __cplusplus
}
#endif
#endif
