cowbell_unit_tests(replication_tests . cowbell_engine)
