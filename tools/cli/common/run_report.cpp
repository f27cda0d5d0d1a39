#include "tools/cli/common/run_report.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/os/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "format/module/origins.h"
#include "format/module/signature.h"
#include "tools/cli/common/console.h"

namespace isorun::tools::cli {
namespace {

using runtime::LaunchProfile;

constexpr size_t kElementsShown = 10;
constexpr size_t kNodesShown = 4;

std::string strings_text(const std::vector<std::string_view>& strings) {
  const size_t shown = std::min(strings.size(), kElementsShown);
  return format("[{}{}]", join(std::span(strings).first(shown), ", ", quoted_text),
                shown < strings.size() ? ", ..." : "");
}

std::string elements_text(const HostTensor& tensor) {
  if (tensor.is_text) return strings_text(strings_of(tensor));
  const size_t width = byte_size(tensor.type);
  const size_t count = tensor.bytes.size() / width;
  std::vector<std::string> texts;
  for (size_t i = 0; i < std::min(count, kElementsShown); ++i) {
    const Bits bits = load_scalar(tensor.type, tensor.bytes.data() + i * width);
    texts.push_back(is_float(tensor.type) ? format("{:.5g}", to_double(tensor.type, bits))
                                          : scalar_to_string(tensor.type, bits));
  }
  if (count > kElementsShown) texts.emplace_back("...");
  return "[" + join(texts, ", ") + "]";
}

double median(const std::vector<double>& sorted) {
  return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
}

/// In thousands of millions a second.
double rate(double amount, double seconds) { return seconds > 0 ? amount / seconds / 1e9 : 0; }

std::string nodes_text(const std::vector<int32_t>& origins, const module::Module& module) {
  const size_t shown = std::min(origins.size(), kNodesShown);
  const std::string text = join(std::span(origins).first(shown), ", ",
                                [&](int32_t place) { return module::origin_text(module.origins[place]); });
  return shown == origins.size() ? text : format("{} and {} more", text, origins.size() - shown);
}

std::string profile_text(runtime::Profile profile, const module::Module& module) {
  LaunchProfile total;
  for (const LaunchProfile& entry : profile) {
    total.calls += entry.calls;
    total.seconds += entry.seconds;
    total.flops += entry.flops;
    total.bytes += entry.bytes;
  }
  std::vector<std::vector<std::string>> rows = {
      {"time (us)", "share", "calls", "GFLOP/s", "GB/s", "kernel", "model nodes"}};
  const auto add_row = [&](const LaunchProfile& entry, const std::string& kernel, const std::string& nodes) {
    rows.push_back({format("{:.1f}", entry.seconds * 1e6),
                    format("{:.1f}%", total.seconds > 0 ? 100 * entry.seconds / total.seconds : 0),
                    std::to_string(entry.calls), format("{:.1f}", rate(entry.flops, entry.seconds)),
                    format("{:.1f}", rate(entry.bytes, entry.seconds)), kernel, nodes});
  };
  std::ranges::sort(profile, std::greater(), &LaunchProfile::seconds);
  for (const LaunchProfile& entry : profile) {
    add_row(entry, entry.name() + (entry.host_call != nullptr ? " (on the host)" : ""),
            nodes_text(entry.origins(), module));
  }
  add_row(total, "total", "");
  return table_text(rows, "rrrrrll");
}

Json launch_json(const LaunchProfile& entry, const module::Module& module) {
  Json json;
  json["kernel"] = entry.name();
  if (entry.host_call != nullptr) json["on_host"] = true;
  json["calls"] = entry.calls;
  json["groups"] = entry.groups;
  json["ms"] = entry.seconds * 1e3;
  json["gflop_per_s"] = rate(entry.flops, entry.seconds);
  json["gb_per_s"] = rate(entry.bytes, entry.seconds);
  json["nodes"] = Json::array();
  for (const int32_t place : entry.origins()) {
    json["nodes"].push_back({{"name", module.origins[place].name}, {"op_type", module.origins[place].op_type}});
  }
  return json;
}

}  // namespace

std::string to_text(const RunReport& report, const runtime::Session& session) {
  std::vector<std::vector<std::string>> rows;
  for (const io::NamedTensor& output : report.outputs) {
    rows.push_back({output.name, type_text(output.tensor), elements_text(output.tensor)});
  }
  std::string text = table_text(rows, "lll");
  if (report.profile) text += "\n" + profile_text(*report.profile, session.module());
  if (!report.seconds.empty()) {
    text += format("\n{} runs on {}: median {}, min {}\n", report.seconds.size(), session.device()->info().id,
                   seconds_text(median(report.seconds)), seconds_text(report.seconds.front()));
  }
  return text;
}

std::string to_json(const RunReport& report, const runtime::Session& session) {
  Json json;
  json["model"] = report.model;
  json["device"] = session.device()->info().id;
  json["device_name"] = session.device()->info().name;
  json["target"] = to_string(session.executable().target);
  json["host_operators"] = module::host_operators(session.module());
  json["load_ms"] = report.load_seconds * 1e3;
  json["first_run_ms"] = report.first_run_seconds * 1e3;
  if (!report.seconds.empty()) {
    json["runs"] = report.seconds.size();
    json["median_ms"] = median(report.seconds) * 1e3;
    json["min_ms"] = report.seconds.front() * 1e3;
  }
  json["peak_resident_bytes"] = os::peak_resident_bytes();
  json["outputs"] = Json::array();
  for (const io::NamedTensor& output : report.outputs) {
    json["outputs"].push_back({{"name", output.name},
                               {"type", element_name(output.tensor.type, output.tensor.is_text)},
                               {"shape", visible_shape(output.tensor)}});
  }
  if (report.profile) {
    json["profile"] = Json::array();
    for (const LaunchProfile& entry : *report.profile) json["profile"].push_back(launch_json(entry, session.module()));
  }
  return json_text(json);
}

}  // namespace isorun::tools::cli
