cowbell_unit_tests(base_tests . cowbell_base)
