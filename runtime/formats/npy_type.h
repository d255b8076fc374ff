#pragma once
#include "runtime/formats/python_literal.h"
#include "runtime/formats/stored_type.h"

namespace tdl::runtime {

/// One element of a NumPy array, as a flat list of fields. A plain type is one field with no name.
struct NpyType {
  struct Field {
    std::string name;  // a nested field's is dotted
    std::variant<StoredType, Unusable> type;
    std::size_t offset = 0;
    /// The axes that the field adds to the array's, and the bytes between neighbours along each.
    std::vector<std::int64_t> shape;
    std::vector<std::size_t> strides;
    bool is_complex = false;  // and so the last of those axes is its parts
  };
  std::vector<Field> fields;
  std::optional<std::size_t> width;  // in bytes; none if the data is pickled or its type is unknown
};

/// From the 'descr' of a header.
NpyType parse_npy_type(const PythonLiteral& description);
std::vector<std::int64_t> parse_npy_shape(const PythonLiteral& shape);
/// Such as `<f4`.
std::string npy_type_code(StoredType type);

}  // namespace tdl::runtime
