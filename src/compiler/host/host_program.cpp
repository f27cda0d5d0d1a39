#include "compiler/host/host_program.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/error.h"
#include "base/overloaded.h"
#include "compiler/host/arena.h"
#include "compiler/host/host_code.h"
#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::host {
namespace {

using fusion::Step;
using module::HostOp;
using tensor::Node;
using tensor::ValueId;

/// The tensors that a step reads or writes, in nested blocks too.
std::vector<ValueId> touched_by(const Step& step) {
  std::vector<ValueId> ids = step.group ? step.buffers : uses_of(*step.node);
  std::ranges::copy(operands_of(*step.node), std::back_inserter(ids));
  ids.insert(ids.end(), step.defines.begin(), step.defines.end());
  return ids;
}

/// Whether a step's first results start as the memory of its operands.
bool works_in_place(const Step& step) { return step.node->is<tensor::Scatter, tensor::Serial, tensor::Grow>(); }

/// The other tensors that a dispatch defines.
std::span<const ValueId> fresh_results(const Step& step) {
  return std::span(step.defines).subspan(works_in_place(step) ? step.node->results.size() : 0);
}

bool touches_variables(const Node& node) {
  const auto in_block = [](const tensor::Block& block) { return std::ranges::any_of(block.nodes, touches_variables); };
  return node.is<tensor::ReadVariable, tensor::WriteVariable>() || std::ranges::any_of(blocks_of(node), in_block);
}

/// The steps that read a variable which is written before it is read again, and so may take its memory.
std::unordered_set<size_t> find_last_reads(const std::vector<Step>& steps) {
  std::unordered_set<size_t> last_reads;
  std::unordered_set<int> written_next;
  for (size_t i = steps.size(); i-- > 0;) {
    const Node& node = *steps[i].node;
    if (const auto* write = node.as<tensor::WriteVariable>()) {
      written_next.insert(write->variable);
    } else if (const auto* read = node.as<tensor::ReadVariable>()) {
      if (written_next.erase(read->variable) != 0) last_reads.insert(i);
    } else if (touches_variables(node)) {
      written_next.clear();
    }
  }
  return last_reads;
}

bool is_temporary(const schedule::Plan& plan, size_t buffer) { return !plan.buffers[buffer].constant; }

Expr bytes_of(const group::Buffer& buffer) { return buffer.elements * byte_size(buffer.type); }

class Writer {
 public:
  Writer(const tensor::Function& function, KernelTable& kernels, WeightTable& weights)
      : function_(function),
        kernels_(kernels),
        weights_(weights),
        escapes_(tensor::find_escaping_uses(function)),
        changing_sizes_(function, kernels.target()) {}

  module::Function write(const std::vector<Step>& steps) {
    const tensor::Block& body = function_.body;
    result_.name = function_.name;
    for (size_t i = 0; i < body.parameters.size(); ++i) {
      result_.inputs.push_back(outer_port(function_.inputs[i], body.parameters[i], true));
    }
    Expr applies = boolean(true);
    for (const Expr& assumption : function_.assumptions) applies = applies & assumption;
    result_.applies = code_.scalar(applies);
    code_.start_body();
    // Only a tensor that escapes can have its memory taken.
    std::vector<ValueId> owned;
    std::ranges::copy_if(body.parameters, std::back_inserter(owned), [&](ValueId id) { return escapes_[id]; });
    write_block(body, steps, owned, [&] {
      for (size_t i = 0; i < body.results.size(); ++i) {
        result_.outputs.push_back(outer_port(function_.outputs[i], body.results[i], false));
      }
    });
    return std::move(result_);
  }

 private:
  /// What has a place in an arena: a step's result, or a temporary buffer of its plan.
  struct Occupant {
    size_t step = 0;
    ValueId result = -1;
    size_t temporary = 0;

    auto operator<=>(const Occupant&) const = default;
  };

  /// The state of a block while it is written.
  struct Frame {
    const std::vector<Step>& steps;
    /// For each tensor that the block owns, the last step that touches it. Results last to the end.
    std::unordered_map<ValueId, size_t> last_use;
    /// The present arena, and the places in it.
    int32_t arena = -1;
    std::map<Occupant, Expr> offsets;
    /// The present block of stored sizes, and by step and launch the place of the first word there.
    int32_t words = -1;
    std::map<std::pair<size_t, size_t>, int64_t> first_words;
    std::unordered_set<size_t> last_reads = find_last_reads(steps);
  };

