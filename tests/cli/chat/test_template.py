import sys

import pytest

import armpy
from armpy_cli.chat import template
from armpy_cli.chat.template import ChatTemplate, read_template
from support.language_models import write_json

pytest.importorskip("jinja2")


def render(source):
    messages = [{"role": "user", "content": "<é>"}, {"role": "assistant", "content": "b"}]
    return ChatTemplate("own.jinja", source).render(messages, {"bos_token": "<s>"})


def test_a_template_gets_hugging_faces_helpers():
    source = """{{ bos_token }}{{ strftime_now('%%') }}
    {% for each in messages %}
{% generation %}{{ each | tojson }}{% endgeneration %}
        {% break %}
    {% endfor %}
{{ tools is none and add_generation_prompt }}"""
    assert render(source) == '<s>%\n{"role": "user", "content": "<é>"}True'


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% for %}", "Expected an expression"),
        ("{{ raise_exception.__globals__ }}", "forbids the attribute '__globals__'"),
        ("{{ messages.pop() }}", "forbids the attribute 'pop'"),
        ("{% include 'tokenizer.json' %}", "no loader"),
        ("{{ '' }}", "writes nothing"),
        ("{{ '\\ud800' }}", "surrogates"),
        ("{{ 'a' * 2000000 }}", "2,000,000 characters"),
        pytest.param(
            "{{ 'a' * 1000000000 }}",
            "over 512 MiB",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps the limit"),
        ),
    ],
)
def test_a_template_that_misbehaves_is_stopped(source, words):
    with pytest.raises(armpy.ModelError, match=rf"template in own\.jinja fails: .*{words}"):
        render(source)


def test_a_template_cannot_run_for_ever(monkeypatch):
    monkeypatch.setattr(template, "_MOST_SECONDS", 1)
    with pytest.raises(armpy.ModelError, match="runs for over 1 seconds"):
        render("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}")


def test_where_a_template_is_found(tmp_path):
    assert read_template(tmp_path) is None
    named = [{"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"}]
    write_json(tmp_path / "tokenizer_config.json", {"chat_template": named[:1]})
    with pytest.raises(armpy.ModelError, match="one named 'default'"):
        read_template(tmp_path)
    for listed in (named, "b"):
        write_json(tmp_path / "tokenizer_config.json", {"chat_template": listed})
        assert read_template(tmp_path).source == "b"
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbfc\r\n")
    assert read_template(tmp_path).source == "c\n"


def test_a_template_that_cannot_be_read_is_not_taken_for_none(tmp_path):
    (tmp_path / "chat_template.jinja").mkdir()
    with pytest.raises(armpy.ModelError, match="no regular file, or a broken link"):
        read_template(tmp_path)
