cowbell_unit_tests(common_tests . cowbell_common)
