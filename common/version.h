#pragma once

namespace cowbell {

const char* version();

// The newest Redis and Valkey whose core commands are all served. Redis 8.8 adds arrays.
inline constexpr const char* kRedisVersion = "8.6.2";
inline constexpr int kRedisVersionNumber = 0x080602;
inline constexpr const char* kValkeyRelease = "9.1.0";
inline constexpr int kValkeyReleaseNumber = 0x090100;

}  // namespace cowbell
