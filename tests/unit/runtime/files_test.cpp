#include "runtime/files.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "runtime/file_system.h"
#include "runtime/format.h"
#include "tests/unit/runtime/support.h"

namespace tdl::testing {
namespace {

using namespace runtime;
using enum ElementType;

class Files : public ::testing::Test {
 protected:
  std::string refusal(const std::string& name, const std::string& bytes) {
    write_file(folder / name, {bytes});
    return error_of([&] { load_file(folder / name); });
  }

  static std::string npy(const std::string& shape) {
    const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}\n";
    return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
  }

  static std::string safetensors(const std::string& header, std::size_t data_size) {
    return static_cast<char>(header.size()) + std::string(7, '\0') + header + std::string(data_size, '\0');
  }

  TemporaryFolder folder;
};

TEST_F(Files, ReadsEveryWidthOrderAndVersionOfNumPy) {
  const Tree tree = load_file("tests/data/widths.npz");
  std::vector<Tensor> matrices = tree.leaves;
  ASSERT_EQ(matrices.size(), 21);
  matrices.push_back(load_file("tests/data/version2.npy").leaves[0]);
  matrices.push_back(load_file("tests/data/version3.npy").leaves[0]);
  for (const Tensor& matrix : matrices) {
    ASSERT_EQ(matrix.shape, (std::vector<std::int64_t>{2, 3}));
    for (int k = 0; k < 6; ++k) EXPECT_EQ(matrix.get(k).as_float(), k + 1);
  }
}

TEST_F(Files, AnEntryThatIsNoTensorSpoilsNoOther) {
  const Tree tree = load_file("tests/data/mixed.npz");
  EXPECT_TRUE(contains(tree.structure.children[1].name,
                       "'objects' of 'tests/data/mixed.npz': it is a pickled array"));
  EXPECT_TRUE(contains(tree.structure.children[2].name, "its elements are text"));
  EXPECT_TRUE(contains(tree.structure.children[3].name, "9223372036854775808, which does not fit i64"));
  for (int k = 0; k < 12; ++k) EXPECT_EQ(tree.leaves.at(1).get(k).as_integer(), k);
  EXPECT_TRUE(
      contains(error_of([] { load_file("tests/data/pickled.npy"); }), "pickled.npy': it is a pickled array"));
}

TEST_F(Files, WidensHalvesAndNestsDottedNames) {
  EXPECT_EQ(format_value(load_file("tests/data/halves.safetensors")),
            "(h=((bias=[1.5, -9.536743e-07, inf]), (bias=[1.5, -9.536743e-07, inf])), mask=[true, false])");
}

TEST_F(Files, AStructuredArrayIsARecord) {
  const Tree tree = load_file("tests/data/structured.npz");
  ASSERT_EQ(tree.structure.fields, (std::vector<std::string>{"packed", "aligned", "big_endian", "fortran"}));
  const std::vector<std::vector<std::int64_t>> shapes{{2, 3}, {2, 3}, {2, 3, 2}, {2, 3, 2, 3}, {2, 3}};
  ASSERT_EQ(tree.leaves.size(), 4 * shapes.size());
  for (const Structure& array : tree.structure.children) {
    EXPECT_EQ(array.fields, (std::vector<std::string>{"id", "name", "shape", "at", "when", "é's"}));
    EXPECT_TRUE(contains(array.children[1].name, "its elements are text"));
    EXPECT_EQ(array.children[3].fields, (std::vector<std::string>{"x", "v"}));
  }
  for (std::size_t field = 0; field < tree.leaves.size(); ++field) {
    const Tensor& leaf = tree.leaves[field];
    ASSERT_EQ(leaf.shape, shapes[field % shapes.size()]);
    for (int k = 0; k < leaf.count(); ++k) EXPECT_EQ(leaf.get(k).as_float(), k + field % shapes.size());
  }
}

TEST_F(Files, ReadsEveryFloatOfEightBits) {
  const Tree narrow = load_file("tests/data/eighths.safetensors");
  const Tree wide = load_file("tests/data/eighths.npz");
  ASSERT_EQ(narrow.leaves.size(), 5);
  for (std::size_t type = 0; type < narrow.leaves.size(); ++type) {
    const auto& names = wide.structure.fields;
    const Tensor& expected =
        wide.leaves.at(std::ranges::find(names, narrow.structure.fields[type]) - names.begin());
    for (int bits = 0; bits < 256; ++bits)
      EXPECT_EQ(to_string(narrow.leaves[type].get(bits)), to_string(expected.get(bits)))
          << type << " " << bits;
  }
}

TEST_F(Files, ReadsTheTypesThatJaxAddsToNumPy) {
  const auto with_type = [](const char* code) {
    std::string header = npy("(1,)");
    return header.replace(header.find("<f4"), 3, code);
  };
  for (const auto& [code, bytes] : {std::pair("<V2", "\xC0\x3F"), std::pair("<f1", "\x3E")}) {
    write_file(folder / "a.npy", {with_type(code), bytes});
    EXPECT_EQ(format_value(load_file(folder / "a.npy")), "[1.5]");
  }
  EXPECT_TRUE(contains(refusal("a.npy", with_type("<V1") + "x"), "which type of 8 bits"));
}

TEST_F(Files, JoinsShardsAsTheirIndexSays) {
  save_file(folder / "1.safetensors", {record("", {"h.1.w", "stale"}), {floats({1}), floats({9})}});
  save_file(folder / "2.safetensors", {record("", {"h.0.w", "h.1.w"}), {floats({2}), floats({9})}});
  const std::string name = "m.safetensors.index.json";
  write_file(folder / name, {R"({"weight_map": {"h.0.w": "2.safetensors", "h.1.w": "1.safetensors"}})"});
  EXPECT_EQ(format_value(load_file(folder / name)), "(h=((w=[2.0]), (w=[1.0])))");
  for (const auto& [shard, expected] : {std::pair("1.safetensors", "1.safetensors': it has no entry 'w'"),
                                        std::pair("3.safetensors", "3.safetensors': No such file"),
                                        std::pair("a/../../1.safetensors", "outside its folder"),
                                        std::pair("1.bin", "pickle is never loaded")}) {
    EXPECT_TRUE(contains(refusal(name, std::string(R"({"weight_map": {"w": ")") + shard + "\"}}"), expected));
  }
  EXPECT_TRUE(contains(refusal(name, "[1]"), "no 'weight_map'"));
}

TEST_F(Files, AFatalSignalLeavesTheOldFileAndNothingElse) {
  write_file(folder / "a", {"old"});
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const auto write_half = [&](const std::string& temporary) {
      write_file(temporary, {"new"});
      write_file(temporary + ".of_libzip", {"new"});
      std::raise(signal);
    };
    EXPECT_EXIT((std::signal(signal, SIG_DFL), replace_file(folder / "a", write_half)),
                ::testing::KilledBySignal(signal), "");
    EXPECT_EQ(map_file(folder / "a").text(), "old");
    EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 1);
  }
}

