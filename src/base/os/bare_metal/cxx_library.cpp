// The parts of the C++ library that the runtime uses and that libc++'s headers only declare.
#include <sys/time.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <variant>

void* operator new(size_t size, const std::nothrow_t&) noexcept { return std::malloc(std::max<size_t>(size, 1)); }

void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void* operator new[](size_t size) { return operator new(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }

extern "C" void __cxa_pure_virtual() { std::abort(); }
/// The only thread never ends.
extern "C" int __cxa_thread_atexit(void (*)(void*), void*, void*) { return 0; }

template class std::basic_string<char>;
template std::string& std::string::__assign_no_alias<false>(const char*, size_t);
template std::string& std::string::__assign_no_alias<true>(const char*, size_t);
template std::string std::operator+
    <char, std::char_traits<char>, std::allocator<char>>(const char*, const std::string&);

namespace std {

const nothrow_t nothrow{};

#define ISORUN_PLAIN_EXCEPTION(name) \
  name::~name() noexcept = default;  \
  const char* name::what() const noexcept { return #name; }

ISORUN_PLAIN_EXCEPTION(exception)
ISORUN_PLAIN_EXCEPTION(bad_alloc)
ISORUN_PLAIN_EXCEPTION(bad_array_new_length)
ISORUN_PLAIN_EXCEPTION(bad_function_call)
ISORUN_PLAIN_EXCEPTION(bad_optional_access)
ISORUN_PLAIN_EXCEPTION(bad_weak_ptr)
bad_alloc::bad_alloc() noexcept = default;
bad_array_new_length::bad_array_new_length() noexcept = default;
const char* bad_variant_access::what() const noexcept { return "bad_variant_access"; }
void __throw_bad_alloc() { throw bad_alloc(); }

// A message that there is no memory for is left empty.
__libcpp_refstring::__libcpp_refstring(const char* text) : __imp_(strdup(text)) {}
__libcpp_refstring::~__libcpp_refstring() { std::free(const_cast<char*>(__imp_)); }

#define ISORUN_EXCEPTION_WITH_MESSAGE(name)                            \
  name::name(const char* text) : __imp_(text) {}                       \
  name::name(const string& text) : name(text.c_str()) {}               \
  name::name(const name& other) noexcept : name(other.name::what()) {} \
  name::~name() noexcept = default;                                    \
  const char* name::what() const noexcept { return __imp_.c_str() != nullptr ? __imp_.c_str() : ""; }

ISORUN_EXCEPTION_WITH_MESSAGE(logic_error)
ISORUN_EXCEPTION_WITH_MESSAGE(runtime_error)
length_error::~length_error() noexcept = default;
out_of_range::~out_of_range() noexcept = default;

__shared_count::~__shared_count() = default;
__shared_weak_count::~__shared_weak_count() = default;
const void* __shared_weak_count::__get_deleter(const type_info&) const noexcept { return nullptr; }

__shared_weak_count* __shared_weak_count::lock() noexcept {
  if (use_count() == 0) return nullptr;
  __add_shared();
  return this;
}

void __shared_weak_count::__release_weak() noexcept {
  if (--__shared_weak_owners_ < 0) __on_zero_shared_weak();
}

chrono::steady_clock::time_point chrono::steady_clock::now() noexcept {
  timeval time = {};
  gettimeofday(&time, nullptr);
  return time_point(seconds(time.tv_sec) + microseconds(time.tv_usec));
}

}  // namespace std

void std::__throw_runtime_error(const char* text) { throw runtime_error(text); }
void std::__libcpp_verbose_abort(const char*, ...) { abort(); }

/// A hash table works with any number of buckets, and an odd one spreads aligned addresses.
size_t std::__next_prime(size_t count) { return count | 1; }

std::string std::to_string(long long value) {
  char digits[24];
  return {digits, static_cast<size_t>(snprintf(digits, sizeof digits, "%lld", value))};
}

std::string std::to_string(int value) { return to_string(static_cast<long long>(value)); }
std::string std::to_string(unsigned value) { return to_string(static_cast<long long>(value)); }
