#include <array>
#include <cmath>

#include "runtime/file_system.h"
#include "runtime/files.h"
#include "runtime/format.h"
#include "tests/unit/runtime/support.h"

namespace tdl::testing {
namespace {

using Examples = std::initializer_list<std::pair<std::string, const char*>>;

/// The value, or the error, then the errors of the unusable columns, then the warnings.
std::string read(const std::string& text) {
  const runtime::TemporaryFolder folder;
  runtime::write_file(folder / "table.csv", {text});
  try {
    const runtime::DataFile file = runtime::read_data_file(folder / "table.csv");
    std::string result = runtime::format_value(file.value);
    for (const Structure& column : file.value.structure.children) result += column.name;
    for (const std::string& warning : file.warnings) result += warning.substr(folder.path().size());
    return result;
  } catch (const Error& error) {
    return render(error.diagnostics[0]);
  }
}

/// Expects the value, and no warning.
void expect_value(const std::string& text, const std::string& value) {
  const std::string result = read(text);
  EXPECT_TRUE(result.starts_with(value) && !contains(result, "warning")) << text << "gave " << result;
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
           "\n,\nx , resting bp\n\n 1.5 ,\n\n-2, +1200\n,\n\n",
           "Clinic visits\nx,resting bp\n1.5,\n-2,1200\n",
           "Clinic visits,\n2024,\n,\nx,resting bp\n1.5,\n-2,1200\n",
           "Visits, by day\n\nx;resting bp\n1,5;\n-2;1200\n",
           ",x,resting bp\n0,1.5,\n1,-2,1200\n",
           "x,resting bp,\n1.5,,\n-2,1200,\n",
           "# x,resting bp\n1.5,nan\n-2,1200\n",
           "# ward 4, by day, by bed\n# Smith, Jones\n# x,resting bp\n1.5,?\n# moved\n-2,1200\n# end\n",
           "#a note, \"unclosed\nx,resting bp\n1.5,.\n-2,1200 # high\n",
           "Visits, by day\nx,resting bp\n1.5,\n-2,1200\n",
           "Ward,North\nNurse,Ada\n\nx,resting bp\n1.5,\n-2,1200\n",
           "A\nlong\npreface\nin\nlines\nx;resting bp\n1,5;\n-2;1200\n",
           "x,resting bp\n1.5,\nx,resting bp\n-2,1200\n",
           "| x | resting bp |\n|---|---|\n| 1.5 | |\n| -2 | 1200 |\n",
           "\"x\" \"resting bp\"\n\"1\" 1.5 NA\n\"7\" -2 1200\n",
           "\"\",\"x\",\"resting bp\"\n\"1\",1.5,NA\n\"2\",-2,1200\n",
           "  x   \"resting bp\"\n---  ------\n1.5    ****\n -2  1.2D+03\n\x1A",
       }) {
    EXPECT_EQ(read(text), "(x=[1.5, -2.0], resting bp=[nan, 1200.0])") << text;
  }
}

TEST(Csv, WithNoHeaderIsAMatrix) {
  for (const char* text : {"1,5\n2,5\n", "1;5\n2;5\n", "1,0;5\n2,0;5\n", ",0,1\n0,1,5\n1,2,5\n", "1 5\n2 5\n",
                           "1.0e+00 5.0e+00\r\n2.0e+00 5.0e+00\r\n", "Title\n1;5\n2;5\n",
                           "Title,\n\n1,5\n2,5\n", "# a note\n1,5\n2,5\n", "# units: m, s\n1,5\n2,5\n"}) {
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
           {"a,b\n1,\"2\n3,4\n", "line 2, column 2: '\"2' is text"},
           {"a,b\n\"1,5,2\n3,4\n", "a quote on that line is never closed"},
           {"a,b\n1,5,2\n1,5,3\n", "line 2, column 3: the row has 3 cells"},
           {"a b c\nNew York 1 2\nRome 3 4\nOslo 5 6\n", "line 2, column 4: the row has 4 cells"},
           {"a b\n1\n2 3\n4 5\n", "line 2, column 2: the row has 1 cell"},
           {"1 2\n3 4\n5\n", "line 3, column 2: the row has 1 cell"},
           {"1,2\n3,oops\n4,5\n", "line 2, column 2: 'oops' is text"},
           {"a,b\nx,1\ny,2\nz\n", "line 4, column 2: the row has 1 cell"},
           {"a,b\n1,caf\xE9\n", "'caf\\xE9' is text"},
           {"a,b\n1,oops\n2,3\n3,4\n", "line 2, column 2: 'oops' is text"},
           {"a,b\nx,1\ny,2\nTotal,3\n", "line 4, column 1: the last row looks like totals"},
           {"a,b\nx,1\ny,2\ngrand total,3\n", "line 4, column 1: the last row looks like totals"},
           {"a,a\n1,2\n", "line 1, column 2: an earlier column has the same name"},
           {"1,2,setosa\n3,4,setosa\n", "line 1, column 3: 'setosa' is text"},
           {"1.5,oops\n2,3\n3,4\n", "line 1, column 2: 'oops' is text"},
           {std::string("\xFF\xFEx\0", 4), "not UTF-8"},
       }) {
    EXPECT_TRUE(contains(read(text), expected));
  }
}