TEST(Signals, AreLeftAsTheHostSetThem) {
  const auto earlier = std::signal(SIGHUP, SIG_IGN);
  {
    const TemporaryFolder folder;
    std::raise(SIGHUP);
    EXPECT_TRUE(std::filesystem::exists(folder.path()));
  }
  EXPECT_EQ(std::signal(SIGHUP, earlier), SIG_IGN);
  EXPECT_EQ(std::signal(SIGTERM, SIG_DFL), SIG_DFL);
}

TEST_F(Files, ATreeComesBackAsItWasSaved) {
  Structure structure{Structure::Kind::tuple};
  structure.children = {{}, record("", {"θ", "empty"}), {}, {}};
  const Tree tree{structure,
                  {tensor(u8, {3}, {1, 2, 255}), tensor(f64, {}, {0.1}), tensor(i64, {0, 2}, {}),
                   tensor(boolean, {1}, {1}), tensor(i32, {2, 1}, {-1, 7})}};
  for (const char* name : {"tree.npz", "tree.safetensors"}) {
    save_file(folder / name, tree);
    const Tree back = load_file(folder / name);
    EXPECT_EQ(format_typed("", back, 80), format_typed("", tree, 80));
    save_file(folder / name, {{Structure::Kind::tuple}, {}});
    EXPECT_EQ(format_value(load_file(folder / name)), "()");
  }
}

