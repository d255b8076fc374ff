#include "backend/plan/register_tile.h"

#include <algorithm>
#include <cmath>

namespace tdl::schedule {

std::pair<int, int> register_tile(const loops::Machine& machine, ElementType element, double columns,
                                  double rows) {
  const int width = machine.lanes(element);
  int vectors = machine.vector_registers >= 32 || rows <= 2 ? 4 : 2;
  while (vectors > 1 && columns <= width * (vectors - 1)) vectors /= 2;
  // One register holds each vector of the shared operand, and two the rows' scalars.
  const int most_rows = std::min((machine.vector_registers - vectors - 2) / vectors, 8);
  const double tiles = std::ceil(rows / most_rows);
  return {width * vectors, static_cast<int>(std::ceil(rows / tiles))};
}

}  // namespace tdl::schedule
