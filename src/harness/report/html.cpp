#include "harness/report/formats.h"

namespace isorun::harness {
namespace {

constexpr std::string_view kPage =
#include "matrix.html.inc"
    ;
constexpr std::string_view kPlaceholder = "RESULTS_GO_HERE";

}  // namespace

std::string to_html(const Results& results) {
  // With no "<" in it, the JSON cannot end its element. The page only ever sets text from it.
  std::string data;
  for (const char letter : to_json(results)) {
    const bool is_indentation = letter == ' ' && data.ends_with('\n');
    if (!is_indentation) data += letter == '<' ? std::string("\\u003c") : std::string(1, letter);
  }
  std::string page(kPage);
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(), data);
}

}  // namespace isorun::harness
