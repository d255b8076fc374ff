#pragma once
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace tdl::cpu {

/// Learns the size of each function's frame, spills included, while a module becomes machine code.
class StackUse {
 public:
  /// Call it before generating the code.
  explicit StackUse(llvm::Module& module);

  /// The frame of `function` and of the internal functions below it, in bytes.
  std::int64_t of(const llvm::Function& function) const;

 private:
  using Frames = std::unordered_map<const llvm::Function*, std::int64_t>;
  struct Listener;

  std::shared_ptr<Frames> frames_ = std::make_shared<Frames>();
};

}  // namespace tdl::cpu
