#include "server/caller/job_files.h"

#include <atomic>
#include <thread>

#include "tests/server/request_parts.h"

namespace cubind::test {
namespace {

using Code = absl::StatusCode;
using ::testing::ElementsAre;

class FileLookUps : public RequestParts {
 protected:
  // As a job's thread asks, while the request's own serves it.
  absl::StatusOr<FileAnswer> Ask(const std::string& path, bool read = true) {
    v1::Probe probe;
    probe.set_path(path);
    probe.set_read(read);
    absl::StatusOr<FileAnswer> answer;
    std::atomic<bool> is_done = false;
    std::thread job([&] {
      answer = files_.Answer(probe);
      is_done = true;
      caller_->Wake();
    });
    EXPECT_TRUE(caller_->ServeUntil([&] { return is_done.load(); }).ok());
    job.join();
    return answer;
  }

  Words Manifest() {
    Words lines;
    const records::Recipe recipe = files_.TakeRecipe();
    for (const records::File& file : recipe.client_files().files()) {
      lines.push_back(file.path() + (file.read()                            ? " read"
                                     : file.kind() == v1::FILE_KIND_MISSING ? " missing"
                                                                            : " seen"));
    }
    return lines;
  }

  MapClient client_;
  std::shared_ptr<Caller> caller_ = NewCaller(client_);
  Job job_ = NewJob("k.cu");
  JobFiles files_{job_, *caller_, JobInputs(job_, *caller_)};
};

TEST_F(FileLookUps, EachIsRecordedWhetherOrNotItFindsAFile) {
  client_.files = {{"/b.h", "b"}, {"/c.h", "c"}};
  EXPECT_EQ(Ask("/c.h", false)->kind, FileKind::kRegular);
  EXPECT_EQ(Ask("/b.h")->content, "b");
  EXPECT_EQ(Ask("/a.h")->kind, FileKind::kMissing);
  EXPECT_THAT(Manifest(), ElementsAre("/a.h missing", "/b.h read", "/c.h seen"));
}

TEST_F(FileLookUps, AFileThatWasReadStaysSoAfterAStat) {
  client_.files = {{"/a.h", "a"}};
  ASSERT_TRUE(Ask("/a.h").ok() && Ask("/a.h", false).ok());
  EXPECT_THAT(Manifest(), ElementsAre("/a.h read"));
}

TEST_F(FileLookUps, AJobSeesOneStateOfAPath) {
  EXPECT_EQ(Ask("/a.h")->kind, FileKind::kMissing);
  client_.files["/a.h"] = "late";
  EXPECT_EQ(Ask("/a.h")->kind, FileKind::kMissing);
  EXPECT_EQ(client_.questions, 1);
}

TEST_F(FileLookUps, TwoNamesOfOneFileHaveOneInode) {
  client_.files = {{"/a.h", "one"}, {"/link.h", "one"}, {"/b.h", "other"}};
  const uint64_t inode = Ask("/a.h")->inode;
  EXPECT_EQ(Ask("/link.h", false)->inode, inode);
  EXPECT_NE(Ask("/b.h")->inode, inode);
}

TEST_F(FileLookUps, ThoseOfEveryCompileAloneMakeNoManifest) {
  ASSERT_TRUE(Ask("k.cu", false).ok() && Ask(".", false).ok());
  EXPECT_THAT(Manifest(), ElementsAre());
}

TEST_F(FileLookUps, AListingSparesQuestionsAndAWithheldFileIsAnError) {
  v1::Observations told;
  v1::Listing& listing = *told.add_listings();
  listing.set_path("/inc/");
  listing.add_names("secret.h");
  v1::Observation& secret = *told.add_files();
  secret.set_path("/inc/secret.h");
  secret.set_kind(v1::FILE_KIND_WITHHELD);
  ASSERT_TRUE(caller_->files().Accept(told).ok());
  EXPECT_EQ(Ask("/inc/sub/none.h")->kind, FileKind::kMissing);
  EXPECT_THAT(Ask("/inc/secret.h"), FailsWith(Code::kFailedPrecondition, "--allow-path"));
  EXPECT_EQ(client_.questions, 0);
}

TEST_F(FileLookUps, TheToolkitsPathsNeverGoToTheClient) {
  EXPECT_EQ(Ask(ToolkitHeaders::VirtualFolderAt(0) + "/a.h")->kind, FileKind::kMissing);
  EXPECT_EQ(client_.questions, 0);
}

}  // namespace
}  // namespace cubind::test
