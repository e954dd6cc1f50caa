cowbell_unit_tests(simulation_tests . cowbell_engine)
