cowbell_unit_tests(types_tests . cowbell_types)
