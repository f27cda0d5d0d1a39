#include "format/module/host_ops.h"

#include "base/error.h"

namespace isorun::module {

HostOpInfo describe(const HostInstruction& instruction) {
  switch (instruction.op) {
    case HostOp::Scalar:
      return {to_string(instruction.scalar), std::string_view("rrrr").substr(0, 1 + arity(instruction.scalar))};
    case HostOp::Move: return {"move", "rr"};
    case HostOp::Jump: return {"jump", "i"};
    case HostOp::JumpUnless: return {"jump_unless", "ir"};
    case HostOp::Check: return {"check", "rm"};
    case HostOp::Allocate: return {"allocate", "br"};
    case HostOp::Slice: return {"slice", "bbrr"};
    case HostOp::Weight: return {"weight", "bw"};
    case HostOp::Share: return {"share", "bb"};
    case HostOp::Release: return {"release", "b"};
    case HostOp::Take: return {"take", "bb"};
    case HostOp::ReadVariable: return {"read_variable", "bv"};
    case HostOp::WriteVariable: return {"write_variable", "vb"};
    case HostOp::Launch: return {"launch", "l"};
    case HostOp::Read: return {"read", "rbr"};
    case HostOp::HostCall: return {"host_call", "h"};
    case HostOp::Flag: return {"flag", "bfm"};
    case HostOp::Grow: return {"grow", "rbbrrr"};
    case HostOp::MoveVariable: return {"move_variable", "bv"};
    case HostOp::StoreWords: return {"store_words", "b"};
    case HostOp::Coarsen: return {"coarsen", "rr"};
    case HostOp::Threads: return {"threads", "r"};
  }
  user_error("host operation {} is unknown", static_cast<int>(instruction.op));
}

}  // namespace isorun::module
