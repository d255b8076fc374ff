#include "runtime/file_system.h"
#include "runtime/files.h"
#include "runtime/format.h"
#include "tests/unit/runtime/support.h"

namespace tdl::testing {
namespace {

using namespace runtime;

std::vector<double> elements_of(const Tensor& tensor) {
  std::vector<double> all(tensor.count());
  for (std::int64_t k = 0; k < tensor.count(); ++k) all[k] = tensor.get(k).as_float();
  return all;
}

// Pillow wrote each image, and `pixels.npz` has what it reads from them.
TEST(Images, HaveTheSamplesThatPillowReads) {
  const Tree expected = load_file("tests/data/images/pixels.npz");
  ASSERT_EQ(expected.leaves.size(), 8);
  for (std::size_t k = 0; k < expected.leaves.size(); ++k) {
    const std::string& name = expected.structure.fields[k];
    const Tensor image =
        load_file("tests/data/images/" + name + (name.starts_with("photo") ? ".jpg" : ".png")).leaves[0];
    EXPECT_EQ(type_text(image), type_text(expected.leaves[k])) << name;
    EXPECT_EQ(elements_of(image), elements_of(expected.leaves[k])) << name;
  }
}

TEST(Images, AreSavedWithoutLoss) {
  const TemporaryFolder folder;
  for (const std::string name : {"grey", "grey_alpha", "colour", "colour_alpha"}) {
    const Tree image = load_file("tests/data/images/" + name + ".png");
    save_file(folder / "copy.PNG", image);
    const Tensor copy = load_file(folder / "copy.PNG").leaves[0];
    EXPECT_EQ(copy.shape, image.leaves[0].shape);
    EXPECT_EQ(elements_of(copy), elements_of(image.leaves[0]));
  }
  EXPECT_TRUE(
      contains(error_of([&] { save_file(folder / "a.png", {{}, {floats({0.5})}}); }), "u8[height, width]"));
  EXPECT_TRUE(contains(error_of([&] { check_can_save(folder / "a.jpg"); }), "save a .png"));
}

TEST(Images, ThatAreCutShortAreRefused) {
  const TemporaryFolder folder;
  for (const std::string name : {"colour.png", "photo.jpg"}) {
    const MappedFile whole = map_file("tests/data/images/" + name);
    for (std::size_t size = 1; size + 20 < whole.size; size += 7) {
      write_file(folder / name, {whole.text().substr(0, size)});
      EXPECT_TRUE(contains(error_of([&] { load_file(folder / name); }), "cannot read")) << size;
    }
  }
}

TEST(Bytes, AreThoseOfAnyFile) {
  const TemporaryFolder folder;
  write_file(folder / "story.txt", {"é\r\n"});
  write_file(folder / "empty", {});
  EXPECT_EQ(elements_of(load_file("bytes:" + folder / "story.txt").leaves[0]),
            (std::vector<double>{195, 169, 13, 10}));
  EXPECT_EQ(type_text(load_file("bytes:" + folder / "empty")), "u8[0]");
}

}  // namespace
}  // namespace tdl::testing
