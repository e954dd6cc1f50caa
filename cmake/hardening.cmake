# What the shipped programs are built with. Line tables cost little, and are packaged apart.
string(APPEND CMAKE_CXX_FLAGS_RELEASE
  " -g1 -fPIE -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2")
string(APPEND CMAKE_EXE_LINKER_FLAGS_RELEASE " -pie -Wl,-z,relro,-z,now,-z,noexecstack,--build-id")
