// Apart from the readers, which a library that saves must not have to link.
#include <fmt/core.h>

#include "base/complex.h"
#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/files.h"
#include "runtime/formats/file_names.h"
#include "runtime/formats/formats.h"

namespace tdl::runtime {
namespace {

Format writable_format_of(const std::string& path) {
  const Format format = format_of(path);
  if (format == Format::shards) throw Error("a sharded checkpoint is only read; save one .safetensors file");
  if (format == Format::jpeg) throw Error("a JPEG is only read; save a .png");
  return format;
}

void write_value(const std::string& path, Format format, bool compress, const Tree& value) {
  switch (format) {
    case Format::npz: return write_npz(path, value);
    case Format::safetensors: return write_safetensors(path, value);
    case Format::csv: return write_csv(path, value, ',', compress);
    case Format::tsv:
    case Format::other_table: return write_csv(path, value, '\t', compress);
    default: break;
  }
  if (value.leaves.size() != 1) {
    throw Error(fmt::format("this format holds one tensor, but the value has {}", value.leaves.size()), {},
                {{Note::Kind::help, ".npz and .safetensors hold tuples and structs"}});
  }
  if (format == Format::npy) return write_npy(path, value.leaves[0], complex_leaves(value.structure)[0]);
  if (format == Format::png) return write_png(path, value.leaves[0]);
  write_idx(path, value.leaves[0], compress);
}

}  // namespace

void save_file(const std::string& path, const Tree& value) {
  naming_file("write", path, [&] {
    const Format format = writable_format_of(path);
    replace_file(
        path, [&](const std::string& temporary) { write_value(temporary, format, is_gzipped(path), value); });
  });
}

void check_can_save(const std::string& path) {
  naming_file("write", path, [&] {
    writable_format_of(path);
    check_can_replace(path);
  });
}

}  // namespace tdl::runtime
