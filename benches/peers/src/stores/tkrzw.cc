// A bridge to Tkrzw's HashDBM. Tkrzw's own C interface allocates a copy of each value it reads;
// this one compares the value where it lies. Functions return a Tkrzw status code.

#include <tkrzw_dbm_hash.h>
#include <tkrzw_file_mmap.h>
#include <tkrzw_file_pos.h>

using std::string_view;
using tkrzw::HashDBM;

// A null pointer stands for no value.
struct Bytes {
  const char* data;
  size_t len;
  string_view view() const { return {data, len}; }
};

using Visit = void (*)(void* context, Bytes key, Bytes value);

namespace {

struct Comparer final : tkrzw::DBM::RecordProcessor {
  Bytes expected;
  bool equal = false;
  string_view ProcessFull(string_view, string_view value) override {
    equal = expected.data && value == expected.view();
    return NOOP;
  }
  string_view ProcessEmpty(string_view) override {
    equal = !expected.data;
    return NOOP;
  }
};

struct Scanner final : tkrzw::DBM::RecordProcessor {
  Visit visit;
  void* context;
  string_view ProcessFull(string_view key, string_view value) override {
    visit(context, {key.data(), key.size()}, {value.data(), value.size()});
    return NOOP;
  }
};

}  // namespace

extern "C" {

int32_t bridge_open(Bytes path, int64_t bucket_count, bool mapped, HashDBM** opened) {
  std::unique_ptr<tkrzw::File> file;
  if (mapped) {
    file = std::make_unique<tkrzw::MemoryMapParallelFile>();
  } else {
    file = std::make_unique<tkrzw::PositionalParallelFile>();
  }
  auto dbm = std::make_unique<HashDBM>(std::move(file));
  HashDBM::TuningParameters tuning;
  tuning.update_mode = HashDBM::UPDATE_APPENDING;
  tuning.num_buckets = bucket_count;
  auto status = dbm->OpenAdvanced(std::string(path.view()), true, tkrzw::File::OPEN_DEFAULT, tuning);
  if (status.IsOK()) *opened = dbm.release();
  return status.GetCode();
}

// The destructor closes the file.
void bridge_free(HashDBM* dbm) { delete dbm; }

int32_t bridge_holds(HashDBM* dbm, Bytes key, Bytes expected, bool* equal) {
  Comparer comparer;
  comparer.expected = expected;
  auto code = dbm->Process(key.view(), &comparer, false).GetCode();
  *equal = comparer.equal;
  return code;
}

int32_t bridge_scan(HashDBM* dbm, Visit visit, void* context) {
  Scanner scanner;
  scanner.visit = visit;
  scanner.context = context;
  return dbm->ProcessEach(&scanner, false).GetCode();
}

int32_t bridge_write(HashDBM* dbm, Bytes key, Bytes value) {
  return (value.data ? dbm->Set(key.view(), value.view()) : dbm->Remove(key.view())).GetCode();
}

int32_t bridge_sync(HashDBM* dbm) { return dbm->Synchronize(true).GetCode(); }

}  // extern "C"
