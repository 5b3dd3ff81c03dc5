"""Small inputs that are easily scored wrongly, through the command line."""

import json
import re

import pytest

from boxops_numpy.cli import main

# What each ambiguous case must say. A message that names options must lead to the right value.
CAUSES = {
    "VOC rules on degrees": "fractions or degrees",
    "track ids for scores": "track id",
    "a blank line among the names": "names.txt:2: a blank line",
    "one CSV without a header": "needs a header",
}


def test_each_case_gives_its_value_or_names_the_way_to_it(
    shared_data, tmp_path, monkeypatch, capsys
):
    cases = json.loads((shared_data / "misreads.json").read_text())
    assert len(cases) >= 26
    for number, (name, case) in enumerate(cases.items()):
        for path, contents in case["files"].items():
            file = tmp_path / str(number) / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(contents if isinstance(contents, str) else json.dumps(contents))
        monkeypatch.chdir(tmp_path / str(number))
        command = [*case["command"].split()[1:], "--json"]
        if main(command) == 2:
            message = capsys.readouterr().err
            assert case["may_stop"], (name, message)
            if name in CAUSES:
                assert CAUSES[name] in message, name
                continue
            options = re.search(r"Pass (--[^,.]*)|(--subset detected)", message)
            assert options, (name, message)
            assert main([*command, *(options[1] or options[2]).split()]) == 0, name
        assert json.loads(capsys.readouterr().out)["mAP"] == pytest.approx(case["mAP"], abs=1e-6), (
            name
        )
