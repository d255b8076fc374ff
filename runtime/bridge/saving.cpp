// A file of its own, so that a library that does not save links none of the formats.
#include "runtime/bridge/handler.h"

const tdl_effects tdl_all_effects{[](auto... arguments) {
                                    return tdl::runtime::perform_for_library(tdl::runtime::save_file,
                                                                             arguments...);
                                  },
                                  tdl::runtime::finish_for_library};
