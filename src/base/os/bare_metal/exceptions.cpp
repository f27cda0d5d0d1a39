// As much of the Itanium C++ ABI's exception handling as the runtime needs, on libgcc's unwinder: one thread, and
// exceptions that are classes with at most one base, caught by reference.
#include <unwind.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <typeinfo>

// The compiler writes the objects of these classes, and refers to their virtual tables by name.
namespace __cxxabiv1 {

struct __class_type_info : std::type_info {
  virtual const __class_type_info* base() const;
};

struct __si_class_type_info : __class_type_info {
  const __class_type_info* base() const override;

  const __class_type_info* only_base;
};

const __class_type_info* __class_type_info::base() const { return nullptr; }
const __class_type_info* __si_class_type_info::base() const { return only_base; }

}  // namespace __cxxabiv1

std::type_info::~type_info() = default;
void std::terminate() noexcept { std::abort(); }

namespace {

using Class = __cxxabiv1::__class_type_info;

/// Lies before the object that is thrown.
struct Thrown {
  _Unwind_Exception unwinding;
  const Class* type;
  void (*destroy)(void*);
  /// The exception that was being handled when this one was caught.
  Thrown* outer;
  int handlers;
  bool is_in_flight;
};

Thrown* innermost_caught = nullptr;

/// Memory for reporting that there is no other.
alignas(Thrown) std::byte spare[sizeof(Thrown) + 64];
bool is_spare_taken = false;

Thrown* header_of(void* object) { return static_cast<Thrown*>(object) - 1; }

[[noreturn]] void raise(Thrown& thrown) {
  thrown.is_in_flight = true;
  _Unwind_RaiseException(&thrown.unwinding);
  std::terminate();
}

/// Reads a function's table of handlers.
struct Reader {
  const uint8_t* next;

  uint8_t byte() { return *next++; }

  uintptr_t leb128(bool has_sign = false) {
    uintptr_t value = 0;
    int shift = 0;
    do {
      value |= static_cast<uintptr_t>(*next & 0x7f) << shift;
      shift += 7;
    } while ((*next++ & 0x80) != 0);
    return has_sign && (next[-1] & 0x40) != 0 ? value | ~uintptr_t{0} << shift : value;
  }

  /// In one of DWARF's encodings, of which compilers for 32 bits use LEB128 and whole words.
  uintptr_t encoded(uint8_t encoding) {
    constexpr uint8_t kLeb128 = 0x01;
    constexpr uint8_t kRelative = 0x10;
    constexpr uint8_t kIndirect = 0x80;
    if (encoding == kLeb128) return leb128();
    const auto place = reinterpret_cast<uintptr_t>(next);
    uintptr_t value = 0;
    std::memcpy(&value, next, sizeof value);
    next += sizeof value;
    if (value != 0 && (encoding & kRelative) != 0) value += place;
    return value != 0 && (encoding & kIndirect) != 0 ? *reinterpret_cast<const uintptr_t*>(value) : value;
  }
};

/// Where a frame wants to continue, if anywhere, and the number of the clause that catches; 0 if it only cleans up.
struct Landing {
  uintptr_t address = 0;
  uintptr_t clause = 0;
};

uintptr_t first_catching_clause(Reader actions, const uint8_t* types_end, uint8_t type_encoding, const Class* thrown) {
  while (true) {
    if (const uintptr_t clause = actions.leb128(true); clause != 0) {
      const uintptr_t wanted = Reader{types_end - clause * sizeof(uintptr_t)}.encoded(type_encoding);
      for (const Class* type = thrown; type != nullptr; type = type->base()) {
        if (wanted == 0 || wanted == reinterpret_cast<uintptr_t>(type)) return clause;
      }
    }
    const auto distance = static_cast<intptr_t>(Reader(actions).leb128(true));
    if (distance == 0) return 0;
    actions.next += distance;
  }
}

Landing find_landing(_Unwind_Context* frame, const Class* thrown) {
  constexpr uint8_t kOmitted = 0xff;
  Reader table{static_cast<const uint8_t*>(_Unwind_GetLanguageSpecificData(frame))};
  if (table.next == nullptr) return {};
  if (table.byte() != kOmitted) std::terminate();
  const uint8_t type_encoding = table.byte();
  const uintptr_t types_distance = type_encoding == kOmitted ? 0 : table.leb128();
  const uint8_t* types_end = table.next + types_distance;
  const uint8_t call_encoding = table.byte();
  const uintptr_t calls_size = table.leb128();
  const uint8_t* actions = table.next + calls_size;

  const uintptr_t function = _Unwind_GetRegionStart(frame);
  const uintptr_t call = _Unwind_GetIP(frame) - 1 - function;
  while (table.next < actions) {
    const uintptr_t start = table.encoded(call_encoding);
    const uintptr_t length = table.encoded(call_encoding);
    const uintptr_t landing = table.encoded(call_encoding);
    const uintptr_t action = table.leb128();
    if (call - start >= length) continue;
    if (landing == 0) return {};
    return {function + landing,
            action == 0 ? 0 : first_catching_clause({actions + action - 1}, types_end, type_encoding, thrown)};
  }
  std::terminate();
}

}  // namespace

extern "C" {

void* __cxa_allocate_exception(size_t size) noexcept {
  void* memory = aligned_alloc(alignof(Thrown), (size / sizeof(Thrown) + 2) * sizeof(Thrown));
  if (memory == nullptr) {
    if (is_spare_taken || sizeof(Thrown) + size > sizeof spare) std::terminate();
    is_spare_taken = true;
    memory = spare;
  }
  return new (memory) Thrown{} + 1;
}

void __cxa_free_exception(void* object) noexcept {
  void* memory = header_of(object);
  if (memory != spare) return std::free(memory);
  is_spare_taken = false;
}

void __cxa_throw(void* object, void* type, void (*destroy)(void*)) {
  Thrown& thrown = *header_of(object);
  thrown.type = static_cast<const Class*>(type);
  thrown.destroy = destroy;
  raise(thrown);
}

void __cxa_rethrow() { raise(*innermost_caught); }

void* __cxa_begin_catch(void* unwinding) noexcept {
  auto* thrown = static_cast<Thrown*>(unwinding);
  thrown->is_in_flight = false;
  if (thrown->handlers++ == 0) {
    thrown->outer = innermost_caught;
    innermost_caught = thrown;
  }
  return thrown + 1;
}

void __cxa_end_catch() {
  Thrown* thrown = innermost_caught;
  if (--thrown->handlers > 0) return;
  innermost_caught = thrown->outer;
  if (thrown->is_in_flight) return;
  if (thrown->destroy != nullptr) thrown->destroy(thrown + 1);
  __cxa_free_exception(thrown + 1);
}

_Unwind_Reason_Code __gxx_personality_v0(int /*version*/, _Unwind_Action phase, uint64_t /*language*/,
                                         _Unwind_Exception* unwinding, _Unwind_Context* frame) {
  const Landing landing = find_landing(frame, reinterpret_cast<Thrown*>(unwinding)->type);
  if ((phase & _UA_SEARCH_PHASE) != 0) return landing.clause != 0 ? _URC_HANDLER_FOUND : _URC_CONTINUE_UNWIND;
  if (landing.address == 0) return _URC_CONTINUE_UNWIND;
  _Unwind_SetGR(frame, __builtin_eh_return_data_regno(0), reinterpret_cast<uintptr_t>(unwinding));
  _Unwind_SetGR(frame, __builtin_eh_return_data_regno(1), landing.clause);
  _Unwind_SetIP(frame, landing.address);
  return _URC_INSTALL_CONTEXT;
}

}  // extern "C"
