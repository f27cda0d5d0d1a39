#include "tools/harness/history/database.h"

#include <sqlite3.h>

#include "base/error.h"

namespace isorun::tools::harness {
namespace {

constexpr int kMillisecondsToWaitForLock = 120'000;

int bind_value(sqlite3_stmt* statement, int place, const Statement::Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return sqlite3_bind_int64(statement, place, *integer);
  if (const auto* real = std::get_if<double>(&value)) return sqlite3_bind_double(statement, place, *real);
  const std::string_view text = std::get<std::string_view>(value);
  return sqlite3_bind_text64(statement, place, text.empty() ? "" : text.data(), text.size(), SQLITE_TRANSIENT,
                             SQLITE_UTF8);
}

}  // namespace

Database::Database(std::string path) : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  // SQLite reads a meaning into some names, such as ":memory:" and "file:x".
  const std::string name = path_.empty() ? ":memory:" : path_.starts_with('/') ? path_ : "./" + path_;
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(name.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (status != SQLITE_OK) fail();
  sqlite3_busy_timeout(connection, kMillisecondsToWaitForLock);
}

void Database::execute(const std::string& sql) const {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

int64_t Database::integer(const char* sql) const {
  Statement statement(*this, sql);
  return statement.run() ? statement.integer(0) : 0;
}

void Database::fail() const { user_error("{}: {}", path_, sqlite3_errmsg(connection_.get())); }

Statement::Statement(const Database& database, const char* sql)
    : database_(database), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database.connection_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) database.fail();
  statement_.reset(statement);
}

bool Statement::run(std::initializer_list<Value> parameters) {
  sqlite3_reset(statement_.get());
  for (int place = 0; const Value& value : parameters) {
    if (bind_value(statement_.get(), ++place, value) != SQLITE_OK) database_.fail();
  }
  return next();
}

bool Statement::next() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_.fail();
  return status == SQLITE_ROW;
}

int64_t Statement::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

double Statement::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string Statement::text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
  return text == nullptr ? "" : std::string(text, sqlite3_column_bytes(statement_.get(), column));
}

Transaction::Transaction(const Database& database, bool writes) : database_(database) {
  database.execute(writes ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  if (is_open_) sqlite3_exec(database_.connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
  database_.execute("COMMIT");
  is_open_ = false;
}

}  // namespace isorun::tools::harness