  int32_t buffer_of(ValueId id) {
    if (const tensor::ConstantPtr& data = function_.values[id].constant) return load_weight(data);
    const auto [place, is_new] = buffers_.try_emplace(id);
    if (is_new) place->second = code_.new_buffer();
    return place->second;
  }

  int32_t load_weight(const tensor::ConstantPtr& data) {
    const int32_t buffer = code_.new_buffer();
    code_.add(HostOp::Weight, {buffer, weights_.add(data)});
    return buffer;
  }

  module::Port port(const tensor::Port& source, ValueId id, bool is_input) {
    const tensor::Value& value = function_.values[id];
    module::Port port{.name = source.name,
                      .type = value.type,
                      .is_text = source.is_text,
                      .integer_keys = source.integer_keys,
                      .string_keys = source.string_keys,
                      .has_open_rank = source.has_open_rank};
    for (size_t d = 0; d < value.shape.size(); ++d) {
      const Expr& size = value.shape[d];
      port.shape.push_back({size.as_int().value_or(-1),
                            d < source.dimension_names.size() ? source.dimension_names[d] : "",
                            size.is_constant() ? -1
                            : is_input         ? code_.register_of(size)
                                               : code_.scalar(size)});
    }
    port.buffer = buffer_of(id);
    if (source.default_value) {
      port.default_shape = source.default_shape;
      port.default_weight = weights_.add(source.default_value);
    }
    return port;
  }

  module::Port outer_port(const tensor::Port& source, ValueId id, bool is_input) {
    module::Port made = port(source, id, is_input);
    const std::optional<tensor::Room>& room = function_.values[id].room;
    if (room && is_input)
      made.growth = {room->dimension, code_.register_of(room->capacity), code_.register_of(room->growth)};
    if (room && !is_input) made.growth = {room->dimension, code_.scalar(room->capacity)};
    return made;
  }

  /// `owned` are the tensors from outside that the block may release. `finish` passes on its results.
  void write_block(const tensor::Block& block, const std::vector<Step>& steps, const std::vector<ValueId>& owned,
                   FunctionRef<void()> finish) {
    Frame frame{steps};
    for (const ValueId id : owned) frame.last_use[id] = steps.size();
    for (size_t i = 0; i < steps.size(); ++i) {
      for (const ValueId id : steps[i].defines) frame.last_use[id] = i;
      for (const ValueId id : touched_by(steps[i])) {
        if (frame.last_use.contains(id)) frame.last_use[id] = i;
      }
    }
    for (const ValueId id : block.results) {
      if (frame.last_use.contains(id)) frame.last_use[id] = steps.size();
    }

    bool is_planned = false;
    for (size_t i = 0; i < steps.size(); ++i) {
      const Step& step = steps[i];
      if (step.group) {
        if (!std::exchange(is_planned, true)) plan_memory(frame, i);
        write_dispatch(frame, i);
      } else {
        write_host_step(frame, i);
        is_planned = is_planned && symbols_of(*step.node).empty();
      }
      release_after(frame, i, touched_by(step));
    }
    for (const int32_t buffer : {frame.arena, frame.words}) {
      if (buffer >= 0) code_.add(HostOp::Release, {buffer});
    }
    finish();
    if (&block != &function_.body) release_after(frame, steps.size(), block.results);
  }

  void release_after(Frame& frame, size_t step, const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      const auto found = frame.last_use.find(id);
      if (found == frame.last_use.end() || found->second != step) continue;
      frame.last_use.erase(found);
      code_.add(HostOp::Release, {buffer_of(id)});
    }
  }

  Expr bytes_of_value(ValueId id) const {
    return product(function_.values[id].storage_shape()) * byte_size(function_.values[id].type);
  }

  const KernelTable::Entry& entry_of(const Step& step) {
    const auto [place, is_new] = entries_.try_emplace(&step);
    if (is_new)
      place->second = &kernels_.add(
          *step.group, loop_depth_ == 0 && changing_sizes_.affect(*step.group) ? Sizes::InMemory : Sizes::AsArguments);
    return *place->second;
  }

