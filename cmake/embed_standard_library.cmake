# Writes OUTPUT, the C++ file that defines frontend/standard_library.h from the .tdl files in FOLDER.
file(GLOB paths ${FOLDER}/*.tdl)
set(entries "")
foreach(path IN LISTS paths)
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND entries "      {\"${name}\", R\"tdl_source(${text})tdl_source\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"frontend/standard_library.h\"

std::span<const tdl::frontend::LibrarySource> tdl::frontend::standard_library() {
  static constexpr LibrarySource sources[] = {
${entries}  };
  return sources;
}
")
