#include "base/error.h"
#include "format/target/compatibility.h"
#include "runtime/drivers/inventory.h"
#include "support/files.h"

namespace isorun::runtime {
namespace {

using test::fails_with;
using enum DeviceKind;

TEST(DeviceNames, HaveAnOptionalIndexAndProfile) {
  EXPECT_EQ(parse_device_name("vm"), (DeviceName{Vm}));
  EXPECT_EQ(parse_device_name("cuda:12"), (DeviceName{Cuda, 12}));
  EXPECT_EQ(parse_device_name("cpu:x86-64-v3"), (DeviceName{Cpu, 0, "x86-64-v3"}));
  EXPECT_EQ(parse_device_name("vulkan:1:min"), (DeviceName{Vulkan, 1, "min"}));
  for (const char* bad : {"", "gpu", "cpu:", ":0", "cuda::sm_90", "cuda:sm_90:0", "cuda:99999999999"}) {
    EXPECT_TRUE(fails_with<UserError>("KIND[:INDEX][:PROFILE]", [&] { parse_device_name(bad); })) << bad;
  }
}

TEST(Registry, AProfileNeedsNoDevice) {
  Target target = find_target({Cuda, 7, "sm_80"});
  EXPECT_EQ(to_string(target), "cuda:sm_80");
  target.kind = Sim;
  EXPECT_EQ(find_target({Sim, 0, "sm_80"}), target);
  EXPECT_TRUE(fails_with<UserError>("sm_90", [] { find_target({Sim, 0, "sm_1"}); }));
}

TEST(Registry, AMissingDeviceListsThosePresent) {
  EXPECT_TRUE(fails_with<DeviceError>("no device cpu:5; this machine has cpu:0", [] { open_device({Cpu, 5}); }));
}

TEST(Registry, TheBestDeviceIsNeverTheSimulator) {
  EXPECT_EQ(best_device(std::vector{Sim, Vm, Cpu}).kind, Cpu);
  EXPECT_EQ(best_device(std::vector{Sim, Vm}).kind, Vm);
  EXPECT_THROW(best_device(std::vector{Sim}), DeviceError);
}

TEST(Registry, CodeRunsOnLaterGpusOnly) {
  EXPECT_EQ(why_not_runnable(find_target({Cuda, 0, "sm_75"}), find_target({Cuda, 0, "sm_90"})), "");
  EXPECT_TRUE(
      test::contains(why_not_runnable(find_target({Cuda, 0, "sm_90"}), find_target({Cuda, 0, "sm_80"})), "sm_90"));
}

TEST(Inventory, CarriesTargetsToAnotherMachine) {
  const Backend gpu = {Cuda, {{.id = "cuda:0", .target = find_target({Cuda, 0, "sm_90"})}}};
  const std::string json = inventory_to_json(std::vector{survey(Cpu), survey(Vm), gpu});
  EXPECT_EQ(targets_from_json(json), (std::vector{find_target({Cpu}), gpu.devices[0].target}));
  EXPECT_EQ(targets_from_json("\xef\xbb\xbf" + json, "vm"), std::vector{find_target({Vm})});
  EXPECT_TRUE(fails_with<UserError>("cpu:0, vm:0, cuda:0", [&] { targets_from_json(json, "cuda:1"); }));
  EXPECT_TRUE(fails_with<UserError>("isorun devices --json", [] { targets_from_json("[1]"); }));
}

}  // namespace
}  // namespace isorun::runtime
