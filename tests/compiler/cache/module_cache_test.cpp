#include "compiler/cache/module_cache.h"

#include <thread>

#include "base/error.h"
#include "base/os/program.h"
#include "format/module/file.h"
#include "format/module/sample_module.h"

namespace isorun::compiler::cache {
namespace {

using namespace test;

class Cache : public testing::Test {
 protected:
  ScratchFolder folder_;
  /// Holds two modules with 100,000 bytes of weights.
  ModuleCache cache_{folder_ / "a/b", 250000};
};

TEST_F(Cache, FindsWhatWasStored) {
  EXPECT_FALSE(cache_.find({1}));
  cache_.store({1}, sample_module(), {});
  EXPECT_EQ(text_of(cache_.find({1}).value().weights[1].bytes), std::string(100, 7));
  EXPECT_FALSE(cache_.find({2}));
}

TEST_F(Cache, ADamagedEntryIsAMissAndCanBeReplaced) {
  cache_.store({1}, sample_module(), {});
  const std::string path = folder_.files("a/b").at(0);
  std::string contents = text_of(map_file(path));
  contents[contents.find("\7\7\7")] = 8;
  write_file(path, contents);
  EXPECT_FALSE(cache_.find({1}));
  cache_.store({1}, sample_module(), {});
  EXPECT_TRUE(cache_.find({1}));
}

TEST_F(Cache, AChangedOrMissingDependencyIsAMiss) {
  const std::string path = folder_ / "weights.bin";
  write_file(path, "one");
  cache_.store({1}, sample_module(), std::vector<Dependency>{{path, module::checksum(map_file(path))}});
  EXPECT_EQ(cache_.find({1}).value().metadata, sample_module().metadata);
  write_file(path, "two");
  EXPECT_FALSE(cache_.find({1}));
  std::filesystem::remove(path);
  EXPECT_FALSE(cache_.find({1}));
}

TEST_F(Cache, EvictsTheLeastRecentlyUsedOfItsOwnFiles) {
  const module::Module in_use = cache_.store({1}, sample_module(100000), {});
  cache_.store({2}, sample_module(100000), {});
  write_file(folder_ / "a/b/mine.isorun", std::string(300000, 'x'));
  for (const std::string& path : folder_.files("a/b")) {
    std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) - std::chrono::hours(1));
  }
  EXPECT_TRUE(cache_.find({2}));
  cache_.store({3}, sample_module(100000), {});
  EXPECT_FALSE(cache_.find({1}));
  EXPECT_TRUE(cache_.find({2}) && cache_.find({3}));
  EXPECT_TRUE(std::filesystem::exists(folder_ / "a/b/mine.isorun"));
  EXPECT_EQ(text_of(in_use.weights[1].bytes), std::string(100000, 7));
}

TEST_F(Cache, SaysWhyItCannotStore) {
  EXPECT_TRUE(fails_with<UserError>("ISORUN_CACHE_MAX_MB", [&] { cache_.store({1}, sample_module(300000), {}); }));
  write_file(folder_ / "a", "");
  EXPECT_TRUE(fails_with<UserError>("cannot make the folder", [&] { cache_.store({1}, sample_module(), {}); }));
}

TEST_F(Cache, SimultaneousWritersNeverShowAPartialEntry) {
  std::vector<std::jthread> writers;
  for (int i = 0; i < 4; ++i) {
    writers.emplace_back([&] {
      for (int round = 0; round < 20; ++round) {
        cache_.store({1}, sample_module(50000), {});
        EXPECT_TRUE(cache_.find({1}));
      }
    });
  }
  writers.clear();
  EXPECT_EQ(folder_.files("a/b").size(), 1);
}

TEST(BuildIdentity, IsKnown) { EXPECT_FALSE(os::build_id().empty()); }

}  // namespace
}  // namespace isorun::compiler::cache
