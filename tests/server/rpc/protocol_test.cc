// The server, as a client made from the proto alone sees it.

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <future>

#include "cubind/v1/cubind.grpc.pb.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

class Protocol : public ::testing::Test {
 protected:
  static v1::CompileRequest CompileOf(const std::string& text) {
    v1::CompileRequest request;
    request.mutable_source()->set_name("k.cu");
    request.mutable_source()->mutable_text()->set_data(text);
    request.add_targets("sm_90");
    return request;
  }

  grpc::StatusCode Compile(const v1::CompileRequest& request) {
    grpc::ClientContext context;
    return stub_.Compile(&context, request, &response_).error_code();
  }

  // Sends one message to any method, and returns the bytes of the first answer.
  std::string CallRaw(const std::string& method, const std::string& request) {
    grpc::ClientContext context;
    const grpc::Slice slice(request);
    const grpc::ByteBuffer in(&slice, 1);
    grpc::ByteBuffer out;
    std::promise<grpc::Status> done;
    grpc::GenericStub(channel_).UnaryCall(
        &context, method, {}, &in, &out,
        [&](const grpc::Status& status) { done.set_value(status); });
    grpc::Slice answer;
    if (!done.get_future().get().ok() || !out.DumpToSingleSlice(&answer).ok()) return "";
    return {answer.begin(), answer.end()};
  }

  TestDaemon daemon_{{"--listen", "127.0.0.1:0", "--job-timeout", "3s", "--workers", "1"}};
  std::shared_ptr<grpc::Channel> channel_ = [this] {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return grpc::CreateCustomChannel(daemon_.network_address().substr(std::strlen("tcp://")),
                                     grpc::InsecureChannelCredentials(), arguments);
  }();
  v1::Cubind::Stub stub_{channel_};
  v1::BuildResponse response_;
};

TEST_F(Protocol, CompileAndLinkNeedOneCallAndSeeTheToolkitsHeaders) {
  const std::string text = "#include <cuda_fp16.h>\n" + Storing("sizeof(__half)");
  ASSERT_EQ(Compile(CompileOf(text)), grpc::OK);
  EXPECT_THAT(response_.results(0), HasCode(Directly(Text(text, ToolkitIncludes())).cubin));
  ASSERT_EQ(Compile(CompileOf(text)), grpc::OK);
  EXPECT_EQ(response_.results(0).origin(), v1::ORIGIN_CACHE);

  v1::LinkRequest link;
  *link.add_fragments()->mutable_source() = CompileOf(kSaxpy).source();
  link.add_targets("sm_90");
  grpc::ClientContext context;
  ASSERT_TRUE(stub_.Link(&context, link, &response_).ok());
  EXPECT_THAT(response_.results(0).output().data(), HasSubstr(".text.saxpy"));
}

TEST_F(Protocol, HealthAndReflectionAnswer) {
  // {status: SERVING}, and {list_services: "*"}.
  EXPECT_EQ(CallRaw("/grpc.health.v1.Health/Check", ""), "\x08\x01");
  EXPECT_THAT(
      CallRaw("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", "\x3a\x01*"),
      HasSubstr("cubind.v1.Cubind"));
}

TEST_F(Protocol, BytesAreCheckedAgainstTheirDigest) {
  v1::CompileRequest request = CompileOf(Storing("666"));
  request.mutable_source()->mutable_text()->set_digest(Digest::Of(kSaxpy).bytes());
  EXPECT_EQ(Compile(request), grpc::INVALID_ARGUMENT);
  request.mutable_source()->mutable_text()->clear_data();
  EXPECT_EQ(Compile(request), grpc::NOT_FOUND);

  grpc::ClientContext context;
  const auto stream = stub_.Build(&context);
  v1::BuildClientMessage message;
  *message.mutable_start()->mutable_compile() = request;
  v1::BuildServerMessage question;
  ASSERT_TRUE(stream->Write(message) && stream->Read(&question) && question.has_blobs());
  v1::BlobChunk& lie = *message.mutable_blobs()->add_chunks();
  lie.set_data(Storing("666"));
  lie.set_blob_size(lie.data().size());
  stream->Write(message);
  EXPECT_EQ(stream->Finish().error_code(), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(Compile(request), grpc::NOT_FOUND);
}

TEST_F(Protocol, ABlobMayNotHaveMoreBytesThanItDeclares) {
  v1::BuildClientMessage message;
  v1::CompileRequest& request = *message.mutable_start()->mutable_compile() = CompileOf("");
  request.mutable_source()->mutable_text()->set_digest(Digest::Of(kSaxpy).bytes());
  grpc::ClientContext context;
  const auto stream = stub_.Build(&context);
  v1::BuildServerMessage question;
  ASSERT_TRUE(stream->Write(message) && stream->Read(&question) && question.has_blobs());
  v1::BlobChunk& chunk = *message.mutable_blobs()->add_chunks();
  chunk.set_data(kSaxpy);
  chunk.set_blob_size(1);
  stream->Write(message);
  EXPECT_FALSE(stream->Read(&question));
  EXPECT_THAT(stream->Finish().error_message(), HasSubstr("blob_size"));
}

TEST_F(Protocol, MalformedRequestsAreRefused) {
  EXPECT_EQ(Compile({}), grpc::INVALID_ARGUMENT);
  v1::CompileRequest request = CompileOf(kSaxpy);
  request.set_format(static_cast<v1::Format>(99));
  EXPECT_EQ(Compile(request), grpc::INVALID_ARGUMENT);
  request = CompileOf(kSaxpy);
  request.mutable_source()->mutable_text()->set_digest("short");
  EXPECT_EQ(Compile(request), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(CallRaw("/cubind.v1.Cubind/Compile", "\xff\xff\xff"), "");
  EXPECT_EQ(Compile(CompileOf(kSaxpy)), grpc::OK);
}

TEST_F(Protocol, TheServersOwnFilesAreNotFound) {
  const TempFolder folder;
  const std::string path = folder.Write("server.h", "");
  ASSERT_EQ(Compile(CompileOf("#include \"" + path + "\"")), grpc::OK);
  EXPECT_THAT(response_.results(0), FailsInCode("cannot open source file"));
}

TEST_F(Protocol, AClientThatStallsLosesItsJobToTheNextWaiter) {
  const v1::CompileRequest request =
      CompileOf("#if __has_include(\"/nowhere.h\")\n#endif\n" + Storing("1"));
  grpc::ClientContext context;
  const auto stream = stub_.Build(&context);
  v1::BuildClientMessage message;
  *message.mutable_start()->mutable_compile() = request;
  v1::BuildServerMessage question;
  ASSERT_TRUE(stream->Write(message) && stream->Read(&question) && question.has_files());

  ASSERT_EQ(Compile(request), grpc::OK);
  EXPECT_THAT(response_.results(0), HasCode(Directly(Text(Storing("1"))).cubin));
  context.TryCancel();
}

}  // namespace
}  // namespace cubind::test
