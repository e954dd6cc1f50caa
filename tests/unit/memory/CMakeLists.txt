cowbell_unit_tests(memory_tests . cowbell_memory)
