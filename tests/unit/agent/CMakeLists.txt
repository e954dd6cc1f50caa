cowbell_unit_tests(agent_tests . cowbell_agent_daemon)
