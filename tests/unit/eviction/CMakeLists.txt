cowbell_unit_tests(eviction_tests . cowbell_keystats)
