# Writes OUTPUT, the C++ file that defines frontend/standard_library.h from the modules in FOLDER. A module is a
# .tdl file, or a folder whose files are joined in the order of their names.
file(GLOB modules ${FOLDER}/*)
set(entries "")
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  file(GLOB paths ${FOLDER}/${name}.tdl ${module}/*.tdl)
  set(text "")
  foreach(path IN LISTS paths)
    file(READ ${path} part)
    string(APPEND text "${part}\n")
  endforeach()
  if(IS_DIRECTORY ${module} OR module MATCHES "\\.tdl$")
    string(APPEND entries "      {\"${name}\", R\"tdl_source(${text})tdl_source\"},\n")
  endif()
endforeach()
file(WRITE ${OUTPUT} "#include \"frontend/standard_library.h\"

std::span<const tdl::frontend::LibrarySource> tdl::frontend::standard_library() {
  static constexpr LibrarySource sources[] = {
${entries}  };
  return sources;
}
")