TEST_F(Files, ATensorComesBackFromEveryFormatAndNoPrefixOfItIsAccepted) {
  const Tree tree{{}, {tensor(f64, {2, 2}, {0.1, -2, 1e300, 4})}};
  for (const std::string name :
       {"x.npy", "x.npz", "x.safetensors", "x.idx", "x-idx2-ubyte.gz", "x.csv", "x.TSV"}) {
    save_file(folder / name, tree);
    EXPECT_EQ(format_value(load_file(folder / name)), format_value(tree)) << name;
    if (name == "x.csv" || name == "x.TSV") continue;
    const std::string whole(map_file(folder / name).text());
    for (std::size_t size = 0; size < whole.size(); ++size) {
      EXPECT_TRUE(contains(refusal(name, whole.substr(0, size)), name + "': ")) << size;
    }
  }
}

TEST_F(Files, RefusesInconsistentHeadersWithoutAllocating) {
  EXPECT_TRUE(contains(refusal("a.npy", npy("(1000000, 1000000)")),
                       "needs 4000000000000 bytes of data, but it has 0"));
  EXPECT_TRUE(contains(refusal("a.npy", npy("(4294967296, 4294967296)")), "overflows"));
  EXPECT_TRUE(contains(refusal("a.npy", npy("(-1,)")), "negative size -1"));
  EXPECT_TRUE(contains(refusal("a.npy", npy("(2, x)")), "malformed"));
  EXPECT_TRUE(contains(refusal("a.idx", std::string("\0\0\10\2\177\0\0\0\0\1\0\0", 12)), "truncated"));
  EXPECT_TRUE(contains(
      refusal("a.safetensors", safetensors(R"({"w":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", 8)),
      "entry 'w': its shape needs 12 bytes, but it has 8"));
  EXPECT_TRUE(contains(refusal("a.safetensors", safetensors(R"({"w":7})", 0)), "no 'dtype'"));
  EXPECT_TRUE(contains(refusal("a.safetensors", safetensors("[", 0)), "not a JSON object"));
  EXPECT_TRUE(contains(refusal("a.pt", "x"), "a Python pickle is never loaded"));
}

TEST_F(Files, NoticesAFlippedBitInAnArchive) {
  save_file(folder / "a.npz", {{}, {floats({1, 2, 3})}});
  std::string bytes(map_file(folder / "a.npz").text());
  bytes[bytes.find("NUMPY") + 128] ^= 1;
  EXPECT_TRUE(contains(refusal("a.npz", bytes), "entry '0': it is damaged"));
}

TEST_F(Files, WritingToAMappedTensorLeavesItsFile) {
  save_file(folder / "a.safetensors", {{}, {floats({1})}});
  load_file(folder / "a.safetensors").leaves[0].set(0, Scalar::from_float(f32, 2));
  EXPECT_EQ(format_value(load_file(folder / "a.safetensors")), "[1.0]");
}

TEST_F(Files, AFailedSaveLeavesTheOldFileAndNothingElse) {
  const Tree large{{}, {floats(std::vector<double>(100'000, 0.5))}};
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit unlimited{};
  getrlimit(RLIMIT_FSIZE, &unlimited);
  const rlimit small{1000, unlimited.rlim_max};
  for (const char* name : {"a.npy", "a.npz", "a.safetensors", "a.csv", "a.idx"}) {
    save_file(folder / name, {{}, {floats({7})}});
    setrlimit(RLIMIT_FSIZE, &small);
    const std::string error = error_of([&] { save_file(folder / name, large); });
    setrlimit(RLIMIT_FSIZE, &unlimited);
    EXPECT_TRUE(contains(error, "File too large"));
    EXPECT_EQ(load_file(folder / name).leaves[0].get(0).as_float(), 7);
  }
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 5);
}

TEST_F(Files, SaysWhyAValueCannotBeSaved) {
  const Tree pair{record("P", {"a", "b"}), {floats({1}), floats({1, 2})}};
  EXPECT_TRUE(contains(error_of([&] { save_file(folder / "a.npy", pair); }),
                       "holds one tensor, but the value has 2"));
  EXPECT_TRUE(
      contains(error_of([&] { save_file(folder / "a.csv", pair); }), "'a' has 1 rows, but 'b' has 2"));
  EXPECT_TRUE(contains(error_of([&] { save_file(folder / "no/a.npz", pair); }), "there is no folder"));
}

}  // namespace
}  // namespace tdl::testing
