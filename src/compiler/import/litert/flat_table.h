#pragma once

#include <cstring>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace isorun::compiler::import::litert {

/// The bytes of a FlatBuffer. Each read is checked, and one that leaves the file raises a UserError.
class FlatFile {
 public:
  explicit FlatFile(Bytes bytes);

  Bytes slice(uint64_t offset, uint64_t size) const;
  const std::byte* address(uint64_t offset, uint64_t size) const;

  template <typename Scalar>
  Scalar read(uint64_t offset) const {
    Scalar value;
    std::memcpy(&value, address(offset, sizeof(Scalar)), sizeof(Scalar));
    return value;
  }

  /// Accounts for `count` items copied out. Offsets may share a target, so a small file can describe a huge model.
  void charge(uint64_t count);

 private:
  Bytes bytes_;
  uint64_t allowance_;
};

/// A table of a FlatBuffer. Fields are numbered from 0 in the schema's order; a union takes two, its type and its
/// value. A field that is absent gives its fallback or is empty, and so do all fields of an absent table.
class FlatTable {
 public:
  static FlatTable root(FlatFile& file) { return {file, file.read<uint32_t>(0)}; }

  bool is_present() const { return start_ != 0; }

  template <typename Scalar>
  Scalar scalar(int field, Scalar fallback = {}) const {
    const uint64_t place = find(field);
    return place == 0 ? fallback : file_->read<Scalar>(place);
  }

  template <typename Scalar, typename Wanted = Scalar>
  std::vector<Wanted> list(int field) const {
    const Run run = items(field, sizeof(Scalar));
    file_->charge(run.count);
    std::vector<Wanted> values(run.count);
    for (uint64_t i = 0; i < run.count; ++i) values[i] = file_->read<Scalar>(run.start + i * sizeof(Scalar));
    return values;
  }

  /// Views of the file.
  Bytes bytes(int field) const;
  std::string_view text(int field) const;

  FlatTable table(int field) const;
  std::vector<FlatTable> tables(int field) const;

 private:
  struct Run {
    uint64_t start = 0;
    uint64_t count = 0;
  };

  FlatTable(FlatFile& file, uint64_t start);
  /// Where the field is stored; 0 if it is absent.
  uint64_t find(int field) const;
  uint64_t follow(uint64_t place) const { return place + file_->read<uint32_t>(place); }
  Run items(int field, uint64_t item_size) const;

  FlatFile* file_;
  uint64_t start_;
  /// The list of the fields' offsets.
  uint64_t layout_ = 0;
  int field_count_ = 0;
};

}  // namespace isorun::compiler::import::litert
