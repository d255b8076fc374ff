#include "backend/target/target.h"

#include <gtest/gtest.h>

#include "backend/target/tags.h"
#include "base/diagnostic.h"

namespace tdl {
namespace {

TEST(Target, PrintsOneFormThatParsesBack) {
  for (const auto& [text, canonical] : std::initializer_list<std::pair<const char*, const char*>>{
           {" interp ", "interp"},
           {"llvm -mcpu=native", "llvm"},
           {"llvm -threads=2  --mcpu=core-avx2", "llvm -mcpu=core-avx2 -threads=2"},
           {"llvm -mattr=+neon,-sve, -mtriple=aarch64-linux-gnu",
            "llvm -mtriple=aarch64-linux-gnu -mattr=+neon,-sve"},
           {"llvm -mcpu x86-64-v3,x86-64-v2,x86-64-v3", "llvm -mcpu=x86-64-v2,x86-64-v3"},
           {"llvm -keys=cpu -link-params=0 -num-cores=4", "llvm -threads=4"},
           {"nvptx -mtriple=nvptx64-nvidia-cuda -mcpu=sm_80", "cuda -arch=sm_80"},
           {"cuda -keys=cuda,gpu -tf32 -arch=sm_90a -max_num_threads=1024", "cuda -arch=sm_90 -tf32"},
           {"nvidia/nvidia-h100", "cuda -arch=sm_90"},
           {"nvidia/jetson-orin-nano --host='llvm -threads=1'", "cuda -arch=sm_87 -host='llvm -threads=1'"},
           {"llvm -ftz -threads=2", "llvm -threads=2 -ftz"},
           {"llvm -ftz=false", "llvm"},
           {R"({"kind": "cuda", "ftz": true, "host": {"kind": "llvm", "ftz": true}})",
            "cuda -ftz -host='llvm -ftz'"},
           {R"({"cpu": "llvm -ftz", "cuda": "cuda"})", R"({"cpu": "llvm -ftz", "cuda": "cuda"})"},
           {R"({"tag": "nvidia/nvidia-a100", "tf32": true})", "cuda -arch=sm_80 -tf32"},
           {R"({"kind": "llvm", "tag": "", "mattr": ["+avx2", "-fma"], "threads": 2, "host": null})",
            "llvm -mattr=+avx2,-fma -threads=2"},
           {R"({"kind": "cuda", "arch": "sm_90", "host": {"kind": "llvm"}})", "cuda -arch=sm_90"},
           {R"({"kind": "cuda", "host": {"kind": "llvm", "mcpu": "znver3"}})",
            "cuda -host='llvm -mcpu=znver3'"},
           {R"({"cpu": {"kind": "llvm", "threads": 1}})", "llvm -threads=1"},
           {R"({"cuda": "nvidia/nvidia-a100"})", "cuda -arch=sm_80"},
           {R"({"gpu": {"kind": "nvptx", "host": "llvm"}, "cpu": "llvm -threads=1"})",
            R"({"cpu": "llvm -threads=1", "cuda": "cuda"})"}}) {
    EXPECT_EQ(to_string(parse_target(text)), canonical);
    EXPECT_EQ(parse_target(canonical), parse_target(text));
  }
}

TEST(Target, EachTagIsCanonical) {
  for (const auto& [tag, target] : target_tags()) EXPECT_EQ(to_string(parse_target(tag)), target);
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
           {"interp -threads=1", "takes no options"},
           {"h100", "did you mean `nvidia/nvidia-h100`"},
           {"nvidia/nvidia-h10", "did you mean `nvidia/nvidia-"},
           {"cuda -arch=sm90", "did you mean `sm_90`"},
           {"cuda -arch=sm_75 -tf32", "needs sm_80"},
           {"cuda -arch=sm_80 -mcpu=sm_90", "different values"},
           {"cuda -host=cuda", "must be llvm"},
           {"cuda -host='llvm", "never closed"},
           {"llvm -mcpu=native,znver3", "cannot have `native`"},
           {"llvm avx2", "-KEY=VALUE"},
           {R"({"kind": "llvm", "mcpu": "a b"})", "only letters"},
           {R"({"kind": "cuda", "arhc": "sm_90"})", "did you mean `arch`"},
           {R"({"knid": "llvm"})", "did you mean `kind`"},
           {R"({"kind": "llvm", "kind": "cuda"})", "twice"},
           {R"({"kind": "llvm")", "not valid JSON"},
           {R"({"cpu": "cuda"})", "not a target for the device cpu"},
           {R"({"cpu": "llvm -threads=1", "cuda": "nvidia/jetson-orin-nano"})", "two CPUs"},
           {"{}", "empty"}}) {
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
