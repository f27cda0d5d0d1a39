#include "compiler/cache/tuning_table.h"

#include <sstream>

#include "base/error.h"
#include "base/os/private_folder.h"
#include "base/output_file.h"

namespace isorun::compiler::cache {

TuningTable::TuningTable(std::string folder, const Hash& target, const Hash& build)
    : folder_(std::move(folder)), name_(format("{}.tuning", to_string(target))), heading_(to_string(build)) {}

Winners TuningTable::read() const {
  Winners winners;
  try {
    const Bytes file = os::PrivateFolder(folder_).map(name_);
    std::istringstream lines(std::string(reinterpret_cast<const char*>(file.data()), file.size()));
    std::string group;
    std::string name;
    if (!std::getline(lines, name) || name != heading_) return winners;
    while (lines >> group >> std::ws && std::getline(lines, name)) winners[group] = name;
  } catch (const UserError&) {
    return {};
  }
  return winners;
}

void TuningTable::add(const Winners& winners) const {
  Winners all = read();
  const size_t known = all.size();
  all.insert(winners.begin(), winners.end());
  if (all.size() == known) return;
  std::string text = heading_ + "\n";
  for (const auto& [group, name] : all) text += format("{} {}\n", group, name);
  make_folders(folder_, 0700);
  const os::PrivateFolder folder(folder_);
  OutputFile file(format("{}/{}", folder_, name_), OutputFile::Access::OwnerOnly);
  file.append(std::as_bytes(std::span(text)));
  file.commit();
}

}  // namespace isorun::compiler::cache
