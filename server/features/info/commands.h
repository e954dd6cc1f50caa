#pragma once

namespace cowbell {

class CommandTable;
class HugePages;
class MemoryInfo;

void add_memory_commands(CommandTable& table, const MemoryInfo& memory, HugePages& huge_pages);

}  // namespace cowbell
