// Commits the fault that its argument names, to show that the tests would notice one.
#include <climits>
#include <string_view>
#include <thread>
#include <vector>

int main(int count, char** arguments) {
  const std::string_view fault = count > 1 ? arguments[1] : "";
  std::vector<int> numbers(2, INT_MAX);
  if (fault == "overrun") return numbers[count];
  if (fault == "overflow") return numbers[0] + count;
  if (fault == "race") {
    const std::jthread other([&] { numbers[0] = 1; });
    numbers[0] = 2;
  }
  return 0;
}
