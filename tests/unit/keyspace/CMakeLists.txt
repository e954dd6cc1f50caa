cowbell_unit_tests(keyspace_tests . cowbell_keyspace)
