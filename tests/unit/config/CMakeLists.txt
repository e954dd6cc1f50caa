cowbell_unit_tests(config_tests . cowbell_config)
