#pragma once
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/structure.h"

namespace tdl {

/// Something that a program does to the world. Its arguments' leaves are passed as one flat list.
struct Effect {
  enum class Kind : std::uint8_t {
    print,           // any arguments
    save,            // path (text, or a tuple of text and scalars), value
    plot,            // y, x or the symbol none, file (as save's path) or none, title, log_y
    progress_begin,  // the number of trips
    progress_step,   // none; ends a trip
    progress_end,    // none
    join,            // none; gives this process's rank and the job's size. Then only rank 0 has output
    all_reduce,      // leaves, then any label that all ranks must share; gives each leaf's sum over ranks
  };
  Kind kind = Kind::print;
  std::vector<Structure> arguments;

  bool operator==(const Effect&) const = default;
};

/// Performs an effect. The leaves are its arguments', then one for each result, which it fills in. They are
/// only valid during the call. An Error without a location that it throws is reported at the effect.
using EffectHandler = std::function<void(const Effect&, std::span<const Tensor> leaves)>;

}  // namespace tdl
