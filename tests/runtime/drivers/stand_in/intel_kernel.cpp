// Preloaded, this shows Mesa's ANV one Intel GPU, whose PCI id is STAND_IN_INTEL_GPU. ANV can then compile for it, and
// nothing that is submitted runs. The numbers and layouts are those of libdrm's xf86drm.h and Linux's i915_drm.h.

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>

namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kMemoryBytes = uint64_t{8} << 30;

/// The device's node is a sparse file in memory. A buffer is a range of it, and its handle is the first page's number.
struct Node {
  int file = memfd_create("stand-in", MFD_CLOEXEC);
  std::string path = "/proc/self/fd/" + std::to_string(file);
  std::atomic<uint32_t> next_page = 1;

  bool is(int other) const {
    struct stat ours{};
    struct stat theirs{};
    return fstat(file, &ours) == 0 && fstat(other, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
  }
};

Node& node() {
  static Node made;
  [[maybe_unused]] static const int sized = ftruncate(made.file, off_t{kPageBytes} << 32);
  return made;
}

struct DrmDevice {
  const char* const* nodes;
  int available_nodes;
  int bus_type;
  const void* address;
  const uint16_t* ids;
};

uint16_t pci_id() {
  const char* text = std::getenv("STAND_IN_INTEL_GPU");
  return text == nullptr ? 0 : static_cast<uint16_t>(std::strtoul(text, nullptr, 16));
}

DrmDevice* device() {
  constexpr int kRenderNode = 2;
  static const std::array<const char*, 3> nodes = {"", "", node().path.c_str()};
  static const std::array<uint16_t, 3> address{};
  static const std::array<uint16_t, 5> ids = {0x8086, pci_id()};
  static DrmDevice made = {nodes.data(), 1 << kRenderNode, 0, address.data(), ids.data()};
  return &made;
}

/// The member of an ioctl's argument that lies so many bytes in.
template <typename Value>
Value& at(void* argument, size_t offset) {
  return *reinterpret_cast<Value*>(static_cast<char*>(argument) + offset);
}

int parameter(int name) {
  enum : uint8_t { ChipsetId = 4, MmapVersion = 40, TimestampFrequency = 51 };
  switch (name) {
    case ChipsetId: return pci_id();
    case MmapVersion: return 4;
    case TimestampFrequency: return 19'200'000;
    default: return 1;
  }
}

struct Topology {
  // One slice of four subslices, each with 16 execution units, and then a mask for each of these.
  std::array<uint16_t, 8> counts_and_offsets = {0, 1, 4, 16, 1, 1, 2, 2};
  std::array<uint8_t, 10> masks = {1, 0xf, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
};

struct Engines {
  std::array<uint32_t, 4> count = {1};
  std::array<uint64_t, 7> render_engine{};
};

struct Regions {
  std::array<uint32_t, 4> count = {2};
  // A class, the size and what is free of it, and for the card's own memory the same of what the host can see.
  std::array<uint64_t, 11> host = {0, kMemoryBytes, kMemoryBytes};
  std::array<uint64_t, 11> card = {1, kMemoryBytes, kMemoryBytes, kMemoryBytes, kMemoryBytes};
};

struct Query {
  uint64_t id;
  int32_t length;
  uint32_t flags;
  void* data;

  template <typename Answer>
  void give(const Answer& answer) {
    if (length != 0) std::memcpy(data, &answer, sizeof answer);
    length = sizeof answer;
  }

  void answer() {
    enum : uint8_t { TopologyInfo = 1, EngineInfo = 2, MemoryRegions = 4, GeometrySubslices = 6 };
    switch (id) {
      case TopologyInfo:
      case GeometrySubslices: give(Topology()); break;
      case EngineInfo: give(Engines()); break;
      case MemoryRegions: give(Regions()); break;
      default: length = -EINVAL;
    }
  }
};

/// Every other request succeeds and does nothing.
void answer(uint8_t request, void* argument) {
  enum : uint8_t {
    GetParameter = 0x46,
    CreateBuffer = 0x5b,
    MapBuffer = 0x64,
    CreateContext = 0x6d,
    GetContextParameter = 0x74,
    Ask = 0x79,
    CreateBufferExtended = 0x7c,
    CreateSyncObject = 0xbf,
  };
  constexpr uint64_t kAddressSpaceSize = 3;
  switch (request) {
    case GetParameter: *at<int*>(argument, 8) = parameter(at<int>(argument, 0)); break;
    case CreateBuffer:
    case CreateBufferExtended:
      at<uint32_t>(argument, 8) = node().next_page.fetch_add(at<uint64_t>(argument, 0) / kPageBytes + 1);
      break;
    case MapBuffer: at<uint64_t>(argument, 8) = at<uint32_t>(argument, 0) * kPageBytes; break;
    case CreateContext:
    case CreateSyncObject: at<uint32_t>(argument, 0) = 1; break;
    case GetContextParameter:
      at<uint64_t>(argument, 16) = at<uint64_t>(argument, 8) == kAddressSpaceSize ? uint64_t{1} << 48 : 0;
      break;
    case Ask:
      for (Query& query : std::span(at<Query*>(argument, 8), at<uint32_t>(argument, 0))) query.answer();
      break;
    default: break;
  }
}

}  // namespace

extern "C" {

int drmGetDevices2(uint32_t, DrmDevice** devices, int room) {
  if (devices != nullptr && room > 0) devices[0] = device();
  return 1;
}

int drmGetDevice2(int, uint32_t, DrmDevice** found) {
  *found = device();
  return 0;
}

const void* drmGetVersion(int) {
  struct Version {
    std::array<int, 4> numbers_and_name_length;
    const char* name;
  };
  static constexpr Version kVersion = {{1, 6, 0, 4}, "i915"};
  return &kVersion;
}

void drmFreeDevices(DrmDevice**, int) {}
void drmFreeDevice(DrmDevice**) {}
void drmFreeVersion(const void*) {}

int ioctl(int file, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  static const auto real = reinterpret_cast<int (*)(int, unsigned long, ...)>(dlsym(RTLD_NEXT, "ioctl"));
  if (!node().is(file)) return real(file, request, argument);
  answer(static_cast<uint8_t>(request), argument);
  return 0;
}
}