TEST(Csv, ReadsNumbersBetweenSpaces) {
  for (const char* text : {
           "  1.50   2.0   30\n -4.00   5.5    6  \n",
           "1.5\t2 30\n-4\t\t5.5\t6\n",
           "1.5\t\t2\t30\n-4\t5.5\t6\n",
           "1,5 2 30\n-4 5,5 6\n",
           "# Site 4, daily\n#\n1.5 2 30 # cold, wet\n\n\n#1 1 1\n-4 5.5 6\n",
           "# these three words\n# are no header at all\n1.5 2 30\n-4 5.5 6\n",
           "% from a script, by hand\n1.5 2 30\n-4 5.5 6\n",
           "Readings of 12 May, at the pier\n1.5 2 30\n-4 5.5 6\n",
       }) {
    EXPECT_EQ(read(text), read("1.5,2,30\n-4,5.5,6\n")) << text;
  }
  for (const char* text : {
           "y x\n1.5 2\n4 5\n",
           "# my notes\n#y\tx\n1.5 2\n4 5\n",
           "#\ty\tx\n1.5\t2\n4\t5\n",
           "# y   x\n# (m) (s)\n1.5 2\n4 5\n",
           ("Name: Trial (trial.dat)\n2 Observations\nModel: y = b1*x, fitted\n b1 = 500 2.3894212918E+02\n"
            " b2 = 0.1 5.5015643181E-04\nDegrees of Freedom: 12\n\nData:  y   x\n  1.5E0  2E0\n  4E0  5E0\n"),
       }) {
    EXPECT_EQ(read(text), "(y=[1.5, 4.0], x=[2.0, 5.0])") << text;
  }
  expect_value("Year Jan Year\n1880 -18 1880\n\nYear Jan Year\n1881 **** 1881\n",
               "(Year=[1880.0, 1881.0], Jan=[-18.0, nan])");
  expect_value("Heights, in metres\n200 Observations\nData: h\n-----\n 1.5\n 2\n", "(Data: h=[1.5, 2.0])");
}

TEST(Csv, ReadsAPrintedFrameWithAnyIndex) {
  for (const char* text : {
           "      a    b\n3   1.5  2.0\n12  3.0  4.0\n",
           "     a    b\n0  1.5  2.0\n1  3.0  4.0\n\n[2 rows x 2 columns]\n",
           "       a    b\r\noak  1.5  2.0\r\noak  3.0  4.0\r\n\r\n[2 rows x 2 columns]",
           "Two trees\n        a    b\n-0.5  1.5  2.0\n 0.5  3.0  4.0\n",
           "              a    b\n2020-01-01  1.5  2.0\n2020-01-02  3.0  4.0\n",
       }) {
    EXPECT_EQ(read(text), "(a=[1.5, 3.0], b=[2.0, 4.0])") << text;
  }
  for (const auto& [text, expected] : Examples{
           {"      a\nid     \n3   1.5\n12  3.0\n", "(id=[3.0, 12.0], a=[1.5, 3.0])"},
           {"   leaf size  été\n3        1.5    2\n", "(leaf size=[1.5], été=[2.0])"},
           {"   height\n3     1.5\n7     3.0\n", "(height=[1.5, 3.0])"},
           {"     0    1\n7  1.5  2.0\n", "[[1.5, 2.0]]"},
       }) {
    EXPECT_EQ(read(text), expected);
  }
}

