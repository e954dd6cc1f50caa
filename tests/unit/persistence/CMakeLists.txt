cowbell_unit_tests(persistence_tests . cowbell_engine)
