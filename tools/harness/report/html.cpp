#include "tools/harness/report/formats.h"
#include "tools/harness/report/markup.h"

namespace isorun::tools::harness {
namespace {

constexpr std::string_view kPage =
#include "matrix.html.inc"
    ;

}  // namespace

std::string to_html(const Results& results) { return page_with_json(std::string(kPage), to_json(results)); }

}  // namespace isorun::tools::harness
