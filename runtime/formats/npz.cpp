#include <fmt/core.h>
#include <zip.h>

#include <array>
#include <memory>

#include "base/complex.h"
#include "base/diagnostic.h"
#include "base/unicode.h"
#include "runtime/file_system.h"
#include "runtime/formats/formats.h"

namespace tdl::runtime {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
constexpr std::string_view suffix = ".npy";

Archive open_archive(const std::string& path, int flags) {
  int code = 0;
  if (zip_t* archive = zip_open(path.c_str(), flags, &code)) return {archive, zip_discard};
  if (code == ZIP_ER_NOZIP) throw Error("it is truncated, or not a zip archive as numpy.savez writes");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw Error(reason);
}

void check_call(bool succeeded, const Archive& archive) {
  if (!succeeded) throw Error(zip_strerror(archive.get()));
}

Entries read_member(const Archive& archive, const zip_stat_t& member, std::size_t archive_size) {
  const std::size_t ratio = member.comp_method == ZIP_CM_STORE ? 1 : greatest_deflate_ratio;
  if (member.comp_size > archive_size || member.size > member.comp_size * ratio) {
    throw Error(fmt::format("it claims {} bytes, which is past the limit of {} times its size in the archive",
                            member.size, ratio));
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive.get(), member.index, 0), zip_fclose);
  check_call(file != nullptr, archive);
  const auto read_some = [&](void* destination, std::size_t count) {
    const zip_int64_t got = zip_fread(file.get(), destination, count);
    if (got < 0) throw Error(fmt::format("it is damaged: {}", zip_file_strerror(file.get())));
    return static_cast<std::size_t>(got);
  };
  const ReadBytes read = [&](void* destination, std::size_t count) {
    if (read_some(destination, count) != count) throw Error("it is truncated");
  };
  Entries fields = decode_npy(read, member.size);
  // The checksum is compared on reading past the end.
  if (char extra = 0; fields.size() > 1 || std::holds_alternative<Tensor>(fields[0].content))
    read_some(&extra, 1);
  return fields;
}

}  // namespace

Entries read_npz(const std::string& path) {
  const std::size_t size = map_file(path).size;
  const Archive archive = open_archive(path, ZIP_RDONLY);
  Entries entries;
  for (zip_int64_t k = 0; k < zip_get_num_entries(archive.get(), 0); ++k) {
    zip_stat_t member;
    check_call(zip_stat_index(archive.get(), k, 0, &member) == 0, archive);
    std::string name = as_utf8(member.name);
    if (!name.ends_with(suffix)) {
      entries.push_back({name, Unusable{"it is not a NumPy array"}});
      continue;
    }
    name.resize(name.size() - suffix.size());
    try {
      for (const Entry& field : read_member(archive, member, size))
        entries.push_back(
            {field.name.empty() ? name : name + "." + field.name, field.content, field.is_complex});
    } catch (const Error& error) {
      throw Error(fmt::format("entry '{}': {}", name, error.what()));
    }
  }
  return entries;
}

void write_npz(const std::string& path, const Tree& value) {
  if (value.leaves.empty()) {  // libzip writes no file for an empty archive, which is only its end record
    return write_file(path, {"PK\5\6", std::string(18, '\0')});
  }
  constexpr time_t fixed_time = 1'000'000'000;  // so that equal values give equal files
  const std::vector<std::string> names = value.structure.leaf_paths();
  const std::vector<bool> are_complex = complex_leaves(value.structure);
  std::vector<std::string> headers(names.size());
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
  for (std::size_t k = 0; k < names.size(); ++k) {
    const Tensor& tensor = value.leaves[k];
    headers[k] = npy_header(tensor, are_complex[k]);
    const std::array<zip_buffer_fragment_t, 2> fragments{
        {{reinterpret_cast<zip_uint8_t*>(headers[k].data()), headers[k].size()},
         {tensor.as<zip_uint8_t>(), tensor.bytes()}}};
    zip_source_t* source = zip_source_buffer_fragment(archive.get(), fragments.data(), fragments.size(), 0);
    check_call(source != nullptr, archive);
    const zip_int64_t index =
        zip_file_add(archive.get(), (names[k] + ".npy").c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(source);
    check_call(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
                   zip_file_set_mtime(archive.get(), index, fixed_time, 0) == 0,
               archive);
  }
  check_call(zip_close(archive.get()) == 0, archive);
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();
}

}  // namespace tdl::runtime
