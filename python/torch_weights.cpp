// Looks for changes to the weights in a call through torch.compile.

#include <algorithm>
#include <atomic>
#include <bit>
#include <future>
#include <span>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "exchange.h"

namespace isorun {
namespace {

/// Tells whether the weights among a call's arguments are those that a session has packed.
class Fingerprinter {
 public:
  /// A place among the arguments, and whether its tensor counts its changes, as all but inference tensors do.
  using Weight = std::pair<size_t, bool>;

  /// Unless `reads_elements`, a tensor's address and its count of changes stand for its elements.
  Fingerprinter(nb::handle tensor_type, std::vector<Weight> weights, bool reads_elements, size_t threads)
      : exchange_(Exchange::required_of(tensor_type)),
        weights_(std::move(weights)),
        reads_elements_(reads_elements),
        threads_(threads) {}

  /// Eight bytes for each weight.
  nb::bytes take(const nb::tuple& arguments) const {
    std::vector<uint64_t> prints(weights_.size());
    std::vector<Piece> pieces;
    size_t total = 0;
    for (size_t number = 0; number < weights_.size(); ++number) {
      const auto [place, has_version] = weights_[number];
      const nb::handle tensor = arguments[place];
      uint64_t& print = prints[number];
      if (has_version && !reads_elements_) print = nb::cast<uint64_t>(nb::getattr(tensor, version_));
      const Layout layout = exchange_.layout_of(tensor);
      mix(print, std::bit_cast<uint32_t>(layout.dtype));
      for (int32_t axis = 0; axis < layout.ndim; ++axis) {
        mix(print, layout.shape[axis]);
        mix(print, layout.strides[axis]);
      }
      if (!reads_elements_) {
        mix(print, reinterpret_cast<uintptr_t>(layout.data));
        continue;
      }
      const std::span<const std::byte> bytes = extent_of(layout);
      if (bytes.size() <= kMostBytesAtOnce) {
        mix(print, XXH3_64bits(bytes.data(), bytes.size()));
        continue;
      }
      for (size_t start = 0; start < bytes.size(); start += kPieceBytes) {
        pieces.push_back({number, bytes.subspan(start, std::min(kPieceBytes, bytes.size() - start))});
      }
      total += bytes.size();
    }
    if (!pieces.empty()) hash(pieces, std::min(threads_, total / kLeastBytesForThread));
    for (const Piece& piece : pieces) mix(prints[piece.weight], piece.hash);
    return nb::bytes(prints.data(), prints.size() * sizeof(uint64_t));
  }

 private:
  /// Hashing so few costs less than putting them off.
  static constexpr size_t kMostBytesAtOnce = 1 << 10;
  static constexpr size_t kPieceBytes = 1 << 18;
  /// Reading them takes several times as long as starting a thread.
  static constexpr size_t kLeastBytesForThread = 1 << 21;

  struct Piece {
    size_t weight;
    std::span<const std::byte> bytes;
    uint64_t hash = 0;
  };

  /// Each step can be undone, so a change to any one word always changes the print.
  static void mix(uint64_t& print, uint64_t word) {
    print = (print ^ word) * 0x9e3779b97f4a7c15;
    print ^= print >> 32;
  }

  /// From the first element to the last, with any gaps. PyTorch has no negative strides.
  static std::span<const std::byte> extent_of(const Layout& layout) {
    int64_t last = 0;
    for (int32_t axis = 0; axis < layout.ndim; ++axis) {
      if (layout.shape[axis] == 0) return {};
      last += (layout.shape[axis] - 1) * layout.strides[axis];
    }
    if (layout.device.device_type != nb::device::cpu::value || layout.data == nullptr) {
      throw Error(ISORUN_INVALID, "a weight has left the CPU's memory since the graph was compiled");
    }
    return {static_cast<const std::byte*>(layout.data),
            (last + 1) * size_t{layout.dtype.bits} * layout.dtype.lanes / 8};
  }

  static void hash(std::span<Piece> pieces, size_t threads) {
    const GilRelease released;
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < pieces.size(); i = next++) {
        pieces[i].hash = XXH3_64bits(pieces[i].bytes.data(), pieces[i].bytes.size());
      }
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < threads) helpers.push_back(std::async(std::launch::async, work));
    work();
  }

  Exchange exchange_;
  nb::object version_ = interned("_version");
  std::vector<Weight> weights_;
  bool reads_elements_;
  size_t threads_;
};

}  // namespace

void define_torch_weights(nb::module_& module) {
  nb::class_<Fingerprinter>(module, "Fingerprinter")
      .def(nb::init<nb::type_object, std::vector<Fingerprinter::Weight>, bool, size_t>())
      .def("take", &Fingerprinter::take);
}

}  // namespace isorun
