#include <sys/wait.h>

#include "base/format.h"
#include "base/output_file.h"
#include "format/io/npy.h"
#include "format/io/npz.h"
#include "format/io/tensor_proto.h"
#include "support/files.h"
#include "tools/cli/tiny_model.h"

namespace isorun::test {
namespace {

using Floats = std::vector<float>;

const HostTensor kInput = {DType::F32, {2, 2}, bytes_of(Floats{1, 2, 3, 4})};
const Floats kAnswer = {11, 42, 33, 84};

class Commands : public testing::Test {
 protected:
  Commands() {
    write_file(folder_ / "model.onnx", tiny_model());
    io::write_npy(folder_ / "x.npy", kInput);
  }

  /// Runs a shell command in the scratch folder, and gives its exit code.
  int shell(const std::string& command) {
    const std::string line =
        format("cd '{}' && export PATH='{}':\"$PATH\" ISORUN_CACHE_DIR=cache && ({}) >stdout 2>stderr", folder_.path(),
               ISORUN_PROGRAMS, command);
    const int status = std::system(line.c_str());
    out_ = text_of(map_file(folder_ / "stdout"));
    err_ = text_of(map_file(folder_ / "stderr"));
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  testing::AssertionResult exits(int expected, const std::string& command, std::string_view message = "") {
    const int code = shell(command);
    if (code != expected) return testing::AssertionFailure() << "exit code " << code << ": " << err_;
    return contains(expected == 0 ? out_ : err_, message);
  }

  Floats answer(const std::string& command, const std::string& file = "output_0.npy") {
    EXPECT_TRUE(exits(0, "rm -rf out && " + command + " -o out"));
    return elements_of<float>(io::read_tensor_file(folder_ / ("out/" + file)).at(0).tensor.bytes);
  }

  ScratchFolder folder_;
  std::string out_;
  std::string err_;
};

TEST_F(Commands, RunTakesEveryKindOfTensorFile) {
  make_folders(folder_ / "set");
  io::write_tensor_proto(folder_ / "set/input_0.pb", "another name", kInput);
  io::write_npz(folder_ / "all.npz", std::vector<io::NamedTensor>{{"x", kInput}});
  EXPECT_EQ(answer("isorun run -i x=x.npy model.onnx"), kAnswer);
  EXPECT_TRUE(contains(out_, "y  f32[2,2]  [11, 42, 33, 84]"));
  EXPECT_EQ(answer("isorun run model.onnx --input-dir set --format pb", "output_0.pb"), kAnswer);
  EXPECT_EQ(answer("isorun run model.onnx -i all.npz --format npz -d vm", "outputs.npz"), kAnswer);
}

TEST_F(Commands, OneModuleServesSeveralDevicesAndSizes) {
  ASSERT_TRUE(exits(0, "isorun compile model.onnx -t cpu -t vm -t cuda:sm_80 -o m.bin --dump-ir ir && rm model.onnx"));
  EXPECT_FALSE(folder_.files("ir").empty());
  EXPECT_EQ(answer("isorun-rt run m.bin -i x=x.npy"), kAnswer);
  EXPECT_EQ(answer("isorun run m.bin -i x=x.npy -d vm"), kAnswer);
  EXPECT_EQ(answer("isorun-rt run m.bin --dim n=7").size(), 14);
  EXPECT_TRUE(exits(0, "isorun-rt inspect m.bin", "cuda:sm_80"));
  EXPECT_TRUE(exits(3, "isorun-rt run m.bin -d sim", "no code for device sim"));
}

TEST_F(Commands, SeededInputsAreAnnouncedAndRepeatable) {
  const Floats first = answer("isorun run model.onnx --shape x=3x2");
  EXPECT_TRUE(contains(err_, "seeded random ones: \"x\" f32[3,2]"));
  EXPECT_EQ(answer("isorun run model.onnx --dim n=3"), first);
  EXPECT_NE(first.at(0), first.at(2));
}

TEST_F(Commands, TheLastSizeForANameCounts) {
  EXPECT_EQ(answer("isorun run model.onnx --dim n=2 --dim n=3").size(), 6);
  EXPECT_EQ(answer("isorun run model.onnx --shape x=2x2 --shape x=3x2").size(), 6);
}

TEST_F(Commands, ProfilesNameTheModelsNodes) {
  EXPECT_TRUE(exits(0, "isorun run model.onnx --profile", "scale (Mul), skip (Add)"));
  EXPECT_TRUE(contains(out_, "GFLOP/s"));
  EXPECT_TRUE(exits(0, "isorun run model.onnx --repeat 3 --json -", "\"median_ms\""));
  EXPECT_TRUE(out_.starts_with("{") && out_.ends_with("}\n"));
}

TEST_F(Commands, InspectShowsPortsAndOperators) {
  EXPECT_TRUE(exits(0, "isorun inspect model.onnx", "x  f32[n,2]"));
  EXPECT_TRUE(contains(out_, "1 Add, 1 Mul"));
}

TEST_F(Commands, SavedDevicesAreTargets) {
  EXPECT_TRUE(exits(0, "isorun devices --require cpu,vm --json here.json", "cpu:0"));
  EXPECT_TRUE(exits(0, "isorun compile model.onnx -t 'here.json#cpu' -o m.isorun"));
  EXPECT_EQ(answer("isorun-rt run m.isorun -d auto -i x=x.npy"), kAnswer);
  EXPECT_TRUE(contains(err_, "running on cpu:0"));
  EXPECT_TRUE(exits(0, "mv here.json 'board#2.json' && isorun compile model.onnx -t 'board#2.json' -o m.isorun"));
}

TEST_F(Commands, TheCacheIsKeyedByModelAndOptions) {
  EXPECT_TRUE(exits(0, "isorun run model.onnx --no-cache && test ! -e cache"));
  EXPECT_TRUE(exits(0, "isorun run model.onnx && ls -i cache >a && isorun run model.onnx && ls -i cache | cmp a"));
  EXPECT_TRUE(exits(0, "isorun run model.onnx --dim n=4 && isorun run model.onnx -d vm"));
  EXPECT_EQ(folder_.files("cache").size(), 3);
  write_file(folder_ / "model.onnx", tiny_model("Add"));
  EXPECT_EQ(answer("isorun run model.onnx -i x=x.npy"), (Floats{12, 24, 16, 28}));
}

TEST_F(Commands, TheCacheNoticesNewExternalWeights) {
  write_file(folder_ / "model.onnx", tiny_model("Mul", "Add", "w.bin"));
  write_file(folder_ / "w.bin", text_of(bytes_of(Floats{10, 20})));
  EXPECT_EQ(answer("isorun run model.onnx -i x=x.npy"), kAnswer);
  write_file(folder_ / "w.bin", text_of(bytes_of(Floats{1, 2})));
  EXPECT_EQ(answer("isorun run model.onnx -i x=x.npy"), (Floats{2, 6, 6, 12}));
}

TEST_F(Commands, AnUnusableCacheOnlyWarns) {
  EXPECT_EQ(answer("touch cache && isorun run model.onnx -i x=x.npy"), kAnswer);
  EXPECT_TRUE(contains(err_, "not cached"));
}

TEST_F(Commands, BadUsageExitsTwo) {
  EXPECT_TRUE(exits(2, "isorun", "no command"));
  EXPECT_TRUE(exits(2, "isorun run", "MODEL"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx --fast", "--fast"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx --threads 0", "--threads"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx --shape x=1,2", "INPUT=SIZES"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx --precision f8", "tf32"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx -d gpu", "cuda"));
  EXPECT_TRUE(exits(2, "isorun compile model.onnx -o ./model.onnx", "would replace the model"));
  EXPECT_TRUE(exits(0, "isorun run --help", "--input-dir"));
}

TEST_F(Commands, AFileThatIsNoModelExitsTwo) {
  EXPECT_TRUE(exits(2, "isorun run absent.onnx", "absent.onnx: cannot open"));
  EXPECT_TRUE(exits(2, "touch empty && isorun run empty", "it is empty"));
  EXPECT_TRUE(exits(2, "echo '<html>' >page && isorun run page", "HTML"));
  EXPECT_TRUE(exits(2, "isorun run x.npy", "NumPy"));
  EXPECT_TRUE(exits(2, "head -c 60 model.onnx >half.onnx && isorun run half.onnx", "half.onnx: "));
  EXPECT_TRUE(exits(2, "isorun-rt run model.onnx", "isorun compile"));
}

TEST_F(Commands, UnsupportedOperatorsAreListedTogether) {
  write_file(folder_ / "model.onnx", tiny_model("Frobnicate", "Twiddle"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx"));
  for (const char* word : {"Frobnicate", "scale", "Twiddle", "skip"}) EXPECT_TRUE(contains(err_, word));
}

TEST_F(Commands, WrongInputsExitTwo) {
  io::write_npy(folder_ / "wide.npy", {DType::F32, {1, 4}, kInput.bytes});
  io::write_npy(folder_ / "double.npy", {DType::F64, {1, 2}, kInput.bytes});
  EXPECT_TRUE(exits(2, "isorun run model.onnx -i x=wide.npy", "given f32[1,4], expected f32[n,2]"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx -i x=double.npy", "given f64[1,2], expected f32[n,2]"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx -i z=x.npy", "no input \"z\""));
  EXPECT_TRUE(exits(2, "isorun run model.onnx -i x=absent.npy", "absent.npy"));
  EXPECT_TRUE(exits(2, "isorun run model.onnx --input-dir .", "missing input: \"x\""));
}

TEST_F(Commands, AMissingDeviceExitsThree) {
  EXPECT_TRUE(exits(3, "isorun run model.onnx -d cuda:99", "cuda"));
  EXPECT_TRUE(exits(3, "isorun devices --require cpu,vulkan:99", "vulkan"));
}

TEST_F(Commands, AnOutputThatCannotBeFinishedDoesNotAppear) {
  EXPECT_TRUE(exits(2, "ulimit -f 1 && isorun run model.onnx --no-cache --dim n=9999 -o out", "cannot write"));
  EXPECT_TRUE(exits(2, "ulimit -f 1 && isorun compile model.onnx -o out/m.isorun", "cannot write"));
  EXPECT_TRUE(folder_.files("out").empty());
}

}  // namespace
}  // namespace isorun::test