  /// Uploads the sizes that the dispatches from `first` up to `end` read from memory.
  void store_sizes(Frame& frame, size_t first, size_t end) {
    std::vector<int32_t> words;
    for (size_t i = first; i < end; ++i) {
      if (!frame.steps[i].group) continue;
      const std::vector<Exprs>& launches = entry_of(frame.steps[i]).stored_sizes;
      for (size_t k = 0; k < launches.size(); ++k) {
        if (!launches[k].empty()) frame.first_words[{i, k}] = std::ssize(words);
        for (const Expr& size : launches[k]) words.push_back(code_.scalar(size));
      }
    }
    if (words.empty()) return;
    if (frame.words < 0) frame.words = code_.new_buffer();
    words.insert(words.begin(), frame.words);
    code_.add(HostOp::StoreWords, std::move(words));
  }

  /// Allocates one arena for the dispatches from `first` up to the next step that defines symbols. A tensor that
  /// escapes may change hands, so it has memory of its own.
  void plan_memory(Frame& frame, size_t first) {
    std::vector<Lifetime> lifetimes;
    // The place in `lifetimes` of each occupant, and of each tensor among them.
    std::map<Occupant, size_t> occupants;
    std::unordered_map<ValueId, size_t> tensors;
    Exprs counts;
    size_t end = first;
    while (end < frame.steps.size() && symbols_of(*frame.steps[end].node).empty()) ++end;
    for (size_t i = first; i < end; ++i) {
      const Step& step = frame.steps[i];
      if (!step.group) continue;
      const schedule::Plan& plan = entry_of(step).plan;
      for (const ValueId id : fresh_results(step)) {
        if (escapes_[id]) continue;
        const auto taken = std::ranges::find_if(plan.overwrites, [&](const schedule::Plan::Overwrite& pair) {
          const ValueId source = step.buffers[pair.source];
          return step.buffers[pair.result] == id && tensors.contains(source) && frame.last_use.at(source) == i &&
                 std::ranges::count(step.buffers, source) == 1 && bytes_of_value(source) == bytes_of_value(id);
        });
        const size_t place = taken == plan.overwrites.end() ? lifetimes.size() : tensors[step.buffers[taken->source]];
        if (place == lifetimes.size()) lifetimes.push_back({bytes_of_value(id), i});
        lifetimes[place].last = frame.last_use.at(id);
        occupants[{.step = i, .result = id}] = tensors[id] = place;
      }
      for (size_t b = 0; b < plan.buffers.size(); ++b) {
        counts.push_back(plan.buffers[b].elements);
        if (b < step.buffers.size() || !is_temporary(plan, b)) continue;
        occupants[{.step = i, .temporary = b}] = lifetimes.size();
        lifetimes.push_back({bytes_of(plan.buffers[b]), i, i});
      }
    }
    check_index_range(counts);
    store_sizes(frame, first, end);
    if (lifetimes.empty()) return;
    for (Lifetime& lifetime : lifetimes) {
      // Otherwise each run would move all that lies behind it.
      if (changing_sizes_.affect({&lifetime.bytes, 1})) lifetime.bytes = code_.coarsened(lifetime.bytes);
    }
    Arena arena = plan_arena(lifetimes);
    if (frame.arena < 0) frame.arena = code_.new_buffer();
    code_.add(HostOp::Allocate, {frame.arena, code_.scalar(arena.bytes)});
    result_.arena_bytes += estimate(arena.bytes);
    frame.offsets.clear();
    for (const auto& [occupant, place] : occupants) frame.offsets[occupant] = arena.offsets[place];
  }

  void check_index_range(const Exprs& counts) {
    const DType type = kernels_.target().index_type;
    if (type == DType::I64) return;
    std::unordered_set<Expr, ExprHasher> seen;
    for (const Expr& count : counts) {
      if (!seen.insert(count).second) continue;
      write_check(le(count, highest_value(type)),
                  format("a tensor of {{}} elements is too large for {}, whose limit is {}",
                         to_string(kernels_.target()), highest_value(type)),
                  {count});
    }
  }

  void write_check(const Expr& condition, const std::string& message, const Exprs& shown) {
    if (condition.is_true()) return;
    code_.add(HostOp::Check, with_message({code_.scalar(condition)}, message, shown));
  }

  std::vector<int32_t> with_message(std::vector<int32_t> operands, const std::string& message, const Exprs& shown) {
    const auto [place, is_new] = messages_.emplace(message, result_.messages.size());
    if (is_new) result_.messages.push_back(message);
    operands.push_back(place->second);
    for (const Expr& value : shown) operands.push_back(code_.scalar(cast(DType::Index, value)));
    return operands;
  }

