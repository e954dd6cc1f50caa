"""The manual's generated pages."""

from manual_tables import pages


def test_the_tables_of_commands_and_directives_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert not stale, "run: PYTHONPATH=tests /usr/bin/python3 -m manual_tables"
