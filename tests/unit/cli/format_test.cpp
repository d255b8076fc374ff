#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

using Format = Shell;

constexpr std::string_view tidy = R"(# A comment.
import nn

struct Pair<N> {
    a: f32[N]  # first
    # second
    b: (f32, i64)[2]
}

def f(x: f32[N, 2], *rest, axis = -1) -> Pair<N + 1> {
    let g = |u, v| -u ** -2 * v  # é
    let y = sum(x[1:, ::2] @ x[..., :-1], axis=0) +
        g(*rest)
    if N < 3 and
        not N > 1 {
        return (y,)
    } else {
        # nothing
    }

    assert(y != 0, "a  # b",
           [g(i, j) for i in 0..N - 1,
            *j in (2, 3)])
    nn.relu([
        || {}, { 1; 2 }
    ])
}
pullback(y, dy) { dy }
)";

TEST_F(Format, GivesOneStyleWhateverTheSpacingAndSettles) {
  write("p.tdl",
        "\xEF\xBB\xBF\r\n"
        R"(# A comment.   
import   nn



struct Pair < N >{

a : f32 [ N ]# first
		# second
b:( f32,i64 )[2]

}

def f (x:f32[N,2],* rest,axis=- 1)->Pair<N+1>
{
let g=| u,v |- u**-2*v      # é
let y=sum (x[1 :,: : 2]@x[ ...,:-1],axis = 0)+
g( * rest )
if N<3 and
not N>1{
return(y ,)
}
else{
# nothing
}

assert(y!=0,"a  # b",
[g(i,j)for i in 0 .. N-1,
* j in(2,3)])
nn . relu([
| |{ },{1;2}
])
}
pullback (y,dy){dy})");
  EXPECT_TRUE(contains(errors_of("tdl fmt --check p.tdl", 1), "p.tdl is not formatted"));
  EXPECT_EQ(output_of("tdl fmt - < p.tdl"), tidy);
  output_of(
      "chmod 750 p.tdl; ln -s p.tdl link.tdl; tdl fmt link.tdl; tdl fmt --check p.tdl; test -L link.tdl -a "
      "-x p.tdl");
  EXPECT_EQ(read("p.tdl"), tidy);
}

TEST_F(Format, LeavesAFileWithASyntaxErrorAndGoesOn) {
  write("bad.tdl", "def f( { 1+ }");
  write("good.tdl", "def f(){1}");
  write("empty.tdl", "");
  const std::string errors = errors_of("tdl fmt bad.tdl missing.tdl empty.tdl good.tdl", 1);
  EXPECT_TRUE(contains(errors, "bad.tdl:1:"));
  EXPECT_TRUE(contains(errors, "missing.tdl"));
  EXPECT_EQ(read("bad.tdl"), "def f( { 1+ }");
  EXPECT_EQ(read("good.tdl"), "def f() { 1 }\n");
  EXPECT_EQ(read("empty.tdl"), "");
}

TEST_F(Format, RestoresTheLibraryFromItsLinesAlone) {
  output_of(R"(
    for file in "$ROOT"/stdlib/*.tdl "$ROOT"/stdlib/*/*.tdl; do
      sed 's/^ *//' "$file" | tdl fmt - | cmp - "$file"
    done)");
}

}  // namespace
}  // namespace tdl::testing