  void take_from_arena(const Frame& frame, const Occupant& occupant, int32_t buffer, const Expr& bytes) {
    code_.add(HostOp::Slice, {buffer, frame.arena, code_.scalar(frame.offsets.at(occupant)), code_.scalar(bytes)});
  }

  /// Gives each result of a Scatter or Serial its operand's memory, which is copied unless nothing else needs it.
  void take_operands(Frame& frame, size_t place) {
    const Step& step = frame.steps[place];
    std::vector<int32_t> held;
    std::vector<ValueId> unread;
    for (const ValueId id : operands_of(*step.node)) {
      code_.add(HostOp::Share, {held.emplace_back(code_.new_buffer()), buffer_of(id)});
      if (std::ranges::count(step.buffers, id) == 0) unread.push_back(id);
    }
    release_after(frame, place, unread);
    for (size_t i = 0; i < held.size(); ++i) code_.add(HostOp::Take, {buffer_of(step.defines[i]), held[i]});
  }

  /// Gives a Grow's result the memory of its base if that can be, and else new memory, which `copy` fills.
  void write_grow(const Step& step, FunctionRef<void()> copy) {
    const ValueId base = step.node->as<tensor::Grow>()->base;
    const ValueId result = step.defines[0];
    const tensor::Shape before = function_.values[base].storage_shape();
    const tensor::Shape after = function_.values[result].storage_shape();
    Expr fits = boolean(true);
    for (size_t d = 0; d < before.size(); ++d) fits = fits & eq(before[d], after[d]);
    const std::optional<tensor::Room>& room = function_.values[result].room;
    const Expr is_state = room ? eq(room->growth, static_cast<int>(tensor::Growth::State)) : boolean(false);
    const int32_t is_new = code_.new_scalar();
    code_.add(HostOp::Grow, {is_new, buffer_of(result), buffer_of(base), code_.scalar(bytes_of_value(result)),
                             code_.scalar(fits), code_.scalar(is_state)});
    const size_t to_end = code_.add(HostOp::JumpUnless, {0, is_new});
    code_.conditionally(copy);
    code_.land(to_end);
  }

  /// Completes `launch` and queues it once for each round. The first round is credited with all the work.
  void write_rounds(module::Launch launch, const schedule::Launch& source, const Expr& flops, const Expr& bytes) {
    const Expr round = schedule::launch_round();
    const bool runs_once = source.rounds.interval().high <= 1;
    const auto scalar = [&](const Expr& value) {
      return code_.scalar(runs_once ? substitute(value, {{round, 0}}) : value);
    };
    const auto write = [&] {
      launch.groups = scalar(source.groups);
      launch.flops = scalar(select(eq(round, 0), flops, 0));
      launch.bytes = scalar(select(eq(round, 0), bytes, 0));
      for (const Expr& argument : source.arguments) launch.scalars.push_back(scalar(argument));
      result_.launches.push_back(std::move(launch));
      code_.add(HostOp::Launch, {static_cast<int32_t>(result_.launches.size()) - 1});
    };
    if (source.rounds.as_int() == 1) return write();
    if (!runs_once) return code_.count(round, source.rounds, write);
    const size_t to_end = code_.add(HostOp::JumpUnless, {0, code_.scalar(gt(source.rounds, 0))});
    code_.conditionally(write);
    code_.land(to_end);
  }

  void write_dispatch(Frame& frame, size_t place) {
    const Step& step = frame.steps[place];
    if (step.node->is<tensor::Grow>()) return write_grow(step, [&] { write_launches(frame, place); });
    if (works_in_place(step)) take_operands(frame, place);
    for (const ValueId id : fresh_results(step)) {
      if (const auto check = flag_checks_.find(id); check != flag_checks_.end()) {
        code_.add(HostOp::Flag,
                  with_message({buffer_of(id), flag_count_++}, check->second->message, check->second->shown));
      } else if (escapes_[id]) {
        code_.add(HostOp::Allocate, {buffer_of(id), code_.scalar(bytes_of_value(id))});
      } else {
        take_from_arena(frame, {.step = place, .result = id}, buffer_of(id), bytes_of_value(id));
      }
    }
    write_launches(frame, place);
  }

