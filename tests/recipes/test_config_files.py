import pytest

from garage_lite.core import ConfigError
from garage_lite.recipes.config_files import naming_lines, read_config

SETTINGS = {"lr": {"start": 1e-3}, "steps": 100_000, "hidden_sizes": [64, 64], "double": True}
BOMB = "a0: &a0 [0]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))


@pytest.fixture
def read(tmp_path):
    def run(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_config(tmp_path / name)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "# é\nlr:\n  start: 1e-3\nsteps: 100_000\nhidden-sizes: [64,64]\ndouble: True"),
        ("a.YML", "lr: {<<: {start: .001}}\nsteps: 100k\nhidden_sizes:\n- 64\n- 64\ndouble: yes"),
        ("a.toml", "steps = 1e5\nhidden-sizes = [64, 64]\ndouble = true\n[lr]\nstart = '1e-3'"),
        ("a.json", '{"lr":{"start":1e-3},\n"steps":"100k","hidden_sizes":[64,64],"double":true}'),
    ],
)
def test_files_as_people_save_them(read, name, text, line_end, encoding):
    assert read(name, text.replace("\n", line_end), encoding) == SETTINGS


def test_no_text_is_read_in_a_guessed_encoding(read):
    text = "# 5°\nlr:\xa01\ninit_from: 'a # 5°'"
    assert read("a.yaml", text) == {"lr": 1, "init_from": "a # 5°"}
    with pytest.raises(ConfigError, match=r"line 3 is not in UTF-8\. Save the file as UTF-8"):
        read("a.yaml", text.replace("\xa0", " "), "cp1252")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{\n"lr": }', "line 2"),
        ("a.json", '{"lr": 1,\n"a": 2,\n\n}', "no comma after the last item.*line 2"),
        ("a.json", '{"sizes": [1, 2,]}', "no comma after the last item.*line 1"),
        ("a.yaml", "a: 1\n\tb: 2", "a tab on line 2"),
        ("a.toml", "```toml\na = 1\n```", "Markdown code block"),
        ("a.json", '{\n// lr\n"a": 1}', "no comments.*line 2"),
        ("a.json", "\n", "it is empty"),
        ("a.toml", "a = 1\nb = ", "Invalid value"),
        ("a.yaml", "lr: 1\nb: 2\nlr: 3", "lr is given again on line 3"),
        ("a.json", '{"lr": 1,\n"lr": 3}', r"lr is given twice \(it is on line 1, 2\)"),
        ("a.toml", "lr = 1\nlr = 3\n", "line 2"),
        ("a.toml", "n-envs = 1\nn_envs = 3", r"n_envs is given twice \(it is on line 1, 2"),
        ("a.toml", "lr = 1\nlr = 3", "line 2.*each key once"),
        ("a.toml", "a = 1\nsteps = 100k", "line 2.*quote values"),
        ("a.json", '{"a": True}', "line 1.*lower case"),
        pytest.param("a.toml", "a." * 400_000 + "a = 1", "nested over 50", id="dotted"),
        pytest.param("a.yaml", f"a: &a {'x' * 20_000}\nb: [{'*a,' * 99}]", "1 MB", id="long"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "tag .* on line 1 is not allowed"),
        ("a.yaml", "- 1", "must map names"),
        ("a.yaml", "a: &a [*a]", "nested over 50 deep"),
        pytest.param("a.yaml", BOMB, "once aliases are followed", id="aliases"),
        pytest.param("a.yaml", "a: " + "[" * 600, "nested over 50 deep", id="deep yaml"),
        pytest.param("a.json", '{"a":' * 60 + "1" + "}" * 60, "nested over 50", id="deep json"),
        pytest.param("a.toml", "#" * (2**20 + 1), "over 1 MB", id="large"),
        ("a.ini", "", "must be a .yaml, .toml or .json file"),
    ],
)
def test_a_faulty_file_gets_its_cause_named(read, name, text, message):
    with pytest.raises(ConfigError, match=message):
        read(name, text)


@pytest.mark.parametrize("message", ["Unknown setting 'n_envs'.", "n_envs must be a number."])
def test_a_later_error_about_a_key_names_its_line(tmp_path, message):
    (file := tmp_path / "a.yaml").write_text("# n_envs: 1\nmin_envs: 2\nn-envs: x")
    with pytest.raises(ConfigError, match="n_envs is on line 3 of"), naming_lines(file):
        raise ConfigError(message)
