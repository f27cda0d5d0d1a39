#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "runtime/drivers/inventory.h"
#include "tools/cli/common/commands.h"
#include "tools/cli/common/console.h"

namespace isorun::tools::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void add_device(const runtime::DeviceInfo& device, Rows& rows) {
  const Target& target = device.target;
  std::vector<std::string> facts = {device.vendor, device.driver, target.architecture};
  if (device.memory_bytes != 0) facts.push_back(bytes_text(device.memory_bytes));
  if (target.has_workgroups()) {
    facts.push_back(format("workgroups of {}, subgroups of {}, {} shared", target.max_threads, target.subgroup_size,
                           bytes_text(target.shared_bytes)));
  }
  std::erase(facts, "");
  rows.push_back({device.id, device.name + (device.software ? " [software: runs on the CPU]" : "")});
  rows.push_back({"", join(facts, ", ")});
  if (!target.features.empty()) rows.push_back({"", "features: " + join(target.features, " ")});
}

std::string backends_text(const std::vector<runtime::Backend>& backends) {
  Rows rows;
  for (const runtime::Backend& backend : backends) {
    for (const runtime::DeviceInfo& device : backend.devices) add_device(device, rows);
    if (backend.devices.empty())
      rows.push_back({std::string(to_string(backend.kind)), "not available: " + backend.problem});
    if (!backend.profiles.empty()) rows.push_back({"", "profiles: " + join(backend.profiles, " ")});
  }
  return table_text(rows, "ll");
}

class DevicesCommand final : public Command {
 public:
  explicit DevicesCommand(SelfTest self_test)
      : Command("devices", "List this machine's devices, and say why others are missing"), self_test_(self_test) {}

  std::vector<Argument> arguments() override {
    std::vector<Argument> all = {
        report_option("--json", &json_path_, "Write JSON that `compile -t` takes; - is standard output")};
    if (self_test_ != nullptr)
      all.push_back({"--require", "KIND,...", &required_, "Fail unless a small kernel runs on each"});
    return all;
  }

  int run() override {
    const std::vector<runtime::DeviceName> required = required_devices();
    std::vector<runtime::Backend> backends;
    for (const DeviceKind kind : runtime::built_kinds()) backends.push_back(runtime::survey(kind));
    report(backends_text(backends), runtime::inventory_to_json(backends), json_path_);

    std::vector<std::string> failures;
    for (const runtime::DeviceName& name : required) {
      try {
        const std::shared_ptr<runtime::Device> device = runtime::open_device(name);
        self_test_(device, runtime::find_target(name));
        note(format("{} ran a test kernel correctly", to_string(name)));
      } catch (const DeviceError& error) {
        failures.emplace_back(error.what());
      }
    }
    if (!failures.empty()) device_error("{}", join(failures, "\n"));
    return 0;
  }

 private:
  std::vector<runtime::DeviceName> required_devices() const {
    std::vector<runtime::DeviceName> names;
    for (const std::string& list : required_) {
      for (const std::string_view text : split_at(list, ",")) names.push_back(runtime::parse_device_name(text));
    }
    return names;
  }

  SelfTest self_test_;
  std::string json_path_;
  std::vector<std::string> required_;
};

}  // namespace

std::shared_ptr<Command> devices_command(SelfTest self_test) { return std::make_shared<DevicesCommand>(self_test); }

}  // namespace isorun::tools::cli
