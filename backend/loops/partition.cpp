#include "backend/loops/partition.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

namespace tdl::loops {
namespace {

constexpr int branch_length = 64;
constexpr int store_length = 16;
constexpr int part_length = 48 * branch_length;

/// About what the instruction adds to LLVM's work, in additions.
int length_of(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::branch && instruction.number != 0)
    return std::max(branch_length, static_cast<int>(instruction.blocks[0].size()) / 8);  // most of it folds
  if (!instruction.blocks.empty() || opcode == Opcode::allocate || opcode == Opcode::effect ||
      opcode == Opcode::copy || opcode == Opcode::call)
    return branch_length;
  const auto* primitive = std::get_if<ir::Primitive>(&instruction.attribute);
  return primitive != nullptr && ir::is_transcendental(*primitive) ? branch_length / 2 : 1;
}

void for_each_operand(const Instruction& instruction, const std::function<void(Id)>& visit) {
  const auto visit_operands = [&](const Instruction& user) { std::ranges::for_each(user.operands, visit); };
  visit_operands(instruction);
  for (const Block& block : instruction.blocks) walk(block, visit_operands);
}

class Partitioner {
 public:
  explicit Partitioner(Kernel& kernel) : kernel_(kernel) {
    walk(kernel.body, [&](const Instruction& instruction) {
      if (instruction.opcode == Opcode::variable) variables_.insert(instruction.result);
    });
  }

  void partition(Block& block) {
    for (Instruction& instruction : block) {
      if (instruction.opcode == Opcode::branch && instruction.number != 0) continue;
      for (Block& inner : instruction.blocks) partition(inner);
    }
    std::int64_t whole_length = 0;
    for (const Instruction& instruction : block) whole_length += length_of(instruction);
    if (whole_length < 2 * part_length) return;

    // These cost nothing where they stand, and a part's own stack would not outlast it.
    const auto is_shared = [](const Instruction& instruction) {
      return instruction.opcode == Opcode::constant || instruction.opcode == Opcode::stack_buffer ||
             instruction.opcode == Opcode::argument || instruction.opcode == Opcode::data;
    };
    const auto first =
        static_cast<std::size_t>(std::ranges::stable_partition(block, is_shared).begin() - block.begin());
    std::unordered_map<Id, std::size_t> defined_at;
    std::unordered_map<Id, std::size_t> last_use;
    for (std::size_t position = first; position < block.size(); ++position) {
      defined_at[block[position].result] = position;
      for_each_operand(block[position], [&](Id value) { last_use[value] = position; });
    }

    const auto frame = static_cast<Id>(kernel_.types.size());
    kernel_.types.push_back({ElementType::i64, 1, true});
    std::map<Id, std::int64_t> slots;
    std::int64_t frame_size = 0;
    Block parted(std::make_move_iterator(block.begin()),
                 std::make_move_iterator(block.begin() + static_cast<std::ptrdiff_t>(first)));
    parted.push_back({.opcode = Opcode::stack_buffer, .result = frame});
    // A part fetches its own arguments, or thousands of them would all be live at once.
    std::unordered_map<Id, std::int64_t> arguments;
    for (const Instruction& shared : parted) {
      if (shared.opcode == Opcode::argument) arguments[shared.result] = shared.number;
    }
    const auto all_arguments = static_cast<Id>(kernel_.types.size());
    kernel_.types.push_back({ElementType::i64, 1, true});
    if (!arguments.empty())
      parted.push_back({.opcode = Opcode::argument, .number = -1, .result = all_arguments});
    for (std::size_t begin = first, end = first; begin < block.size(); begin = end) {
      // A part ends only where none of its variables lives on, and stays inline if it needs an outer one.
      std::size_t variables_end = begin;
      bool can_outline = true;
      std::set<Id> inputs;
      for (int length = 0; end < block.size() && (length < part_length || end <= variables_end); ++end) {
        const Instruction& instruction = block[end];
        bool needs_outside = instruction.opcode == Opcode::leave;
        for_each_operand(instruction, [&](Id value) {
          needs_outside = needs_outside || (variables_.contains(value) && !defined_at.contains(value) &&
                                            !defines(instruction, value));
        });
        if (end > begin && end > variables_end && needs_outside && can_outline) break;
        can_outline = can_outline && !needs_outside;
        if (instruction.opcode == Opcode::variable)
          variables_end = std::max(variables_end, last_use[instruction.result]);
        for_each_operand(instruction, [&](Id value) {
          if (slots.contains(value) || arguments.contains(value)) inputs.insert(value);
        });
        // LLVM's schedulers take quadratic time over the stores of one block.
        const bool is_spilled =
            instruction.result != no_id && last_use[instruction.result] > end + part_length / store_length;
        length +=
            length_of(instruction) + (is_spilled || instruction.opcode == Opcode::store ? store_length : 0);
      }
      Block part;
      for (const Id value : inputs) {
        part.push_back(arguments.contains(value) ? Instruction{.opcode = Opcode::argument,
                                                               .operands = {all_arguments},
                                                               .number = arguments[value],
                                                               .result = value}
                                                 : Instruction{.opcode = Opcode::reload,
                                                               .operands = {frame},
                                                               .number = slots[value],
                                                               .result = value});
      }
      for (Instruction& instruction : std::span(block).subspan(begin, end - begin)) {
        const Id value = instruction.result;
        part.push_back(std::move(instruction));
        if (value == no_id || last_use[value] < end) continue;
        part.push_back(
            {.opcode = Opcode::spill, .operands = {frame, value}, .number = slots[value] = frame_size});
        frame_size += kernel_.types[value].lanes;
      }
      if (can_outline) {
        parted.emplace_back(Instruction{Opcode::outline}).blocks.push_back(std::move(part));
      } else {
        std::ranges::move(part, std::back_inserter(parted));
      }
    }
    parted[first].number = frame_size + 1;
    block = std::move(parted);
  }

 private:
  static bool defines(const Instruction& instruction, Id value) {
    bool found = false;
    for (const Block& block : instruction.blocks)
      walk(block, [&](const Instruction& inner) { found = found || inner.result == value; });
    return found;
  }

  Kernel& kernel_;
  std::set<Id> variables_;
};

}  // namespace

void partition_long_blocks(Kernel& kernel) { Partitioner(kernel).partition(kernel.body); }

}  // namespace tdl::loops