  void write_launches(Frame& frame, size_t place) {
    const Step& step = frame.steps[place];
    const KernelTable::Entry& entry = entry_of(step);
    const schedule::Plan& plan = entry.plan;
    // Weights get their registers on first use, so that one that is only read packed is never stored.
    std::vector<int32_t> registers(plan.buffers.size(), -1);
    for (size_t b = 0; b < registers.size(); ++b) {
      if (plan.buffers[b].constant) continue;
      registers[b] = b < step.buffers.size() ? buffer_of(step.buffers[b]) : code_.new_buffer();
      if (b >= step.buffers.size())
        take_from_arena(frame, {.step = place, .temporary = b}, registers[b], bytes_of(plan.buffers[b]));
    }

    for (size_t i = 0; i < plan.launches.size(); ++i) {
      schedule::Launch source = plan.launches[i];
      module::Launch launch{.kernel = entry.kernels[i], .origins = step.origins};
      for (const int b : source.buffers) {
        if (registers[b] < 0) registers[b] = load_weight(constant_in(function_, step, plan, b));
        launch.buffers.push_back(registers[b]);
      }
      if (!entry.stored_sizes[i].empty()) {
        launch.buffers.push_back(frame.words);
        source.arguments = {frame.first_words.at({place, i})};
        if (changing_sizes_.affect({&source.groups, 1})) source.groups = code_.coarsened(source.groups);
      }
      write_rounds(std::move(launch), source, i == 0 ? entry.flops : Expr(0), i == 0 ? entry.bytes : Expr(0));
    }
    for (size_t b = step.buffers.size(); b < registers.size(); ++b) {
      if (is_temporary(plan, b)) code_.add(HostOp::Release, {registers[b]});
    }
  }

  void write_host_step(Frame& frame, size_t place) {
    const Step& step = frame.steps[place];
    const Node& node = *step.node;
    std::visit(Overloaded{[&](const tensor::Bind& op) { write_bind(op); },
                          [&](const tensor::Check& op) { write_check(op.condition, op.message, op.shown); },
                          [&](const tensor::If& op) { write_if(frame, place, op); },
                          [&](const tensor::While& op) { write_while(frame, place, op); },
                          [&](const tensor::ReadVariable& op) {
                            code_.add(frame.last_reads.contains(place) ? HostOp::MoveVariable : HostOp::ReadVariable,
                                      {buffer_of(node.results[0]), op.variable});
                          },
                          [&](const tensor::WriteVariable& op) {
                            code_.add(HostOp::WriteVariable, {op.variable, buffer_of(op.value)});
                          },
                          [&](const tensor::HostCall& op) { write_host_call(node, op); },
                          // The dispatch that computes the flag has asked the host to watch it.
                          [](const tensor::CheckFlag&) {},
                          [&](const auto&) { internal_error("the host cannot run {}", name_of(node)); }},
               node.op);
  }

  void write_host_call(const Node& node, const tensor::HostCall& op) {
    module::HostCall call{.function = op.function, .attributes = op.attributes, .origins = node.origins};
    for (const ValueId id : op.arguments) call.operands.push_back(port({}, id, false));
    for (const Expr& symbol : op.symbols) call.sizes.push_back(code_.register_of(symbol));
    for (const ValueId id : node.results) call.results.push_back(port({}, id, false));
    result_.host_calls.push_back(std::move(call));
    code_.add(HostOp::HostCall, {static_cast<int32_t>(result_.host_calls.size()) - 1});
  }

  /// Symbols are held to their ranges, which all later index arithmetic trusts.
  void write_bind(const tensor::Bind& node) {
    for (size_t i = 0; i < node.symbols.size(); ++i) {
      const Expr read = transform(node.values[i], ExprKind::Load, [&](const Expr& e) {
        const auto id = static_cast<ValueId>(e.id());
        const Expr raw = variable(-++reads_, e.type());
        const int32_t offset = code_.scalar(linearize(e.position(), function_.values[id].storage_shape()));
        code_.add(HostOp::Read, {code_.register_of(raw), buffer_of(id), offset}, e.type());
        return raw;
      });
      const Interval range = node.symbols[i].interval();
      code_.add(HostOp::Move, {code_.register_of(node.symbols[i]),
                               code_.scalar(clamp(cast(DType::Index, read), range.low, range.high))});
    }
  }

