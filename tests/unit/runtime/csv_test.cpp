#include <cmath>

#include "runtime/file_system.h"
#include "runtime/files.h"
#include "runtime/format.h"
#include "tests/unit/runtime/support.h"

namespace tdl::testing {
namespace {

using Examples = std::initializer_list<std::pair<std::string, const char*>>;

/// The value, or the error, then the errors of the unusable columns.
std::string read(const std::string& text) {
  const runtime::TemporaryFolder folder;
  runtime::write_file(folder / "table.csv", {text});
  try {
    const Tree tree = runtime::load_file(folder / "table.csv");
    std::string result = runtime::format_value(tree);
    for (const Structure& column : tree.structure.children) result += column.name;
    return result;
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Csv, EveryDialectGivesTheCleanTable) {
  for (const char* text : {
           "x,resting bp\n1.5,\n-2,1200\n",
           "\xEF\xBB\xBFx,resting bp\r\n1.5,NA\r\n-2,1200",
           "x,resting bp\r1.5,#N/A\r-2,1.2E+03\r",
           "\"x\",\"resting bp\"\n\"1.5\",\"\"\n\"-2\",\"1,200.0\"\n",
           "x;resting bp\n1,5;\n-2;1.200,0\n",
           "x,resting bp\n\"1,5\",\n-2,1200\n",
           "x;resting bp\n1,5;\n-2;1\u00A0200,00\n",
           "sep=;\nx;resting bp\n1.5;\n-2;1200\n",
           "x\tresting bp\n1.5\t\n\u22122\t1200\n",
           "\n,\nx , resting bp\n\n 1.5 ,\n,\n-2, +1200\n\n\n",
           "Clinic visits\nx,resting bp\n1.5,\n-2,1200\n",
           "Clinic visits,\n2024,\n,\nx,resting bp\n1.5,\n-2,1200\n",
           "Visits, by day\n\nx;resting bp\n1,5;\n-2;1200\n",
           ",x,resting bp\n0,1.5,\n1,-2,1200\n",
           "x,resting bp,\n1.5,,\n-2,1200,\n",
           "# x,resting bp\n1.5,nan\n-2,1200\n",
       }) {
    EXPECT_EQ(read(text), "(x=[1.5, -2.0], resting bp=[nan, 1200.0])") << text;
  }
}

TEST(Csv, WithNoHeaderIsAMatrix) {
  for (const char* text : {"1,5\n2,5\n", "1;5\n2;5\n", "1,0;5\n2,0;5\n", ",0,1\n0,1,5\n1,2,5\n", "1 5\n2 5\n",
                           "1.0e+00 5.0e+00\r\n2.0e+00 5.0e+00\r\n", "Title\n1;5\n2;5\n",
                           "Title,\n\n1,5\n2,5\n", "# a note\n1,5\n2,5\n"}) {
    EXPECT_EQ(read(text), "[[1.0, 5.0],\n [2.0, 5.0]]") << text;
  }
}

TEST(Csv, ReadsEdgeCases) {
  for (const auto& [text, expected] : Examples{
           {"a,b\n", "(a=[], b=[])"},
           {"a b\n1.5 2\n", "(a=[1.5], b=[2.0])"},
           {"a\n1 200\n", "(a=[1200.0])"},
           {"a\n1\n\"\"\n3\n", "(a=[1.0, nan, 3.0])"},
           {"a;b\n1,234;5,678\n", "(a=[1.234], b=[5.678])"},
           {"a.b,ok\n1.234,TRUE\n", "(a.b=[1.234], ok=[1.0])"},
           {"a,b\nNA,NA\n1,2\n", "(a=[nan, 1.0], b=[nan, 2.0])"},
       }) {
    EXPECT_EQ(read(text), expected);
  }
}

TEST(Csv, TextIsAnErrorOnlyInItsOwnColumn) {
  const std::string result = read("name,x\n\"Doe,\nJ; R\",1\nRoe,2\n");
  EXPECT_TRUE(result.starts_with("(name=<unusable data>, x=[1.0, 2.0])")) << result;
  EXPECT_TRUE(contains(result, "line 2, column 1: 'Doe, J; R' is text"));
}

TEST(Csv, AmbiguityNamesTheLineTheColumnAndTheCause) {
  for (const auto& [text, expected] : Examples{
           {"a,b\n1,\"1,234\"\n",
            "line 2, column 2: in '1,234', ',' may be a decimal mark or a thousands separator"},
           {"a;b\n0,5;7\n1,5;1.234\n", "line 3, column 2: in '1.234', '.' may be"},
           {"a,b\n1,2\n3\n", "line 3, column 2: the row has 1 cell, but the header on line 1 has 2"},
           {"a\n1,5\n2,5\n", "line 2, column 2: the row has 2 cells"},
           {"a,b\n1,\"2\n3,4\n", "line 2, column 2: a quote is never closed"},
           {"a,b\n1,oops\n2,3\n3,4\n", "line 2, column 2: 'oops' is text"},
           {"a,b\nx,1\ny,2\nTotal,3\n", "line 4, column 1: the last row looks like totals"},
           {"a,b\nx,1\ny,2\ngrand total,3\n", "line 4, column 1: the last row looks like totals"},
           {"10 200\n30 400\n", "line 2: a space may separate cells or thousands"},
           {"a,a\n1,2\n", "line 1, column 2: an earlier column has the same name"},
           {"1,2,setosa\n3,4,setosa\n", "line 1, column 3: 'setosa' is text"},
           {"1.5,oops\n2,3\n3,4\n", "line 1, column 2: 'oops' is text"},
           {std::string("\xFF\xFEx\0", 4), "not UTF-8"},
       }) {
    EXPECT_TRUE(contains(read(text), expected));
  }
}

TEST(Csv, AStructIsSavedWithAHeader) {
  const runtime::TemporaryFolder folder;
  runtime::save_file(folder / "t.csv", {record("", {"a", "b,\"c\""}), {floats({0.1, 2}), floats({NAN, 4})}});
  EXPECT_EQ(runtime::map_file(folder / "t.csv").text(), "a,\"b,\"\"c\"\"\"\n0.1,nan\n2.0,4.0\n");
}

}  // namespace
}  // namespace tdl::testing
