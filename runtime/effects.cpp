#include "runtime/effects.h"

#include <fmt/core.h>

#include <memory>

#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/format.h"
#include "runtime/plot/chart.h"
#include "runtime/progress.h"

namespace tdl::runtime {
namespace {

using Arguments = std::vector<Tree>;

bool is_none(const Tree& value) { return value.structure.kind == Structure::Kind::symbol; }

/// A string, or a tuple of strings and scalars, joined.
std::string joined(const Tree& value) {
  if (value.structure.kind != Structure::Kind::tuple) return format_value(value);
  std::string text;
  for (const Tree& piece : split_leaves(value.structure.children, value.leaves)) text += joined(piece);
  return text;
}

class Performer {
 public:
  Performer(Output output, Output status, Saver save)
      : output_(std::move(output)), progress_(std::move(status)), save_(save) {}

  void perform(const Effect& effect, std::span<const Tensor> leaves) {
    const Arguments arguments = split_leaves(effect.arguments, leaves);
    switch (effect.kind) {
      case Effect::Kind::print: return print(arguments);
      case Effect::Kind::save: return save_(joined(arguments.at(0)), arguments.at(1));
      case Effect::Kind::plot: return plot(arguments);
      case Effect::Kind::progress_begin: return progress_.begin(leaves[0].get(0).as_integer());
      case Effect::Kind::progress_step: return progress_.step();
      case Effect::Kind::progress_end: return progress_.end();
      default: throw InternalError("an effect of `dist` is no output");
    }
  }

 private:
  void write(const std::string& text) {
    progress_.erase();
    output_.write(text);
    progress_.draw();
  }

  void print(const Arguments& arguments) {
    std::string line;
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      if (k > 0) line += ' ';
      if (arguments[k].structure.kind == Structure::Kind::text) {
        line += arguments[k].structure.name;
      } else {
        append_block(line, format_value(arguments[k]));
      }
    }
    write(line + "\n");
  }

  void plot(const Arguments& arguments) {
    ensure(arguments.size() == 5, "plot takes y, x, file, title and log_y");
    const Tree& x = arguments[1];
    const Tree& file = arguments[2];
    if (!is_none(x) && x.structure.kind != Structure::Kind::leaf) {
      throw Error(fmt::format("plot needs a vector for x, not {}", type_text(x)));
    }
    const Chart chart = make_chart(arguments[0], is_none(x) ? std::nullopt : std::optional(x.leaves[0]),
                                   joined(arguments[3]), format_value(arguments[4]) == "true");
    if (is_none(file)) return write(draw_text(chart, output_.width, output_.has_colour));
    const std::string path = joined(file);
    if (!path.ends_with(".svg"))
      throw Error(fmt::format("cannot write '{}': a plot's file name must end in .svg", path));
    save_bytes(path, draw_svg(chart));
  }

  Output output_;
  ProgressLine progress_;
  Saver save_;
};

}  // namespace

EffectHandler make_output_handler(Output output, Output status, Saver save) {
  return [performer = std::make_shared<Performer>(std::move(output), std::move(status), save)](
             const Effect& effect, std::span<const Tensor> leaves) { performer->perform(effect, leaves); };
}

}  // namespace tdl::runtime