TEST(Csv, AStrayQuoteSwallowsNoRow) {
  for (const std::string cell :
       {"\"Heat\" remake", "\"Heat, 2\" remake", "12\" single", "\"He said \"no\" twice, loudly\"",
        "\"a \"b\"\"", R"("5\" disk, big")", R"("5\"")", "\"two\nlines\"", "\"a \"b\" c\nd\"", "\"\"\"\""}) {
    for (const std::string later : {"Up", "\"Up, again\"", "The \"Thing\"", "7\""}) {
      expect_value("t,y\n" + cell + ",1\nAlien,2\n" + later + ",3\n",
                   "(t=<unusable data>, y=[1.0, 2.0, 3.0])");
      expect_value("y,t\n1," + cell + "\n2,Alien\n3," + later + "\n",
                   "(y=[1.0, 2.0, 3.0], t=<unusable data>)");
    }
  }
}

TEST(Csv, LabelsWithNoHeaderNameTheColumnsByPosition) {
  for (const char* text : {"1.5,2,oak\n4,?,elm\n", "1.5  2\t\"red oak\"\n4 NA\t\"elm, old\"\n",
                           ",0,1,2\n0,1.5,2,oak\n1,4,,elm\n"}) {
    expect_value(text, "(0=[1.5, 4.0], 1=[2.0, nan], 2=<unusable data>)");
  }
  expect_value("oak,?\nelm,2\n", "(0=<unusable data>, 1=[nan, 2.0])");
  expect_value("Ada,1815,1852\nAlan,1912,1954\n", "(0=<unusable data>, 1=[1815.0, 1912.0]");
  expect_value("run 1,3\nrun 2,4\n", "(0=<unusable data>, 1=[3.0, 4.0])");
}

TEST(Csv, ReadsUnusualNames) {
  for (const auto& [text, expected] : Examples{
           {"land,2019,2020\nA,1,2\nB,3,4\n", "(land=<unusable data>, 2019=[1.0, 3.0], 2020=[2.0, 4.0])"},
           {"People, total\n,2019,2020\nA,1,2\nB,3,4\n", "(2019=[1.0, 3.0], 2020=[2.0, 4.0])"},
           {"\"400\",\"550\"\n1,2\n", "(400=[1.0], 550=[2.0])"},
           {"\"x\"\n\"1\" 1.5\n\"2\" 4\n", "(x=[1.5, 4.0])"},
           {"#a,b\n0,oak\n9,nan\n3,elm\n", "(#a=[0.0, 9.0, 3.0], b=<unusable data>)"},
           {"Visits, by day\n\n# a,b,c\n1,2,3\n", "(a=[1.0], b=[2.0], c=[3.0])"},
           {"#,x\n1,2\n", "(#=[1.0], x=[2.0])"},
           {"colour,x\n#ff0000,1\n#00ff00,\n#0000ff,3\n", "(colour=<unusable data>, x=[1.0, nan, 3.0])"},
           {"x,y\n#N/A,1\n2,3\n", "(x=[nan, 2.0], y=[1.0, 3.0])"},
           {"day\tx\n1 Jan 2020\t3\n2 Jan 2020\t4\n", "(day=<unusable data>, x=[3.0, 4.0])"},
           {"t \xB0,x\n1,2\n", "(t \\xB0=[1.0], x=[2.0])"},
       }) {
    expect_value(text, expected);
  }
}

