#include "compiler/import/litert/flat_table.h"

#include "base/error.h"

namespace isorun::compiler::import::litert {
namespace {

/// A layout starts with its own size and that of its table.
constexpr int kLayoutHeader = 2 * sizeof(uint16_t);
constexpr uint64_t kItemsPerByte = 4;

}  // namespace

FlatFile::FlatFile(Bytes bytes) : bytes_(std::move(bytes)), allowance_(kItemsPerByte * bytes_.size()) {}

const std::byte* FlatFile::address(uint64_t offset, uint64_t size) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    user_error("the file is cut off or damaged: it refers to {} bytes at offset {}, and has {} in all", size, offset,
               bytes_.size());
  }
  return bytes_.data() + offset;
}

Bytes FlatFile::slice(uint64_t offset, uint64_t size) const {
  address(offset, size);
  return bytes_.slice(offset, size);
}

void FlatFile::charge(uint64_t count) {
  if (count > allowance_) user_error("the file is damaged: its lists hold far more than its {} bytes", bytes_.size());
  allowance_ -= count;
}

FlatTable::FlatTable(FlatFile& file, uint64_t start) : file_(&file), start_(start) {
  if (start == 0) return;
  const int64_t layout = static_cast<int64_t>(start) - file.read<int32_t>(start);
  const int size = layout < 0 ? 0 : file.read<uint16_t>(layout);
  if (size < kLayoutHeader || size % 2 != 0) user_error("the file is damaged: there is no table at offset {}", start);
  file.address(layout, size);
  layout_ = layout + kLayoutHeader;
  field_count_ = (size - kLayoutHeader) / 2;
}

uint64_t FlatTable::find(int field) const {
  const uint16_t offset = field < field_count_ ? file_->read<uint16_t>(layout_ + field * sizeof(uint16_t)) : 0;
  return offset == 0 ? 0 : start_ + offset;
}

FlatTable::Run FlatTable::items(int field, uint64_t item_size) const {
  const uint64_t place = find(field);
  if (place == 0) return {};
  const uint64_t header = follow(place);
  const Run run{header + sizeof(uint32_t), file_->read<uint32_t>(header)};
  file_->address(run.start, run.count * item_size);
  return run;
}

Bytes FlatTable::bytes(int field) const {
  const Run run = items(field, 1);
  return file_->slice(run.start, run.count);
}

std::string_view FlatTable::text(int field) const {
  const Run run = items(field, 1);
  file_->charge(run.count);
  return {reinterpret_cast<const char*>(file_->address(run.start, run.count)), run.count};
}

FlatTable FlatTable::table(int field) const {
  const uint64_t place = find(field);
  return {*file_, place == 0 ? 0 : follow(place)};
}

std::vector<FlatTable> FlatTable::tables(int field) const {
  const Run run = items(field, sizeof(uint32_t));
  file_->charge(run.count);
  std::vector<FlatTable> found;
  for (uint64_t i = 0; i < run.count; ++i) found.push_back({*file_, follow(run.start + i * sizeof(uint32_t))});
  return found;
}

}  // namespace isorun::compiler::import::litert
