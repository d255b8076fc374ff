#include "cli/repl/delayed_hint.h"

#include "runtime/terminal.h"

namespace tdl::cli {

DelayedHint::DelayedHint(std::chrono::milliseconds delay, std::string text)
    : thread_([this, delay, text = std::move(text)](const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        if (wake_.wait_for(lock, stop, delay, [&] { return stop.stop_requested(); })) return;
        const runtime::Output output = runtime::standard_error();
        output.write((output.is_terminal ? "\r\033[K" : "") + text + "\n");  // over any progress bar
      }) {}

}  // namespace tdl::cli
