import logging

from armpy_cli import terminal


def test_markup_and_control_codes_stay_text(capsys):
    terminal.say("[red]:cat:[/oops]\x1b[2J")
    terminal.alert("error", "[/oops]\nnext")
    assert capsys.readouterr() == ("[red]:cat:[/oops]\\x1b[2J\n", "error: [/oops]\n  next\n")


def test_columns_are_as_wide_as_what_is_shown(capsys):
    terminal.say_table([("\x1b", "a\n"), ("猫", "b")])
    assert capsys.readouterr().out == "  \\x1b  a\\n\n    猫  b\n"


def test_progress_and_warnings_go_to_standard_error(capsys):
    with terminal.showing_warnings(), terminal.showing_progress("[/loading]"):
        logging.getLogger("armpy.progress").info("compiling [/1]")
        logging.getLogger("armpy").warning("a layer falls back")
    logging.getLogger("armpy").warning("too late")
    assert capsys.readouterr() == ("", "compiling [/1]\nwarning: a layer falls back\n")
