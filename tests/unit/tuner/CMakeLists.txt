cowbell_unit_tests(tuner_tests . cowbell_agent_tuner)
