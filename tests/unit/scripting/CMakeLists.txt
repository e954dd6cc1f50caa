cowbell_unit_tests(scripting_tests . cowbell_scripting)