  /// Sets `targets` and `symbols` all at once, as a source may also be a target.
  void assign(const std::vector<ValueId>& targets, const std::vector<ValueId>& sources, const Exprs& symbols,
              const Exprs& sizes) {
    std::vector<int32_t> scalars;
    std::vector<int32_t> buffers;
    for (const Expr& size : sizes)
      code_.add(HostOp::Move, {scalars.emplace_back(code_.new_scalar()), code_.scalar(size)});
    for (const ValueId id : sources)
      code_.add(HostOp::Share, {buffers.emplace_back(code_.new_buffer()), buffer_of(id)});
    for (size_t i = 0; i < scalars.size(); ++i) code_.add(HostOp::Move, {code_.register_of(symbols[i]), scalars[i]});
    for (size_t i = 0; i < buffers.size(); ++i) {
      code_.add(HostOp::Share, {buffer_of(targets[i]), buffers[i]});
      code_.add(HostOp::Release, {buffers[i]});
    }
  }

  void write_if(const Frame& frame, size_t place, const tensor::If& op) {
    const Step& step = frame.steps[place];
    const Node& node = *step.node;
    // The sides may update in place what nothing needs after them.
    std::vector<ValueId> handed_over = uses_of(node);
    std::erase_if(handed_over, [&](ValueId id) {
      const auto found = frame.last_use.find(id);
      return !escapes_[id] || found == frame.last_use.end() || found->second != place;
    });
    const auto write_side = [&](size_t side) {
      const tensor::Block& block = op.sides[side];
      code_.conditionally([&] {
        write_block(block, step.blocks[side], handed_over,
                    [&] { assign(node.results, block.results, op.symbols, block.sizes); });
      });
    };
    const size_t to_otherwise = code_.add(HostOp::JumpUnless, {0, code_.scalar(op.condition)});
    write_side(0);
    const size_t to_end = code_.add(HostOp::Jump, {0});
    code_.land(to_otherwise);
    write_side(1);
    code_.land(to_end);
  }

  /// Between trips the carried tensors are held by the loop's results alone, so that the body may update them in place.
  void write_while(Frame& frame, size_t place, const tensor::While& op) {
    const Step& step = frame.steps[place];
    const Node& node = *step.node;
    const tensor::Block& body = op.body;
    assign(node.results, op.initial, op.symbols, op.initial_sizes);
    const std::vector<ValueId> captured = uses_of(body);
    std::vector<ValueId> handed_over;
    std::ranges::copy_if(op.initial, std::back_inserter(handed_over),
                         [&](ValueId id) { return !std::ranges::binary_search(captured, id); });
    release_after(frame, place, handed_over);

    code_.conditionally([&] {
      const int32_t start = code_.here();
      const size_t to_end = code_.add(HostOp::JumpUnless, {0, code_.scalar(op.condition)});
      for (size_t i = 0; i < body.parameters.size(); ++i) {
        code_.add(HostOp::Share, {buffer_of(body.parameters[i]), buffer_of(node.results[i])});
        code_.add(HostOp::Release, {buffer_of(node.results[i])});
      }
      ++loop_depth_;
      write_block(body, step.blocks[0], body.parameters,
                  [&] { assign(node.results, body.results, op.symbols, body.sizes); });
      --loop_depth_;
      code_.add(HostOp::Jump, {start});
      code_.land(to_end);
    });
  }

  const tensor::Function& function_;
  KernelTable& kernels_;
  WeightTable& weights_;
  std::vector<bool> escapes_;
  ChangingSizes changing_sizes_;
  int loop_depth_ = 0;
  std::unordered_map<const Step*, const KernelTable::Entry*> entries_;
  module::Function result_;
  HostCode code_{result_};
  std::unordered_map<ValueId, int32_t> buffers_;
  std::unordered_map<std::string, int32_t> messages_;
  std::unordered_map<ValueId, const tensor::CheckFlag*> flag_checks_ = tensor::find_flag_checks(function_);
  int32_t flag_count_ = 0;
  int64_t reads_ = 0;
};

}  // namespace

module::Function write_host_program(const tensor::Function& function, const std::vector<Step>& steps,
                                    KernelTable& kernels, WeightTable& weights) {
  return Writer(function, kernels, weights).write(steps);
}

}  // namespace isorun::compiler::host
