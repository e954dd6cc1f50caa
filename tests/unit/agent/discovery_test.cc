#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "agent/daemon/target_rules.h"

namespace cowbell::agent {
namespace {

class Workloads : public testing::Test {
 public:
  Workloads() {
    EXPECT_NE(mkdtemp(root.data()), nullptr);
    put("/var/log/containers/cache-0_shop_redis-" + in_pod + ".log", "");
    put("/var/lib/docker/containers/" + in_docker + "/config.v2.json", R"({"Name":"/redis"})");
    put("/var/lib/containers/storage/overlay-containers/containers.json",
        R"([{"id":")" + in_podman + R"(","names":["queue"]}])");
  }
  ~Workloads() override { std::filesystem::remove_all(root); }

  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }
  Workload at(const std::string& cgroup, bool isolated = true) const {
    return Workload::identify(root, "0::" + cgroup + "\n", isolated);
  }
  std::string told(const std::string& cgroup, bool isolated = true) const {
    std::string text;
    for (const auto& [name, value] : with_workload({}, at(cgroup, isolated))) {
      text += (text.empty() ? "" : " ") + name + "=" + value;
    }
    return text;
  }
  bool matches(const OptionTexts& rule, const std::string& cgroup, uid_t user = 999) const {
    return ProcessSelector::parse(rule)->matches({.workload = at(cgroup), .user = user});
  }

  std::string root = testing::TempDir() + "cowbell-workloads-XXXXXX";
  const std::string in_pod = std::string(64, 'a');
  const std::string in_docker = std::string(64, 'b');
  const std::string in_podman = std::string(64, 'c');
  const std::string unknown = std::string(64, 'd');
  const std::string pod = "pod0f3c9a52-7e1b-4d6a-8c25-91b7e4f0a6d3";
};

TEST_F(Workloads, AreNamedUnderEachRuntimeAndCgroupDriver) {
  for (const std::string& cgroup :
       {"/kubepods.slice/kubepods-podx.slice/cri-containerd-" + in_pod + ".scope",
        "/kubepods.slice/kubepods-podx.slice/crio-" + in_pod + ".scope/container",
        "/kubepods/besteffort/" + pod + "/" + in_pod, "/../../" + pod + "/" + in_pod}) {
    EXPECT_EQ(told(cgroup), "container=redis pod=cache-0 namespace=shop") << cgroup;
  }
  EXPECT_EQ(told("/system.slice/docker-" + in_docker + ".scope"), "container=redis");
  EXPECT_EQ(told("/docker/" + unknown), "container=dddddddddddd");
  EXPECT_EQ(told("/libpod_parent/libpod-" + in_podman), "container=queue");
  EXPECT_EQ(told("/lxc.payload.web/system.slice/redis.service"), "container=lxc.payload.web");
  EXPECT_EQ(told("/system.slice/system-redis.slice/redis@a.service", false),
            "unit=redis@a.service");
  EXPECT_EQ(told("/user.slice/user-1000.slice/session-3.scope"), "");
  EXPECT_EQ(told("/"), "");
  EXPECT_EQ(Workload::identify(root, "5:pids:/docker/" + in_docker + "\n0::/\n", true).container,
            "redis");
  EXPECT_TRUE(at("/kubepods/" + pod + "/" + unknown).awaits_name);
}

TEST_F(Workloads, ARuleMatchesNothingThatAUserCanNameForThemselves) {
  const std::string own = "/user.slice/user-1000.slice/user@1000.service";
  const std::string docker = "/system.slice/docker-" + in_docker + ".scope";
  const std::string kubernetes = "/kubepods/" + pod + "/" + in_pod;
  EXPECT_TRUE(matches({{"unit", "redis"}}, "/system.slice/redis.service"));
  EXPECT_FALSE(matches({{"unit", "redis"}}, own + "/system.slice/redis.service"));
  EXPECT_FALSE(matches({{"unit", "redis"}}, docker + "/system.slice/redis.service"));

  EXPECT_TRUE(matches({{"container", "redis"}}, docker));
  EXPECT_FALSE(matches({{"container", "redis"}}, own + docker));
  EXPECT_FALSE(matches({{"container", "bbbb*"}}, own + docker));
  EXPECT_FALSE(matches({{"container", "redis"}}, kubernetes));

  EXPECT_TRUE(matches({{"namespace", "shop"}, {"pod", "cache-*"}}, kubernetes));
  EXPECT_FALSE(matches({{"namespace", "shop"}}, own + kubernetes));

  EXPECT_TRUE(matches({{"user", "999"}}, "/system.slice/redis.service"));
  EXPECT_FALSE(matches({{"user", "999"}}, "/system.slice/redis.service", 1000));
  EXPECT_FALSE(matches({{"user", "999"}}, docker));
}

TEST(ScrapeRules, AWildcardStaysWithinOnePartOfAHost) {
  const auto allows = [](const std::string& pattern, const std::string& url) {
    return ScrapeRule::parse({{"url", pattern}})->allows(*Endpoint::parse(url));
  };
  EXPECT_TRUE(allows("redis://10.0.0.*", "redis://10.0.0.7:6379"));
  EXPECT_TRUE(allows("redis://*.Cache.example:*", "redis://a.cache.example:1"));
  EXPECT_FALSE(allows("redis://10.0.0.*", "redis://10.0.0.7:6380"));
  EXPECT_FALSE(allows("redis://10.0.0.*", "redis://10.0.0.example"));
  EXPECT_FALSE(allows("redis://10.0.0.*", "redis://10.0.0.7.example"));
  EXPECT_FALSE(allows("redis://cache-*.example", "redis://cache-1.other.example"));
}

}  // namespace
}  // namespace cowbell::agent
