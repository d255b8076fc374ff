#include "runtime/formats/file_names.h"

#include <cctype>
#include <vector>

#include "base/diagnostic.h"

namespace tdl::runtime {
namespace {

std::string lowercase_name(const std::string& path) {
  std::string name = path.substr(path.rfind('/') + 1);
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

}  // namespace

bool is_gzipped(const std::string& path) { return lowercase_name(path).ends_with(".gz"); }

Format format_of(const std::string& path) {
  std::string name = lowercase_name(path);
  if (name.ends_with(".npy")) return Format::npy;
  if (name.ends_with(".npz")) return Format::npz;
  if (name.ends_with(".safetensors")) return Format::safetensors;
  if (name.ends_with(".png")) return Format::png;
  if (name.ends_with(".jpg") || name.ends_with(".jpeg")) return Format::jpeg;
  if (name.ends_with(".json") && name.find(".index.") != std::string::npos) return Format::shards;
  if (is_gzipped(path)) name.erase(name.rfind('.'));
  if (name.ends_with(".csv")) return Format::csv;
  if (name.ends_with(".tsv")) return Format::tsv;
  if (name.ends_with(".txt")) return Format::other_table;
  // IDX has no settled extension: train-images-idx3-ubyte.gz, t10k-labels.idx1-ubyte, x.idx.
  for (const char* mark : {".idx", "-idx", "ubyte"}) {
    if (name.find(mark) != std::string::npos) return Format::idx;
  }
  for (const char* extension : {".dat", ".data", ".test", ".tab", ".prn", ".asc"}) {
    if (name.ends_with(extension)) return Format::other_table;
  }
  std::vector<Note> notes;
  if (name.ends_with(".pt") || name.ends_with(".pth") || name.ends_with(".pkl")) {
    notes.push_back(
        {Note::Kind::help, "a Python pickle is never loaded; save the tensors as .safetensors or .npz"});
  }
  throw Error(
      "its name does not end in .npy, .npz, .safetensors, .index.json, .csv, .tsv, .txt, .dat, .data, .idx, "
      ".png or .jpg",
      {}, notes);
}

}  // namespace tdl::runtime
