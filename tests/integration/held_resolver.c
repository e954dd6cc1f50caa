// Preloaded in place of a name server. A name takes until the file $RESOLVER_ANSWER exists, and has
// the address that the file holds. Each look-up first makes the file $RESOLVER_ASKED.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

int getaddrinfo(const char* name, const char* service, const struct addrinfo* hints,
                struct addrinfo** found) {
  __typeof__(getaddrinfo)* real = dlsym(RTLD_NEXT, "getaddrinfo");
  struct addrinfo numeric = *hints;
  numeric.ai_flags |= AI_NUMERICHOST;
  const int error = real(name, service, &numeric, found);
  if (error == 0 || (hints->ai_flags & AI_NUMERICHOST) != 0) return error;

  close(creat(getenv("RESOLVER_ASKED"), 0600));
  int answer = -1;
  while ((answer = open(getenv("RESOLVER_ANSWER"), O_RDONLY)) < 0) usleep(5000);
  char address[64] = "";
  const ssize_t size = read(answer, address, sizeof address - 1);
  close(answer);
  return size > 0 ? real(address, service, &numeric, found) : EAI_NONAME;
}
