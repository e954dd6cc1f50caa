cowbell_unit_tests(protocol_tests . cowbell_formats)
