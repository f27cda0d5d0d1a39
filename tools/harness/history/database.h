#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

/// The little of SQLite that the history needs. Failures are UserErrors that name the file.
namespace isorun::tools::harness {

class Database {
 public:
  /// Makes the file if there is none. "" is a database in memory. What another process has locked is waited for.
  explicit Database(std::string path);

  const std::string& path() const { return path_; }
  /// Any number of statements.
  void execute(const std::string& sql) const;
  /// The first column of the first row.
  int64_t integer(const char* sql) const;

 private:
  friend class Statement;
  friend class Transaction;
  [[noreturn]] void fail() const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

class Statement {
 public:
  using Value = std::variant<int64_t, double, std::string_view>;

  Statement(const Database& database, const char* sql);

  /// Starts it afresh with these parameters, and gives whether there is a first row.
  bool run(std::initializer_list<Value> parameters = {});
  /// Whether there is another row.
  bool next();

  int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;

 private:
  const Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

/// Is undone unless it is committed.
class Transaction {
 public:
  /// One that writes takes the lock at once, so that what it reads stays true.
  Transaction(const Database& database, bool writes);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  const Database& database_;
  bool is_open_ = true;
};

}  // namespace isorun::tools::harness
