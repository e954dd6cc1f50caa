cowbell_unit_tests(table_tests . cowbell_table)
