#include "backend/target/target.h"

#include <gtest/gtest.h>

#include "base/diagnostic.h"

namespace tdl {
namespace {

TEST(Target, PrintsOneFormThatParsesBack) {
  for (const auto& [text, canonical] : std::initializer_list<std::pair<const char*, const char*>>{
           {" interp ", "interp"},
           {"llvm -mcpu=native", "llvm"},
           {"llvm -threads=2  --mcpu=core-avx2", "llvm -mcpu=core-avx2 -threads=2"},
           {"llvm -mattr=+neon,-sve, -mtriple=aarch64-linux-gnu",
            "llvm -mtriple=aarch64-linux-gnu -mattr=+neon,-sve"}}) {
    EXPECT_EQ(to_string(parse_target(text)), canonical);
    EXPECT_EQ(parse_target(canonical), parse_target(text));
  }
}

TEST(Target, ErrorsNameTheCauseAndTheNearestWord) {
  for (const auto& [text, expected] : std::initializer_list<std::pair<const char*, const char*>>{
           {"lvm", "did you mean `llvm`"},
           {"", "the targets are interp, llvm"},
           {"llvm -mcup=znver3", "did you mean `-mcpu`"},
           {"llvm -mcpu", "-mcpu needs a value"},
           {"llvm -threads=0", "from 1 to 256, not '0'"},
           {"llvm -mattr=avx2", "starts with + or -"},
           {"llvm -threads=1 -threads=2", "-threads twice"},
           {"interp -threads=1", "takes no options"}}) {
    try {
      parse_target(text);
      ADD_FAILURE() << text;
    } catch (const Error& error) {
      EXPECT_NE(render(error.diagnostics[0]).find(expected), std::string::npos)
          << render(error.diagnostics[0]);
    }
  }
}

}  // namespace
}  // namespace tdl