TEST(Csv, AGuessIsAWarningWithItsLine) {
  for (const auto& [text, value, warning] : std::initializer_list<std::array<const char*, 3>>{
           {"10 200\n", "[[ 10.0, 200.0]]", ":1: warning: each space"},
           {"0,1\n2.5,3\n", "[[0.0, 1.0],", ":1: warning: this row is read as data"},
           {"s,400,410,420\nA,1,2,4\n", "410=[2.0]", ":1: warning: this row is read as the header"},
           {"1,oops,3\n4,5,6\n", "oops=[5.0]", ":1: warning: this row is read as the header"},
           {"a,b\n1,5,2\n2,6,3\n", "(a=[5.0, 6.0], b=[2.0, 3.0])", ":1: warning: the header is one name"},
           {"t,y\n\"Heat,1\nAlien,2\n\"Up\",3\n", "y=[1.0, 2.0, 3.0]",
            ":2: warning: a quote is never closed"},
           {"t,y\n\"Heat,1\nAlien,2\n7\",3\n", "y=[3.0]", ":2: warning: a quoted cell runs on to line 4"},
           {"t,x\ns,m\n1,2\n", "(t=[1.0], x=[2.0])", ":2: warning: this row is skipped"},
           {"t   x\n(s) (m)\n1 2\n", "(t=[1.0], x=[2.0])", ":2: warning: this row is skipped"},
           {"a b\n3 1.5 2\n3 3 4\n", "(a=[1.5, 3.0], b=[2.0, 4.0])", ":1: warning: the header is one name"},
           {"time  heat\n0.5 1 2\nSee notes\n", "(time=[1.0], heat=[2.0])", ":1: warning: the header is one"},
           {"a,b\n3,1.5,2\n7,3,4\n", "(a=[1.5, 3.0], b=[2.0, 4.0])", ":1: warning: the header is one name"},
           {"a\tb\n3\t1\t2\n7\t3\t4\n", "(a=[1.0, 3.0], b=[2.0, 4.0])",
            ":1: warning: the header is one name"},
           {"                    a\n2020-01-01 09:00  1.5\n", "(a=[1.5])", ":1: warning: the columns that"},
           {"Daily readings\n1 5 2\n2 3 4\n", "[[1.0, 5.0, 2.0],", ":1: warning: this line is skipped"},
           {"time heat\n3 5 2\n7 3 4\n", "[[3.0, 5.0, 2.0],", ":1: warning: this line is skipped"},
           {"a b\n1.5 2 3 4\n", "[[1.5, 2.0, 3.0, 4.0]]", ":1: warning: this line is skipped"},
           {"a\n3,1.5\n7,2.5\n", "[[3.0, 1.5],", ":1: warning: this line is skipped"},
           {"a,b\n1,2\n,\n3,4\n", "(a=[1.0, 3.0], b=[2.0, 4.0])", ":3: warning: this row of empty cells"},
           {"a;b\n\"\";\"\"\n3;4\n", "(a=[3.0], b=[4.0])", ":2: warning: this row of empty cells"},
           {"1\t2\r\n\t\r\n3\t4\r\n", "[[1.0, 2.0],\n [3.0, 4.0]]", ":2: warning: this row of empty cells"},
           {"t,x\n1.5,2\n#3,4\n", "(t=[1.5], x=[2.0])", ":3: warning: this row is skipped"},
           {"t x\n1 2\nDivide x by 100\n", "(t=[1.0], x=[2.0])", ":3: warning: from here on"},
           {"t,x\n1,-\n3,4\n", "x=[nan, 4.0]", ":2: warning: each dash in column 2"},
           {"1 3\n1.5 2 3\n", "[[1.5, 2.0, 3.0]]", ":1: warning: this row of numbers is skipped"},
       }) {
    EXPECT_TRUE(contains(read(text), value)) << text;
    EXPECT_TRUE(contains(read(text), warning)) << text;
  }
}

TEST(Csv, TabsMayOnlyAlignUnlessTheNameSaysTsv) {
  const runtime::TemporaryFolder folder;
  const auto width_of = [&](const char* name, const char* text) {
    runtime::write_file(folder / name, {text});
    return runtime::load_file(folder / name).leaves.at(0).shape.at(1);
  };
  EXPECT_EQ(width_of("t.txt", "\t1\t\t2\n\t3\t\t4\n"), 2);
  EXPECT_EQ(width_of("t.tsv", "\t1\t\t2\n\t3\t\t4\n"), 4);
  EXPECT_EQ(width_of("t.txt", "1\t\t2\n\t3\t4\n"), 3);
}

TEST(Csv, ATableComesBackUnderEveryName) {
  const runtime::TemporaryFolder folder;
  const Tree table{record("", {"a b", "2020"}), {floats({10, 30}), floats({200, 400})}};
  for (const char* name : {"t.csv.gz", "t.TSV.GZ", "t.txt", "t.dat", "t.data.gz"}) {
    runtime::save_file(folder / name, table);
    EXPECT_EQ(runtime::format_value(runtime::load_file(folder / name)), runtime::format_value(table)) << name;
  }
  const std::string packed(runtime::map_file(folder / "t.csv.gz").text());
  EXPECT_TRUE(packed.starts_with("\x1F\x8B"));
  runtime::write_file(folder / "t.csv.gz", {packed.substr(0, packed.size() - 3)});
  EXPECT_TRUE(contains(error_of([&] { runtime::load_file(folder / "t.csv.gz"); }), "truncated"));
}

TEST(Csv, AStructIsSavedWithAHeader) {
  const runtime::TemporaryFolder folder;
  runtime::save_file(folder / "t.csv", {record("", {"a", "b,\"c\""}), {floats({0.1, 2}), floats({NAN, 4})}});
  EXPECT_EQ(runtime::map_file(folder / "t.csv").text(), "a,\"b,\"\"c\"\"\"\n0.1,nan\n2.0,4.0\n");
}

}  // namespace
}  // namespace tdl::testing
